"""Outside games with opponents: what leaks, and who shares a network."""

import numpy as np
import pytest

import fsc_wrappers as fsc
from fsc_wrappers.envs import HorizonError
from support.fronts import every_front_but_sb3, every_own_front
from support.optional import optional

optional("mpe2")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
CRYPTO, TAG = "mpe2.simple_crypto_v3:parallel_env", "mpe2.simple_tag_v4:parallel_env"
ADVERSARIES = [f"adversary_{number}" for number in range(3)]


@pytest.mark.parametrize("encoding", ["flat", "dict"])
def test_a_poker_player_sees_the_same_whatever_the_opponent_holds(encoding):
    optional("rlcard")
    leduc = optional("pettingzoo.classic.rlcard_envs.leduc_holdem")
    env, views = fsc.wrap(leduc.env(), encoding=encoding), {}
    for seed in range(60):
        env.reset(seed=seed)
        first = env.agent_selection
        (second,) = set(env.agents) - {first}
        env.step(1)  # both raise, so the public card stays hidden
        env.step(1)
        own, other = (env.unwrapped.observe(x)["observation"][:3].argmax() for x in (first, second))
        views.setdefault((first, own), {})[other] = repr(env.observe(first))
    assert max(map(len, views.values())) == 3
    assert [len(set(by_card.values())) for by_card in views.values()] == [1] * len(views)
    assert env.memory.information == "window 2, nothing shared"


@every_front_but_sb3
def test_eve_hears_nothing_of_alices_key(front):
    actions = [dict.fromkeys(["eve_0", "bob_0", "alice_0"], 0)] * 2
    *_, last = front(CRYPTO, actions)
    assert [known["shared"] for known in last.known.values()] == [{}] * 3
    first, *_, last = front(CRYPTO, actions, teams=[["alice_0", "bob_0"]])
    assert last.known["eve_0"]["shared"] == {}
    heard = last.known["bob_0"]["shared"]["alice_0"][0]["observation"]
    assert heard == first.known["alice_0"]["observation"]


@pytest.mark.parametrize("maker", [fsc.make, fsc.make_vec])
@pytest.mark.parametrize("encoding", ["flat", "dict"])
@pytest.mark.parametrize("options", [{"share": "both"}, {"teams": [ADVERSARIES]}, {"pool": "mean"}])
def test_identical_adversaries_have_one_space_and_one_group(maker, encoding, options):
    env = maker(TAG, encoding=encoding, **options)
    assert [group.agents for group in env.memory.spaces.groups] == [ADVERSARIES, ["agent_0"]]
    assert len({repr(env.observation_space(agent)) for agent in ADVERSARIES}) == 1


def test_every_adversary_finds_the_prey_in_the_same_slot():
    env = fsc.make(TAG, share="observations", window=1, encoding="dict")
    prey = env.reset(seed=0)[0]["agent_0"]["observation"]
    seen = env.step(dict.fromkeys(env.agents, 0))[0]
    for agent in ADVERSARIES:
        np.testing.assert_array_equal(seen[agent]["shared/3/observation"], [prey])


def test_a_penalty_from_outside_is_paid_in_a_classic():
    tictactoe = optional("pettingzoo.classic.tictactoe.tictactoe")
    punish = optional("pettingzoo.utils.wrappers").TerminateIllegalWrapper
    env = punish(fsc.wrap(tictactoe.raw_env(), reward="sum"), illegal_reward=-1)
    env.reset(seed=0)
    env.step(4)
    env.step(4)
    earned = {}
    for agent in env.agent_iter():
        earned[agent] = env.last()[1]
        env.step(None)
    assert earned == {"player_1": -1, "player_2": -1}


@every_own_front
@pytest.mark.parametrize("form", ["parallel_env", "env"])
def test_a_horizon_past_mpe2s_own_limit_is_refused(front, form):
    with pytest.raises(HorizonError, match=r"horizon is 100.*own limit of 25 steps"):
        list(front(f"mpe2.simple_spread_v4:{form}", [], horizon=100))


@pytest.mark.parametrize("settings", [{"horizon": 10}, {"horizon": 30, "max_cycles": 30}])
def test_a_horizon_within_the_limit_is_played_and_the_state_is_mpe2s(settings):
    env = fsc.make_batched("mpe2.simple_spread_v4:parallel_env", **settings)
    env.reset(seed=0)
    everything = env.state.groups[0].observation[0].reshape(1, -1)
    np.testing.assert_array_equal(env.env.global_state(), everything)
    steps = [env.step([(np.zeros((1, 3, 1), int),)]) for _ in range(settings["horizon"])]
    assert [length for step in steps for length in step.lengths] == [settings["horizon"]]

"""Jumanji: every multi-agent environment, and the wrapper under jit, vmap and scan."""

from functools import cache

import numpy as np
import pytest
from gymnasium import spaces

import fsc_wrappers as fsc
from support.optional import optional
from support.replay import OPTIONS, Replay, check_copies

jax = optional("jax")
jumanji = optional("jumanji")
wrappers = optional("jumanji.wrappers")
jnp = jax.numpy
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

LBF = "LevelBasedForaging-v0"
TEAMS = ["Cleaner", "Connector", "LevelBasedForaging", "MMST", "MultiCVRP", "RobotWarehouse"]
TEAMS += ["SearchAndRescue"]
# Sokoban downloads its levels as it is built.
NAMES = sorted(x for x in jumanji.registered_environments() if not x.startswith("Sokoban"))
make = cache(jumanji.make)


def rollout(env, steps, copies=2):
    """Random legal play under jit, scan and vmap. Returns the first timestep, and every step."""

    def step(carry, key):
        state, timestep = carry
        spec, masks = env.action_spec, getattr(timestep.observation, "action_mask", None)
        if masks is None:
            action = jax.random.uniform(key, spec.shape, minval=-1)
        else:
            action = jax.random.categorical(key, jnp.where(masks, 0, -1e9)).astype(spec.dtype)
        carry = env.step(state, action)
        return carry, (action, carry[1])

    def play(key):
        carry = env.reset(key)
        return carry[1], jax.lax.scan(step, carry, jax.random.split(key, steps))[1]

    keys = jax.random.split(jax.random.PRNGKey(0), copies)
    return jax.device_get(jax.jit(jax.vmap(play))(keys))


def at(tree, *index):
    return jax.tree.map(lambda x: x[index], tree)


def by_agent(rows, count):
    return {str(k): jax.tree.map(lambda x, k=k: x[k] if x.ndim else x, rows) for k in range(count)}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(x, marks=[pytest.mark.slow] * x.startswith(("MMST", "RobotWarehouse")))
        for x in NAMES
        if x.partition("-")[0] in TEAMS
    ],
)
def test_every_team_wraps_and_steps(name):
    env = fsc.make(f"jumanji:{name}", horizon=2, share="actions")
    assert isinstance(env, jumanji.Environment)
    first, (actions, timesteps) = rollout(env, 2, copies=1)
    assert timesteps.last()[0, -1]
    last = at(timesteps, 0, -1).observation
    assert type(last) is type(env.observation_spec.generate_value())
    field = "searcher_views" if name.startswith("Search") else "agents_view"
    views = getattr(last, field)
    assert views.shape == getattr(env.observation_spec, field).shape
    assert env.describe("0", getattr(first.observation, field)[0, 0])["local"] == [None, None]
    parts = env.describe("0", views[0])
    np.testing.assert_array_equal([x["action"] for x in parts["local"]], actions[0, :, 0])
    np.testing.assert_array_equal(parts["shared"]["1"][-1]["action"], actions[0, -1, 1])

    copies = fsc.make_batched(f"jumanji:{name}", 2)
    programs = copies.env._programs  # tracing alone, as compiling them all again takes minutes
    key, state, shown = jax.eval_shape(programs.start, jax.random.key(0))
    (group,) = copies.memory.spaces.groups
    assert getattr(shown.masks[0], "shape", (0,))[-1] == group.spaces.masks.width
    stepped = jax.eval_shape(programs.step, key, state, [group.actions.many([{}, {}])])
    assert stepped[3].shape == (2, len(views))


@pytest.mark.parametrize("name", ["Snake-v1", "JobShop-v0", "Minesweeper-v0"])
def test_a_single_agent_is_refused_with_what_to_do(name):
    with pytest.raises(ValueError, match=r"declares no num_agents.*JumanjiToGymWrapper"):
        fsc.make(f"jumanji:{name}")


@pytest.mark.parametrize(("options", "inside"), [(OPTIONS[1], True), (OPTIONS[2], False)])
def test_it_gives_the_observations_of_the_pettingzoo_wrapper(options, inside):
    def restarting(env):
        return wrappers.AutoResetWrapper(env, next_obs_in_extras=True)

    bare = make(LBF, time_limit=5)
    env = fsc.wrap(restarting(bare), **options) if inside else restarting(fsc.wrap(bare, **options))
    (first, raw), (wrapped_first, wrapped) = rollout(restarting(bare), 12), rollout(env, 12)
    env.observation_spec.validate(at(wrapped_first, 0).observation)
    actions = dict.fromkeys("01", spaces.Discrete(6))
    for copy in range(2):
        replay = Replay(by_agent(first.observation.agents_view[copy], 2), actions, options)
        replay.check(by_agent(at(wrapped_first, copy).observation.agents_view, 2))
        for t in range(12):
            (action, timestep), (_, own) = at(raw, copy, t), at(wrapped, copy, t)
            reached = timestep.extras["next_obs"].agents_view
            replay.step(*(by_agent(x, 2) for x in (action, reached, timestep.reward)))
            replay.check(by_agent(own.extras["next_obs"].agents_view, 2))
            replay.check_rewards(by_agent(own.reward, 2))
            if timestep.last():
                replay.reset(by_agent(timestep.observation.agents_view, 2))
            replay.check(by_agent(own.observation.agents_view, 2))
            assert (own.observation.action_mask == timestep.observation.action_mask).all()
        assert replay.restarts == 2


@pytest.mark.slow
def test_it_goes_round_a_batch():
    bare, keys = make(LBF, time_limit=5), jax.random.split(jax.random.PRNGKey(1), 3)
    batch = wrappers.VmapAutoResetWrapper
    results = []
    for env in (fsc.wrap(batch(bare), share="both"), batch(fsc.wrap(bare, share="both"))):
        state, step, seen = jax.jit(env.reset)(keys)[0], jax.jit(env.step), []
        for t in range(7):
            state, timestep = step(state, jnp.full((3, 2), t % 5))
            seen.append(timestep.observation.agents_view)
        results.append(seen)
    np.testing.assert_array_equal(*results)
    with pytest.raises(TypeError, match="without VmapAutoResetWrapper"):
        fsc.make_vec(lambda: batch(bare))


@pytest.mark.parametrize("options", OPTIONS)
def test_copies_give_them_too(options):
    assert all(x.restarts for x in check_copies(make(LBF, time_limit=5), options, steps=12))


def test_copies_where_all_see_the_board_and_agents_finish_early():
    replays = check_copies(make("Connector-v3"), {"window": 1, "share": "both"}, steps=50)
    assert all(x.departures and x.restarts for x in replays)


def test_a_time_limit_is_a_truncation_and_masks_are_the_new_episodes():
    envs = fsc.make_vec(make(LBF, time_limit=5), 3, window=0, agent_id=False)
    envs.reset(seed=0)
    for t in range(1, 7):
        _, _, terminated, truncated, infos = envs.step(dict.fromkeys("01", np.zeros(3, int)))
        assert truncated["0"].all() == (t == 5)
        assert not terminated["0"].any()
        observe = jax.vmap(make(LBF, time_limit=5)._observer.state_to_observation)
        expected = observe(envs.copies.env._state).action_mask
        np.testing.assert_array_equal(infos["action_mask"]["1"], expected[:, 1])
    assert infos["env_infos"]["percent_eaten"].shape == (3,)


def test_what_it_cannot_support():
    with pytest.raises(ValueError, match="different spaces"):
        fsc.wrap(make(LBF), local={"0": fsc.Rule(spaces.Discrete(2), lambda n, own: 1 - n)})
    with pytest.raises(TypeError, match="cannot run on JAX's arrays"):
        fsc.wrap(make(LBF), local=fsc.Rule(spaces.Discrete(2), lambda n, own: np.minimum(n, 1)))
    with pytest.raises(ValueError, match="its own limit of 100 steps"):
        fsc.make(f"jumanji:{LBF}", horizon=101)

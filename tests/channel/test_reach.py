"""A value reaches exactly the agents in range, in the team and not dropped, and on time."""

from functools import partial

import gymnasium
import jax
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo.utils import parallel_to_aec

import fsc_wrappers as fsc
from support.walkers import STEPS, Walkers, WalkingTeam, in_range

AGENTS = list("01234")
RADIUS = 0.55


def parallel(make, options, seed):
    env = fsc.wrap(make(), **options)
    yield env.reset(seed=seed)[0]
    while env.agents:
        yield env.step(dict.fromkeys(env.agents, 0))[0]


def aec(make, options, seed):
    env = fsc.wrap(parallel_to_aec(make()), **options)
    env.reset(seed=seed)
    for _ in range(STEPS):
        yield {agent: env.observe(agent) for agent in AGENTS}
        for _ in AGENTS:
            env.step(0)
    yield {agent: env.observe(agent) for agent in AGENTS}


def team(make, options, seed):
    env = fsc.wrap(WalkingTeam(**make.keywords), **options)
    yield dict(zip(AGENTS, env.reset(seed=seed)[0]))
    for _ in range(STEPS):
        yield dict(zip(AGENTS, env.step((0,) * 5)[0]))


def team_vector(make, options, seed, kind=gymnasium.vector.SyncVectorEnv):
    inner = kind([partial(WalkingTeam, **make.keywords)] * 2)
    envs = fsc.wrap(inner, multi_agent=True, **options)
    yield dict(zip(AGENTS, (x[1] for x in envs.reset(seed=[0, seed])[0])))
    for _ in range(STEPS):
        yield dict(zip(AGENTS, (x[1] for x in envs.step(([0, 0],) * 5)[0])))
    envs.close()


def vector(make, options, seed, workers=0):
    envs = fsc.make_vec(make, 2, workers=workers, **options)
    yield {agent: x[1] for agent, x in envs.reset(seed=[0, seed])[0].items()}
    for _ in range(STEPS):
        seen, *_, infos = envs.step({agent: [0, 0] for agent in AGENTS})
        yield {agent: x[1] for agent, x in infos.get("final_obs", seen).items()}
    envs.close()


def in_library(convert, compile_, make, options, seed):
    """The memory alone, on another library's arrays."""
    bare, wrapped = make(), fsc.wrap(make(), **options)
    memory, encodings = wrapped.memory, wrapped.encodings
    update = compile_(memory.update)

    def read(seen):
        return [tuple(map(convert, x.observations.one(seen))) for x in memory.spaces.groups]

    state = memory.initial(read(bare.reset()[0]), [seed])
    actions = [(convert(np.zeros((len(x.agents), 1), int)),) for x in memory.spaces.groups]
    while True:
        each = zip(memory.spaces.groups, encodings, state.groups)
        yield {a: x for g, e, own in each for a, x in zip(g.agents, np.asarray(e.encode(own)))}
        if not bare.agents:
            return
        links = memory.read_links and convert(memory.read_links(bare).copy())
        state = update(state, actions, read(bare.step({})[0]), links=links)


def heard_by(options, observations):
    """For each agent, the numbers in its slots, in their order."""
    env = fsc.wrap(Walkers(), **options)
    slots = {x: env.describe(x, seen)["shared"].values() for x, seen in observations.items()}
    return {
        agent: [int(window[-1]["observation"][0]) for window in own if window[-1]]
        for agent, own in slots.items()
    }


def listed(env, teams):
    return in_range(env.unwrapped.positions, RADIUS, teams)


def flagged(env):
    places = env.unwrapped.positions
    return np.linalg.norm(places[:, None] - places, axis=-1) <= RADIUS


@st.composite
def channels(draw):
    teams = draw(st.sampled_from([None, [["0", "2", "3"], ["1", "4"]], [["0", "1", "2", "4"]]]))
    forms = [fsc.Radius(RADIUS), partial(listed, teams=teams), flagged]
    return {
        "window": 1,
        "teams": teams,
        "neighbours": draw(st.sampled_from(forms)),
        "max_neighbours": draw(st.sampled_from([None, 1, 2, 6])),
        "delay": draw(st.integers(1, 3)),
        "drop": draw(st.sampled_from([None, 0.4])),
    }


def expected_senders(options, paths, t):
    heard = in_range(Walkers(paths=paths).paths[t], RADIUS, options["teams"])
    in_order = sorted if options["neighbours"] is flagged else list
    return {x: in_order(senders)[: options["max_neighbours"]] for x, senders in heard.items()}


@given(channels(), st.integers(0, 99), st.sampled_from(AGENTS), st.integers(0, 2))
@settings(max_examples=60, deadline=None, derandomize=True)
def test_a_flipped_value_reaches_exactly_its_listeners(options, paths, sender, step):
    plain, flipped = (
        list(parallel(partial(Walkers, paths=paths, flip=flip), options, 7))
        for flip in (None, (sender, step))
    )
    arrival, heard = step + options["delay"], expected_senders(options, paths, step)
    numbers = heard_by(options, plain[arrival])
    reached = {x for x in AGENTS if 100 * int(sender) + step + 1 in numbers[x]}
    for agent in AGENTS:
        sent = [100 * int(x) + step + 1 for x in heard[agent]]
        if options["drop"]:
            assert set(numbers[agent]) <= set(sent)
        elif options["max_neighbours"]:
            assert numbers[agent] == sent
        else:
            assert sorted(numbers[agent]) == sorted(sent)
    for t, (before, after) in enumerate(zip(plain, flipped)):
        changed = {x for x in AGENTS if (before[x] != after[x]).any()}
        own = {sender} if t in (step, step + 1) else set()
        assert changed == own | (reached if t == arrival else set())


OTHERS = {
    "aec": aec,
    "team": team,
    "team vector": team_vector,
    "vector": vector,
    "torch": partial(in_library, torch.tensor, lambda step: step),
    "jax": partial(in_library, jax.numpy.asarray, jax.jit),
}


@pytest.mark.parametrize("name", OTHERS)
@given(channels(), st.sampled_from([None, "sum"]), st.integers(0, 99))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_every_api_and_library_hears_and_loses_the_same(name, options, pool, seed):
    make, options = partial(Walkers, paths=seed), options | {"pool": pool}
    pairs = zip(parallel(make, options, seed), OTHERS[name](make, options, seed), strict=True)
    for wanted, found in pairs:
        for agent in AGENTS:
            np.testing.assert_array_equal(found[agent], wanted[agent])


@pytest.mark.parametrize(
    "api", [partial(vector, workers=2), partial(team_vector, kind=gymnasium.vector.AsyncVectorEnv)]
)
def test_workers_hear_and_lose_the_same(api):
    make, options = partial(Walkers, paths=1), {"neighbours": flagged, "drop": 0.3}
    for wanted, found in zip(parallel(make, options, 5), api(make, options, 5), strict=True):
        np.testing.assert_equal(found, wanted)


@pytest.mark.parametrize("limit", [None, 2])
def test_a_pool_sums_those_in_range(limit):
    options = {"neighbours": fsc.Radius(RADIUS), "max_neighbours": limit, "pool": "sum"}
    env = fsc.wrap(Walkers(), window=1, **options)
    env.reset()
    heard = in_range(env.unwrapped.positions, RADIUS)
    for agent, seen in env.step(dict.fromkeys(AGENTS, 0))[0].items():
        (record,) = env.describe(agent, seen)["shared"]["pooled"]
        total = sum(100 * int(x) + 1 for x in heard[agent][:limit])
        assert (record["observation"][0] if record else 0) == total


def test_a_fixed_mapping_fills_its_slots_as_listed_and_a_team_as_a_ring():
    for neighbours, senders in (({"0": ["4", "1", "2"]}, ["4", "1"]), (None, ["1", "2"])):
        env = fsc.wrap(Walkers(), neighbours=neighbours, max_neighbours=2)
        assert list(env.describe("0", env.reset()[0]["0"])["shared"]) == senders
    shapes = {
        fsc.wrap(Walkers(size), max_neighbours=3, agent_id=False).observation_space("0").shape
        for size in (2, 4, 50)
    }
    assert len(shapes) == 1


def test_senders_of_two_kinds_share_the_limit_and_a_memory_may_hear_itself():
    source, window = "mpe2.simple_tag_v4:parallel_env", fsc.Window(1, hears_self=True)
    order = {"adversary_0": ["agent_0", "adversary_2", "adversary_1"]}
    env = fsc.make(source, neighbours=lambda _: order, max_neighbours=2, shared=window)
    first = env.describe("adversary_0", (seen := env.reset(seed=0)[0])["adversary_0"])
    own = {agent: env.describe(agent, x)["observation"].tolist() for agent, x in seen.items()}
    later = env.describe("adversary_0", env.step(dict.fromkeys(env.agents, 0))[0]["adversary_0"])
    assert list(later["shared"]) == list(first["shared"]) == ["adversary_0", 0, 1, 2, 3]
    assert [x and x["observation"].tolist() for (x,) in later["shared"].values()] == [
        *(own["adversary_0"], own["adversary_2"], None, own["agent_0"], None)
    ]


def arrivals(seed, drop=0.3, episodes=1):
    """Which messages came, by step, copy, listener and sender."""
    env, steps = fsc.make_batched("congestion", 200, num_agents=4, window=1, drop=drop), []
    env.reset(seed)
    for _ in range(episodes * 10):
        state = env.step([(np.zeros((200, 4, 1), int),)]).next_state.groups[0]
        steps.append(state.shared[0].reshape(200, 4, 3, -1)[..., 0] >= 0)
    return np.array(steps)


def test_losses_have_their_probability_and_are_independent():
    came = arrivals(0, episodes=3)
    assert came.mean() == pytest.approx(0.7, abs=0.007)
    for axis in range(4):
        pair = came.ravel(), np.roll(came, 1, axis).ravel()
        assert abs(np.corrcoef(*pair)[0, 1]) < 0.015
    assert abs(np.corrcoef(came[:10].ravel(), came[10:20].ravel())[0, 1]) < 0.025
    assert (arrivals(0) == came[:10]).all()
    assert (arrivals(1) != came[:10]).any()
    assert (arrivals(0, 0.0).all(), arrivals(0, 1.0).any()) == (True, False)


def test_losses_leave_the_environment_its_own_random_stream():
    def rewards(**options):
        env = fsc.make("matiger", **options)
        env.reset(seed=3)
        return [env.step({"0": 0, "1": 1})[1]["0"] for _ in range(10)]

    assert rewards(drop=0.5) == rewards()


@given(st.integers(49, 300), st.integers(1, 3), st.floats(0, 0.4), st.integers(0, 99))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_the_nearest_in_a_crowd_are_those_of_brute_force(agents, dimensions, radius, seed):
    places = np.random.default_rng(seed).integers(20, size=(2, agents, dimensions)) / 16
    places[0, 3] = np.nan
    found = fsc.Radius(radius).nearest(places.astype(np.float32))
    for own, lists in zip(places, found):
        distances = np.linalg.norm(own[:, None] - own, axis=-1)
        for row, senders in zip(distances, lists):
            wanted = [x for x in row.argsort(kind="stable") if row[x] <= radius * (1 + 5e-7)]
            assert senders[senders >= 0].tolist() == wanted


def test_a_batched_game_asks_a_function_copy_by_copy_and_a_radius_at_once():
    def within(env):
        return in_range(env.positions, 2)

    envs = [fsc.make_vec("lbf", 8, num_agents=3, neighbours=x) for x in (within, fsc.Radius(2))]
    for each in envs:
        each.reset(seed=0)
    rng = np.random.default_rng(0)
    for _ in range(5):
        actions = {agent: rng.integers(6, size=8) for agent in "012"}
        np.testing.assert_equal(*(each.step(actions)[0] for each in envs))
    seen = envs[0].step(actions)[0]["0"]
    assert len({envs[0].describe("0", x)["shared"]["1"][-1] is None for x in seen}) == 2


def test_windows_differ_by_agent():
    env = fsc.make("matiger", window={"0": 3, "1": 0})
    seen = env.reset(seed=0)[0]
    first, second = (env.describe(agent, seen[agent]) for agent in "01")
    assert (len(first["local"]), len(first["shared"]["1"])) == (3, 3)
    assert (second["local"], second["shared"]) == ([], {})
    assert env.memory.information.startswith("window 3 for 0 / 0 for 1, observations shared")
    assert len(fsc.make("matiger", window={"0": 0}).memory.of("1").local.initial) == 2 * 2


@pytest.mark.parametrize("api", [fsc.make, partial(fsc.make_vec, num_envs=1)])
@pytest.mark.parametrize(
    ("links", "cause"),
    [
        ({"0": ["9"]}, "unknown agent '9'"),
        ({"nobody": []}, "unknown agent 'nobody'"),
        ({"0": ["3"]}, "'0' hear '3', of another team"),
        ({"0": "1"}, "must list whom '0' hears"),
        (np.ones((5, 5)), "Boolean array of shape"),
        (None, "must give a mapping"),
    ],
)
def test_bad_links_are_named_and_nothing_moves(api, links, cause):
    given_links = [{"0": ["1"]}]
    teams = [["0", "1"], ["2", "3"]]
    env, twin = (api(Walkers, teams=teams, neighbours=lambda _: given_links[0]) for _ in range(2))
    actions = dict.fromkeys(AGENTS, 0 if api is fsc.make else [0])
    for each in (env, twin):
        each.reset(seed=0)
        each.step(actions)
    given_links.insert(0, links)
    with pytest.raises((ValueError, TypeError), match=cause):
        env.step(actions)
    given_links.pop(0)
    np.testing.assert_equal(env.step(actions)[0], twin.step(actions)[0])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"drop": 1.5}, "drop must lie between 0 and 1"),
        ({"drop": float("nan")}, "drop must lie between 0 and 1"),
        ({"max_neighbours": 0}, "max_neighbours must be at least 1"),
        ({"signals": -1}, "signals must be at least 0"),
        ({"window": {"7": 1}}, "window names the unknown agent '7'"),
        ({"window": {"0": -1}}, "window must be at least 0"),
        ({"neighbours": 3}, "neighbours must map"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fsc.make("mabc", **options)


def test_a_random_message_or_memory_is_refused():
    rng, bit = np.random.default_rng(), gymnasium.spaces.Discrete(2)
    noisy = fsc.Message(lambda seen, sent: seen ^ (sent == 0) & (rng.random(len(seen)) < 0.05), bit)
    with pytest.raises(ValueError, match=r"message function gave two results.*use drop"):
        fsc.make("mabc", share=noisy)
    with pytest.raises(ValueError, match="local memory: its update gave two results"):
        fsc.make("mabc", local=fsc.Rule(bit, lambda state, _: rng.integers(2, size=len(state))))


def test_changing_neighbours_never_default_to_everyone():
    memory = fsc.make("mabc", neighbours=lambda _: {}).memory
    zeros = [(np.zeros((2, 1), int),)]
    with pytest.raises(ValueError, match="needs its links"):
        memory.update(memory.initial(zeros), zeros, zeros)

"""The ready-made memories, beside answers worked out from the whole history."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import parallel_api_test

import fsc_wrappers as fsc
from support.optional import optional
from support.strategies import seeded

torch, jax = optional("torch"), optional("jax")
SEEN = spaces.Dict(card=spaces.Discrete(3, start=1), level=spaces.Box(-1, 3, (2,)))
MOVES = spaces.MultiDiscrete([2, 2])
ALL = [
    fsc.Window(2, stride=3),
    fsc.First(),
    fsc.Counts(limit=2),
    fsc.Outcomes(),
    fsc.OutcomeCounts(limit=2),
    fsc.Means(rates=[0.5, 1]),
]
LIBRARIES = {"numpy": np.asarray, "torch": torch.tensor, "jax": jax.numpy.asarray}


def flags(seen):
    levels = [[x <= 1, x > 1] for x in seen["level"]]
    return np.concatenate([np.arange(1, 4) == seen["card"], *levels]).astype(int)


def naive(history, rewards=None):
    """The state of each of `ALL` but the window, from the steps (observation, action) read."""
    moves = [2 * u[0] + u[1] for _, u in history]
    outcomes = list(zip(moves, [y for y, _ in history[1:]]))
    symbols, numbers, counts = np.zeros((4, 1)), np.zeros((4, 2)), np.zeros((4, 7))
    for move, seen in outcomes:
        symbols[move], numbers[move] = seen["card"] + 1, seen["level"]
        counts[move] = np.minimum(counts[move] + flags(seen), 2)
    symbols[moves[-1]] = 1
    vectors = [
        np.concatenate([flags(y)[:3], y["level"], np.eye(2)[u].ravel(), (rewards or [])[t : t + 1]])
        for t, (y, u) in enumerate(history)
    ]
    halves = sum(x / 2 ** (age + 1) for age, x in enumerate(reversed(vectors)))
    shares = (counts + 1) / (counts + 1).sum(axis=1, keepdims=True) - 1 / 7
    states = {
        "first": {"seen": 1, "value": history[0][0]},
        "counts": np.minimum(sum(flags(y) for y, _ in history), 2),
        "outcomes": {"symbols": symbols, "numbers": numbers.ravel()},
        "outcome-counts": {
            "counts": counts.ravel(),
            "shares": shares.ravel(),
            "pending": np.eye(4)[moves[-1]],
        },
        "means": np.concatenate([halves, vectors[-1]]),
    }
    if rewards:
        states["outcomes"]["reward"] = np.array(
            [dict(zip(moves, rewards)).get(x, 0) for x in range(4)]
        )
        states["outcome-counts"]["reward"] = np.bincount(moves, rewards, 4)
    return states


def check_same(found, expected):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-5), found, expected)


@pytest.mark.parametrize("library", LIBRARIES)
@seeded(6)
@given(seed=st.integers(0, 999), steps=st.integers(1, 8))
def test_each_holds_what_the_history_says_locally_and_over_messages(library, seed, steps):
    rng, convert, agents = np.random.default_rng(seed), LIBRARIES[library], ["a", "b", "c"]
    options = fsc.Options(local=ALL, shared=ALL, share="both", remember_rewards=True)
    memory = fsc.JointMemory(dict.fromkeys(agents, SEEN), dict.fromkeys(agents, MOVES), options)
    (group,) = memory.spaces.groups
    update = compiled(memory) if library == "jax" else memory.update

    def draw():
        levels = np.float32(rng.uniform(-1, 3, (3, 2)))
        return {x: {"card": int(rng.integers(1, 4)), "level": y} for x, y in zip(agents, levels)}

    seen, history, paid = draw(), {x: [] for x in agents}, []
    state = memory.initial(jax.tree.map(convert, [group.observations.one(seen)]))
    for t in range(steps):
        played, following = dict(zip(agents, rng.integers(2, size=(3, 2)))), draw()
        acted = np.array([True, True, t != 1])  # c misses a step
        paid.append(float(rng.integers(5)))
        for agent in np.array(agents)[acted]:
            history[agent].append((seen[agent], played[agent]))
        arrays = [group.actions.one(played)], [group.observations.one(following)]
        state = update(
            state, *jax.tree.map(convert, (*arrays, np.full(3, paid[-1], np.float32), acted))
        )
        seen = following
    own = tuple(np.asarray(x)[0] for x in memory.information_states(state)[0])
    parts = memory.describe("a", own)
    kept = [{"observation": y, "action": u} for y, u in history["b"][::3]]
    windows = parts["local"].pop("window"), parts["shared"].pop("window")
    check_same(windows[1]["b"], [None, *kept][-2:])
    assert parts["local window phase"] == steps % 3
    check_same(parts["local"], naive(history["a"], paid))
    for sender in "bc":
        check_same({name: x[sender] for name, x in parts["shared"].items()}, naive(history[sender]))


def compiled(memory, cache={}):  # noqa: B006
    """Every example has the same memory, so it is compiled once."""
    return cache.setdefault("update", jax.jit(memory.update))


@pytest.mark.parametrize("encoding", ["flat", "dict"])
def test_a_list_is_its_memories_side_by_side_and_a_window_is_the_option(encoding):
    rule = fsc.last_seen(6)
    settings = {"encoding": encoding, "share": "both"}
    memories = [fsc.Window(2), fsc.Counts(), rule, fsc.Counts(1)]
    envs = [fsc.make("matiger", local=x, shared=x, **settings) for x in (memories, *memories[1:])]
    envs.insert(1, fsc.make("matiger", window=2, **settings))
    for env in envs:
        env.reset(seed=0)
    for actions in ([2, 2], [2, 0], [1, 2]):
        both, *each = (x.describe("0", x.step(dict(zip("01", actions)))[0]["0"]) for x in envs)
        for section in ("local", "shared"):
            assert list(both[section]) == ["window", "counts", "state", "counts-2"]
            np.testing.assert_equal([*both[section].values()], [x[section] for x in each])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("encoding", ["flat", "dict"])
@pytest.mark.parametrize("name", ["Pendulum-v1", "Blackjack-v1"])
def test_the_libraries_checkers_accept_them(name, encoding):
    check_env(fsc.make(name, local=ALL, encoding=encoding), skip_render_check=True)
    parallel_api_test(fsc.make("lbf", local=ALL, shared=ALL, share="both", encoding=encoding), 20)


def test_they_run_in_the_batched_simulators_wrappers():
    optional("jaxmarl"), optional("vmas")
    options = {"local": ALL, "shared": ALL, "share": "both"}
    env = fsc.make("jaxmarl:switch_riddle", **options)
    shapes = jax.eval_shape(env.reset, jax.random.key(0))[0]
    assert shapes["agent_0"].shape == env.observation_space("agent_0").shape
    env = fsc.make("vmas:simple_spread", num_envs=2, **options)
    first, second = env.reset()[0], env.step(env.get_random_actions())[0][0]
    value = env.describe("agent_0", second[0].numpy())["local"]["first"]["value"]
    np.testing.assert_array_equal(value, first[0, : len(value)])


def test_alike_agents_with_uneven_neighbours_have_one_space():
    line = {"0": ["1"], "1": ["0", "2"], "2": ["1"]}
    env = fsc.make("congestion", num_agents=3, neighbours=line, shared=fsc.Counts())
    assert env.observation_space("0") == env.observation_space("1")


@pytest.mark.parametrize("memory", ALL)
def test_its_repr_builds_it_again(memory):
    assert eval(repr(memory)) == memory


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: fsc.make("matiger", shared=fsc.Outcomes()), "agent '0'.*needs share='both'"),
        (lambda: fsc.make("matiger", local=[]), "empty list"),
        (lambda: fsc.make("matiger", local=[fsc.Counts]), "local must be a Memory"),
        (
            lambda: fsc.make("matiger", shared=[fsc.First(), fsc.Counts(hears_self=True)]),
            "agree on hears_self",
        ),
        (lambda: fsc.Counts(0), "limit must be at least 1"),
        (lambda: fsc.Window(2, stride=0), "stride must be at least 1"),
        (lambda: fsc.Means([2]), "a rate must be at most 1"),
        (lambda: fsc.Means(0.5), "a list of numbers"),
        (lambda: fsc.GRU({"mean": [0]}), "weights needs the keys"),
    ],
)
def test_bad_input_is_refused_with_its_cause(build, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        build()


def test_a_summary_past_the_limit_is_refused():
    each = {"a": spaces.Box(0, 1, (10**4,))}
    with pytest.raises(ValueError, match="200,000,000 numbers, past the limit"):
        fsc.JointMemory(each, each, fsc.Options(local=fsc.Outcomes()))

"""Hypothesis strategies for spaces, scripts and options."""

import numpy as np
from gymnasium import spaces
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from support.scripted import Script

SHAPES = st.sampled_from([(), (1,), (3,), (2, 2), (2, 1, 3)])
STARTS = st.integers(-2, 2)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def multi_discretes(draw):
    shape = draw(st.sampled_from([(1,), (2,), (2, 2)]))
    rng = np.random.default_rng(draw(st.integers(0, 9)))
    return spaces.MultiDiscrete(rng.integers(1, 4, shape), start=rng.integers(-2, 3, shape))


@st.composite
def boxes(draw, dtypes):
    dtype, shape = draw(st.sampled_from(dtypes)), draw(SHAPES)
    bounds = {
        np.uint8: [(0, 255), (1, 3)],
        np.int16: [(-2, 1), (3, 4)],
        np.bool_: [(0, 1)],
    }.get(dtype, [(-1, 1), (100, 101), (-np.inf, np.inf), (-3, -2)])
    return spaces.Box(*draw(st.sampled_from(bounds)), shape, dtype)


DISCRETES = st.builds(spaces.Discrete, st.integers(1, 4), start=STARTS)
FINITE = st.one_of(
    DISCRETES,
    st.lists(DISCRETES, min_size=1, max_size=3).map(spaces.Tuple),
    multi_discretes(),
    st.sampled_from([1, 3, [2, 2]]).map(spaces.MultiBinary),
    boxes([np.int16, np.bool_]),
)
SIMPLE = st.one_of(
    DISCRETES,
    st.lists(DISCRETES, min_size=1, max_size=3).map(spaces.Tuple),
    boxes([np.float32, np.float64]),
    st.just(spaces.Box(0, 255, (2, 2, 3), np.uint8)),
)


def nested(parts):
    return st.recursive(
        parts,
        lambda inner: st.one_of(
            st.lists(inner, min_size=1, max_size=2).map(spaces.Tuple),
            st.dictionaries(st.sampled_from(["x", "a.b", "a_b"]), inner, min_size=1).map(
                spaces.Dict
            ),
        ),
        max_leaves=3,
    )


ANY = nested(st.one_of(FINITE, boxes([np.float32, np.float64, np.float16, np.uint8])))


@st.composite
def scripts(draw, kinds, most_agents=4):
    """Agents have one of two pairs of spaces. The first plays throughout; others come and go."""
    agents = list("dbca"[: draw(st.integers(1, most_agents))])
    pairs = [(draw(kinds), draw(kinds)) for _ in range(2)]
    seen, done = zip(*(pairs[draw(st.integers(0, 1))] for _ in agents))
    for number, space in enumerate(sum(pairs, ())):
        space.seed(draw(st.integers(0, 99)) + number)
    steps = draw(st.integers(1, 7))
    lives = dict.fromkeys(agents, (0, steps))
    for agent in agents[1:]:
        if draw(st.booleans()):
            first = draw(st.integers(0, steps - 1))
            lives[agent] = first, draw(st.integers(first + 1, steps))
    script = Script(dict(zip(agents, seen)), dict(zip(agents, done)), [])
    for t in range(steps + 1):
        there = [agent for agent in agents if lives[agent][0] <= t <= lives[agent][1]]
        script.observations.append({a: script.observation_spaces[a].sample() for a in there})
    for t in range(steps):
        acting = script.acting(t)
        script.actions.append({agent: script.action_spaces[agent].sample() for agent in acting})
        script.rewards.append({agent: float(draw(st.integers(-2, 2))) for agent in acting})
    return script


@st.composite
def options_for(draw, script, *, rewards=True):
    agents = script.agents
    options = {
        "window": draw(st.integers(0, 3)),
        "share": draw(st.sampled_from(["observations", "actions", "both", "none"])),
        "delay": draw(st.integers(1, 3)),
        "shared_window": draw(st.none() | st.integers(0, 3)),
        "agent_id": draw(st.booleans()),
        "clock": draw(st.none() | st.integers(1, 3)),
        "reward": draw(st.sampled_from(["individual", "sum", "mean"])),
        "remember_rewards": rewards and draw(st.integers(0, 3)) == 3,
    }
    sides = dict.fromkeys(agents, 0)
    if len(agents) > 1 and draw(st.integers(0, 2)) == 2:
        sides = {agent: draw(st.sampled_from([0, 0, 1, agent])) for agent in agents}
        options["teams"] = [[x for x in reversed(agents) if sides[x] == side] for side in (1, 0)]
    if len(agents) > 1 and draw(st.booleans()):
        options["neighbours"] = {
            agent: [
                x
                for x in reversed(agents)
                if x != agent and sides[x] == sides[agent] and draw(st.booleans())
            ]
            for agent in agents[draw(st.integers(0, 1)) :]
        }
    return options

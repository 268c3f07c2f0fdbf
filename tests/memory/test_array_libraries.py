"""The one step of the memory on NumPy, torch and JAX arrays, beside the naive history."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import assume, given
from hypothesis import strategies as st

import fsc_wrappers as fsc
from fsc_wrappers.encodings.choice import encodings_for
from support import naive
from support.naive import plain
from support.optional import optional
from support.scripted import constant_script
from support.strategies import ANY, FINITE, SIMPLE, nested, options_for, scripts, seeded

torch, jax = optional("torch"), optional("jax")
THREE = spaces.Discrete(3)


def mapped(function, nest):
    return jax.tree.map(function, nest)


LIBRARIES = {  # how to convert an array, and how to compile a function
    "numpy": (np.asarray, lambda function: function),
    "torch": (torch.tensor, lambda function: function),
    "jax": (jax.numpy.asarray, jax.jit),
}
every_library = pytest.mark.parametrize("library", LIBRARIES)


def arrays_at(memory, script, t):
    """Step t's actions, next observations, rewards and players, in two like copies."""
    groups, agents = memory.spaces.groups, script.agents
    rewards = np.array([[script.reward(t, x) for x in agents]] * 2)
    rewarded = np.array([[x in script.observations[t + 1] for x in agents]] * 2)
    return (
        [group.actions.many([script.actions[t]] * 2) for group in groups],
        [group.observations.many([script.observations[t + 1]] * 2) for group in groups],
        rewards,
        rewarded,
        np.array([[x in script.actions[t] for x in agents]] * 2),
    )


def play(library, script, options, links=None):
    """Each step's observations by agent in copy 0. Copy 1 restarts at every step."""
    convert, compile_ = LIBRARIES[library]
    memory = fsc.JointMemory(
        script.observation_spaces, script.action_spaces, fsc.Options(**options)
    )
    encodings = encodings_for(memory)
    first = [
        group.observations.many([script.observations[0]] * 2) for group in memory.spaces.groups
    ]
    first, ended = mapped(convert, (first, np.array([False, True])))

    def encode(state):
        return [encoding.encode(own) for encoding, own in zip(encodings, state.groups)]

    @compile_
    def step(state, actions, observations, rewards, rewarded, acted, links):
        paid = memory.pay(rewards, rewarded)
        state = memory.update(state, actions, observations, paid, acted, links)
        state = memory.restart(state, ended, first)
        return state, encode(state)

    state = memory.initial(first)
    shown = [encode(state)]
    for t in range(len(script.actions)):
        state, encoded = step(
            state, *mapped(convert, (*arrays_at(memory, script, t), links and links[t]))
        )
        assert {type(x) for x in jax.tree.leaves(encoded)} == {type(ended)}
        shown.append(encoded)
    shown = mapped(np.asarray, shown)
    restarted = [plain(mapped(lambda x: x[1], encoded)) for encoded in shown]
    assert restarted == restarted[:1] * len(shown)
    steps = []
    for encoded in shown:
        steps.append({})
        for group, encoding, batch in zip(memory.spaces.groups, encodings, encoded):
            each = encoding.split(mapped(lambda x: x[0], batch))
            for agent, observation in zip(group.agents, each):
                arrays = [x[0] for x in encoding.decode([observation], [agent])]
                steps[-1][agent] = plain(memory.describe(agent, tuple(arrays)))
    return steps


@pytest.mark.parametrize("encoding", ["flat", "dict", "index"])
@every_library
@seeded(12)
@given(data=st.data())
def test_observations_hold_exactly_the_naive_history(library, encoding, data):
    kinds = nested(FINITE) if encoding == "index" else data.draw(st.sampled_from([SIMPLE, ANY]))
    script = data.draw(scripts(kinds))
    options = data.draw(options_for(script, rewards=encoding != "index"))
    try:
        steps = play(library, script, options | {"encoding": encoding})
    except ValueError as error:
        assume("int64 limit" not in str(error) and "64-bit mode" not in str(error))
        raise
    for t, described in enumerate(steps):
        for agent in script.observations[t]:
            assert described[agent] == plain(naive.information(script, agent, t, **options))


def counting(state, own):
    return (state + own.action + own.observation) % 3


CODES = fsc.CodebookAutomaton([[1, 0], [0, 1]], [[1.0, 0, 0], [0, 0.6, 0.5]], np.ones(3))
MEMORIES = {
    "automata": {"local": fsc.last_seen(3), "shared": fsc.evidence_count([-1, 0, 1], 2)},
    "functions": {
        "local": fsc.Rule(THREE, counting),
        "share": fsc.Message(lambda y, u: y * u % 3, THREE),
    },
    "codebook": {"shared": CODES},
    "counts": {"pool": "sum"},
    "means": {"pool": "mean", "share": "both"},
}


@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize("kind", MEMORIES)
@seeded(4)
@given(data=st.data())
def test_other_memories_and_pools_match_numpy(library, kind, data):
    space = spaces.Box(1, 1.5, (2,)) if kind == "means" else THREE
    script = data.draw(scripts(st.just(space)))
    options = data.draw(options_for(script, rewards=False)) | {"share": "observations"}
    ours, expected = (play(x, script, options | MEMORIES[kind]) for x in (library, "numpy"))
    assert jax.tree.structure(ours) == jax.tree.structure(expected)
    for found, wanted in zip(jax.tree.leaves(ours), jax.tree.leaves(expected)):
        assert found == (pytest.approx(wanted) if isinstance(wanted, float) else wanted)


@every_library
@pytest.mark.parametrize("pool", ["none", "sum"])
@seeded(8)
@given(data=st.data())
def test_a_message_arrives_only_over_a_link_that_was_up_when_it_was_sent(library, pool, data):
    script = data.draw(scripts(st.just(THREE)))
    options = data.draw(options_for(script)) | {"share": "observations", "shared_window": 2}
    agents, rng = script.agents, np.random.default_rng(data.draw(st.integers(0, 9)))
    links = [rng.random((2, len(agents), len(agents))) < 0.6 for _ in script.actions]
    for t, described in enumerate(play(library, script, options | {"pool": pool}, links)):
        for agent in script.observations[t]:
            expected = plain(naive.information(script, agent, t, **options)["shared"])
            for sender, window in expected.items():
                for slot, sent in enumerate([t - options["delay"] - 1, t - options["delay"]]):
                    if sent >= 0 and not links[sent][0, agents.index(agent), agents.index(sender)]:
                        window[slot] = None
            if pool == "sum" and expected:
                slots = [[x["observation"] for x in slot if x] for slot in zip(*expected.values())]
                counts = [
                    {"observation": np.bincount(x, minlength=3)} if x else None for x in slots
                ]
                expected = {"pooled": plain(counts)}
            assert described[agent]["shared"] == expected


@pytest.mark.parametrize("encoding", ["flat", "dict", "index"])
@pytest.mark.parametrize("kind", ["automata", "functions", "codebook", "counts"])
def test_tensors_never_leave_their_device(kind, encoding):
    """A tensor on the meta device has no values, so any read or copy of one would fail."""
    script = constant_script("abc", THREE, THREE, [0, 1], actions=[dict.fromkeys("abc", 1)])
    options = {"delay": 2, "clock": 3, "neighbours": {"a": ["b", "c"], "b": ["a"]}, "window": 1}
    options = fsc.Options(encoding=encoding, reward="mean", **options | MEMORIES[kind])
    memory = fsc.JointMemory(script.observation_spaces, script.action_spaces, options)
    arrays = mapped(lambda x: torch.tensor(x, device="meta"), arrays_at(memory, script, 0))
    actions, observations, rewards, rewarded, acted = arrays
    paid = memory.pay(rewards, rewarded)
    state = memory.update(memory.initial(observations), actions, observations, paid, acted)
    state = memory.restart(state, acted[:, 0], observations)
    encoded = [x.encode(own) for x, own in zip(encodings_for(memory), state.groups)]
    assert {x.device.type for x in jax.tree.leaves([encoded, state, paid])} == {"meta"}


def test_the_state_is_carried_through_scan_and_vmap():
    each = dict.fromkeys("abc", THREE)
    memory = fsc.JointMemory(each, each, fsc.Options(share="both", delay=2, clock=4))
    (encoding,) = encodings_for(memory)
    observations, actions = np.random.default_rng(0).integers(3, size=(2, 5, 7, 3, 1))

    def step(state, inputs):
        state = memory.update(state, [(inputs[0],)], [(inputs[1],)])
        return state, encoding.encode(state.groups[0])

    def episode(actions, observations):
        first = memory.initial([(observations[0],)])
        return jax.lax.scan(step, first, (actions[1:], observations[1:]))[1]

    state, expected = memory.initial([(observations[:, 0],)]), []
    for t in range(1, 7):
        state, shown = step(state, (actions[:, t], observations[:, t]))
        expected.append(shown)
    found = jax.jit(jax.vmap(episode))(actions, observations)
    np.testing.assert_array_equal(found, np.stack(expected, axis=1))


def test_one_agents_memory_runs_alone():
    script = constant_script("ab", THREE, THREE, [0, 1, 2], actions=[{"a": 1, "b": 2}] * 2)
    memory = fsc.JointMemory(
        script.observation_spaces, script.action_spaces, fsc.Options(share="both")
    )
    own, other = memory.of("b"), memory.of("a")
    states = [x.initial((np.array([0]),), np.array([at])) for at, x in ((1, own), (0, other))]
    for t in (1, 2):
        actions, seen = [(np.array([2]),), (np.array([1]),)], (np.array([t]),)
        sent = [own.send(states[0], actions[0]), other.send(states[1], actions[1])]
        states = [
            x.update(*parts, seen, inbox)
            for x, *parts, inbox in zip((own, other), states, actions, sent[::-1])
        ]
        described = memory.describe("b", own.information_state(states[0]))
        assert described == naive.information(script, "b", t, share="both")

"""From a group's traces to its memories: those that best predict its rewards and observations.

A state that predicts both, for every action, is enough to act well on (an approximate information
state, in the sense of Subramanian et al., 2022).
"""

from __future__ import annotations

import numpy as np

from fsc_baselines.algos.learned_memory.alphabet import Alphabet
from fsc_baselines.algos.learned_memory.fit import Sequences, fit_automaton
from fsc_baselines.algos.learned_memory.traces import Trace
from fsc_wrappers import AgentMemory, Memory
from fsc_wrappers.spaces import Arrays, RecordSpec

_REWARD_BINS = 12
_MOST_OUTCOMES = 64  # observations or actions that are told apart
_MOST_CONTEXTS = 1024


def heard_spec(memory: AgentMemory, agent: object = None) -> tuple[RecordSpec, int] | None:
    """The kind of message that `agent` hears at each step, and its number of slots."""
    if len(memory.inbox) > 1:
        raise ValueError(
            f"agent {agent!r} hears messages from different spaces, and a learned shared "
            "memory reads one. Use teams, a Message with one space, or share='none'"
        )
    return memory.inbox[0] if memory.inbox else None


def learn_memories(
    memory: AgentMemory,
    trace: Trace,
    states: int,
    iterations: int,
    rng: np.random.Generator,
    *,
    imitate: bool,
) -> tuple[Memory, Memory | None]:
    """The local memory, and the shared one if the group hears anyone.

    They predict the reward and the next observation, which teaches the most. But states can be
    spent on foreseeing observations that do not matter, and a good policy's action gives away what
    it knew, so a memory may drop exactly that. With `imitate` they predict the reward and the
    action, which has neither fault but finds less that is new.
    """
    shape = trace.starts.shape
    own_alphabet = Alphabet(memory.recorder.own, trace.own, rng)
    own = own_alphabet.read(trace.own).reshape(shape)

    def symbols(name: str, arrays: Arrays) -> np.ndarray:
        spec = RecordSpec({name: memory.recorder.own.fields[name]})
        records = spec.record(arrays, None)
        return Alphabet(spec, records, rng, _MOST_OUTCOMES).read(records).reshape(shape).clip(0)

    seen, played = (trace.own[memory.recorder.own.slices[x]] for x in ("observation", "action"))
    rewards = _reward_bins(trace.rewards)
    third = symbols("action", played) if imitate else symbols("observation", trace.seen_next)
    known = symbols("observation", seen) if imitate else None
    outcomes = np.stack(
        [rewards, rewards, rewards.max() + 1 + third], axis=-1
    )  # reward counts twice

    def fit(
        inputs: np.ndarray, size: int, other: np.ndarray | int
    ) -> tuple[np.ndarray, np.ndarray]:
        contexts = _commonest((own + 1) * states + other)[..., None].repeat(3, axis=-1)
        if known is not None:  # an action is predicted without seeing it
            contexts[..., 2] = contexts.max() + 1 + _commonest(known * states + other)
        contexts[own < 0] = -1
        arrays = (inputs, contexts, outcomes, trace.starts)
        data = Sequences._make(map(np.ascontiguousarray, arrays))
        return fit_automaton(data, size, states, iterations, rng)

    local, local_states = fit(own[..., None], own_alphabet.size, 0)
    hearing = heard_spec(memory)
    if hearing is None:
        return own_alphabet.memory(local), None
    # Each memory is fitted to what the other leaves unexplained.
    spec, senders = hearing
    messages = tuple(array.reshape(len(array) * senders, -1) for array in trace.heard)
    alphabet = Alphabet(spec, messages, rng)
    heard = alphabet.read(messages).reshape(*shape, senders)
    shared, shared_states = fit(heard, alphabet.size, local_states)
    local, _ = fit(own[..., None], own_alphabet.size, shared_states)
    return own_alphabet.memory(local), alphabet.memory(shared)


def _reward_bins(rewards: np.ndarray) -> np.ndarray:
    edges = np.unique(rewards)
    if len(edges) > _REWARD_BINS:
        # Quantiles of the distinct values, so that a rare reward is not lost in a common one.
        edges = np.quantile(edges, np.linspace(0, 1, _REWARD_BINS, endpoint=False))
    return np.asarray(edges.searchsorted(rewards, side="right") - 1)


def _commonest(keys: np.ndarray) -> np.ndarray:
    """Number the keys by how often they occur; the rare ones share the last number."""
    ranks = (-np.bincount(keys.ravel())).argsort(kind="stable").argsort()
    return np.asarray(np.minimum(ranks, _MOST_CONTEXTS - 1)[keys])

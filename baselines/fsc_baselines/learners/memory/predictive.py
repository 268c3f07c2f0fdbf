"""From a group's traces to its memories: those that best predict its rewards and observations.

A state that predicts both, for every action, is enough to act well on (an approximate information
state, in the sense of Subramanian et al., 2022).
"""

from __future__ import annotations

import numpy as np

from fsc_baselines.learners.memory.alphabet import Alphabet
from fsc_baselines.learners.memory.fit import Sequences, fit_automaton
from fsc_baselines.learners.memory.traces import Trace
from fsc_wrappers import Memory
from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.group import Group
from fsc_wrappers.memory.records import Form

_REWARD_BINS = 12
_MOST_OUTCOMES = 64  # observations or actions that are told apart
_MOST_CONTEXTS = 1024


def heard_form(group: Group) -> tuple[Form, int] | None:
    """What a group of a `listening_team` hears at each step, and from how many."""
    blocks = [block for block in group.layout.blocks if block.section == "shared"]
    if len(blocks) > 1:
        raise ValueError(
            f"agent {group.agents[0]!r} hears messages from different spaces, and a learned shared "
            "memory reads one. Use neighbours, a Message with one space, or share='none'"
        )
    return (blocks[0].form, blocks[0].senders) if blocks else None


def learn_memories(
    group: Group,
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
    own_alphabet = Alphabet(group.senses.own, trace.own, rng)
    own = own_alphabet.read(trace.own).reshape(shape)

    def symbols(name: str, planes: Planes) -> np.ndarray:
        form = Form({name: group.senses.own.fields[name]})
        records = form.record(planes, None)
        return Alphabet(form, records, rng, _MOST_OUTCOMES).read(records).reshape(shape).clip(0)

    seen, played = (trace.own[group.senses.own.slices[x]] for x in ("observation", "action"))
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
    hearing = heard_form(group)
    if hearing is None:
        return own_alphabet.memory(local), None
    # Each memory is fitted to what the other leaves unexplained.
    form, senders = hearing
    messages = tuple(plane.reshape(len(plane) * senders, -1) for plane in trace.heard)
    alphabet = Alphabet(form, messages, rng)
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

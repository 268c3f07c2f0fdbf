"""Plays a policy, and keeps what a memory would have read and what it should predict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

from fsc_baselines.algos.named_memories import is_shared
from fsc_baselines.policies.parameter_sharing import Masks
from fsc_baselines.policies.play import play
from fsc_baselines.policies.policy import Policy
from fsc_wrappers import AgentMemory, BatchedMemory, JointMemory, JointState, Record, Window
from fsc_wrappers.memory import side_by_side
from fsc_wrappers.spaces import Arrays, RecordSpec, Regrouping

# Each copy takes one of these shares of random actions. A memory must tell when an action that is
# never taken would pay, and yet some episodes must get as far as the policy does.
_EXPLORATION = (0.01, 0.1, 0.3, 1.0)
MOST_LISTED = 1024  # values of a record that a table lists one by one


class Reading(NamedTuple):
    """What the local or the shared memory reads after each step."""

    vectors: np.ndarray  # (rows, features)
    present: np.ndarray  # whether there is any record
    symbols: np.ndarray | None  # the record's number, if it is a single small discrete one
    counts: tuple[int, ...]  # the values of each of that record's fields


class Trace(NamedTuple):
    """One group's steps, episode after episode. Arrays have a row for each step."""

    readings: dict[str, Reading]  # by "local" and "shared"
    known: np.ndarray  # what the policy sees beside its memories: observation, clock, identity
    actions: np.ndarray
    observations: np.ndarray
    seen_next: np.ndarray
    targets: np.ndarray  # (rows, 2): the reward, and the return less the mean for its step
    acted: np.ndarray
    times: np.ndarray  # the step of the episode


def listening_memory(memory: JointMemory) -> JointMemory:
    """Windows of 1 hold exactly what a local and a shared memory are given at each step.

    Where messages hold all that an agent would remember, one shared memory reads its own too.
    """
    given = memory.options
    is_whole = given.share == "both" and given.delay == 1 and given.pool == "none"
    is_whole &= not given.remember_rewards and is_shared(memory)
    shared = Window(1, hears_self=is_whole) if is_shared(memory) else None
    options = replace(given, window=int(not is_whole), shared_window=0, local=None, shared=shared)
    return memory.with_options(options)


def record_traces(
    env: BatchedMemory,
    policy: Policy,
    listener: JointMemory,
    shape: tuple[int, int],
    gamma: float,
    rng: np.random.Generator,
) -> list[Trace]:
    """A trace for each group of `listener`. `shape` is the restarts, and the steps after each."""
    regroup = Regrouping(env.memory.spaces.partition, listener.spaces.partition)
    player = Policy(policy.memory, policy.actors, int(rng.integers(2**63)))
    shares = np.resize(_EXPLORATION, env.num_envs)[:, None, None]

    links = None

    def act(state: JointState, masks: Masks) -> Sequence[Arrays]:
        nonlocal links
        if listener.read_links is not None:
            links = env.env.links(listener.read_links, range(env.num_envs))
        each = zip(env.memory.groups, player.act_batch(state, masks), masks)
        return [_explore(x.spaces.action.sizes, own, flags, shares, rng) for x, own, flags in each]

    def observations(state: JointState) -> Sequence[Arrays]:
        return regroup([own.observation for own in state.groups])

    log: list[list[list[Arrays]]] = [[] for _ in listener.groups]
    for _ in range(shape[0]):
        env.reset(int(rng.integers(2**31)))
        # Where the policy listens too, both lose the same messages.
        seeds = rng.integers(2**31, size=env.num_envs) if listener.is_lossy else None
        state = listener.initial(
            observations(env.state), seeds if env.state.key is None else None, env.state
        )
        for _, times, actions, transition in islice(play(env, act), shape[1]):
            paid, played, before = transition.rewards, regroup(actions), state
            acted = np.ones(paid.shape, bool) if transition.acted is None else transition.acted
            seen = observations(transition.next_state)
            state = listener.update(state, played, seen, paid, transition.acted, links)
            scalars = np.stack(
                np.broadcast_arrays(paid, acted, times[:, None], shares[:, 0]), axis=-1
            )
            each = zip(log, listener.spaces.groups, before.groups, played, state.groups)
            for entries, group, old, action, new in each:
                size = len(group.spaces.observation.blank)
                known = old.observation[:size], old.clock + old.identity
                outcome = new.observation[:size], (scalars[:, group.positions],)
                entries.append([new.local, new.shared, *known, action, *outcome])
            if len(transition.ended):
                state = listener.restart(state, env.steps == 0, observations(env.state))

    def by_stream(arrays: tuple[np.ndarray, ...]) -> np.ndarray:
        width = arrays[0].shape[-1]
        return np.stack(arrays).reshape(*shape, -1, width).swapaxes(1, 2).reshape(-1, width)

    return [
        _trace(memory, gamma, *(tuple(map(by_stream, zip(*part))) for part in zip(*entries)))
        for memory, entries in zip(listener.groups, log)
    ]


def _trace(
    memory: AgentMemory, gamma: float, local: Arrays, shared: Arrays, *rest: Arrays
) -> Trace:
    seen, others, actions, seen_next, (scalars,) = rest
    rewards, acted, times = scalars[:, 0], scalars[:, 1] > 0, scalars[:, 2].astype(np.int64)
    readings = {
        name: _reading(slots, arrays)
        for name, slots, arrays in (
            ("local", [(memory.recorder.own, 1)], local),
            ("shared", memory.inbox, shared),
        )
        if arrays
    }
    blocks = memory.layout.blocks
    observations, following = (blocks[0].spec.vector(x) for x in (seen, seen_next))
    tail = [
        block.spec.vector((x,)) for block, x in zip(blocks[len(blocks) - len(others) :], others)
    ]
    played = RecordSpec({"action": memory.spaces.action})
    record = Record(played, played.record(memory.spaces.action.clip(actions)))
    is_real = bool(memory.spaces.action.numeric)
    moves = record.vector() if is_real else record.flags("action", joint=True)

    returns = _returns(rewards, times, gamma)
    returns -= (np.bincount(times, returns) / np.bincount(times))[times]
    targets = np.column_stack([rewards, returns])
    # The fit is told how much its copy explores, or it would spend states on finding that out.
    known = np.hstack([observations, *tail, scalars[:, 3:]])
    vectors: Any = (x.astype(np.float32) for x in (known, moves, observations, following))
    return Trace._make([readings, *vectors, targets, acted, times])


def _returns(rewards: np.ndarray, times: np.ndarray, gamma: float) -> np.ndarray:
    """The discounted sum of each episode's rewards from each step on."""
    endless = np.append(lfilter([1], [1, -gamma], rewards[::-1])[::-1], 0)
    ends = np.append(np.flatnonzero(times == 0)[1:], len(times))[np.cumsum(times == 0) - 1]
    return np.asarray(endless[:-1] - gamma ** (ends - np.arange(len(times))) * endless[ends])


def _reading(slots: Sequence[Any], arrays: Arrays) -> Reading:
    records = []
    for spec, size in slots:
        own, arrays = arrays[: len(spec.blank)], arrays[len(spec.blank) :]
        records += [Record(spec, record) for record in spec.separate(own, size)]
    first, present = records[0], np.any([record.present for record in records], axis=0)
    vectors = side_by_side(records)
    is_discrete = not any(first.numbers(name).size for name in first.fields)
    counts = tuple(map(first.count, first.fields)) if is_discrete and not records[1:] else ()
    if not counts or np.prod(counts, dtype=float) > MOST_LISTED:
        return Reading(vectors, present, None, ())
    symbols = np.ravel_multi_index([*map(first.number, first.fields)], counts, mode="clip")
    return Reading(vectors, present, np.where(present, symbols, -1), counts)


def _explore(
    sizes: np.ndarray,
    chosen: Arrays,
    masks: np.ndarray | None,
    shares: np.ndarray,
    rng: np.random.Generator,
) -> Arrays:
    """Now and then replace a discrete action by a random one. Box actions are noisy already."""
    if not len(sizes):
        return chosen
    others = rng.integers(sizes, size=chosen[0].shape)
    swaps = rng.random(others.shape) < shares
    if masks is not None:
        swaps &= np.take_along_axis(masks, others + sizes.cumsum() - sizes, axis=-1)
    return (np.where(swaps, others, chosen[0]), *chosen[1:])


def lagged(trace: Trace, rows: np.ndarray, lags: int) -> np.ndarray:
    """For some rows, all that was read in the `lags` steps before: what windows would hold."""
    return np.hstack(
        [trace.known[rows, :0]]
        + [
            reading.vectors[np.maximum(rows - lag, 0)] * (trace.times[rows, None] >= lag)
            for reading in trace.readings.values()
            for lag in range(1, lags + 1)
        ]
    )

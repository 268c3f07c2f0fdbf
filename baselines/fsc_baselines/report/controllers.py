"""A small controller as a table, from the states that it reaches in play."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from fsc_baselines.policies.play import play
from fsc_baselines.policies.policy import Policy
from fsc_baselines.report.names import Names, brief
from fsc_baselines.runs.factory import EnvFactory
from fsc_wrappers import JointMemory, JointState
from fsc_wrappers.spaces import Arrays, from_integers, to_integers

MAX_AGENTS = 8
_MOST_STEPS = 1000
_RARE = 0.01  # a move with less than this share of its state's visits is left out


@dataclass
class Machine:
    """One agent's controller. A node is its memory: local, shared and clock together."""

    start: str = ""
    # (node, observation) -> how often each (action, next node) followed
    moves: dict[tuple[str, str], Counter[tuple[str, str]]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    def usual_moves(self) -> list[tuple[str, str, str, str, float, int]]:
        """Node, observation, action, next node, the move's chance there, and its count."""
        return [
            (node, seen, action, after, count / followed.total(), count)
            for (node, seen), followed in self.moves.items()
            for (action, after), count in followed.most_common()
            if count >= _RARE * followed.total()
        ]


def observe_machines(
    policy: Policy, factory: EnvFactory, *, seed: int, greedy: bool
) -> dict[Any, Machine]:
    """Play 1,024 episodes of a batched game or 64 of another, and note every move."""
    memory, names = policy.memory, Names(factory.game)
    if len(memory.agents) > MAX_AGENTS:
        raise ValueError(
            f"controllers are shown for up to {MAX_AGENTS} agents, not {len(memory.agents)}"
        )
    for agent in memory.agents:
        if not memory.of(agent).layout.is_discrete or memory.of(agent).spaces.action.numeric:
            raise ValueError(f"agent {agent!r} sees or plays real numbers: show an episode")
    policy.seed(seed)
    counts: dict[Any, Counter[tuple[Any, ...]]] = {agent: Counter() for agent in memory.agents}
    with closing(factory.copies(64 if factory.game is None else 1024, memory.options)) as env:
        policy.check(env.memory)
        env.reset(seed)
        first, is_running = _rows(memory, env.state), np.ones(env.num_envs, bool)
        steps = islice(play(env, partial(policy.act_batch, greedy=greedy)), _MOST_STEPS)
        for state, _, actions, transition in steps:
            before, after = _rows(memory, state), _rows(memory, transition.next_state)
            chosen = _by_agent(memory, actions)
            for position, agent in enumerate(memory.agents):
                acted = True if transition.acted is None else transition.acted[:, position]
                parts = (x[agent][is_running & acted].tolist() for x in (before, chosen, after))
                counts[agent].update(tuple(map(tuple, move)) for move in zip(*parts))
            is_running[transition.ended] = False
            if not is_running.any():
                break

    machines = {}
    for agent, counted in counts.items():
        states = {tuple(first[agent][0]), *(row for move in counted for row in move[::2])}
        words = {row: _in_words(memory, agent, row, names) for row in states}
        machine = machines[agent] = Machine(words[tuple(first[agent][0])][0])
        for (row, played, reached), count in counted.items():
            action = names.action(agent, memory.of(agent).spaces.action.write((np.array(played),)))
            machine.moves[words[row]][action, words[reached][0]] += count
    return machines


def controller_rows(machines: dict[Any, Machine]) -> list[dict[str, Any]]:
    """One row for each memory and observation, with the actions played there."""
    rows = []
    for agent, machine in machines.items():
        total = sum(followed.total() for followed in machine.moves.values())
        order = sorted(machine.moves, key=lambda key: (key[0] != machine.start, key))
        for node, seen in order:
            followed, actions = machine.moves[node, seen], Counter[str]()
            for (action, _), count in followed.items():
                actions[action] += count
            usual = [(x, n / followed.total()) for x, n in actions.most_common()]
            nexts = {after for _, after in followed}
            rows.append(
                {
                    "agent": agent,
                    "memory": node + " (start)" * (node == machine.start),
                    "observation": seen,
                    "action": ", ".join(with_chance(*pair) for pair in usual if pair[1] >= _RARE),
                    "next memory": nexts.pop() if len(nexts) == 1 else "(varies)",
                    "share of steps": followed.total() / total,
                }
            )
    return rows


def _rows(memory: JointMemory, state: JointState) -> dict[Any, np.ndarray]:
    return _by_agent(memory, memory.information_states(state))


def _by_agent(memory: JointMemory, by_group: Sequence[Arrays]) -> dict[Any, np.ndarray]:
    """Each agent's integers, of shape (copies, width)."""
    rows: dict[Any, np.ndarray] = {}
    for group, arrays in zip(memory.spaces.groups, by_group):
        rows.update(zip(group.agents, to_integers(arrays).swapaxes(0, 1)))
    return rows


def _in_words(
    memory: JointMemory, agent: Any, row: tuple[int, ...], names: Names
) -> tuple[str, str]:
    """The node and the observation of one information state."""
    blanks = [array.blank for array in memory.of(agent).layout.arrays]
    parts = memory.describe(agent, from_integers(np.array(row), blanks))

    def window(owner: Any, slots: list[Any]) -> str:
        return " ".join("_" if slot is None else record(owner, slot) for slot in slots)

    def record(owner: Any, slot: dict[str, Any]) -> str:
        is_named = owner in memory.agents
        tell = {"observation": names.observation, "action": names.action} if is_named else {}
        return "/".join(tell[k](owner, x) if k in tell else brief(x) for k, x in slot.items())

    layout, words = memory.of(agent).layout, []
    for section, title in (("local", "node"), ("shared", "shared")):
        blocks = {x.memory: x for x in reversed(layout.blocks) if x.section == section}
        for name, block in reversed(blocks.items()):
            part = parts[section][name] if name else parts[section]
            by_sender = section == "shared" and block.first_slot is not None
            for owner, own in part.items() if by_sender else [(agent, part)]:
                text = (
                    window(owner, own)
                    if block.spec.may_be_empty
                    else f"{name or title} {brief(own)}"
                )
                words.append(f"from {owner}: {text}" if by_sender else text)
    words += [f"phase {x}" for key, x in parts.items() if key.endswith(" phase")]
    words += [f"clock {parts['clock']}"] if "clock" in parts else []
    return "; ".join(filter(None, words)) or "none", names.observation(agent, parts["observation"])


def with_chance(action: str, chance: float) -> str:
    """An action, with its chance unless that is nearly 1."""
    return action if chance > 1 - 2 * _RARE else f"{action} {chance:.0%}"

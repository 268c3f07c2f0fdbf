"""Copies of a turn-based game. A step is one move in each copy."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from pettingzoo.utils.wrappers import BaseWrapper

from fsc_wrappers.envs.mask_methods import mask_method
from fsc_wrappers.memory.joint import JointMemory
from fsc_wrappers.memory.options import Options
from fsc_wrappers.spaces.arrays import Arrays
from fsc_wrappers.spaces.masks import mask_in
from fsc_wrappers.spaces.rewards import read_scalars
from fsc_wrappers.vector.batched_env import BatchedEnv, Seeds, Start, Timestep, seeds_for
from fsc_wrappers.vector.env_copies import global_states
from fsc_wrappers.vector.streams import CopyStreams
from fsc_wrappers.wrappers.aec import AECMemory


class TurnCopies(BatchedEnv):
    """Each copy runs in an `AECMemory`, since rounds end at different times in different copies.

    So its `observations` are whole information states: for each group of each memory in turn,
    the arrays of an `AgentState` in one tuple. An agent that waits keeps those of its last turn.
    Its rewards are already those of the `reward` option.
    """

    takes_turns = True

    def __init__(self, envs: Sequence[Any], memory: JointMemory) -> None:
        self._given = envs
        self.spaces = memory.spaces
        self.num_envs = len(envs)
        self.render_mode = getattr(envs[0], "render_mode", None)
        self._layers = [[AECMemory(env, **vars(memory.options))] for env in envs]
        self._mask_methods: list[Any] = [mask_method(env, memory.agents) for env in envs]
        self._streams = CopyStreams(len(envs))
        self._states: list[Arrays] = []
        self._movers: list[Any] = [None] * len(envs)  # positions; None once an episode is over

    def add_memory(self, options: Options, audible: np.ndarray | None) -> None:
        """Let one more memory follow the same games, from the next reset of all."""
        if options.signals or self.spaces.signals:
            raise ValueError("two memories cannot follow one turn-based game with signals")
        for row, (layers, env) in enumerate(zip(self._layers, self._given)):
            layers.append(AECMemory(_Bypass(layers[-1], env), **vars(options)))
            if audible is not None:
                layers[-1].rounds.audible = audible[row]
        self._states = []

    def reset(
        self,
        rows: np.ndarray | None = None,
        seed: Seeds = None,
        options: Sequence[Any] | None = None,
    ) -> Start:
        chosen = list(range(self.num_envs)) if rows is None else rows.tolist()
        first = [arrays for x in self._layers[0] for arrays in _first_states(x.memory)]
        self._states = self._copied() or [
            tuple([np.tile(x, (self.num_envs, 1, 1)) for x in own]) for own in first
        ]
        for arrays, own in zip(self._states, first):
            for array, value in zip(arrays, own):
                array[chosen] = value
        with self._streams.switching() as switch_to:
            each = zip(chosen, seeds_for(seed, len(chosen)), options or [None] * len(chosen))
            for row, own_seed, given in each:
                self._streams.seed(row, own_seed)
                switch_to(row)
                self._layers[row][-1].reset(seed=own_seed, options=given)
                self._find_mover(row, np.zeros((2, len(self.spaces.agents)), bool))
        states = [tuple([x[chosen] for x in arrays]) for arrays in self._states]
        return Start(states, self._playing()[chosen], [self._infos(row) for row in chosen])

    def step(self, actions: Sequence[Arrays]) -> Timestep:
        spaces, self._states = self.spaces, self._copied()
        flags = np.zeros((self.num_envs, 2, len(spaces.agents)), bool)
        rewards: list[Any] = [{}] * self.num_envs
        values = [
            x.spaces.action.write_each(tuple([a.reshape(-1, a.shape[-1]) for a in arrays]))
            for x, arrays in zip(spaces.groups, actions)
        ]
        ended = []
        with self._streams.switching() as switch_to:
            for row, mover in enumerate(self._movers):
                if mover is None:
                    continue
                switch_to(row)
                group = spaces.partition[number := spaces.group_numbers[mover]]
                self._layers[row][-1].step(values[number][row * len(group) + group.index(mover)])
                rewards[row] = {**self._layers[row][0].rewards}
                self._find_mover(row, flags[row])
                ended += [row] * (self._movers[row] is None)
        infos = [self._infos(row) for row in range(self.num_envs)]
        paid, ends = read_scalars(rewards, spaces.agents), np.array(ended, np.int64)
        return Timestep(
            self._states, self._playing(), infos, paid, None, flags[:, 0], flags[:, 1], ends
        )

    def _find_mover(self, row: int, flags: np.ndarray) -> None:
        """See off the agents that are done, set their `flags`, and note what each one knows."""
        env, self._movers[row] = self._given[row], None
        while env.agents:
            agent = env.agent_selection
            position = self.spaces.positions[agent]
            self._note(row, agent, position)
            flags[:, position] = ends = env.terminations[agent], env.truncations[agent]
            if not any(ends):
                self._movers[row] = position
                return
            self._layers[row][-1].step(None)

    def _note(self, row: int, agent: Hashable, position: int) -> None:
        first = 0
        for layer in self._layers[row]:
            spaces, state = layer.memory.spaces, layer.agent_state(agent)
            number = spaces.group_numbers[position]
            column = spaces.partition[number].index(position)
            for array, value in zip(self._states[first + number], sum(state or (), ())):
                array[row, column] = value[0]
            first += len(spaces.groups)

    def _copied(self) -> list[Arrays]:
        return [tuple([x.copy() for x in arrays]) for arrays in self._states]

    def _playing(self) -> np.ndarray:
        movers = np.array([-1 if x is None else x for x in self._movers])
        return np.asarray(movers[:, None] == np.arange(len(self.spaces.agents)))

    def _infos(self, row: int) -> Any:
        return dict(self._given[row].infos)

    def action_masks(self) -> list[np.ndarray | None]:
        by_group: list[np.ndarray | None] = []
        playing = self._playing()
        for group, arrays in zip(self.spaces.groups, self._states):
            own, is_mover = group.spaces, playing[:, group.positions]
            rows, columns = (x.tolist() for x in is_mover.nonzero())
            agents = [group.agents[column] for column in columns]
            if self._mask_methods[0]:
                masks = [self._mask_methods[k]([x])[x] for k, x in zip(rows, agents)]
            elif own.mask:
                last = len(own.absent_observation)
                masks = own.mask.write_each(
                    tuple([x[is_mover] for x in arrays[last - len(own.mask.blank) : last]])
                )
            else:
                masks = [mask_in(self._given[k].infos.get(x)) for k, x in zip(rows, agents)]
            if not own.masks.width or all(mask is None for mask in masks):
                by_group.append(None)
                continue
            flags = np.ones((*is_mover.shape, own.masks.width), bool)
            flags[is_mover] = own.read_masks(masks, agents)
            by_group.append(flags)
        return by_group

    def global_state(self) -> np.ndarray | None:
        return global_states(self._given)

    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        return [function(self._given[row]) for row in rows]

    def render(self) -> list[Any]:
        return [env.render() for env in self._given]

    def close(self) -> None:
        for env in self._given:
            env.close()


class _Bypass(BaseWrapper[Any, Any, Any]):
    """Moves go through a wrapped game, and all that is read comes from the bare one."""

    def __init__(self, wrapped: Any, bare: Any) -> None:
        super().__init__(bare)
        self._wrapped = wrapped

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._wrapped.reset(seed=seed, options=options)

    def step(self, action: Any) -> None:
        self._wrapped.step(action)


def _first_states(memory: JointMemory) -> list[Arrays]:
    """For each group, the state of agents that have yet to see anything: (agents, width)."""
    absent = [group.observations.one({}) for group in memory.spaces.groups]
    return [sum(state, ()) for state in memory.initial(absent).groups]

"""Memory for a Gymnasium `VectorEnv`, in any of its three autoreset modes."""

from __future__ import annotations

from operator import itemgetter
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.group import GroupState
from fsc_wrappers.memory.nests import map_arrays
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.records import gather, spread
from fsc_wrappers.memory.team import Team, TeamState
from fsc_wrappers.wrappers.common import NOT_RUNNING, SOLE_AGENT
from fsc_wrappers.wrappers.gymnasium_env import SoleAgent

_FINAL_KEYS = ("final_obs", "final_observation", "terminal_observation")
_SOLE_COLUMN = itemgetter((slice(None), 0))


class GymVectorMemory(VectorWrapper, SoleAgent):
    """Gives each row of a `VectorEnv` its own memory, cleared when that row's episode ends.

    In same-step mode `info["final_obs"]` holds wrapped observations, with their full windows.

    >>> envs = GymVectorMemory(gymnasium.make_vec("CartPole-v1", 3), window=2)
    >>> envs.reset(seed=0)[0].shape
    (3, 16)
    """

    def __init__(self, env: VectorEnv[Any, Any, Any], **options: Any) -> None:
        super().__init__(env)
        self.team = Team(
            {SOLE_AGENT: env.single_observation_space},
            {SOLE_AGENT: env.single_action_space},
            Options(**options),
        )
        self.team.check_copies(env.num_envs)
        self._group = self.team.groups[0]
        self.single_observation_space = self._group.space
        self.observation_space = batch_space(self._group.space, env.num_envs)
        # Gymnasium's vector environments write their mode into a metadata dict that they share.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._state = TeamState((), ())
        self._ended = np.zeros(env.num_envs, bool)  # and not yet restarted

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        chosen = None if options is None else options.get("reset_mask")  # the inner reset pops it
        observations, infos = self.env.reset(seed=seed, options=options)
        sight = self._read(observations)
        if chosen is None or not self._state.groups:
            self._state = self.team.initial([sight])
            self._ended = np.zeros(self.num_envs, bool)
        else:
            self._check_partial_reset(chosen, sight)
            self._state = self._restart(self._state, chosen, sight)
            self._ended = self._ended & ~chosen
        return self._observe(self._state), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if not self._state.groups or (self._mode is AutoresetMode.DISABLED and self._ended.any()):
            raise gymnasium.error.ResetNeeded(NOT_RUNNING)
        restarting = self._ended
        is_restarting = np.count_nonzero(restarting)
        move = self._read_actions(actions, restarting)
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        ended = np.logical_or(terminations, truncations)
        reached = sight = self._read(observations)
        has_finals = np.count_nonzero(ended) and self._has_finals(infos, ended)
        if has_finals:
            finals = self._group.senses.read(list(infos["final_obs"][ended]), [SOLE_AGENT])
            reached = spread(_with_agent_axis(finals), ended, sight)
        acted = ~restarting[:, None] if is_restarting else None
        paid = np.asarray(rewards)[:, None]
        state = self.team.update(self._state, [move], [reached], paid, acted)
        if has_finals:
            infos = {**infos, "final_obs": self._final_observations(state, ended)}
            state, ended = self._restart(state, ended, sight), np.zeros_like(ended)
        elif is_restarting:
            state = self._restart(state, restarting, sight)
        self._state, self._ended = state, ended
        return self._observe(state), rewards, terminations, truncations, infos

    def _has_finals(self, infos: Any, ended: np.ndarray) -> bool:
        """Whether the ended rows have already restarted, which the mode must agree with."""
        is_same_step = self._mode is AutoresetMode.SAME_STEP
        is_dict = isinstance(infos, dict)
        keys = infos.keys() if is_dict else infos[ended.argmax()].keys()
        if is_same_step and is_dict and "final_obs" in keys:
            return True
        if not is_same_step and keys.isdisjoint(_FINAL_KEYS):
            return False
        self._state = TeamState((), ())
        raise ValueError(
            f"{self.env} restarts rows within step(), which a memory can follow only with "
            "metadata['autoreset_mode'] SAME_STEP and a dict of infos that holds 'final_obs'. "
            "Add the memory to each environment before vectorising"
        )

    def _check_partial_reset(self, chosen: np.ndarray, sight: Planes) -> None:
        # Gymnasium's own two are trusted, as a wrapper round them may change any observation.
        if isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            return
        for old, new in zip(self._state.groups[0].sight, sight):
            if not np.array_equal(old[~chosen], new[~chosen], equal_nan=True):
                self._state = TeamState((), ())
                raise ValueError(
                    f"{self.env} ignored reset_mask and restarted other rows too. Call reset() "
                    "without it, or use vectorization_mode='sync'"
                )

    def _read(self, observations: Any) -> Planes:
        return _with_agent_axis(self._group.senses.read_batch(observations, self.num_envs))

    def _read_actions(self, actions: Any, restarting: np.ndarray) -> Planes:
        codec = self._group.senses.action
        try:
            return _with_agent_axis(codec.read_batch(actions, self.num_envs, SOLE_AGENT))
        except ValueError:
            if not restarting.any():
                raise
        # What is sent to a row that is being reset is no move, so it may be anything.
        rows = zip(iterate(self.env.action_space, actions), restarting, strict=True)
        moves = [{} if is_reset else {SOLE_AGENT: action} for action, is_reset in rows]
        return _with_agent_axis(gather(codec.read, codec.blank, [SOLE_AGENT], moves))

    def _restart(self, state: TeamState, chosen: np.ndarray, sight: Planes) -> TeamState:
        rows = np.flatnonzero(chosen)
        return self.team.restart(state, rows, [tuple(plane[rows] for plane in sight)])

    def _final_observations(self, state: TeamState, ended: np.ndarray) -> np.ndarray:
        finals = np.full(self.num_envs, None, object)
        each = self._group.observe_each(_without_agent_axis(state, ended))
        for row, observation in zip(np.flatnonzero(ended), each):
            finals[row] = observation
        return finals

    def _observe(self, state: TeamState) -> Any:
        return map_arrays(_SOLE_COLUMN, self._group.observe(state.groups[0]))


def _with_agent_axis(planes: Planes) -> Planes:
    return tuple([plane[:, None] for plane in planes])


def _without_agent_axis(state: TeamState, rows: Any) -> GroupState:
    return GroupState._make(tuple(plane[rows, 0] for plane in part) for part in state.groups[0])

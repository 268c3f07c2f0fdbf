"""Memory for a Gymnasium `VectorEnv`, in any of its three autoreset modes."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Unpack

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from fsc_wrappers.channel.links import stack_links
from fsc_wrappers.envs.adapters import without_missing_ends
from fsc_wrappers.envs.gymnasium_agents import GymAgents
from fsc_wrappers.memory.joint import JointMemory, JointState
from fsc_wrappers.memory.options import OptionKeywords, Options
from fsc_wrappers.signatures import takes_fields
from fsc_wrappers.spaces.arrays import Arrays, spread
from fsc_wrappers.wrappers import batches
from fsc_wrappers.wrappers.base import NOT_RUNNING, MemoryWrapper

_FINAL_KEYS = ("final_obs", "final_observation", "terminal_observation")
_STOPPED = JointState([], ())


class GymVectorMemory(VectorWrapper, MemoryWrapper):
    """Gives each row of a `VectorEnv` its own memory, cleared when that row's episode ends.

    In same-step mode `info["final_obs"]` holds wrapped observations, with their full windows.

    Args:
        env: The vector environment.
        **options: The fields of `Options`.

    >>> envs = GymVectorMemory(gymnasium.make_vec("CartPole-v1", 3), window=2)
    >>> envs.reset(seed=0)[0].shape
    (3, 16)
    """

    @takes_fields(Options)
    def __init__(self, env: VectorEnv[Any, Any, Any], **options: Unpack[OptionKeywords]) -> None:
        super().__init__(env)
        chosen, inner = Options(**options), getattr(env.unwrapped, "envs", [env])[0].unwrapped
        spaces = env.single_observation_space, env.single_action_space
        self._team = team = GymAgents(*spaces, inner, chosen.multi_agent)
        memory = JointMemory(team.observation_spaces, team.action_spaces, chosen)
        memory.check_copies(env.num_envs)
        self.single_observation_space = team.join_spaces(self._use(memory))
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        if memory.spaces.signals:
            self.single_action_space = team.join_spaces(memory.spaces.action_spaces)
            self.action_space = batch_space(self.single_action_space, env.num_envs)
        # Gymnasium's vector environments write their mode into a metadata dict that they share.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._state = _STOPPED
        self._ended = np.zeros(env.num_envs, bool)  # and not yet restarted

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        chosen = None if options is None else options.get("reset_mask")  # the inner reset pops it
        batch, infos = self.env.reset(seed=seed, options=options)
        observations = self._read(batch)
        seeds = [seed + x for x in range(self.num_envs)] if isinstance(seed, Integral) else seed
        if chosen is None or not self._state.groups:
            self._state = self.memory.initial(observations, seeds, self._state)
            self._ended = np.zeros(self.num_envs, bool)
        else:
            self._check_partial_reset(chosen, observations)
            self._state = self.memory.restart(self._state, chosen, observations, seeds)
            self._ended = self._ended & ~chosen
        return self._encode(self._state), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        memory, restarting, acted = self.memory, self._ended, None
        if np.count_nonzero(restarting):  # what is sent to a row that is being reset is no action
            acted = ~restarting[:, None].repeat(len(memory.agents), axis=1)
        if not self._state.groups or (self._mode is AutoresetMode.DISABLED and acted is not None):
            raise gymnasium.error.ResetNeeded(NOT_RUNNING)
        by_agent = self._team.split(actions, "action")
        arrays = batches.read_actions(memory.spaces, by_agent, self.num_envs, acted)
        links = self._links()
        if memory.spaces.signals:
            actions = self._team.join(memory.spaces.bare_actions(by_agent))
        batch, rewards, terminations, truncations, infos = self.env.step(actions)
        ended = np.logical_or(terminations, truncations).reshape(self.num_envs, -1)
        ended = ended[:, 0] if ended.shape[1] == 1 else ended.all(axis=1)
        reached = observations = self._read(batch)
        has_finals = np.count_nonzero(ended) and self._has_finals(infos, ended)
        if has_finals:
            reached = self._with_finals(observations, infos["final_obs"], ended)
        rewards, paid = self._pay(rewards) if self._needs_rewards else (rewards, None)
        state = memory.update(self._state, arrays, reached, paid, acted, links)
        if has_finals:
            infos = {**infos, "final_obs": self._final_observations(state, ended)}
            state, ended = memory.restart(state, ended, observations), np.zeros_like(ended)
        elif acted is not None:
            state = memory.restart(state, restarting, observations)
        self._state, self._ended = state, ended
        return self._encode(state), rewards, terminations, truncations, infos

    def _links(self) -> np.ndarray | None:
        """Gymnasium's own vectors are asked copy by copy, and any other as a whole."""
        read, vector = self.memory.read_links, self.env.unwrapped
        if read is None:
            return None
        if not isinstance(vector, SyncVectorEnv | AsyncVectorEnv):
            return np.array(read(self.env, (self.num_envs,)))
        envs = vector.envs if isinstance(vector, SyncVectorEnv) else vector.call("unwrapped")
        return stack_links([*map(read, envs)], range(self.num_envs), self.num_envs)

    def _pay(self, rewards: Any) -> tuple[Any, np.ndarray]:
        """What is paid for `rewards`: in their own shape, and in the shape (copies, agents)."""
        own = np.asarray(rewards, np.float64).reshape(self.num_envs, -1)
        paid = self.memory.pay(np.broadcast_to(own, (self.num_envs, len(self.memory.agents))))
        if self.memory.options.reward == "individual":
            return rewards, paid
        is_one_each = own.shape == paid.shape or (paid == paid[:, :1]).all()
        return paid[:, : own.shape[1]].reshape(np.shape(rewards)) if is_one_each else paid, paid

    def _has_finals(self, infos: Any, ended: np.ndarray) -> bool:
        """Whether the ended rows have already restarted, which the mode must agree with."""
        is_same_step = self._mode is AutoresetMode.SAME_STEP
        is_dict = isinstance(infos, dict)
        keys = infos.keys() if is_dict else infos[ended.argmax()].keys()
        if is_same_step and is_dict and "final_obs" in keys:
            return True
        if not is_same_step and keys.isdisjoint(_FINAL_KEYS):
            return False
        self._state = _STOPPED
        raise ValueError(
            f"{self.env} restarts rows within step(), which a memory can follow only with "
            "metadata['autoreset_mode'] SAME_STEP and a dict of infos that holds 'final_obs'. "
            "Add the memory to each environment before vectorising"
        )

    def _check_partial_reset(self, chosen: np.ndarray, observations: list[Arrays]) -> None:
        # Gymnasium's own two are trusted, as a wrapper round them may change any observation.
        if isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            return
        for state, arrays in zip(self._state.groups, observations):
            for old, new in zip(state.observation, arrays):
                if old.dtype != object and not np.array_equal(old[~chosen], new[~chosen], True):
                    self._state = _STOPPED
                    raise ValueError(
                        f"{self.env} ignored reset_mask and restarted other rows too. Call reset() "
                        "without it, or use vectorization_mode='sync'"
                    )

    def _read(self, batch: Any) -> list[Arrays]:
        by_agent = self._team.split(batch, "observation")
        return batches.read_observations(self.memory.spaces, by_agent, self.num_envs)

    def _with_finals(
        self, observations: list[Arrays], finals: Any, ended: np.ndarray
    ) -> list[Arrays]:
        copies = [
            without_missing_ends(self._team.split(x, "observation"), []) for x in finals[ended]
        ]
        groups = zip(self.memory.spaces.groups, observations)
        return [spread(group.observations.many(copies), ended, arrays) for group, arrays in groups]

    def _final_observations(self, state: JointState, ended: np.ndarray) -> np.ndarray:
        finals, rows = np.full(self.num_envs, None, object), np.flatnonzero(ended)
        for row, x in zip(
            rows, batches.encode_rows(self.memory.spaces, self.encodings, state, rows)
        ):
            finals[row] = self._team.join(x)
        return finals

    def _encode(self, state: JointState) -> Any:
        return self._team.join(batches.encode_batches(self.memory.spaces, self.encodings, state))

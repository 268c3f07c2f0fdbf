"""Copies of any environment, stepped one after another in this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.options import Options
from fsc_wrappers.vector.simulator import Move, Start
from fsc_wrappers.wrappers.adapters import as_parallel
from fsc_wrappers.wrappers.common import gather, still_playing, team_for


class EnvSimulator:
    """The loop over copies only steps them; what they return is converted for all at once."""

    def __init__(self, build: Callable[[], Any], num_envs: int, options: Options) -> None:
        first = build()
        self.envs = [as_parallel(first)]
        self.team = team_for(self.envs[0], options)
        self.team.check_copies(num_envs)
        for _ in range(num_envs - 1):
            if (another := build()) is first:
                raise ValueError("the function must build a new environment each time it is called")
            self.envs.append(as_parallel(another))
        self.num_envs = num_envs
        self._playing: list[list[Any]] = [[] for _ in self.envs]
        self._order = [agent for group in self.team.groups for agent in group.agents]

    def reset(self, seed: int | None) -> Start:
        seeds: list[int | None] = [None] * self.num_envs
        if seed is not None:  # seed + i would give two runs all but one of their copies in common
            seeds = (np.random.SeedSequence(seed).generate_state(self.num_envs) >> 1).tolist()
        return self.restart(range(self.num_envs), seeds)

    def restart(self, rows: Sequence[int], seeds: Sequence[int | None]) -> Start:
        """Reset some copies."""
        observations, infos = zip(*(self.envs[row].reset(seed=s) for row, s in zip(rows, seeds)))
        for row, first in zip(rows, observations):
            self._playing[row] = still_playing(self.envs[row], first, {}, {})
        playing = self._among([self._playing[row] for row in rows])
        return Start(self._sights(observations), playing, list(infos))

    def step(self, actions: Sequence[Planes]) -> Move:
        everyone = len(self._order)
        results = []
        for row, (env, joint) in enumerate(zip(self.envs, self._by_agent(actions))):
            playing = self._playing[row]
            if len(playing) != everyone:
                joint = {agent: joint[agent] for agent in playing}
            seen, _, terminations, truncations, _ = result = env.step(joint)
            results.append(result)
            if (
                not len(playing) == len(seen) == len(env.agents) == everyone
                or any(terminations.values())
                or any(truncations.values())
            ):
                self._playing[row] = still_playing(env, seen, terminations, truncations)
        observations, rewards, terminations, truncations, infos = zip(*results)
        ended = [row for row, playing in enumerate(self._playing) if not playing]
        # Read before restarting: an environment may write the next episode into the same arrays.
        return Move(
            self._sights(observations),
            self._table(rewards, np.float64),
            self._among(rewards),
            self._table(terminations, np.bool_),
            self._table(truncations, np.bool_),
            self._among(self._playing),
            list(infos),
            np.array(ended, np.int64),
            self.restart(ended, [None] * len(ended)) if ended else None,
        )

    def _by_agent(self, actions: Sequence[Planes]) -> list[dict[Any, Any]]:
        joints: list[dict[Any, Any]] = [{} for _ in self.envs]
        for group, planes in zip(self.team.groups, actions):
            rows = tuple(plane.reshape(-1, plane.shape[-1]) for plane in planes)
            values = iter(group.senses.action.write_each(rows))
            for joint in joints:
                joint.update(zip(group.agents, values))
        if self._order == self.team.agents:
            return joints
        return [{agent: joint[agent] for agent in self.team.agents} for joint in joints]

    def _sights(self, observations: Sequence[dict[Any, Any]]) -> list[Planes]:
        sights = []
        for group in self.team.groups:
            planes = gather(group.senses.read, group.senses.blank_sight, group.agents, observations)
            shape = (len(observations), len(group.agents), -1)
            sights.append(tuple(plane.reshape(shape) for plane in planes))
        return sights

    def _table(self, copies: Sequence[dict[Any, Any]], dtype: type) -> np.ndarray:
        agents = self.team.agents
        values = [by_agent.get(agent, 0) for by_agent in copies for agent in agents]
        return np.array(values, dtype).reshape(len(copies), len(agents))

    def _among(self, copies: Sequence[Any]) -> np.ndarray | None:
        """Which agents each copy lists, or None if each lists them all."""
        if min(map(len, copies)) >= len(self._order):
            return None
        return self._table([dict.fromkeys(listed, True) for listed in copies], np.bool_)

    def close(self) -> None:
        for env in self.envs:
            env.close()

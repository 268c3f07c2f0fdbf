"""Copies of any environment, stepped one after another in this process."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fsc_wrappers.memory.checks import check_count
from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.records import gather
from fsc_wrappers.vector.cycles import without_cycle_checks
from fsc_wrappers.vector.simulator import Move, Start, build_copies, seeds_for, starting_with
from fsc_wrappers.wrappers.adapters import as_parallel
from fsc_wrappers.wrappers.common import still_playing, team_for


class EnvSimulator:
    """The loop over copies only steps them; what they return is converted for all at once."""

    def __init__(self, build: Callable[[], Any], num_envs: int, options: Options) -> None:
        check_count("num_envs", num_envs, least=1)
        first = build()
        self.team = team_for(as_parallel(first), options)
        self.team.check_copies(num_envs)
        self._built = build_copies(starting_with(first, build), num_envs)
        self.envs = [without_cycle_checks(as_parallel(env)) for env in self._built]
        self.num_envs = num_envs
        self.render_mode = getattr(first, "render_mode", None)
        self._playing: list[list[Any]] = [[] for _ in self.envs]
        self._order = [agent for group in self.team.groups for agent in group.agents]

    def reset(self, seed: int | None, options: Sequence[Any] | None = None) -> Start:
        return self.restart(range(self.num_envs), seeds_for(seed, self.num_envs), options)

    def restart(
        self, rows: Sequence[int], seeds: Sequence[int | None], options: Sequence[Any] | None = None
    ) -> Start:
        """Reset some copies, each with its seed and options."""
        observations, infos = [], []
        for row, seed, given in zip(rows, seeds, options or [None] * len(rows)):
            first, info = self.envs[row].reset(seed=seed, options=given)
            self._note_players(row, first, {}, {})
            if not self._playing[row]:
                raise ValueError("the environment began an episode in which no agent plays")
            observations.append(first)
            infos.append(info)
        playing = self._among([self._playing[row] for row in rows])
        return Start(self._sights(observations), playing, infos)

    def _note_players(self, row: int, observations: dict[Any, Any], *flags: Any) -> None:
        self.team.check_agents(observations)
        self._playing[row] = still_playing(self.envs[row], observations, *flags)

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
                self._note_players(row, seen, terminations, truncations)
        observations, rewards, terminations, truncations, infos = zip(*results)
        ended = [row for row, playing in enumerate(self._playing) if not playing]
        # Read before restarting: an environment may write the next episode into the same objects.
        kept = list(infos)
        for row in ended:
            kept[row] = {agent: copy.deepcopy(x) if x else {} for agent, x in infos[row].items()}
        return Move(
            self._sights(observations),
            self._table(rewards, np.float64),
            self._among(rewards),
            self._table(terminations, np.bool_),
            self._table(truncations, np.bool_),
            self._among(self._playing),
            kept,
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

    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        return [function(self._built[row]) for row in rows]

    def render(self) -> list[Any]:
        return [env.render() for env in self.envs]

    def close(self) -> None:
        for env in self.envs:
            env.close()

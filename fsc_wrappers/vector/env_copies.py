"""Copies of any environment, stepped one after another in this process."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fsc_wrappers.envs.adapters import as_parallel, still_playing, without_missing_ends
from fsc_wrappers.envs.api_checks import refuse_old_step, unpack_reset
from fsc_wrappers.envs.layers import holders
from fsc_wrappers.envs.mask_methods import mask_method
from fsc_wrappers.spaces.agents import ByAgent, JointSpaces
from fsc_wrappers.spaces.arrays import Arrays, as_numbers
from fsc_wrappers.spaces.masks import mask_in
from fsc_wrappers.spaces.rewards import read_scalars
from fsc_wrappers.vector.batched_env import BatchedEnv, Seeds, Start, Timestep, seeds_for
from fsc_wrappers.vector.streams import CopyStreams

_WAITING: tuple[ByAgent, ...] = ({},) * 5  # the step of a copy whose episode is over


class EnvCopies(BatchedEnv):
    """The loop over copies only steps them; what they return is converted for all at once.

    Once it is seeded, a copy has NumPy's global random stream to itself while it runs. So an
    environment that draws from `np.random` repeats for a seed, and disturbs no other code.
    """

    def __init__(self, envs: Sequence[Any], spaces: JointSpaces, multi_agent: bool | None) -> None:
        if len({id(getattr(env, "unwrapped", env)) for env in envs}) < len(envs):
            raise ValueError("the function must build a new environment each time it is called")
        self._given = envs
        self._envs = [as_parallel(env, multi_agent) for env in envs]
        self.spaces = spaces
        self.num_envs = len(envs)
        self.render_mode = getattr(envs[0], "render_mode", None)
        self._mask_methods = [mask_method(env, spaces.agents) for env in envs]
        # Copies may write into one buffer, so what could change is copied as it arrives.
        leaves = [x for own in spaces.groups for x in own.spaces.observation.leaves]
        is_fixed = all(
            not x.shape and x.is_discrete and set(map(type, x.path)) <= {int} for x in leaves
        )
        is_fixed &= all(own.spaces.is_plain for own in spaces.groups)
        self._own: Callable[[ByAgent], ByAgent] = dict if is_fixed else _copied_nest
        if spaces.unsized:  # which may be objects of any kind
            self._own = copy.deepcopy
        self._streams = CopyStreams(len(envs))
        self._playing: list[list[Any]] = [[] for _ in envs]
        self._observations: list[ByAgent] = [{} for _ in envs]
        self._infos: list[ByAgent] = [{} for _ in envs]

    def reset(
        self,
        rows: np.ndarray | None = None,
        seed: Seeds = None,
        options: Sequence[Any] | None = None,
    ) -> Start:
        chosen = range(self.num_envs) if rows is None else rows.tolist()
        with self._streams.switching() as switch_to:
            for row, own, given in zip(
                chosen, seeds_for(seed, len(chosen)), options or [None] * len(chosen)
            ):
                self._streams.seed(row, own)
                switch_to(row)
                first, self._infos[row] = unpack_reset(
                    self._envs[row].reset(seed=own, options=given)
                )
                self._observations[row] = self._own(self._note_players(row, first, {}, {}))
                if not self._playing[row]:
                    raise ValueError("the environment began an episode in which no agent plays")
        return Start(
            self._read([self._observations[row] for row in chosen]),
            self._among([self._playing[row] for row in chosen]),
            [self._infos[row] for row in chosen],
        )

    def _note_players(self, row: int, observations: ByAgent, *flags: ByAgent) -> ByAgent:
        playing = self._playing[row] = still_playing(self._envs[row].agents, observations, *flags)
        self.spaces.check_agents(playing)
        return without_missing_ends(observations, playing)

    def step(self, actions: Sequence[Arrays]) -> Timestep:
        everyone, results, ended = len(self.spaces.agents), [], []
        with self._streams.switching() as switch_to:
            for row, (env, joint) in enumerate(zip(self._envs, self._by_agent(actions))):
                if len(playing := self._playing[row]) != everyone:
                    joint = {agent: joint[agent] for agent in playing}
                if not playing:
                    results.append(_WAITING)
                    continue
                switch_to(row)
                try:
                    seen, rewards, terminations, truncations, infos = env.step(joint)
                except ValueError as error:
                    refuse_old_step(error)
                    raise
                is_routine = len(playing) == len(seen) == len(env.agents) == everyone
                if not is_routine or any(terminations.values()) or any(truncations.values()):
                    seen = self._note_players(row, seen, terminations, truncations)
                    if not self._playing[row]:  # its reset may write into the same objects
                        ended.append(row)
                        infos = {key: _copied(info) for key, info in infos.items()}
                results.append(
                    (self._own(seen), {**rewards}, {**terminations}, {**truncations}, infos)
                )
        observations, rewards, terminations, truncations, infos = zip(*results)
        self._observations, self._infos = list(observations), list(infos)
        agents = self.spaces.agents
        return Timestep(
            self._read(observations),
            self._among(self._playing),
            list(infos),
            read_scalars(rewards, agents),
            self._among(rewards),
            read_scalars(terminations, agents, bool),
            read_scalars(truncations, agents, bool),
            np.array(ended, np.int64),
        )

    def _by_agent(self, actions: Sequence[Arrays]) -> list[ByAgent]:
        joints = [dict.fromkeys(self.spaces.agents) for _ in self._envs]
        for group, arrays in zip(self.spaces.groups, actions):
            rows = tuple(array.reshape(-1, array.shape[-1]) for array in arrays)
            values = iter(group.spaces.action.write_each(rows))
            for joint in joints:
                joint.update(zip(group.agents, values))
        return joints

    def _read(self, observations: Sequence[ByAgent]) -> list[Arrays]:
        return [group.observations.many(observations) for group in self.spaces.groups]

    def _among(self, copies: Sequence[Any]) -> np.ndarray | None:
        """Which agents each copy lists, or None if each lists them all."""
        agents = self.spaces.agents
        if all(map(frozenset(agents).issubset, copies)):
            return None
        return read_scalars([dict.fromkeys(listed, True) for listed in copies], agents, bool)

    def action_masks(self) -> list[np.ndarray | None]:
        asked = [ask(playing) for ask, playing in zip(self._mask_methods, self._playing) if ask]
        by_group: list[np.ndarray | None] = []
        for group in self.spaces.groups:
            holding = self._observations if group.spaces.mask else self._infos
            given = [x.get(agent) for x in asked or holding for agent in group.agents]
            masks = given if asked else [mask_in(x) if x else None for x in given]
            if not group.spaces.masks.width or all(mask is None for mask in masks):
                by_group.append(None)
                continue
            acts = [agent in playing for playing in self._playing for agent in group.agents]
            masks = [mask if is_acting else None for mask, is_acting in zip(masks, acts)]
            flags = group.spaces.masks.read(masks, group.agents)
            by_group.append(flags.reshape(self.num_envs, len(group.agents), -1))
        return by_group

    def global_state(self) -> np.ndarray | None:
        return global_states(self._envs)

    def visit(self, function: Callable[[Any], Any], rows: Sequence[int]) -> list[Any]:
        return [function(self._given[row]) for row in rows]

    def render(self) -> list[Any]:
        return [env.render() for env in self._envs]

    def close(self) -> None:
        for env in self._envs:
            env.close()


def global_states(envs: Sequence[Any]) -> np.ndarray | None:
    """Each environment's `state()`, if those make one array."""
    if not _has_state(envs[0]):
        return None
    try:
        return as_numbers([env.state() for env in envs])
    except NotImplementedError:
        return None


def _has_state(env: Any) -> bool:
    """Whether a layer has a method `state` besides PettingZoo's, which only pass on or refuse."""
    methods = filter(callable, (layer.state for layer in holders(env, "state")))
    return any("pettingzoo.utils" not in str(x.__module__) for x in methods)


def _copied_nest(nest: Any) -> Any:
    if isinstance(nest, np.ndarray):
        return nest.copy()
    if isinstance(nest, dict):
        return {key: _copied_nest(part) for key, part in nest.items()}
    return [*map(_copied_nest, nest)] if isinstance(nest, tuple | list) else nest


def _copied(info: Any) -> Any:
    return {} if isinstance(info, dict) and not info else copy.deepcopy(info)

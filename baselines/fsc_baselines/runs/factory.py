"""Builds copies of a run's environment, and finds out how long its episodes are."""

from __future__ import annotations

import copy
import math
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fsc_baselines.policies.play import play, uniform_player
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.seeding import global_seed
from fsc_wrappers import BatchedMemory, JointMemory, Options, make_batched
from fsc_wrappers.envs import HorizonError, declared_limit, is_stateless, simulator_of

MAX_EPISODE_STEPS = 30_000  # where no horizon or time limit says more
_TRIAL_COPIES = 4
# Bounds on the default number of copies: their agents in all, and their information states.
_MOST_ROWS = 1024
_STEP_BYTES = 2**26


class Lengths(NamedTuple):
    """`limit` is the horizon or a time limit. `longest` is that, or the longest episode seen.

    Each is None if there is none.
    """

    limit: int | None
    longest: int | None


class EnvFactory:
    """Makes copies of an environment in episodes of bounded length.

    `horizon` is where an episode truly ends, if that is known. An endless discounted game is cut
    off, by a time limit, where its discount, or the `discount` given, has fallen to 1%.
    """

    def __init__(self, environment: Environment, discount: float | None = None) -> None:
        self.environment = environment
        self.source = source = environment.source
        is_built = hasattr(source, "reset") and not isinstance(source, type)
        if is_built and not is_stateless(source):
            self.source = partial(_copy_of, source)
        self._stateless: Any = None  # serves every set of copies, which then compile once
        self.game = game = environment.game()
        self.horizon = environment.horizon
        self.discount: float | None = None
        self._lengths: dict[bool | None, Lengths] = {}  # by multi_agent; random play is slow
        if game is not None:
            self.horizon = game.horizon
            if game.horizon is None:
                self.discount = getattr(game, "discount", 1.0) if discount is None else discount
                if self.discount == 1:
                    raise ValueError(f"{environment.name} never ends: give a horizon")
                steps = math.ceil(math.log(0.01) / math.log(max(self.discount, 0.01)))
                self.game = game.with_horizon(steps)

    def copies(
        self,
        count: int,
        options: Options,
        tensors_on: str | None = None,
        workers: int = 0,
        **env_kwargs: Any,
    ) -> BatchedMemory:
        """`count` copies with the memory of `options`. The keywords are those of `make_batched`."""
        extra: dict[str, Any] = {"tensors_on": tensors_on, "workers": workers}
        if self.game is not None:
            return make_batched(self.game, count, **vars(options), **env_kwargs)
        if self._stateless is not None:
            return make_batched(self._stateless, count, **extra, **vars(options))
        env_kwargs |= self.environment.settings
        env = make_batched(self.source, count, env_kwargs=env_kwargs, **extra, **vars(options))
        if env.env.is_vectorised and env.env.visit(is_stateless, [0])[0]:
            (self._stateless,) = env.env.visit(lambda x: x, [0])
        return env

    @property
    def is_compiled(self) -> bool:
        """Whether the copies made so far are of a JAX simulator."""
        return self._stateless is not None

    def default_copies(self, options: Options) -> int:
        """As many as make a step cheap, and no more than a short rollout has room for."""
        with global_seed(0), closing(self.copies(1, options)) as env:
            memory, most = env.memory, 256 if env.env.is_vectorised else 32
        most = min(most, _MOST_ROWS // len(memory.agents))
        if self.game is not None:
            most = max(4, 512 // max(2, len(memory.agents)))
        each = (array.blank for x in memory.agents for array in memory.of(x).layout.arrays)
        return max(1, min(most, _STEP_BYTES // sum(x.size * x.itemsize for x in each)))

    def lengths(self, options: Options) -> Lengths:
        """What the environment declares, or else what random play shows.

        Raises:
            HorizonError: The environment cuts its episodes before the horizon.
        """
        if self.game is not None:
            return Lengths(self.horizon, self.game.horizon)
        if options.multi_agent not in self._lengths:
            self._lengths[options.multi_agent] = self._find_lengths(options.multi_agent)
        return self._lengths[options.multi_agent]

    def _find_lengths(self, multi_agent: bool | None) -> Lengths:
        bare = Options(window=0, share="none", encoding="dict", multi_agent=multi_agent)
        with global_seed(0), closing(self.copies(_TRIAL_COPIES, bare)) as env:
            (limit,) = env.env.visit(declared_limit, [0])
            if limit is not None and self.horizon is None:
                return Lengths(limit, limit)
            if env.env.visit(simulator_of, [0]) == ["vmas"]:
                # Its scenarios end on success or failure, so a policy can go on for ever.
                return Lengths(limit, limit)
            lengths, is_cut = _first_episodes(env, self.horizon or MAX_EPISODE_STEPS)
        limit = int(lengths[0]) if is_cut.all() and (lengths == lengths[0]).all() else None
        if self.horizon is None:
            return Lengths(limit, int(lengths.max()) or None)
        if limit is not None and limit < self.horizon:
            raise HorizonError(self.horizon, limit)
        return Lengths(self.horizon, self.horizon)

    def within_own_limit(self, options: Options) -> EnvFactory:
        """This factory, with a horizon that the environment never reaches lowered to its limit."""
        try:
            if self.horizon is not None:
                self.lengths(options)
        except HorizonError as error:
            return EnvFactory(replace(self.environment, horizon=error.limit))
        return self


def state_numbers(memory: JointMemory) -> int:
    """The numbers in one copy's information states, over all its agents."""
    return sum(memory.of(agent).layout.width for agent in memory.agents)


def _first_episodes(env: BatchedMemory, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each copy's length under random play (0 past `most` steps), and whether it was truncated."""
    lengths, is_cut = np.zeros(env.num_envs, int), np.zeros(env.num_envs, bool)
    env.reset(0)
    for *_, transition in islice(play(env, uniform_player(env, 0)), most):
        is_first = lengths[transition.ended] == 0
        rows = transition.ended[is_first]
        lengths[rows] = transition.lengths[is_first]
        is_cut[rows] = transition.truncated[rows].any(axis=1)
        if lengths.all():
            break
    return lengths, is_cut


def _copy_of(env: Any) -> Any:
    try:
        return copy.deepcopy(env)
    except Exception as error:
        raise TypeError(
            f"this {type(env).__name__} cannot be copied ({error}). A function that builds it "
            "works: pass that in its place"
        ) from None

"""A finite game with the horizon and discount under which it is scored."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

import numpy as np

from fsc_baselines.exact.model.branches import branches_of
from fsc_baselines.exact.model.chain import Chain
from fsc_baselines.exact.model.factorisation import should_defer
from fsc_baselines.exact.model.graph import Graph, explore
from fsc_baselines.exact.model.memories import PackedMemory, WrapperMemory, team_rewards
from fsc_wrappers import FiniteGame, Options
from fsc_wrappers.checks import check_count, check_number
from fsc_wrappers.games import TooLarge

MAX_HORIZON = 100_000
MAX_ENDLESS_DISCOUNT = 0.9999
_ADVICE_SECONDS = 2.0


@dataclass(frozen=True)
class Problem:
    """A game and its criterion. With a horizon of None, the discount must be below 1."""

    game: FiniteGame
    horizon: int | None
    discount: float

    def __post_init__(self) -> None:
        check_number("discount", self.discount, least=0, most=1)
        if self.horizon is not None:
            check_count("horizon", self.horizon, least=1)
            if self.horizon > MAX_HORIZON:
                raise TooLarge(f"the horizon is {self.horizon:,} steps, and {MAX_HORIZON:,} fit")
        elif self.discount > MAX_ENDLESS_DISCOUNT:
            raise TooLarge(
                f"{self.game.name} has no end and a discount of {self.discount:g}: give a horizon, "
                f"or a discount of at most {MAX_ENDLESS_DISCOUNT}"
            )

    @classmethod
    def of(
        cls, game: FiniteGame, *, horizon: int | None = None, discount: float | None = None
    ) -> Problem:
        """Take from the game what is not given. A horizon alone means no discount."""
        horizon = game.horizon if horizon is None else horizon
        if discount is None:
            discount = game.discount if horizon is None else 1.0
        return cls(game, horizon, discount)

    def summary(self) -> str:
        """Name the criterion in words."""
        length = "no horizon" if self.horizon is None else f"horizon {self.horizon}"
        return f"{length}, " + (
            "no discount" if self.discount == 1 else f"discount {self.discount}"
        )

    def rewards(self, options: Options) -> np.ndarray:
        """Expected rewards under the `reward` option, of shape (states, joint actions, agents)."""
        return team_rewards(self.game, options)(self.game.tables.rewards)

    def graph(self, options: Options, memory: PackedMemory | None = None) -> Graph:
        """The graph of the game with the memory of `options`, or with `memory` in its place."""
        tables = self.game.tables
        # Expected rewards give the same values on a smaller graph, unless a memory reads them.
        by_reward = options.remember_rewards and memory is None
        branches = branches_of(tables, team_rewards(self.game, options), by_reward=by_reward)
        return explore(tables, memory or WrapperMemory(self.game, options), branches, self.horizon)

    def chain(self, options: Options, *, deferred: bool | None = None) -> Chain:
        """The chain of the game and a memory, or a refusal that says what would fit."""
        options = options.resolved(self.game.shares_by_default)
        try:
            return Chain(self.graph(options), self.discount, deferred=deferred)
        except TooLarge as error:
            size = str(error)
        raise TooLarge(
            f"{self.game.name} with {options.summary(len(self.game.possible_agents))} is too large "
            f"to solve exactly: {size}. " + self._advice(options, deferred)
        )

    def _advice(self, options: Options, deferred: bool | None) -> str:
        began, fitting = time.process_time(), None
        plain = replace(options, local=None, shared=None, shared_window=None)
        for window in range(options.longest_window + 1):
            smaller = replace(plain, window=window)
            if smaller == options or time.process_time() > began + _ADVICE_SECONDS:
                break
            try:
                should_defer(self.graph(smaller), deferred)
            except TooLarge:
                break
            fitting = smaller
        if fitting is not None:
            return f"This would fit: {fitting.summary(len(self.game.possible_agents))}"
        if options.clock or (options.delay or 1) > 1:
            return "Try window 0 with no clock and a delay of 1, or learn from samples"
        return "No window fits; take a smaller game, or learn from samples"

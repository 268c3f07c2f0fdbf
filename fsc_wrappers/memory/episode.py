"""One copy of an environment's memories, fed and read through dicts keyed by agent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fsc_wrappers.memory.codec import Planes
from fsc_wrappers.memory.records import gather
from fsc_wrappers.memory.team import ByAgent, Team, TeamState


class Episode:
    """Keeps the state of a `Team`. A call that raises leaves that state as it was.

    An agent missing from the actions made no move. One missing from the observations is given
    a stand-in, which the caller drops.
    """

    def __init__(self, team: Team) -> None:
        self._team = team
        self._state = TeamState((), ())

    def begin(self, observations: Mapping[Any, Any]) -> ByAgent:
        """Forget everything; return the first wrapped observations."""
        self._state = self._team.initial(self._sights(observations))
        return self._show()

    def read(self, actions: Mapping[Any, Any]) -> Any:
        """Check and copy the actions, before the environment gets them."""
        return [
            gather(group.senses.action.read, group.senses.action.blank, group.agents, (actions,))
            for group in self._team.groups
        ]

    def advance(
        self,
        moves: Any,
        observations: Mapping[Any, Any],
        rewards: np.ndarray | None,
        acted: np.ndarray | None,
    ) -> ByAgent:
        """Record what `read` gave; return the wrapped observations. The rest is as in `update`."""
        sights = self._sights(observations)
        self._state = self._team.update(self._state, moves, sights, rewards, acted)
        return self._show()

    def _sights(self, observations: Mapping[Any, Any]) -> list[Planes]:
        return [
            gather(group.senses.read, group.senses.blank_sight, group.agents, (observations,))
            for group in self._team.groups
        ]

    def _show(self) -> ByAgent:
        shown: ByAgent = {}
        for group, state in zip(self._team.groups, self._state.groups):
            shown.update(zip(group.agents, group.observe_each(state)))
        return shown

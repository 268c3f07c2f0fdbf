"""Observations and actions in the game's own words, where it has any."""

from __future__ import annotations

from typing import Any

import numpy as np

from fsc_wrappers import BatchedGame

_LONGEST = 24


class Names:
    """Anything that the game does not name is shown as its value."""

    arrow = " \N{RIGHTWARDS ARROW} "

    def __init__(self, game: BatchedGame | None) -> None:
        self._observations = getattr(game, "observation_names", None)
        self._spaces = getattr(game, "observation_spaces", {})
        self._actions = getattr(game, "action_names", None)

    def observation(self, agent: Any, value: Any) -> str:
        if self._observations is None:
            return brief(value)
        if isinstance(value, tuple):
            value = np.ravel_multi_index(value, [part.n for part in self._spaces[agent]])
        return str(self._observations[int(agent)][value])

    def action(self, agent: Any, value: Any) -> str:
        if self._actions is None:
            return brief(value)
        played, *signal = np.ravel(value)  # a game's own actions are Discrete
        return " saying ".join(map(str, [self._actions[int(agent)][played], *signal]))


def brief(value: Any) -> str:
    """A value in a few characters."""
    if isinstance(value, dict):
        text = ", ".join(map(brief, value.values()))
    elif isinstance(value, tuple) or np.ndim(value):
        text = "(" + ",".join(map(brief, list(value)[:_LONGEST])) + ")"
    else:
        text = f"{value:.2g}" if np.asarray(value).dtype.kind == "f" else str(value)
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "\N{HORIZONTAL ELLIPSIS}"

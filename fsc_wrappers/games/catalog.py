"""The bundled games by name, and problem files by path."""

from __future__ import annotations

import inspect
import os
import pkgutil
from typing import Any

import pettingzoo

from fsc_wrappers.games.base import BatchedGame
from fsc_wrappers.games.view import GameEnv

# Imported on use, so that importing the package stays quick.
GAMES = {
    "matiger": "fsc_wrappers.games.matiger:MATiger",
    "mabc": "fsc_wrappers.games.mabc:MABC",
    "cue": "fsc_wrappers.games.long_memory:Cue",
    "tmaze": "fsc_wrappers.games.long_memory:TMaze",
    "lbf": "fsc_wrappers.games.lbf:LBF",
    "dectiger": "fsc_wrappers.games.dectiger:DecTiger",
    "congestion": "fsc_wrappers.games.congestion:Congestion",
}
_READER = "fsc_wrappers.games.problems:read_problem"
_ENDINGS = (".dpomdp", ".pomdp", ".dpomdp.gz", ".pomdp.gz")


def is_game(source: Any) -> bool:
    """Whether `load_game` takes a source.

    Args:
        source: Whatever `make` takes.

    >>> is_game("matiger"), is_game("CartPole-v1")
    (True, False)
    """
    if isinstance(source, str):
        return source in GAMES or source.lower().endswith(_ENDINGS)
    return isinstance(source, BatchedGame | GameEnv | os.PathLike)


def is_problem_file(source: Any) -> bool:
    """Whether a source is the path of a problem file.

    Args:
        source: Whatever `make` takes.

    >>> is_problem_file("tiger.pomdp.gz"), is_problem_file("matiger")
    (True, False)
    """
    return isinstance(source, str | os.PathLike) and is_game(source) and source not in GAMES


def load_game(source: Any, **settings: Any) -> BatchedGame:
    """The rules of a game, to be stepped as arrays.

    Args:
        source: A bundled game's name, a problem file, or a game that is already built.
        **settings: The game's own. One that is already built takes only a `horizon`.

    >>> load_game("matiger", horizon=5).horizon
    5
    """
    if isinstance(source, BatchedGame | GameEnv):
        if fixed := sorted(settings.keys() - {"horizon"}):
            raise TypeError(f"the game is already built, so it cannot take {fixed}")
        built = source.game if isinstance(source, GameEnv) else source
        return built.with_horizon(settings["horizon"]) if settings else built
    if not is_game(source):
        raise ValueError(
            f"unknown game {source!r}; give one of {', '.join(GAMES)}, or a .dpomdp or .pomdp file"
        )
    build, path = (GAMES[source], ()) if source in GAMES else (_READER, (source,))
    builder = pkgutil.resolve_name(build)
    known = list(inspect.signature(builder).parameters)[len(path) :]
    for name in settings.keys() - set(known):
        raise TypeError(f"{name!r} is neither a memory option nor one of {source}'s: {known}")
    game: BatchedGame = builder(*path, **settings)
    game.shares_by_default = source in GAMES  # a file says for itself who sees what
    return game


def make_game(source: Any, *, render_mode: str | None = None, **settings: Any) -> GameEnv:
    """One copy of a game, with no memory.

    Args:
        source: A bundled game's name, a problem file, or a `BatchedGame`.
        render_mode: None, or "ansi" for text.
        **settings: The game's own, such as `horizon`.

    Returns:
        A `ParallelEnv`, whose `game` holds the rules.

    >>> make_game("lbf", num_agents=3).possible_agents
    ['0', '1', '2']
    """
    return GameEnv(load_game(source, **settings), render_mode)


def register_games() -> None:
    """Offer the bundled games as `fsc/NAME-v0`, in the PettingZoo releases that have a registry."""
    if hasattr(pettingzoo, "register"):
        for api, maker in (("parallel", _registered), ("aec", _registered_aec)):
            for name in GAMES:
                pettingzoo.register(api, f"fsc/{name}-v0", maker, kwargs={"source": name})


def _registered(source: str, max_cycles: int | None = None, **settings: Any) -> GameEnv:
    if max_cycles is not None:
        settings["horizon"] = max_cycles
    return make_game(source, **settings)


def _registered_aec(source: str, **settings: Any) -> pettingzoo.AECEnv[Any, Any, Any]:
    return pettingzoo.utils.parallel_to_aec(_registered(source, **settings))

"""Games that step many copies as arrays, and their PettingZoo form."""

from fsc_wrappers.games.catalog import GAMES, is_game, is_problem_file, load_game
from fsc_wrappers.games.finite import as_finite, is_finite
from fsc_wrappers.games.lbf import LBF
from fsc_wrappers.games.tables import MAX_ENTRIES, Tables, TooLarge, check_size, entries_of

__all__ = [
    "GAMES",
    "LBF",
    "MAX_ENTRIES",
    "Tables",
    "TooLarge",
    "as_finite",
    "check_size",
    "entries_of",
    "is_finite",
    "is_game",
    "is_problem_file",
    "load_game",
]

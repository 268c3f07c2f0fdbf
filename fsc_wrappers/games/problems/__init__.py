"""The reader of .dpomdp and .pomdp files."""

from fsc_wrappers.games.problems.reader import SUFFIXES, parse_problem, read_problem
from fsc_wrappers.games.problems.statements import ProblemError

__all__ = ["SUFFIXES", "ProblemError", "parse_problem", "read_problem"]

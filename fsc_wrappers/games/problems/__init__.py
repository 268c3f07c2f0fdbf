"""The reader of .dpomdp and .pomdp files."""

from fsc_wrappers.games.problems.reader import parse_problem, read_problem
from fsc_wrappers.games.problems.statements import ProblemError

__all__ = ["ProblemError", "parse_problem", "read_problem"]

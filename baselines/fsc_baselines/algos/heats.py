"""The rules of the race of `--memory auto`: how long a turn is, who leads, and who goes on.

An attempt's *gain* is its score less the `untrained` return. Margins are shares of that, so they
do not depend on the scale of the rewards.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from fsc_baselines.algos.attempts import Record


class Heat(NamedTuple):
    turn: float  # each attempt's share of the budget
    kept: int  # the most that go on, unless they are tied
    beaten: float = 0.2  # one stops that surely trails by this share of the leader's gain
    most_tied: int = 0  # that go on if they are within `TIED` of it
    trend: float = 0.0  # the share of its `rise` that is credited: a larger memory starts slowly
    handicap: float = 0.0  # the share of a short horizon's gain that is not: it may end lower

    def merit(self, record: Record, untrained: float) -> float:
        """What the attempts are ranked by."""
        handicap = self.handicap * gain(record, untrained) if record.is_short else 0
        return record.score + self.trend * record.rise - handicap

    def count_kept(self, ranked: list[Record], untrained: float) -> int:
        """How many go on, given their records in the order of `merit`."""
        leader, lead = ranked[0], gain(ranked[0], untrained)

        def is_beaten(rival: Record) -> bool:
            gap = self.merit(leader, untrained) - self.merit(rival, untrained)
            return gap > max(2 * math.hypot(rival.error, leader.error), self.beaten * lead)

        tied = sum(leader.score - x.score < TIED * lead for x in ranked[: self.most_tied])
        return max(1 + sum(not is_beaten(x) for x in ranked[1 : self.kept]), tied)


HEATS = (
    Heat(0.02, 3, beaten=0.5, most_tied=6),
    Heat(0.025, 2, trend=0.5),
    Heat(0.02, 2, trend=0.3, handicap=0.15),
    Heat(0.03, 1, trend=0.2, handicap=0.15),
)
TIED = 0.1  # of the leader's gain


def gain(record: Record, untrained: float) -> float:
    """How far the score is above the `untrained` return, or 0."""
    return max(record.score - untrained, 0)

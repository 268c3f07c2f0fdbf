"""Who goes on in the race of `--memory auto`."""

from dataclasses import replace

from fsc_baselines.algos.attempts import Record
from fsc_baselines.algos.heats import HEATS


def scored(mean, error=0.001, **fields):
    """Two batches of one episode, whose returns are `error` either side of `mean`."""
    squares = (mean - error) ** 2 + (mean + error) ** 2
    return Record(episodes=2, total_return=2 * mean, batches=2, squares=squares, **fields)


def kept(heat, *means, error=0.001, untrained=0.0):
    return HEATS[heat].count_kept([scored(x, error) for x in means], untrained)


def test_a_rival_stops_only_if_it_is_far_behind_beyond_doubt():
    assert kept(1, 1.0, 0.5) == 1
    assert kept(1, 1.0, 0.9) == 2
    assert kept(1, 1.0, 0.5, error=0.3) == 2
    assert kept(1, 1001.0, 1000.5, untrained=1000.0) == 1  # a constant reward changes nothing


def test_near_ties_leave_the_first_heat_together_up_to_six():
    assert kept(0, 1.0, 0.8, 0.8, 0.8) == 3
    assert kept(0, 1.0, 0.99, 0.98, 0.97, 0.5) == 4
    assert kept(0, *[1.0] * 9) == 6


def test_a_rising_memory_passes_a_flat_one_and_a_short_horizon_must_lead_clearly():
    flat, rising = scored(0.5), scored(0.49, rise=0.1)
    assert HEATS[1].merit(rising, 0.0) > HEATS[1].merit(flat, 0.0)
    near, far = (replace(scored(x), estimators=[0, 1]) for x in (0.55, 0.7))
    assert HEATS[2].merit(near, 0.0) < HEATS[2].merit(flat, 0.0) < HEATS[2].merit(far, 0.0)

"""What the training benchmarks share: seeds, medians, and the time to reach a return."""

import json
import math
import statistics
import tempfile

import fsc_baselines
from fsc_baselines.runs.folder import RunFolder

SEEDS = range(101, 106)  # settings were tuned on other seeds


def report(figure, **values):
    """Print one figure. A list is shown with its median."""
    for name, value in list(values.items()):
        if isinstance(value, list):
            values[name] = {
                "median": _short(statistics.median(value)),
                "all": [*map(_short, value)],
            }
        else:
            values[name] = _short(value)
    print(json.dumps({"figure": figure, **values}), flush=True)


def _short(value):
    return float(f"{value:.4g}") if isinstance(value, float) else value


def ratio(above, below):
    return statistics.median(above) / statistics.median(below)


def recent_return(curve, episodes):
    """The mean return of the last batches that hold `episodes` episodes between them."""
    total = count = 0
    for row in reversed(curve):
        if "return" in row:
            total, count = total + row["return"] * row["episodes"], count + row["episodes"]
            if count >= episodes:
                return total / count
    return -math.inf


def seconds_to(curve, target, episodes):
    """When `recent_return` first met the target. Ours and the peer's go by this one rule."""
    times = (
        row["cpu_seconds"]
        for end, row in enumerate(curve, start=1)
        if recent_return(curve[:end], episodes) >= target
    )
    return next(times, math.inf)


def reaches(target, episodes):
    """A stopping rule for `ours` and for the peers."""
    return lambda curve: recent_return(curve, episodes) >= target


def ours(env, is_enough=None, then=lambda result: result, **settings):
    """Train, and return the curve with `then(result)`, which may still read the run folder."""
    curve = []

    def watch(row, _):
        curve.append(row)
        return bool(is_enough and is_enough(curve))

    with tempfile.TemporaryDirectory() as out:
        result = fsc_baselines.train(env, out=out, on_iteration=watch, **settings)
        return RunFolder(out).metrics(), then(result)


def speed(curve):
    return curve[-1]["steps"] / curve[-1]["cpu_seconds"]

"""What a bit is worth, what a lost message costs, and whether agents learn what to say."""

from __future__ import annotations

import tempfile
from itertools import pairwise
from typing import Any

from fsc_baselines.report.figures import figure
from fsc_baselines.report.paper.study import Section, Study, Verdict, is_above, told
from fsc_baselines.runs.bounding import upper_bound
from fsc_baselines.runs.evaluation import evaluate
from fsc_baselines.runs.folder import RESULT_FILE, Row
from fsc_baselines.runs.solving import SolveResult, solve
from fsc_baselines.runs.statistics import interquartile_mean

_HORIZON = 6
_NO_SHARING = 10.381625  # Dec-Tiger's published optimum at that horizon
_DROP = 0.3


def _solved(study: Study, **channel: Any) -> SolveResult:
    with tempfile.TemporaryDirectory() as out:
        seconds = 0.3 if study.quick else 10
        settings: dict[str, Any] = {"horizon": _HORIZON, "window": 1, "clock": _HORIZON}
        return solve("dectiger", out=out, cpu_seconds=seconds, **settings, **channel)


def bits_and_loss(study: Study) -> Section:
    """Exact values on Dec-Tiger, where agents share nothing but signals."""
    drops = [0.0, 0.5, 1.0] if study.quick else [0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 1.0]
    by_bits = [_solved(study, signals=count) for count in (1, 2, 3, 4)]
    by_loss = [by_bits[1].value] + [_solved(study, signals=2, drop=x).value for x in drops[1:]]
    bound = upper_bound("dectiger", horizon=_HORIZON, cpu_seconds=30).upper_bound
    values = [result.value for result in by_bits]
    with figure(study.folder / "channel.png", 7.6, 3.5) as drawing:
        left, right = drawing.subplots(1, 2, sharey=True)
        left.plot([result.bits for result in by_bits], values, "o-")
        left.set(xlabel="bits per step", ylabel="exact value", title="No loss")
        right.plot(drops, by_loss, "o-", label="best found")
        right.set(xlabel="probability that a message is lost", title="1 bit per step")
        for axes in (left, right):
            axes.axhline(bound, color="0.35", ls="--", lw=1, label="bound with full sharing")
            axes.axhline(_NO_SHARING, color="0.35", ls=":", lw=1, label="optimum with no sharing")
            axes.grid(alpha=0.25)
        drawing.legend(*right.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    verdicts = [
        Verdict.of(
            "More bits are worth more",
            [later > value for value, later in pairwise(values)],
            f"1 to 4 signals are worth {', '.join(f'{x:.3f}' for x in values)}. The optimum with "
            f"no sharing is {_NO_SHARING:.3f}, and the bound with full sharing {bound:.3f}.",
        ),
        Verdict.of(
            "Loss lowers the value, down to that of no sharing",
            [later <= value + 1e-9 for value, later in pairwise(by_loss)],
            f"With 2 signals it is {by_loss[0]:.3f}, {by_loss[drops.index(0.5)]:.3f} and "
            f"{by_loss[-1]:.3f} when no message, half of them and all are lost.",
        ),
    ]
    method = (
        f"Dec-Tiger at horizon {_HORIZON}, with window 1 and a clock. Each point is the exact "
        "value of the best policy that `fsc solve` found for that channel."
    )
    return Section("Bits and loss", "channel.png", method, verdicts)


def learned_communication(study: Study) -> Section:
    """TRPO with signals on `cue`, and with and without loss on MATiger."""
    seeds, vary = min(study.seeds, 5), {"signals": [0, 2]}
    silent, signalled = study.sweep("signals", "cue", 10**6, seeds=seeds, memory="first", vary=vary)
    clean, lossy = (_scored_with_loss(study, seeds, drop) for drop in (0.0, _DROP))
    verdicts = [
        Verdict.of(
            "Agents learn what to say",
            [is_above(signalled, silent)],
            f"On `cue` with `--memory first`, 2 signals return {told(signalled)} of a possible 1, "
            f"and none {told(silent)}.",
        ),
        Verdict.of(
            "Training with loss helps where messages are lost",
            [is_above(lossy, clean)],
            f"Scored on MATiger with {_DROP:.0%} lost, a policy that was trained so returns "
            f"{told(lossy)}, and one trained with no loss {told(clean)}.",
        ),
    ]
    steps = f"{study.steps(10**6):,} steps on `cue` and {study.steps(2 * 10**6):,} on MATiger"
    return Section("Learning to communicate", None, f"{seeds} seeds of {steps}.", verdicts)


def _scored_with_loss(study: Study, seeds: int, drop: float) -> Row:
    study.sweep(f"loss/{drop}", "matiger", 2 * 10**6, seeds=seeds, drop=drop)
    runs = sorted((study.folder / "runs" / "loss" / str(drop)).rglob(RESULT_FILE))
    returns = [evaluate(x.parent, drop=_DROP, exact=False).mean_return for x in runs]
    return dict(zip(("return_iqm", "low", "high"), map(float, interquartile_mean(returns))))

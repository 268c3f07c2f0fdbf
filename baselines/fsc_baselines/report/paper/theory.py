"""Theorem 1 beside the Nash gap of Algorithm 1, on the congestion game."""

from __future__ import annotations

import numpy as np

from fsc_baselines.report.figures import figure
from fsc_baselines.report.paper.study import Section, Study, Verdict
from fsc_baselines.runs.bounding import TheoremResult, theorem

_BRACKET = "The gap lies between the best deviation found and a sound upper end."


def _measure(study: Study, agents: int, window: int, iterations: int) -> TheoremResult:
    return theorem(
        "congestion",
        env_kwargs={"num_agents": agents},
        window=window,
        iterations=iterations,
        checkpoints=6 if study.quick else 41,
        gap_seconds=0.05 if study.quick else 0.25,
    )


def gap_against_iterations(study: Study) -> Section:
    """Two agents with window 1 and shared signals, at the theorem's own step size."""
    run = _measure(study, agents=2, window=1, iterations=study.steps(5000))
    steps = np.array([point.iteration + 1 for point in run.checkpoints])
    lower, upper = np.array([point.nash_gap for point in run.checkpoints]).T
    with figure(study.folder / "gap.png", 6.4, 4.2) as drawing:
        axes = drawing.add_subplot(yscale="log", xlabel="iteration", ylabel="Nash gap")
        axes.plot(
            steps, [x.theorem1_bound for x in run.checkpoints], "C3", label="Theorem 1's bound"
        )
        axes.plot(steps, [x.lemma2_bound for x in run.checkpoints], "C1", label="Lemma 2's bound")
        axes.axhline(run.trivial_bound, color="0.35", ls="--", lw=1, label="largest possible gap")
        axes.fill_between(steps, lower, upper, color="C0", alpha=0.4, label="measured bracket")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_title("congestion, 2 agents, window 1")
        axes.grid(alpha=0.25)
        drawing.legend(loc="outside lower center", ncols=2)
    low, high = run.average_gap
    verdicts = [
        Verdict.of(
            "The average Nash gap is within Theorem 1's bound",
            [high <= run.theorem1_bound],
            f"Over {run.iterations:,} iterations it lies between {low:.3g} and {high:.3g}, and the "
            f"bound is {run.theorem1_bound:,.0f} "
            f"(d_b {run.d_b:.2f}, a {run.a:.2g}, M {run.m:,.0f}). {' '.join(run.verdicts)}",
        ),
        Verdict.of(
            "The gap falls as Algorithm 1 runs",
            [bool(upper[-1] < lower[0])],
            f"It goes from [{lower[0]:.3g}, {upper[0]:.3g}] to [{lower[-1]:.3g}, {upper[-1]:.3g}].",
        ),
    ]
    method = f"Algorithm 1 with exact advantages and discount 0.9. {_BRACKET} {run.scope}"
    return Section("The Nash gap against iterations", "gap.png", method, verdicts)


def gap_against_agents(study: Study) -> Section:
    """Reactive policies, so that the chain stays small enough to solve as agents are added."""
    counts, iterations = [2, 3, 4] if study.quick else [2, 3, 4, 5, 6], study.steps(5000)
    runs = []
    for done, agents in enumerate(counts):
        study.on_progress(done / len(counts))
        runs.append(_measure(study, agents, window=0, iterations=iterations))
    averages = np.array([run.average_gap for run in runs]).T
    finals = np.array([run.checkpoints[-1].nash_gap for run in runs]).T
    with figure(study.folder / "agents.png", 6, 3.8) as drawing:
        axes = drawing.add_subplot(xlabel="agents", ylabel="Nash gap", xticks=counts)
        for shift, (lower, upper), label in ((-0.08, averages, "average"), (0.08, finals, "last")):
            bottoms = np.array(counts) + shift
            axes.bar(bottoms, upper - lower, 0.14, lower, label=f"bracket of the {label} gap")
        axes.set(title=f"congestion, reactive, {iterations:,} iterations", ylim=(0, None))
        axes.grid(alpha=0.25)
        axes.legend(loc="upper left")
    powers = [float(np.polyfit(np.log(counts), np.log(end), 1)[0]) for end in averages]
    verdict = Verdict.of(
        "The average gap grows no faster than the square root of the number of agents",
        [power <= 0.5 for power in powers],
        f"From {counts[0]} to {counts[-1]} agents its lower end grows as n^{powers[0]:.2f} and its "
        f"upper end as n^{powers[1]:.2f}. The theorem gives that rate for a bound, so a faster one "
        "does not contradict it.",
    )
    method = f"The step size is Theorem 1's, which falls as 1/n. {_BRACKET}"
    return Section("The Nash gap against the number of agents", "agents.png", method, [verdict])

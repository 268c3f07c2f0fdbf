"""The paper's sampled experiments: its two figures, and return against the window."""

from __future__ import annotations

from fsc_baselines.report.episodes import play_episode, save_frames
from fsc_baselines.report.paper.study import Section, Study, Verdict, is_above, told
from fsc_baselines.report.plotting import plot
from fsc_baselines.runs.bounding import upper_bound
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.factory import EnvFactory
from fsc_baselines.runs.policy_file import load

_STEPS = {"matiger": 3_000_000, "mabc": 300_000, "lbf": 1_000_000, "windows": 2_000_000}
_EPISODES, _FRAMES = 30, 6  # many end in a step or two, with agents that start beside the food


def memory_against_reactive(study: Study) -> Section:
    """The paper's Figure 1, with and without the agent's identity."""
    tiger, channel = (
        study.train("figure1/" + env, env, _STEPS[env], window=[0, 2], agent_id=[True, False])
        for env in ("matiger", "mabc")
    )
    folders = [study.folder / "runs/figure1" / env for env in ("matiger", "mabc")]
    curves = plot(folders, study.folder / "figure1.png")

    def compared(rows: dict[tuple[object, ...], dict[str, float]]) -> tuple[list[bool], str]:
        return [is_above(rows[2, named], rows[0, named]) for named in (True, False)], (
            f"With the agent id, window 2 returns {told(rows[2, True])} and the reactive policy "
            f"{told(rows[0, True])}. Without it, {told(rows[2, False])} and {told(rows[0, False])}."
        )

    bound = upper_bound("mabc").upper_bound
    shares = [channel[0, named]["return_iqm"] / bound for named in (True, False)]
    lines = [curve.estimate.iqm for curve in curves if curve.label.startswith("window 2")]
    late = [abs(y[-1] - y[len(y) * 3 // 4]) / abs(y[-1] - y[0]) for y in lines]
    verdicts = [
        Verdict.of("Memory beats the reactive policy on MATiger", *compared(tiger)),
        Verdict.of("Memory beats the reactive policy on MABC", *compared(channel)),
        Verdict.of(
            "The reactive policy fails to learn MABC",
            [share < 0.9 for share in shares],
            f"It reaches {shares[0]:.0%} of the upper bound, {bound:.3f}, with the agent id, and "
            f"{shares[1]:.0%} without. We call under 90% a failure.",
        ),
        Verdict.of(
            "The curves rise and then level off",
            [bool(y[-1] > y[0] and share < 0.05) for y, share in zip(lines, late)],
            f"In the last quarter of training, the {len(lines)} curves of window 2 move by at most "
            f"{max(late):.1%} of their whole rise. We call under 5% level.",
        ),
    ]
    method = (
        f"{study.seeds} seeds of {study.steps(_STEPS['matiger']):,} steps on MATiger and "
        f"{study.steps(_STEPS['mabc']):,} on MABC. Both agents share one network."
    )
    return Section("Memory against the reactive policy", "figure1.png", method, verdicts)


def foraging(study: Study) -> Section:
    """The paper's Figure 2. It does not say whether the food needs both agents, so we run both."""
    settings = [{"force_coop": forced} for forced in (False, True)]
    rows = study.train("figure2", "lbf", _STEPS["lbf"], env_kwargs=settings, window=[0, 2])
    strips, evidence, checks = {}, [], []
    for kwargs in settings:
        forced = kwargs["force_coop"]
        heading = "The food needs both agents" if forced else "One agent may be enough"
        run = study.folder / f"runs/figure2/lbf/env_kwargs-force_coop-{forced}/window-2/seed-0"
        factory = EnvFactory(Environment("lbf", kwargs))
        policy = load(run)
        played = (play_episode(policy, factory, seed=x, greedy=False) for x in range(_EPISODES))
        strips[heading] = min(played, key=lambda frames: abs(len(frames) - _FRAMES))
        reactive, window = (rows[f"force_coop={forced}", length] for length in (0, 2))
        checks.append(window["low"] >= 0.99)
        evidence.append(
            f"{heading}: window 2 returns {window['return_iqm']:.3f} in {window['length_iqm']:.2f} "
            f"steps, the reactive policy {reactive['return_iqm']:.3f} in "
            f"{reactive['length_iqm']:.2f}."
        )
    save_frames(strips, study.folder / "figure2.png")
    method = (
        f"{study.seeds} seeds of {study.steps(_STEPS['lbf']):,} steps. Each strip is the one of "
        f"seed 0's first {_EPISODES} episodes that is nearest to {_FRAMES - 1} steps long. Squares "
        "are agents, the circle is the food, L is a level, and shading is what an agent sees."
    )
    verdict = Verdict.of("Agents with memory coordinate and finish LBF", checks, " ".join(evidence))
    return Section("Level-Based Foraging", "figure2.png", method, [verdict])


def window_lengths(study: Study) -> Section:
    """Whether a richer internal state closes more of the gap to the bound."""
    windows, shares = [0, 1, 2, 3, 4], ["observations", "none"]
    rows = study.train("windows", "matiger", _STEPS["windows"], window=windows, share=shares)
    labels = ["nothing shared", "observations shared"]
    plot(study.folder / "runs/windows", study.folder / "windows.png", x="window", labels=labels)
    evidence = " ".join(
        f"With {label}, windows 0 to 4 return "
        + ", ".join(f"{rows[window, share]['return_iqm']:.1f}" for window in windows)
        + "."
        for share, label in zip(shares, ("observations shared", "nothing shared"))
    )
    checks = [
        is_above(rows[n + 1, share], rows[n, share]) for share in shares for n in windows[:-1]
    ]
    evidence += f" Of the {len(checks)} steps to a longer window, {sum(checks)} gain clearly."
    method = f"{study.seeds} seeds of {study.steps(_STEPS['windows']):,} steps for each point."
    verdict = Verdict.of("A richer internal state narrows the gap", checks, evidence)
    return Section("Return against the window", "windows.png", method, [verdict])

"""`reproduce`: runs every experiment, and writes the report."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from fsc_baselines.report.paper import communication, learning, standard, theory
from fsc_baselines.report.paper.study import Section, Study, Verdict
from fsc_baselines.runs.files import write_bytes
from fsc_baselines.runs.folder import new_folder
from fsc_baselines.runs.locks import FolderLock
from fsc_wrappers.checks import check_count, check_flag

_EXPERIMENTS = (
    learning.memory_against_reactive,
    learning.foraging,
    learning.window_lengths,
    communication.bits_and_loss,
    communication.learned_communication,
    theory.gap_against_iterations,
    theory.gap_against_agents,
)
_PREFACE = """# Results

`fsc reproduce{flags}` wrote this page and its figures. It tests the claims of the paper "Internal
State-Based Policy Gradient Methods for Partially Observable Markov Potential Games", which gives no
figures in numbers, seeds or hyperparameters.

The sampled experiments use TRPO with its default settings. A return is the team's undiscounted sum
over fresh episodes, with sampled actions. Each is the interquartile mean over seeds, with its 95%
bootstrap interval in brackets, and one beats another when their intervals are apart.
"""


@dataclass(frozen=True)
class Reproduction:
    """Where the report is, and what it found."""

    report: Path
    verdicts: list[Verdict]


def reproduce(
    out: str | os.PathLike[str] | None = None,
    *,
    quick: bool = False,
    benchmarks: bool = False,
    workers: int | None = None,
    on_progress: Callable[[float, str], object] = lambda done, note: None,
) -> Reproduction:
    """Run the paper's experiments, and write report.md with its figures.

    Called again with the same `out`, it keeps the runs that finished.

    Args:
        out: The folder for the report, its figures and its runs. By default a new one under runs/.
        quick: Use few seeds and short runs.
        benchmarks: Also ask whether memory helps on standard benchmarks. That needs the extras
            jaxmarl, jumanji, vmas and lbforaging.
        workers: The number of local processes. By default, one for each core.
        on_progress: Called with the share of the work done and the name of the experiment.

    Returns:
        The path of the report, and a verdict on each of the paper's claims.

    Example:
        >>> reproduce("paper", quick=True).report.name  # doctest: +SKIP
        'report.md'
    """
    check_flag("quick", quick)
    check_flag("benchmarks", benchmarks)
    experiments = [*_EXPERIMENTS]
    if benchmarks:
        standard.check_installed()
        experiments.insert(3, standard.standard_benchmarks)
    if workers is not None:
        check_count("workers", workers, least=1)
    folder = Path(out) if out is not None else new_folder("reproduce")
    sections: list[Section] = []
    with closing(FolderLock(folder)):
        for experiment in experiments:
            note = experiment.__name__.replace("_", " ")

            def advance(share: float, note: str = note) -> None:
                on_progress((len(sections) + share) / len(experiments), note)

            sections.append(experiment(Study(folder, quick, workers, advance)))
        flags = " --quick" * quick + " --benchmarks" * benchmarks
        write_bytes(folder / "report.md", _markdown(sections, flags).encode())
    return Reproduction(folder / "report.md", [x for part in sections for x in part.verdicts])


def _markdown(sections: list[Section], flags: str) -> str:
    parts = [_PREFACE.format(flags=flags)]
    for section in sections:
        verdicts = [[x.claim, x.outcome, x.evidence] for x in section.verdicts]
        header, *rows = section.table or [["Claim", "Verdict", "Measured"], *verdicts]
        table = "".join(f"| {' | '.join(x)} |\n" for x in (header, ["---"] * len(header), *rows))
        picture = f"![{section.title}]({section.picture})\n\n" if section.picture else ""
        parts.append(f"## {section.title}\n\n{picture}{section.method}\n\n{table}")
    return "\n".join(parts)

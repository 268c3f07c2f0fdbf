"""The paper's question on standard benchmarks: does a local memory help, and does a shared one?"""

from __future__ import annotations

import importlib.util
from typing import Any, NamedTuple

from fsc_baselines.report.paper.study import Section, Study, Verdict, is_above, told
from fsc_baselines.runs.folder import Row
from fsc_wrappers import make_env
from fsc_wrappers.extras import require


class Benchmark(NamedTuple):
    """An environment, its budget in steps, and the keywords of `train` that define the task."""

    env: str
    steps: int
    task: dict[str, Any]


def tiny_warehouse() -> Any:
    """RWARE tiny-2ag on Jumanji, as Mava defines it."""
    package = "jumanji.environments.routing.robot_warehouse.generator"
    generator = require(package, extra="jumanji").RandomGenerator(
        shelf_rows=1,
        shelf_columns=3,
        column_height=8,
        num_agents=2,
        sensor_range=1,
        request_queue_size=2,
    )
    return make_env("jumanji:RobotWarehouse-v0", generator=generator)


# VMAS's tasks are as BenchMARL sets them.
_NAVIGATION = {"n_agents": 3, "shared_rew": False, "lidar_range": 0.35, "agent_radius": 0.1}
_BALANCE = {"n_agents": 4, "random_package_pos_on_line": True, "package_mass": 5}
BENCHMARKS = {
    "simple_spread": Benchmark("jaxmarl:MPE_simple_spread_v3", 500_000, {}),
    "navigation": Benchmark(
        "vmas:navigation", 100_000, {"horizon": 100, "env_kwargs": _NAVIGATION}
    ),
    "balance": Benchmark("vmas:balance", 200_000, {"horizon": 100, "env_kwargs": _BALANCE}),
    "foraging": Benchmark("Foraging-2s-8x8-2p-2f-coop-v3", 200_000, {}),
    "warehouse": Benchmark(f"{__name__}:tiny_warehouse", 1_000_000, {}),
}
_MEMORIES: dict[str, dict[str, Any]] = {
    "Reactive": {"window": 0, "share": "none"},
    "Local": {"window": 2, "share": "none"},
    "Local and shared": {"window": 2, "share": "observations"},
}


def check_installed() -> None:
    """Refuse at once if a simulator is missing. Those that are there are not imported."""
    for library in ("jaxmarl", "jumanji", "vmas", "lbforaging"):
        if importlib.util.find_spec(library) is None:
            require(library, extra=library)


def standard_benchmarks(study: Study) -> Section:
    """Each benchmark with no memory, a local window, and a shared one too."""
    seeds = min(study.seeds, 5)
    table = [["Task", "Steps", *_MEMORIES, "Local memory", "Sharing"]]
    local_helps, sharing_helps = {}, {}
    for name, (env, steps, task) in BENCHMARKS.items():
        reactive, local, shared = (
            study.sweep(f"standard/{name}/{number}", env, steps, seeds=seeds, **task, **options)[0]
            for number, options in enumerate(_MEMORIES.values())
        )
        local_helps[name], sharing_helps[name] = is_above(local, reactive), is_above(shared, local)
        effects = _effect(local, reactive), _effect(shared, local)
        returns = map(told, (reactive, local, shared))
        table.append([name, f"{study.steps(steps):,}", *returns, *effects])
    verdicts = [
        Verdict.of(claim, [*helps.values()], f"It does on {_listed(helps)}.")
        for claim, helps in (
            ("A local memory beats the reactive policy on standard benchmarks", local_helps),
            ("A shared memory beats a local one on standard benchmarks", sharing_helps),
        )
    ]
    method = (
        f"{seeds} seeds. The tasks are JaxMARL's `MPE_simple_spread_v3`, VMAS's `navigation` and "
        "`balance` as BenchMARL sets them, `Foraging-2s-8x8-2p-2f-coop-v3`, and RWARE tiny-2ag on "
        "Jumanji. A return here is the mean over agents. Local is a window of 2 steps, and shared "
        "adds 2 steps of the others' observations. The budgets are short, so the table also shows "
        f"the cost of learning from more inputs. A local memory helps on {_listed(local_helps)}, "
        f"and sharing helps further on {_listed(sharing_helps)}."
    )
    return Section("Memory on standard benchmarks", None, method, verdicts, table)


def _effect(row: Row, baseline: Row) -> str:
    if is_above(row, baseline):
        return "Helps"
    return "Hurts" if is_above(baseline, row) else "No clear effect"


def _listed(flags: dict[str, bool]) -> str:
    return " and ".join(name for name, flag in flags.items() if flag) or "none of them"

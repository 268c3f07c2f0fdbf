"""Times the exact solver, the reader and tabular NPG. Prints one JSON line for each figure.

    python benchmarks/exact.py --problems FOLDER [SECTION ...]

FOLDER holds the standard .dpomdp and .pomdp files; without it, the figures that need them are left
out. The section `iteration` takes about 6 GB, for the SciPy version that it times.
"""

import argparse
import itertools
import json
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.npg import iterate
from fsc_wrappers.games.catalog import load_game
from fsc_wrappers.games.problems import parse_problem

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.published_values import OPTIMA, RECORD_TARGETS, RECORDS
from support.scipy_chain import ScipyChain
from support.simulation import simulate


class Bench:
    """Each public method is a section, and yields its figures."""

    def __init__(self, problems, seeds, scratch, run_out):
        self._problems = problems
        self._seeds = range(seeds)
        self._folders = (Path(scratch) / str(number) for number in itertools.count())
        self._run_out = run_out

    def _sources(self, names):
        for name in names:
            found = sorted(self._problems.glob(f"{name}.dpomdp*")) if self._problems else []
            if found or name == "dectiger":
                yield name, found[0] if found else name

    def _solve(self, source, stop_at=None, **settings):
        stop_at = None if self._run_out else stop_at
        return fsc_baselines.solve(source, out=next(self._folders), stop_at=stop_at, **settings)

    def optima(self):
        """The time to come within 0.5% of each finite-horizon optimum, with 20 s allowed."""
        for name, source in self._sources(OPTIMA):
            for horizon, optimum in OPTIMA[name].items():
                near = optimum - 0.005 * abs(optimum)
                settings = {"horizon": horizon, "share": "none", "cpu_seconds": 20}
                runs = [self._solve(source, near, seed=seed, **settings) for seed in self._seeds]
                yield {
                    "problem": name,
                    "horizon": horizon,
                    "optimum": optimum,
                    **_summary(runs, near),
                }

    def paper(self):
        """MATiger and MABC with window 2, beside the bound on any memory."""
        for game, target in (("matiger", 25.3), ("mabc", 9.28)):
            runs = [self._solve(game, target, window=2, seed=seed) for seed in self._seeds]
            bound = fsc_baselines.upper_bound(game).upper_bound
            yield {
                "problem": game,
                "target": target,
                "upper_bound": bound,
                **_summary(runs, target),
            }

    def records(self):
        """The five records at discount 0.9, with 60 s allowed, each confirmed by simulation."""
        for name, source in self._sources(RECORDS):
            target, settings = RECORD_TARGETS[name], {"share": "none", "discount": 0.9}
            runs = [
                self._solve(source, target, cpu_seconds=60, seed=seed, **settings)
                for seed in self._seeds
            ]
            means, errors = zip(*(simulate(run.out, source, None, 0.9, run.seed) for run in runs))
            yield {
                "problem": name,
                "record": RECORDS[name],
                **_summary(runs, target),
                "simulated": means,
                "simulated_se": errors,
                "confirmed": sum(abs(x.value - m) < 4 * e for x, m, e in zip(runs, means, errors)),
            }

    def iteration(self):
        """One step of Algorithm 1 on MATiger with window 2, each version in a fresh process."""
        figures = []
        for version in ("ours", "scipy"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                figures.append(pool.submit(_iterate, version).result())
            yield figures[-1]
        ours, plain = figures
        difference = np.abs(np.subtract(ours["values"], plain["values"])).max()
        yield {"speed_up": plain["cpu_seconds"] / ours["cpu_seconds"], "difference": difference}

    def reader(self):
        """Each file, and generated ones of two sizes."""
        for path in sorted(self._problems.glob("*pomdp*")) if self._problems else []:
            began, figure = time.process_time(), {"file": path.name}
            try:
                figure["states"] = fsc.read_problem(path).tables.states
            except ValueError as error:
                figure["refused"] = str(error).removeprefix(f"{path}, ")
            yield {**figure, "cpu_seconds": time.process_time() - began}
        for states in (2_000, 20_000):
            text = _ring(states)
            began = time.process_time()
            parse_problem(text)
            seconds = time.process_time() - began
            yield {"file": "ring", "states": states, "bytes": len(text), "cpu_seconds": seconds}

    def cores(self):
        """The same CPU time of restarts on one core and on two, start-up included."""
        rates = []
        for workers in (1, 2):
            began = time.perf_counter()
            settings = {"horizon": 4, "window": 2, "share": "none", "cpu_seconds": 30}
            run = self._solve("dectiger", workers=workers, **settings)
            seconds = time.perf_counter() - began
            rates.append(run.runs / seconds)
            yield {"workers": workers, "runs": run.runs, "wall_seconds": seconds}
        yield {"speed_up": rates[1] / rates[0]}

    def tabular(self):
        """Sampled NPG on MATiger with window 2, for 10 s."""
        settings = {"algo": "tabular", "cpu_seconds": 10}
        runs = [
            fsc_baselines.train("matiger", seed=seed, out=next(self._folders), **settings)
            for seed in self._seeds
        ]
        rate = statistics.median(run.steps / run.cpu_seconds for run in runs)
        yield {"steps_per_cpu_second": rate, "returns": [run.mean_return for run in runs]}


def _summary(runs, target):
    seconds = [run.cpu_seconds for run in runs]
    return {
        "values": [run.value for run in runs],
        "reached": sum(run.value >= target - 1e-9 for run in runs),
        "median_cpu_seconds": statistics.median(seconds),
        "most_cpu_seconds": max(seconds),
    }


def _iterate(version, count=3):
    game, began = load_game("matiger"), time.process_time()
    with threadpool_limits(1):
        if version == "ours":
            chain = Problem.of(game).chain(fsc.Options(window=2))
            steps = (evaluation.values for _, evaluation in iterate(chain, 0.1))
        else:
            steps = ScipyChain(game, 2, "observations", game.horizon, 1.0).iterate(0.1)
        built = time.process_time()
        values = [float(next(steps)[0]) for _ in range(count)]
    return {
        "version": version,
        "build_cpu_seconds": built - began,
        "cpu_seconds": (time.process_time() - built) / count,
        "peak_megabytes": _peak_megabytes(),
        "values": values,
    }


def _peak_megabytes():
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # macOS counts bytes
    # On Linux, getrusage would include the peak of the process that started this one.
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**10


def _ring(states):
    """A two-agent problem of any size, with one line for each entry."""
    lines = ["agents: 2", f"states: {states}", "actions:", "2", "2", "observations:", "2", "2"]
    for state, action in itertools.product(range(states), range(4)):
        lines += [
            f"T: {action} : {state} : {state} : 0.25",
            f"T: {action} : {state} : {(state + action + 1) % states} : 0.75",
            f"O: {action} : {state} : {state % 4} : 1",
            f"R: {action} : {state} : * : * : {state % 7}",
        ]
    return "\n".join(lines)


def main():
    names = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--problems", type=Path, help="the folder of problem files")
    parser.add_argument("--seeds", type=int, default=5, help="seeds 0, 1, ... of each search")
    parser.add_argument("--run-out", action="store_true", help="do not stop at the targets")
    arguments = parser.parse_args()
    for name in set(arguments.sections) - set(names):
        parser.error(f"unknown section {name!r}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.problems, arguments.seeds, scratch, arguments.run_out)
        for name in arguments.sections or names:
            for figure in getattr(bench, name)():
                print(json.dumps({"section": name, **figure}, default=int), flush=True)


if __name__ == "__main__":
    main()

"""The exact solver's search on long horizons and larger problems. Run it with `taskset -c 0`.

Set FSC_PROBLEMS to a folder of the standard .dpomdp and .pomdp files, and PAYNT_PYTHON to the
interpreter of a venv in which `pip install paynt` was run.
"""

import contextlib
import gzip
import os
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from unittest.mock import patch

import numpy as np

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.exact import anneal
from fsc_baselines.exact.policy_graphs import endless, layered, perturbations
from fsc_baselines.exact.policy_graphs.model import Model
from fsc_baselines.exact.search import restarts, schedule
from side_by_side import main, report

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.published_values import LONG_HORIZONS, RECORD_TARGETS, SARSOP
from support.simulation import simulate

SEEDS = range(101, 106)  # the search was tuned on others
# Each has a file, the keywords of `solve`, and a value to reach.
LONG = {f"{name} {h}": (name, {"horizon": h}, x) for (name, h), x in LONG_HORIZONS.items()}
ALONE = {name: (name, {}, 0.99 * x) for name, x in SARSOP.items()}
RECORDS = {name: (name, {"discount": 0.9}, x) for name, x in RECORD_TARGETS.items()}


def _path(name):
    return next(Path(os.environ["FSC_PROBLEMS"]).glob(f"{name}.*pomdp*"))


def _solve(name, settings, target, confirm=False, **more):
    """The result and, if asked, how many standard errors it lies from its simulated return."""
    with tempfile.TemporaryDirectory() as out:
        result = fsc_baselines.solve(_path(name), out=out, stop_at=target, **settings, **more)
        if not confirm:
            return result
        horizon = settings.get("horizon")
        discount = 1.0 if horizon else fsc.read_problem(_path(name)).discount
        mean, error = simulate(out, _path(name), horizon, discount, result.seed, episodes=5000)
        return result, round(float((mean - result.value) / error), 1)


def _sizes(result):
    return [int(x) for x in re.findall(r"automaton of (\d+)", result.information)]


def _reach(section, tasks, seconds):
    for label, task in tasks.items():
        runs, errors = zip(*(_solve(*task, True, cpu_seconds=seconds, seed=x) for x in SEEDS))
        report(
            section,
            label,
            reached=sum(x.value >= task[2] for x in runs),
            values=[round(x.value, 4) for x in runs],
            seconds=[round(x.cpu_seconds, 1) for x in runs],
            nodes=[*map(_sizes, runs)],
            standard_errors_off=errors,
        )


def horizons():
    """The time to each target at a long horizon, with 30 s allowed."""
    _reach("horizons", LONG, 30)


def alone():
    """The time to within 1% of SARSOP's lower bound, with 60 s allowed."""
    _reach("alone", ALONE, 60)


def _paynt(name, discount, seconds):
    """The best value that its log shows, or None."""
    path = _path(name)
    text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()
    text = re.sub(r"(?m)^discount:.*", f"discount: {discount}", text)
    with tempfile.TemporaryDirectory() as folder:
        sketch = Path(folder, path.name.removesuffix(".gz"))
        sketch.write_text(text)
        command = [os.environ["PAYNT_PYTHON"], "-m", "paynt", folder, "--sketch", sketch.name]
        command += ["--fsc-synthesis", "--timeout", str(seconds)]
        try:
            printed = subprocess.run(command, capture_output=True, timeout=3 * seconds).stdout
        except subprocess.TimeoutExpired as late:
            printed = late.stdout or b""
    found = re.findall(r"(?:optimum:|opt =|satisfiability: +:) (-?[\d.]+)", printed.decode())
    return max(map(float, found), default=None)


def paynt():
    """PAYNT's value after 20 s, our time to that value, and our own value after 20 s."""
    for label, (name, settings, _) in (RECORDS | ALONE).items():
        discount = settings.get("discount") or fsc.read_problem(_path(name)).discount
        theirs, rows = _paynt(name, discount, 20), []
        watch = {"on_progress": lambda row, _, rows=rows: rows.append(row)}
        ours = _solve(name, settings, None, cpu_seconds=20, seed=SEEDS[0], **watch)
        level = -np.inf if theirs is None else theirs - 1e-5 * abs(theirs)  # it prints 6 digits
        first = next((x["cpu_seconds"] for x in rows if x["value"] >= level), None)
        figures = {"paynt": str(theirs), "ours": f"{ours.value:.6g}", "nodes": _sizes(ours)}
        report("paynt", label, **figures, seconds_to_theirs=first, seconds_used=ours.cpu_seconds)


def unseen():
    """Values and seconds used, in a budget of 20, on cases that no setting was tuned on."""
    cases = [("dectiger", 35), ("recycling", 100), ("broadcastChannel", 100), ("GridSmall", 20)]
    cases += [("boxPushingUAI07", 40), ("Mars", 50), ("tiger-grid", 40), ("hallway", 30)]
    for name, horizon in cases:
        run, error = _solve(name, {"horizon": horizon}, None, True, cpu_seconds=20, seed=SEEDS[0])
        figures = {"value": f"{run.value:.6g}", "bound": f"{run.upper_bound:.6g}"}
        report("unseen", f"{name} {horizon}", **figures, seconds=run.cpu_seconds, errors_off=error)


def scaling():
    """One sweep over the layers of the same plan, at horizons 100 and 1,000."""
    for name in ("dectiger", "Mars"):
        tables = fsc.read_problem(_path(name)).tables
        for horizon in (100, 1000):
            model, rng = Model(tables, tables.rewards[..., 0], 1.0), np.random.default_rng(0)
            layers = [perturbations.random_layer(model, 4, rng)] * (horizon + 1)
            began = time.process_time()
            layered.LayeredGraphs(model, layers, rng).sweep()
            seconds = time.process_time() - began
            tracemalloc.start()
            layered.LayeredGraphs(model, layers, rng).sweep()
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            report("scaling", name, horizon=horizon, seconds=seconds, megabytes=peak)


def _without_optimism(chain, logits, schedule, out_of_time):
    anneal.anneal(chain, logits, schedule._replace(optimism=0.0), out_of_time)


def devices():
    """With each device left out: how many of 3 seeds reach each target in 10 s, and their time."""
    tasks = LONG | ALONE | RECORDS
    ends, teams = ["dectiger 20", "dectiger 100", "Mars 100"], ["dectiger", "Mars"]
    cases = {
        "nothing": (contextlib.nullcontext(), [*ends, *teams, "mit", "tiger-grid"]),
        "policy graphs": (patch.object(schedule, "_MOST_TRIPLES", 0), [*teams, "tiger-grid"]),
        "endless starts": (patch.object(schedule, "_LONG_HORIZON", np.inf), ends[1:]),
        "perturbed ends": (
            patch.object(layered.LayeredGraphs, "_perturb", lambda x: x.sweep()),
            ends,
        ),
        "trials": (patch.object(endless, "_TRIAL_SHARE", 0), ["mit", "tiger-grid"]),
        "optimism": (patch.object(restarts, "anneal", _without_optimism), teams),
        "noisy restarts": (patch.object(restarts.Restarts, "_perturb", lambda _: 0.0), teams),
    }
    for device, (left_out, labels) in cases.items():
        with left_out:
            for label in labels:
                runs = [_solve(*tasks[label], cpu_seconds=10, seed=x) for x in SEEDS[:3]]
                report(
                    "devices",
                    label,
                    without=device,
                    reached=sum(x.value >= tasks[label][2] for x in runs),
                    seconds=sum(x.cpu_seconds for x in runs) / 3,
                    least=f"{min(x.value for x in runs):.6g}",
                )


if __name__ == "__main__":
    main(__doc__, horizons, alone, paynt, unseen, scaling, devices)

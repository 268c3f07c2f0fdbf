"""A sweep on a real Ray cluster of two nodes."""

import json
import os
import subprocess
import sys
from pathlib import Path

from fsc_baselines import evaluate, train

COIN = """discount: 0.9
values: reward
states: heads tails
actions: heads tails
observations: heads tails
T: * identity
O: *
1 0
0 1
R: heads : heads : * : * 1
R: tails : tails : * : * 1
"""


def test_a_sweep_on_two_nodes_survives_a_killed_worker(tmp_path):
    (tmp_path / "coin.pomdp").write_text(COIN)
    # Without this file Ray asks cloud metadata servers where it is, even with statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    offline = {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # or Ray reports that reporting is off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback, and no search for an outside address
    }
    script = Path(__file__).parents[1] / "support" / "ray_sweep.py"
    subprocess.run(
        [sys.executable, script, tmp_path], env=os.environ | offline, check=True, timeout=400
    )

    report = json.loads((tmp_path / "report.json").read_text())
    first, second, late = report["sweeps"]
    assert report["address"].startswith("127.0.0.1:")
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("node-*"))) == 2
    assert (first["trained"], first["failures"]) == (12, {})
    assert (second["trained"], second["scores"]) == (0, first["scores"])
    assert (late["trained"], late["failures"]) == (1, {})
    assert "has no GPU" in (tmp_path / "refusal").read_text()
    settings = {"horizon": 5, "total_timesteps": 2000, "eval_episodes": 20}
    assert first["scores"][4]["return"] == train("mabc", out=tmp_path / "x", **settings).mean_return
    assert evaluate(tmp_path / "sweep/coin.pomdp/seed-3", episodes=10).env == "coin.pomdp"

"""Starts a two-node Ray cluster on loopback, sweeps on it, and kills a worker meanwhile.

Run by test_ray.py, which sets the environment that keeps Ray on this machine.
"""

import json
import os
import signal
import sys
from pathlib import Path

import gymnasium
import ray
from ray.cluster_utils import Cluster

from fsc_baselines import sweep

folder = Path(sys.argv[1])


def witness():
    """An environment that notes its node, and the first time kills the worker that runs it."""
    if os.getpid() != DRIVER:
        (folder / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        if not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
    return gymnasium.make("CartPole-v1")


DRIVER = os.getpid()
node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 * 2**20}
cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
try:
    cluster.add_node(**node)
    cluster.wait_for_nodes()
    address = cluster.address
    envs = [witness, "mabc", str(folder / "coin.pomdp")]
    settings = {"seeds": 4, "horizon": 5, "total_timesteps": 2000, "eval_episodes": 20}
    results = [sweep(envs, out=folder / "sweep", ray_address=address, **settings) for _ in "12"]
    gymnasium.register("Late-v0", lambda: gymnasium.make("CartPole-v1").unwrapped)
    settings |= {"seeds": 1, "ray_address": address}
    results.append(sweep("Late-v0", out=folder / "late", **settings))
    try:
        sweep("mabc", out=folder / "gpu", device="cuda", **settings)
    except ValueError as error:
        (folder / "refusal").write_text(str(error))
finally:
    cluster.shutdown()
report = [{"trained": x.trained, "failures": x.failures, "scores": x.scores} for x in results]
(folder / "report.json").write_text(json.dumps({"address": address, "sweeps": report}))

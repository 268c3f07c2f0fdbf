"""The peer on VMAS: BenchMARL's MAPPO, tuned. Prints its learning curve as JSON.

BenchMARL needs an older TorchRL than our tests do, so it runs in a venv of its own:

    pip install torch torchvision hydra-core tqdm vmas "torchrl>=0.10,<0.12"
    pip install --no-deps benchmarl
    python peer_mappo.py TASK SEED CPU_SECONDS
"""

import contextlib
import json
import sys
import tempfile
import time

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models.mlp import MlpConfig

TUNED = {
    "on_policy_n_envs_per_worker": 128,
    "on_policy_collected_frames_per_batch": 12_800,
    "on_policy_minibatch_size": 1600,
    "on_policy_n_minibatch_iters": 8,
    "lr": 1.5e-3,
    "gamma": 0.95,
}
SILENT = {"loggers": [], "create_json": False, "evaluation": False, "render": False}


class Watch(Callback):
    """Keeps the curve from `began` on, and ends the run when its time is up."""

    def __init__(self, cpu_seconds):
        super().__init__()
        self.cpu_seconds, self.began, self.curve = cpu_seconds, 0.0, []

    def on_batch_collected(self, batch):
        reached, spent = batch["next"], time.process_time() - self.began
        returns = reached["agents", "episode_reward"][reached["done"][..., 0]]
        row = {"steps": self.experiment.total_frames, "cpu_seconds": spent}
        self.curve.append(row | {"return": returns.mean().item(), "episodes": len(returns)})
        if spent > self.cpu_seconds:
            raise TimeoutError


def train(task, seed, cpu_seconds):
    watch = Watch(cpu_seconds)
    settings, model = ExperimentConfig.get_from_yaml(), MlpConfig.get_from_yaml()
    model.num_cells = [64, 64]
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(TimeoutError):
        vars(settings).update(TUNED | SILENT, max_n_frames=10**9, save_folder=folder)
        scenario, algorithm = VmasTask[task.upper()].get_from_yaml(), MappoConfig.get_from_yaml()
        experiment = Experiment(scenario, algorithm, model, seed, settings, callbacks=[watch])
        watch.began = time.process_time()
        experiment.run()
    return {"curve": watch.curve, "env_kwargs": scenario.config}


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps(train(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))))

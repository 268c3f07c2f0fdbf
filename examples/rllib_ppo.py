"""RLlib's PPO on MATiger, with one policy for both agents.

RLlib pins Gymnasium, so give it a venv of its own: pip install torch "ray[rllib]" .
"""

import os
import site
import tempfile
from pathlib import Path

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # stay on loopback; read when Ray is imported

import numpy as np
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import register_env

import fsc_wrappers as fsc

SCALE = 0.02  # brings rewards near 1, for the critic


class Scaled(ParallelPettingZooEnv):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {agent: SCALE * x for agent, x in rewards.items()}, *rest


def start_ray(home):
    """Start Ray for this machine alone.

    Even with usage statistics off, it asks cloud metadata addresses where it is running, unless
    it finds a cluster file in the home folder. So it gets a home of its own, with an empty one.
    """
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
    return ray.init(address="local", num_cpus=1, include_dashboard=False, resources={"TPU": 0})


def train(window, iterations, seed=0):
    """The team's return in the last iteration's 200 episodes."""
    register_env("matiger", lambda _: Scaled(fsc.make("matiger", window=window)))
    algorithm = (
        PPOConfig()
        .environment("matiger")
        .multi_agent(policies={"both"}, policy_mapping_fn=lambda *_, **__: "both")
        .env_runners(num_env_runners=0, num_envs_per_env_runner=20)
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[32, 32], vf_share_layers=False))
        .training(train_batch_size_per_learner=2000, minibatch_size=2000, num_epochs=8)
        .training(lr=1e-2, gamma=0.9, lambda_=0.0, entropy_coeff=0.04, use_kl_loss=False)
        .debugging(seed=seed, log_sys_usage=False)
        .build_algo()
    )
    for _ in range(iterations):
        returns = algorithm.train()["env_runners"]["agent_episode_returns_mean"]
    algorithm.stop()
    return np.mean(list(returns.values())) / SCALE


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, start_ray(home):
        print(f"window 2: {train(2, 60):.1f}")

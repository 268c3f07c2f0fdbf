"""Stock sb3-contrib TRPO on MATiger: a reactive policy beside one with a window of 2.

python examples/sb3_trpo.py            # posggym's own simulator
python examples/sb3_trpo.py matiger    # the bundled game, stepped as arrays
"""

import sys

from sb3_contrib import TRPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnvWrapper

import fsc_wrappers as fsc

SETTINGS = {
    "n_steps": 30,
    "batch_size": 480,
    "gamma": 0.9,
    "gae_lambda": 0.0,
    "learning_rate": 3e-3,
    "n_critic_updates": 3,
    "cg_max_steps": 10,
    "policy_kwargs": {"net_arch": [32, 32]},
    "device": "cpu",
}


class Scaled(VecEnvWrapper):
    """Brings rewards near 1, for the critic."""

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, 0.02 * rewards, dones, infos


def train(source, window, steps, seed=0):
    """The team's return over 5,000 fresh episodes, with sampled actions."""
    # posggym pays each agent separately; the bundled game already pays both the sum.
    game = {"horizon": 10, "reward": "individual" if source == "matiger" else "sum"}
    venv = fsc.make_sb3(source, num_envs=32, window=window, **game)
    model = TRPO("MlpPolicy", Scaled(venv), seed=seed, **SETTINGS)
    model.learn(steps)
    return evaluate_policy(model, venv, n_eval_episodes=10_000, deterministic=False)[0]


if __name__ == "__main__":
    source = sys.argv[1] if len(sys.argv) > 1 else "posggym:MultiAgentTiger-v0"
    print(f"window 0: {train(source, 0, 100_000):.1f}")
    print(f"window 2: {train(source, 2, 600_000):.1f}")

"""Stock PPO on POPGym's RepeatPrevious: name the suit of the card that came three steps ago.

With no memory a guess is right one time in four, for a return of about -0.5. The best is 1.
"""

from popgym.envs import RepeatPreviousEasy
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import fsc_wrappers as fsc


def train(window, steps=40_000, seed=0):
    venv = fsc.make_sb3(RepeatPreviousEasy, num_envs=16, window=window)
    settings = {"n_steps": 64, "batch_size": 256, "n_epochs": 4, "learning_rate": 3e-3}
    model = PPO("MlpPolicy", venv, gamma=0.5, seed=seed, device="cpu", **settings).learn(steps)
    return evaluate_policy(model, venv, n_eval_episodes=160, deterministic=False)[0]


if __name__ == "__main__":
    for window in (0, 3):
        print(f"window {window}: {train(window):.2f}")

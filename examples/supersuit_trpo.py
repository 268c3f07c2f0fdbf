"""TRPO on posggym's MATiger as in sb3_trpo.py, but through SuperSuit's own vectoriser."""

import supersuit
from sb3_contrib import TRPO
from sb3_trpo import SETTINGS, Scaled
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import set_random_seed

import fsc_wrappers as fsc

SOURCE, GAME = "posggym:MultiAgentTiger-v0", {"horizon": 10, "reward": "sum"}


def train(window, steps, seed=0):
    env = fsc.make(SOURCE, window=window, **GAME)
    rows = supersuit.pettingzoo_env_to_vec_env_v1(env)
    venv = supersuit.concat_vec_envs_v1(rows, 32, base_class="stable_baselines3")
    venv.venv.reset(seed=seed)  # or all copies share one random stream; TRPO(seed=) would fail
    set_random_seed(seed)
    model = TRPO("MlpPolicy", Scaled(venv), **SETTINGS).learn(steps)
    fresh = fsc.make_sb3(SOURCE, 32, window=window, **GAME)
    fresh.seed(seed)
    return evaluate_policy(model, fresh, n_eval_episodes=10_000, deterministic=False)[0]


if __name__ == "__main__":
    print(f"window 0: {train(0, 100_000):.1f}")
    print(f"window 2: {train(2, 600_000):.1f}")

"""The stack to beat: posggym, a hand-written window, SuperSuit's vectoriser and sb3-contrib."""

import time
from dataclasses import dataclass, field

import numpy as np
import supersuit
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from sb3_contrib import TRPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

from fsc_wrappers.envs.posggym_adapter import load_posggym

posggym = load_posggym()

SMALL_LBF = {"num_agents": 2, "size": 4, "max_food": 1, "sight": 1}
GAMES = {
    "matiger": ("MultiAgentTiger-v0", {"max_episode_steps": 10}),
    "mabc": ("MultiAccessBroadcastChannel-v0", {"max_episode_steps": 10}),
    "lbf": ("LevelBasedForaging-v3", {"max_episode_steps": 50, **SMALL_LBF}),
    "lbf-large": ("LevelBasedForaging-v3", {"max_episode_steps": 50, "num_agents": 4}),
}
_BASE = {
    "n_steps": 30,
    "batch_size": 480,
    "n_critic_updates": 3,
    "cg_max_steps": 10,
    "learning_rate": 3e-3,
    "gamma": 0.95,
    "gae_lambda": 0.8,
    "policy_kwargs": {"net_arch": [32, 32]},
}


@dataclass(frozen=True)
class Tuning:
    copies: int = 32
    reward_scale: float = 1.0
    trpo: dict = field(default_factory=dict)
    normalise: bool = False


_LBF = Tuning(24, trpo={"target_kl": 0.05, "cg_max_steps": 5, "n_steps": 50})
TUNED = {
    "matiger": Tuning(reward_scale=0.02, trpo={"target_kl": 0.01, "gamma": 0.9, "gae_lambda": 0.0}),
    "mabc": Tuning(trpo={"target_kl": 0.02}),
    "lbf": _LBF,
    "lbf-large": _LBF,
}


class HandWindow(ParallelEnv):
    """A posggym team game with one-hot windows, written for speed and with no checks.

    An agent sees its id, its observation, and `window` past steps of everyone's observations and
    its own action. All get the team's reward.
    """

    render_mode = None

    def __init__(self, game, window=2, reward_scale=1.0, **settings):
        env_id, fixed = GAMES[game]
        self.env = posggym.make(env_id, disable_env_checker=True, **fixed, **settings)
        self.metadata = {"name": game}
        self.possible_agents = list(self.env.possible_agents)
        self._combine = max if game == "mabc" else sum
        self._scale, self._window = reward_scale, window
        self._actions, seen = self.env.action_spaces["0"], self.env.observation_spaces["0"]
        parts = seen.spaces if isinstance(seen, spaces.Tuple) else [seen]
        n, sizes = len(self.possible_agents), np.array([part.n for part in parts])
        self._hot = n + sizes.cumsum() - sizes - [part.start for part in parts]
        self._now = slice(n, n + int(sizes.sum()))
        self._heard = n * int(sizes.sum())
        self._slot = self._heard + int(self._actions.n)
        self._space = spaces.Box(0, 1, (self._now.stop + window * self._slot,), np.float32)
        self._blank = np.eye(n, self._space.shape[0], dtype=np.float32)
        self._order = (np.arange(n) + np.arange(n)[:, None]) % n

    def observation_space(self, agent):
        return self._space

    def action_space(self, agent):
        return self._actions

    def reset(self, seed=None, options=None):
        observations, infos = self.env.reset(seed=seed)
        self.agents, self._return, self._steps = self.possible_agents[:], 0.0, 0
        return self._show(self._blank.copy(), observations), infos

    def step(self, actions):
        actions = {agent: int(action) for agent, action in actions.items()}
        observations, rewards, terminations, truncations, is_over, infos = self.env.step(actions)
        old, new, past = self._rows, self._blank.copy(), self._now.stop
        if self._window:
            new[:, past + self._slot :] = old[:, past : -self._slot]
            heard = old[:, self._now].take(self._order, axis=0)
            new[:, past : past + self._heard] = heard.reshape(len(new), -1)
            for row, action in enumerate(actions.values()):
                new[row, past + self._heard + action] = 1
        team = self._combine(rewards.values())
        self._return += team
        self._steps += 1
        if is_over:
            self.agents = []
            infos["0"]["episode_over"] = self._return, self._steps
        paid = dict.fromkeys(observations, team * self._scale)
        return self._show(new, observations), paid, terminations, truncations, infos

    def _show(self, rows, observations):
        self._rows, shown = rows, {}
        for row, agent in zip(rows, self.possible_agents):
            row[self._hot + observations[agent]] = 1
            shown[agent] = row
        return shown


def vectorise(env, copies, seed):
    """A ParallelEnv as an SB3 VecEnv through SuperSuit, which can only be seeded from inside."""
    rows = supersuit.pettingzoo_env_to_vec_env_v1(env)
    venv = supersuit.concat_vec_envs_v1(rows, copies, num_cpus=0, base_class="stable_baselines3")
    venv.venv.reset(seed=seed * 10_000)
    return venv


def environment_stack(game, copies, *, window=2, seed=0, reward_scale=1.0):
    """The peer's environments, with no learner."""
    return vectorise(HandWindow(game, window, reward_scale), copies, seed)


class Recorder(BaseCallback):
    """Makes a curve like a run's metrics, and stops at the budget or when `is_enough(curve)`."""

    def __init__(self, agents, cpu_seconds, is_enough=None):
        super().__init__()
        self.curve, self._episodes, self._goes_on = [], [], True
        self._agents, self._budget, self._is_enough = agents, cpu_seconds, is_enough
        self._began = time.process_time()

    def _on_step(self):
        self._episodes += [x["episode_over"] for x in self.locals["infos"] if "episode_over" in x]
        return self._goes_on

    def _on_rollout_start(self):
        """The last rollout's update is done, so a row's time and steps cover the same work."""
        if not self.num_timesteps:
            return
        spent = time.process_time() - self._began
        row = {"steps": self.num_timesteps // self._agents, "cpu_seconds": spent}
        if self._episodes:
            row["return"], row["length"] = np.mean(self._episodes, axis=0).tolist()
            row["episodes"] = len(self._episodes)
        self.curve.append(row)
        self._episodes = []
        self._goes_on = spent < self._budget and not (
            self._is_enough and self._is_enough(self.curve)
        )


def learn(env, tuning, seed, cpu_seconds, is_enough=None):
    """Train sb3-contrib's TRPO on a ParallelEnv, and return its curve. Set-up is not timed."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 (SB3 shuffles with the global stream)
    venv = vectorise(env, tuning.copies, seed)
    venv = VecNormalize(venv) if tuning.normalise else venv
    model = TRPO("MlpPolicy", venv, device="cpu", **_BASE | tuning.trpo)
    recorder = Recorder(len(env.possible_agents), cpu_seconds, is_enough)
    model.learn(10**12, callback=recorder)
    return recorder.curve


def train(game, seed, cpu_seconds, is_enough=None):
    """The tuned peer on one of GAMES, with window 2."""
    tuning = TUNED[game]
    return learn(HandWindow(game, 2, tuning.reward_scale), tuning, seed, cpu_seconds, is_enough)

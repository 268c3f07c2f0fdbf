"""Tianshou's TRPO on MATiger, through the AEC API that Tianshou takes.

One policy plays both agents, which it tells apart by their ids. A turn is a step to Tianshou, so
the second mover's step carries the team's reward and `gamma` applies twice to each round.
"""

import numpy as np
import torch
from pettingzoo.utils import parallel_to_aec
from tianshou.algorithm import TRPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv
from tianshou.trainer import OnPolicyTrainerParams
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic

import fsc_wrappers as fsc

SCALE = 0.02  # brings rewards near 1, for the critic


class TeamTurns(PettingZooEnv):
    """Shows the mover's observation alone, and the reward that the team shares."""

    def reset(self, *args, **kwargs):
        seen, info = super().reset(*args, **kwargs)
        return seen["obs"], info

    def step(self, action):
        seen, rewards, terminated, truncated, info = super().step(action)
        return seen["obs"], SCALE * rewards[0], terminated, truncated, info


def train(window, steps, seed=0):
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 - Tianshou shuffles with the global stream

    def build():
        return TeamTurns(parallel_to_aec(fsc.make("matiger", window=window)))

    def body():
        return Net(
            state_shape=env.observation_space.shape, hidden_sizes=[32, 32], activation=torch.nn.Tanh
        )

    env, envs = build(), DummyVectorEnv([build] * 100)
    envs.seed(seed)
    actor = DiscreteActor(preprocess_net=body(), action_shape=3, softmax_output=False)
    algorithm = TRPO(
        policy=DiscreteActorPolicy(actor=actor, action_space=env.action_space),
        critic=DiscreteCritic(preprocess_net=body()),
        optim=AdamOptimizerFactory(lr=3e-3),
        optim_critic_iters=10,
        gamma=0.95,
        gae_lambda=0.7,
        max_batchsize=4000,
    )
    algorithm.run_training(
        OnPolicyTrainerParams(
            training_collector=Collector(algorithm, envs, VectorReplayBuffer(4000, len(envs))),
            max_epochs=1,
            epoch_num_steps=steps,
            collection_step_num_env_steps=4000,
            batch_size=None,
            show_progress=False,
            verbose=False,
        )
    )
    fresh = Collector(algorithm, envs, VectorReplayBuffer(40_000, len(envs)))
    return fresh.collect(n_step=40_000, reset_before_collect=True).returns.mean() / SCALE


if __name__ == "__main__":
    print(f"window 2: {train(2, 480_000):.1f}")

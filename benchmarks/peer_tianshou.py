"""Tianshou's TRPO and NPG on the peer's hand-written window, through the AEC API that it takes."""

import time

import numpy as np
import torch
from pettingzoo.utils import parallel_to_aec
from tianshou.algorithm import NPG, TRPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic
from tianshou.utils.torch_utils import policy_within_training_step

import peer

SCALE = 0.02
TURNS = 2000  # in a batch; two turns make a joint step


class OnePolicy(PettingZooEnv):
    """Both agents' turns as one stream, so that they share a network. The horizon is a true end."""

    def reset(self, *args, **kwargs):
        return super().reset(*args, **kwargs)[0]["obs"], {}

    def step(self, action):
        seen, rewards, terminated, truncated, _ = super().step(action)
        return seen["obs"], rewards[0], terminated or truncated, False, {}


def train(algo, seed, cpu_seconds, is_enough):
    """A curve on MATiger, like `peer.train`'s."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 (Tianshou shuffles with the global stream)
    builders = [lambda: OnePolicy(parallel_to_aec(peer.HandWindow("matiger", 2, SCALE)))] * 100
    env, envs = builders[0](), DummyVectorEnv(builders)
    envs.seed(seed * 1000)
    bodies = [
        Net(
            state_shape=env.observation_space.shape, hidden_sizes=[32, 32], activation=torch.nn.Tanh
        )
        for _ in range(2)
    ]
    actor = DiscreteActor(preprocess_net=bodies[0], action_shape=3, softmax_output=False)
    kind, step = {"trpo": (TRPO, {"max_kl": 0.01}), "npg": (NPG, {"trust_region_size": 0.1})}[algo]
    algorithm = kind(
        policy=DiscreteActorPolicy(actor=actor, action_space=env.action_space),
        critic=DiscreteCritic(preprocess_net=bodies[1]),
        optim=AdamOptimizerFactory(lr=3e-3),
        optim_critic_iters=10,
        gamma=0.95,
        gae_lambda=0.7,
        max_batchsize=TURNS,
        **step,
    )
    collector = Collector(algorithm, envs, VectorReplayBuffer(TURNS, len(envs)))
    collector.reset()
    curve, began = [], time.process_time()
    while time.process_time() - began < cpu_seconds and not is_enough(curve):
        with policy_within_training_step(algorithm.policy):
            returns = collector.collect(n_step=TURNS).returns
            algorithm.update(collector.buffer, batch_size=None, repeat=1)
        collector.reset_buffer(keep_statistics=True)
        row = {"steps": (len(curve) + 1) * TURNS // 2, "cpu_seconds": time.process_time() - began}
        curve.append({**row, "return": returns.mean() / SCALE, "episodes": len(returns)})
    return curve

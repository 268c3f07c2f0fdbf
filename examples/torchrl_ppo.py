"""TorchRL's PPO on MATiger, with one network for both agents."""

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MLP, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss

import fsc_wrappers as fsc

SEEN, LOGITS, VALUE = (("agents", name) for name in ("observation", "logits", "state_value"))
SCALE = 0.02  # brings rewards near 1, for the critic


def network(outputs, key):
    return TensorDictModule(MLP(out_features=outputs, num_cells=[32, 32]), [SEEN], [key])


def train(window, steps, seed=0):
    torch.manual_seed(seed)
    game = fsc.make("matiger", window=window)
    env = PettingZooWrapper(game, group_map={"agents": game.possible_agents}, seed=seed)
    actor = ProbabilisticActor(
        network(3, LOGITS),
        in_keys={"logits": LOGITS},
        out_keys=[env.action_key],
        distribution_class=torch.distributions.Categorical,
        return_log_prob=True,
    )
    critic = network(1, VALUE)
    critic(actor(env.reset()))  # the first call fixes the networks' input sizes
    loss = ClipPPOLoss(
        actor,
        critic,
        entropy_coeff=0.05,
        normalize_advantage=True,
        normalize_advantage_exclude_dims=(-2,),
    )
    flags = {name: ("agents", name) for name in ("done", "terminated")}
    loss.set_keys(reward=env.reward_key, action=env.action_key, value=VALUE, **flags)
    loss.make_value_estimator(gamma=0.9, lmbda=0.0)
    optimiser = torch.optim.Adam(loss.parameters(), lr=2e-2)
    for batch in Collector(env, actor, frames_per_batch=1000, total_frames=steps):
        batch["next", *env.reward_key] *= SCALE
        with torch.no_grad():
            loss.value_estimator(batch)
        for _ in range(10):
            parts = loss(batch)
            optimiser.zero_grad()
            (parts["loss_objective"] + parts["loss_critic"] + parts["loss_entropy"]).backward()
            optimiser.step()
    fresh = next(iter(Collector(env, actor, frames_per_batch=10_000)))
    return 10 * fresh["next", *env.reward_key].mean().item()  # an episode has 10 steps


if __name__ == "__main__":
    print(f"window 2: {train(2, 60_000):.1f}")

"""IPPO, compiled whole by JAX, over our wrapper. It needs: pip install ".[jaxmarl]" optax

In the switch riddle one of three prisoners is led into a room each day. They win if one says that
all have been there, and lose if that is wrong. A prisoner sees only the room and its light, so
without a memory it knows neither the day nor its own visits. Nothing is shared.
"""

import argparse

import jax
import jax.numpy as jnp
import optax

import fsc_wrappers as fsc

COPIES, STEPS, UPDATES, EPOCHS = 256, 12, 200, 4
GAMMA, LAMBDA, CLIP, ENTROPY = 0.99, 0.9, 0.2, 0.03


def network(key, inputs, outputs):
    first = jax.random.normal(key, (inputs, 64)) * (2 / inputs) ** 0.5
    return first, jnp.zeros(64), jnp.zeros((64, outputs)), jnp.zeros(outputs)


def apply(weights, x):
    first, bias, last, last_bias = weights
    return jax.nn.relu(x @ first + bias) @ last + last_bias


def train(env, key):
    """Returns the mean return of the episodes that ended in the last tenth of training."""
    agents = env.agents
    optimiser = optax.adam(optax.linear_schedule(1e-2, 0, UPDATES * EPOCHS))

    def stack(by_agent):
        return jnp.stack([by_agent[agent] for agent in agents], axis=1)

    def play(actor, carry, key):
        state, observations = carry  # the state holds the memory too
        keys = jax.random.split(key, COPIES + 1)
        actions = jax.random.categorical(keys[0], apply(actor, observations))
        following, state, rewards, dones, _ = jax.vmap(env.step)(
            keys[1:], state, dict(zip(agents, actions.T))
        )
        return (state, stack(following)), (observations, actions, stack(rewards), dones["__all__"])

    def log_probabilities(actor, observations, actions):
        logs = jax.nn.log_softmax(apply(actor, observations))
        return jnp.take_along_axis(logs, actions[..., None], -1)[..., 0], logs

    def loss(weights, observations, actions, old, advantages, returns):
        chosen, logs = log_probabilities(weights["actor"], observations, actions)
        ratio = jnp.exp(chosen - old)
        gain = jnp.minimum(ratio * advantages, ratio.clip(1 - CLIP, 1 + CLIP) * advantages)
        entropy = -(jnp.exp(logs) * logs).sum(-1)
        error = apply(weights["critic"], observations)[..., 0] - returns
        return (error**2 / 2 - gain - ENTROPY * entropy).mean()

    def update(carry, key):
        weights, moments, playing = carry
        playing, (observations, actions, rewards, dones) = jax.lax.scan(
            lambda *x: play(weights["actor"], *x), playing, jax.random.split(key, STEPS)
        )
        values = apply(weights["critic"], jnp.vstack([observations, playing[1][None]]))[..., 0]
        discounts = GAMMA * ~dones[..., None]
        errors = rewards + discounts * values[1:] - values[:-1]

        def accumulate(later, step):
            advantage = step[0] + LAMBDA * step[1] * later
            return advantage, advantage

        advantages = jax.lax.scan(accumulate, 0 * values[0], (errors, discounts), reverse=True)[1]
        old = log_probabilities(weights["actor"], observations, actions)[0]
        batch = observations, actions, old, advantages / advantages.std(), advantages + values[:-1]
        for _ in range(EPOCHS):
            change, moments = optimiser.update(jax.grad(loss)(weights, *batch), moments)
            weights = optax.apply_updates(weights, change)
        return (weights, moments, playing), jnp.array([rewards.mean(-1).sum(), dones.sum()])

    keys = jax.random.split(key, 4)
    observations, state = jax.vmap(env.reset)(jax.random.split(keys[0], COPIES))
    (inputs,), actions = env.observation_space(agents[0]).shape, env.action_space(agents[0]).n
    weights = {"actor": network(keys[1], inputs, actions), "critic": network(keys[2], inputs, 1)}
    first = weights, optimiser.init(weights), (state, stack(observations))
    totals = jax.lax.scan(update, first, jax.random.split(keys[3], UPDATES))[1]
    reward, episodes = totals[-UPDATES // 10 :].sum(0)
    return reward / episodes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1)
    seeds = parser.parse_args().seeds
    for window in (0, 5):
        env = fsc.make("jaxmarl:switch_riddle", window=window)  # or fsc.wrap(jaxmarl.make(...))
        run = jax.jit(train, static_argnums=0)
        returns = [float(run(env, jax.random.key(seed))) for seed in range(seeds)]
        print(f"window {window}: " + " ".join(f"{x:.3f}" for x in returns))

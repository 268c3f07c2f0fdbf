"""The peer on JaxMARL: IPPO with shared parameters, compiled whole by JAX and tuned on MPE."""

import time

import jax
import jax.numpy as jnp
import optax

COPIES, STEPS, EPOCHS, MINIBATCHES, WIDTH = 128, 25, 2, 8, 64
RATE, GAMMA, LAMBDA, CLIP, ENTROPY = 3e-3, 0.8, 0.8, 0.2, 0.02


def _network(key, inputs, outputs, last_gain):
    shapes = (inputs, WIDTH), (WIDTH, WIDTH), (WIDTH, outputs)
    each = zip(jax.random.split(key, 3), shapes, (2**0.5, 2**0.5, last_gain))
    orthogonal = jax.nn.initializers.orthogonal
    return [{"w": orthogonal(gain)(own, x), "b": jnp.zeros(x[1])} for own, x, gain in each]


def _apply(layers, x):
    for number, layer in enumerate(layers):
        x = (jnp.tanh(x) if number else x) @ layer["w"] + layer["b"]
    return x


def _policy(weights, observations, actions=None, key=None):
    logs = jax.nn.log_softmax(_apply(weights["actor"], observations))
    actions = jax.random.categorical(key, logs) if actions is None else actions
    return actions, jnp.take_along_axis(logs, actions[..., None], -1)[..., 0], logs


def _loss(weights, observations, actions, old_logs, advantages, targets):
    _, chosen, logs = _policy(weights, observations, actions)
    ratios, gains = jnp.exp(chosen - old_logs), jax.nn.standardize(advantages, epsilon=1e-16)
    surrogate = jnp.minimum(ratios * gains, jnp.clip(ratios, 1 - CLIP, 1 + CLIP) * gains)
    errors = _apply(weights["critic"], observations)[:, 0] - targets
    entropy = -(jnp.exp(logs) * logs).sum(-1)
    return (errors**2 / 4 - surrogate - ENTROPY * entropy).mean()


class Peer:
    """One JaxMARL environment, whose agents have alike spaces. It compiles once for all seeds."""

    def __init__(self, env):
        self._env = env
        self._optimiser = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(RATE, eps=1e-5))
        self._start, self._update = jax.jit(self._start), jax.jit(self._update)

    def _stack(self, by_agent):
        return jnp.stack([by_agent[x] for x in self._env.agents], 1).astype(jnp.float32)

    def _start(self, key):
        env, (key, *keys) = self._env, jax.random.split(key, 4)
        seen, state = jax.vmap(env.reset)(jax.random.split(keys[0], COPIES))
        inputs, actions = self._stack(seen).shape[-1], env.action_space(env.agents[0]).n
        weights = {
            "actor": _network(keys[1], inputs, actions, 0.01),
            "critic": _network(keys[2], inputs, 1, 1.0),
        }
        playing = state, self._stack(seen), jnp.zeros(COPIES)
        return key, (weights, self._optimiser.init(weights)), playing

    def _update(self, key, learning, playing):
        env, weights = self._env, learning[0]
        key, rollout_key, shuffle_key = jax.random.split(key, 3)

        def step(playing, key):
            (state, observations, returns), keys = playing, jax.random.split(key, COPIES + 1)
            actions, logs, _ = _policy(weights, observations, key=keys[0])
            by_agent = dict(zip(env.agents, actions.T))
            seen, state, rewards, dones, _ = jax.vmap(env.step)(keys[1:], state, by_agent)
            rewards, ended = self._stack(rewards), dones["__all__"]
            returns += rewards.mean(1)
            values = _apply(weights["critic"], observations)[..., 0]
            row = (observations, actions, logs), values, rewards, ended, returns
            return (state, self._stack(seen), returns * ~ended), row

        def accumulate(later, now):
            advantages = now[0] + LAMBDA * now[1] * later
            return advantages, advantages

        playing, rows = jax.lax.scan(step, playing, jax.random.split(rollout_key, STEPS))
        samples, values, rewards, ended, returns = rows
        ahead = jnp.vstack([values[1:], _apply(weights["critic"], playing[1])[None, ..., 0]])
        discounts = GAMMA * ~ended[..., None]
        errors = rewards + discounts * ahead - values
        advantages = jax.lax.scan(accumulate, 0 * values[0], (errors, discounts), reverse=True)[1]
        batch = [jax.lax.collapse(x, 0, 3) for x in (*samples, advantages, values + advantages)]

        def descend(learning, rows):
            gradient = jax.grad(_loss)(learning[0], *(x[rows] for x in batch))
            change, moments = self._optimiser.update(gradient, learning[1])
            return (optax.apply_updates(learning[0], change), moments), None

        keys = jax.random.split(shuffle_key, EPOCHS)
        orders = jnp.stack([jax.random.permutation(x, values.size) for x in keys])
        learning = jax.lax.scan(descend, learning, orders.reshape(EPOCHS * MINIBATCHES, -1))[0]
        return (key, learning, playing), ((returns * ended).sum(), ended.sum())

    def train(self, seed, cpu_seconds):
        """The learning curve, in rows like those of metrics.csv. Compiling is left out."""
        run = self._start(jax.random.key(seed))
        jax.block_until_ready(self._update(*self._update(*run)[0]))
        began, curve = time.process_time(), []
        while time.process_time() - began < cpu_seconds:
            run, (total, episodes) = self._update(*run)
            row = {"return": float(total / episodes), "episodes": int(episodes)} if episodes else {}
            row |= {"steps": (len(curve) + 1) * COPIES * STEPS}
            curve.append(row | {"cpu_seconds": time.process_time() - began})
        return curve

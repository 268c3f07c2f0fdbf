"""What the wrappers add to a step of a batched simulator. Run it on one core: `taskset -c 0`."""

import jax
import jax.numpy as jnp
import numpy as np
import torch

import fsc_wrappers as fsc
from side_by_side import main, microseconds, report

COPIES = (256, 2560)
SCAN_STEPS = 16


def _jaxmarl_steps(env, copies, scanned):
    """Steps with random actions. A scan keeps every observation, as a learner's rollout does."""

    def step(carry, _=None):
        key, state = carry
        key, *keys = jax.random.split(key, 2 + len(env.agents))
        actions = {
            agent: jax.random.randint(own, (copies,), 0, env.action_space(agent).n)
            for agent, own in zip(env.agents, keys[1:])
        }
        seen, state, *rest = jax.vmap(env.step)(jax.random.split(keys[0], copies), state, actions)
        return (key, state), (seen, *rest)

    run = (lambda carry: jax.lax.scan(step, carry, length=SCAN_STEPS)) if scanned else step
    first = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), copies))[1]
    carry = [(jax.random.key(1), jax.tree.map(lambda x: jnp.array(x, x.dtype), first))]
    run = jax.jit(run)

    def call():
        carry[0], _ = jax.block_until_ready(run(carry[0]))

    call()
    call()
    return call


def _compare(section, case, copies, rivals, steps=1, **more):
    times = microseconds(rivals, seconds=1.5)
    bare, ours = (times[name] / steps for name in ("bare", "ours"))
    report(section, case, copies=copies, **more, bare_us=bare, ours_us=ours, ratio=ours / bare)


def jaxmarl():
    """A compiled step of JaxMARL with window 2, called from Python and inside a scan."""
    cases = {"hanabi": "none", "HeuristicEnemySMAX": "none", "MPE_simple_spread_v3": "observations"}
    for name, share in cases.items():
        bare = fsc.make_env(f"jaxmarl:{name}")
        envs = {"bare": bare, "ours": fsc.wrap(bare, share=share)}
        for copies, scanned in [(COPIES[0], False), (COPIES[0], True), (COPIES[1], False)]:
            rivals = {key: _jaxmarl_steps(env, copies, scanned) for key, env in envs.items()}
            steps = SCAN_STEPS if scanned else 1
            _compare("jaxmarl", name, copies, rivals, steps, share=share, scanned=scanned)


def vmas():
    """A step of VMAS with window 2, on the GPU if there is one."""
    torch.set_num_threads(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    cases = [("navigation", "none"), ("balance", "none"), ("navigation", "observations")]
    cases += [("simple_spread", "none"), ("dropout", "none")]
    for name, share in cases:
        for copies in COPIES:
            bare, inner = (
                fsc.make_env(f"vmas:{name}", num_envs=copies, device=device, seed=0) for _ in "ab"
            )
            actions = bare.get_random_actions()
            rivals = {
                key: lambda env=env, actions=actions: env.step(actions)[-2].any().item()
                for key, env in {"bare": bare, "ours": fsc.wrap(inner, share=share)}.items()
            }
            _compare("vmas", name, copies, rivals, share=share, device=device)


def copies():
    """`make_vec` with window 2, in NumPy arrays, beside the simulator's own compiled step."""
    for name in ("MPE_simple_spread_v3", "hanabi", "HeuristicEnemySMAX"):
        bare, rng = fsc.make_env(f"jaxmarl:{name}"), np.random.default_rng(0)
        envs = fsc.make_vec(bare, COPIES[0])
        envs.reset(seed=0)

        def step(envs=envs, rng=rng):
            agents = envs.possible_agents
            envs.step({x: rng.integers(envs.action_space(x).n, size=COPIES[0]) for x in agents})

        rivals = {"bare": _jaxmarl_steps(bare, COPIES[0], False), "ours": step}
        _compare("copies", name, COPIES[0], rivals)


if __name__ == "__main__":
    main(__doc__, jaxmarl, vmas, copies)

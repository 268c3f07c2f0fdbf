"""Range, loss and signals in JaxMARL, Jumanji and VMAS."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import fsc_wrappers as fsc
from support.walkers import in_range


def signals_heard(env, agent, observation):
    slots = env.describe(agent, np.asarray(observation))["shared"].values()
    return [window[-1]["signal"] for window in slots if window[-1]]


def expected(positions, radius, limit):
    """Each agent signals its own number."""
    return [[*map(int, x)][:limit] for x in in_range(np.asarray(positions), radius).values()]


def test_jaxmarl_under_jit_and_vmap():
    near = fsc.Radius(1.0, "p_pos")
    env = fsc.make("jaxmarl:MPE_simple_spread_v3", signals=3, neighbours=near, max_neighbours=1)
    assert env.action_space("agent_0").num_categories.tolist() == [5, 3]
    keys = jax.random.split(jax.random.key(0), 8)
    _, state = jax.vmap(env.reset)(keys)
    actions = {x: jnp.tile(jnp.array([1, at]), (8, 1)) for at, x in enumerate(env.agents)}
    seen = jax.vmap(env.step)(keys, state, actions)[0]
    for copy in range(8):
        found = [signals_heard(env, x, seen[x][copy]) for x in env.agents]
        assert found == expected(state.p_pos[copy, :3], 1.0, 1)


def test_the_key_of_reset_seeds_the_losses():
    env = fsc.make("jaxmarl:switch_riddle", drop=0.5)
    keys = jax.vmap(jax.random.key)(jnp.array([0, 0, 1]))
    first, again, other = jax.vmap(env.reset)(keys)[1].memory.key.ravel().tolist()
    assert first == again != other


def test_jumanji():
    near = fsc.Radius(4, "agents.position")
    env = fsc.make("jumanji:LevelBasedForaging-v0", signals=2, neighbours=near, drop=0.0)
    assert env.action_spec.num_values.tolist() == [[6, 2], [6, 2]]
    state, _ = jax.vmap(env.reset)(jax.random.split(jax.random.PRNGKey(0), 8))
    views = jax.jit(jax.vmap(env.step, (0, None)))(state, jnp.array([[0, 0], [0, 1]]))[
        1
    ].observation
    found = [[signals_heard(env, x, own[int(x)]) for x in "01"] for own in views.agents_view]
    assert found == [expected(x, 4, None) for x in state.agents.position]
    assert len(set(map(str, found))) == 2


@pytest.mark.parametrize("is_continuous", [False, True])
def test_vmas(is_continuous):
    near = fsc.Radius(1.0, "agents.state.pos")
    settings = {"signals": 4, "neighbours": near, "max_neighbours": 2, "n_agents": 4}
    env = fsc.make("vmas:navigation", num_envs=6, continuous_actions=is_continuous, **settings)
    env.reset(seed=0)
    env.step(env.get_random_actions())
    places = torch.stack([agent.state.pos for agent in env.agents], 1)
    numbers = [torch.full((6,), at) for at in range(4)]
    actions = [
        (torch.zeros(6, 2), x) if is_continuous else torch.stack([0 * x, x], 1) for x in numbers
    ]
    seen = env.step(actions)[0]
    for copy in range(6):
        found = [signals_heard(env, x.name, own[copy]) for x, own in zip(env.agents, seen)]
        assert found == expected(places[copy], 1.0, 2)


def test_vmas_repeats_its_losses_for_a_seed():
    env = fsc.make("vmas:navigation", num_envs=6, drop=0.5)

    def lost(seed):
        env.reset(seed=seed)
        return (env.step([torch.zeros(6, 2)] * 4)[0][0] == 0).tolist()

    assert lost(0) == lost(0) != lost(1)


@pytest.mark.parametrize(
    ("source", "positions"),
    [("jaxmarl:MPE_simple_spread_v3", "p_pos"), ("vmas:simple_spread", "agents.state.pos")],
)
def test_copies_of_a_simulator(source, positions):
    near, extra = (
        fsc.Radius(1.0, positions),
        {"continuous_actions": False} if "vmas" in source else {},
    )
    envs = fsc.make_vec(source, 8, signals=3, neighbours=near, max_neighbours=2, **extra)
    first, agents = envs.reset(seed=0)[0], envs.possible_agents
    seen = envs.step({x: np.tile([0, at], (8, 1)) for at, x in enumerate(agents)})[0]
    for copy in range(8):
        # Each observes its velocity and then its position.
        places = [envs.describe(x, first[x][copy])["observation"] for x in agents]
        places = [x[:2] if "vmas" in source else x[2:4] for x in places]
        assert [signals_heard(envs, x, seen[x][copy]) for x in agents] == expected(places, 1.0, 2)

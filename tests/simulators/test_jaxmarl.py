"""JaxMARL: the whole catalogue, and the wrapper under jit, vmap and scan."""

import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from gymnasium import spaces

import fsc_wrappers as fsc
from support.optional import optional
from support.replay import OPTIONS, Replay, check_copies, row

jax = optional("jax")

jaxmarl = optional("jaxmarl")
jnp = jax.numpy
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:max_dist_to_goal")

SPREAD = "MPE_simple_spread_v3"
REFUSED = {
    "storm": "none for its agent 0, so it is not known who may see what",
    "LearnedPolicyEnemySMAX": "missing 2 required positional arguments: 'policy' and 'params'",
    **{x: "requires the jaxrobotarium" for x in jaxmarl.registered_envs if "Robotarium" in x},
}
BRAX = ["ant_4x2", "halfcheetah_6x1", "hopper_3x1", "humanoid_9|8", "walker2d_2x3"]
REFUSED |= {} if jaxmarl.environments.MABRAX_AVAILABLE else dict.fromkeys(BRAX, "requires brax")
make = cache(jaxmarl.make)


def rollout(env, steps, copies=2, method="step", run=lambda f, x: jax.device_get(jax.jit(f)(x))):
    """Random play under jit, scan and vmap. Returns the first observations, and every step."""

    def draw(key):
        keys = jax.random.split(key, len(env.agents))
        each = {x: env.action_space(x).sample(k) for x, k in zip(env.agents, keys)}
        return each if isinstance(env.agents[0], str) else tuple(each.values())

    def step(state, key):
        actions = draw(key)
        seen, state, rewards, dones, _ = getattr(env, method)(key, state, actions)
        return state, (actions, seen, rewards, dones)

    def play(key):
        first, state = env.reset(key)
        return first, jax.lax.scan(step, state, jax.random.split(key, steps))[1]

    return run(jax.vmap(play), jax.random.split(jax.random.key(0), copies))


def at(tree, *index):
    return jax.tree.map(lambda x: x[index], tree)


def check_wrapper(bare, options, steps, copies=2):
    env = fsc.wrap(bare, **options)
    (first, raw), (wrapped_first, wrapped) = (rollout(x, steps, copies) for x in (bare, env))
    joint, replays = env.memory.spaces, []
    discrete = all(x.observation.discrete for x in joint.of_agent)
    for copy in range(copies):
        seen = {x: at(first, copy)[x] for x in bare.agents}
        replay = Replay(seen, joint.action_spaces, options, discrete and joint.observation_spaces)
        replay.check(at(wrapped_first, copy))
        for t in range(steps):
            actions, seen, rewards, dones = at(raw, copy, t)
            replay.step(actions, seen, rewards, {x: dones.get(x, False) for x in bare.agents})
            replay.check_rewards(at(wrapped, copy, t)[2])
            if dones["__all__"]:
                replay.reset(seen)
            replay.check(at(wrapped, copy, t)[1])
        replays.append(replay)
    for agent in bare.agents:
        shown, space = at(wrapped_first, 0)[agent], env.observation_space(agent)
        for key, part in getattr(space, "spaces", {...: space}).items():
            assert shown[key].shape == part.shape
    return replays


ACCEPTED = [x for x in jaxmarl.registered_envs if x not in REFUSED]


@pytest.mark.parametrize("name", ACCEPTED)
def test_every_environment_wraps_and_traces(name):
    env = fsc.make(f"jaxmarl:{name}", horizon=2, share="both")
    _, (_, shapes, _, _) = rollout(env, 3, copies=1, run=jax.eval_shape)
    seen = jax.tree.map(lambda x: np.zeros(x.shape[2:]), shapes)
    for agent in env.agents:
        space = env.observation_space(agent)
        for key, part in getattr(space, "spaces", {None: space}).items():
            assert (seen[agent][key] if key else seen[agent]).shape == part.shape


@pytest.mark.slow
@pytest.mark.parametrize("name", ACCEPTED)
def test_every_environment_wraps_and_steps(name):
    env = fsc.make(f"jaxmarl:{name}", horizon=2, share="both")
    assert isinstance(env, jaxmarl.environments.MultiAgentEnv)
    _, (_, seen, _, dones) = rollout(env, 3, copies=1)
    assert dones["__all__"].any()
    for agent in env.agents:
        for t in range(3):
            parts = env.describe(agent, at(seen, 0, t)[agent])
            assert (parts["local"][-1] is None) == dones["__all__"][0, t]
    copies = fsc.make_batched(f"jaxmarl:{name}", 2, share="both")
    assert copies.memory.spaces.observation_spaces == env.memory.spaces.observation_spaces
    programs = copies.env._programs  # tracing alone, as compiling them all again takes minutes
    key, state, _ = jax.eval_shape(programs.start, jax.random.key(0))
    actions = [x.actions.many([{}, {}]) for x in copies.memory.spaces.groups]
    assert jax.eval_shape(programs.step, key, state, actions)[3].shape == (2, len(env.agents))


@pytest.mark.parametrize("name", REFUSED)
def test_the_others_are_refused_with_their_cause(name):
    with pytest.raises((ValueError, TypeError, ImportError), match=REFUSED[name]):
        fsc.make(f"jaxmarl:{name}")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (SPREAD, OPTIONS[2]),
        ("MPE_simple_speaker_listener_v4", OPTIONS[1]),
        ("switch_riddle", OPTIONS[1]),
        ("hanabi", OPTIONS[0]),
    ],
)
def test_it_gives_the_observations_of_the_pettingzoo_wrapper(name, options):
    assert all(x.restarts for x in check_wrapper(make(name), options, steps=30))


@pytest.mark.slow
def test_a_dead_unit_leaves_empty_slots():
    (replay,) = check_wrapper(make("HeuristicEnemySMAX"), {"share": "both"}, steps=40, copies=1)
    assert replay.departures
    assert replay.restarts


@pytest.mark.parametrize(
    ("name", "options"), [*[(SPREAD, x) for x in OPTIONS], ("switch_riddle", OPTIONS[1])]
)
def test_copies_give_them_too(name, options):
    assert all(x.restarts for x in check_copies(make(name), options, steps=30))


def test_copies_keep_masks_the_world_state_and_dead_units():
    replays = check_copies(make("HeuristicEnemySMAX"), {"share": "both"}, steps=40, copies=2)
    assert all(x.departures and x.restarts for x in replays)
    env = fsc.make_batched(make("HeuristicEnemySMAX"), 2)
    env.reset(0)
    stop, restarts = [(np.full((2, 5, 1), 4),)], 0
    for _ in range(60):
        restarts += len(env.step(stop).ended)
        state = env.env._state
        legal = jax.vmap(env.env.visit(lambda x: x, [0])[0].get_avail_actions)(state)
        assert (env.action_masks()[0] == np.stack([*legal.values()], 1)).all()
        expected = jax.vmap(make("HeuristicEnemySMAX").get_world_state)(state)
        np.testing.assert_allclose(env.env.global_state(), expected, atol=1e-6)
    assert restarts


def test_copies_play_the_simulator_itself():
    """In `simple`, the reward is minus the squared distance to the landmark that is observed."""
    envs = fsc.make_vec("jaxmarl:MPE_simple_v3", 4, window=0, horizon=5)
    first = envs.reset(seed=0)[0]["agent_0"]
    assert len(np.unique(first[:, 2])) == 4
    for t in range(1, 11):
        seen, rewards, terminated, truncated, infos = envs.step({"agent_0": [0, 1, 2, 3]})
        reached = infos.get("final_obs", seen)["agent_0"]
        np.testing.assert_allclose(rewards["agent_0"], -(reached[:, 2:] ** 2).sum(1), 1e-5)
        assert np.sign(reached[:, :2]).tolist() == [[0, 0], [-1, 0], [1, 0], [0, -1]]
        assert truncated["agent_0"].all() == (t % 5 == 0)
        assert not terminated["agent_0"].any()
    assert not np.array_equal(seen["agent_0"], first)
    np.testing.assert_array_equal(envs.reset(seed=0)[0]["agent_0"], first)


def test_step_env_keeps_the_last_window():
    env = fsc.wrap(make("switch_riddle"), window=1)
    _, (actions, seen, _, dones) = rollout(env, 6, copies=1, method="step_env")
    t = dones["__all__"][0].argmax()
    (last,) = env.describe("agent_0", seen["agent_0"][0, t])["local"]
    assert last["action"] == actions["agent_0"][0, t]


@pytest.mark.parametrize("inside", [False, True])
def test_the_log_wrapper_goes_on_either_side(inside):
    log = optional("jaxmarl.wrappers.baselines").LogWrapper
    env = fsc.wrap(log(make("switch_riddle"))) if inside else log(fsc.wrap(make("switch_riddle")))
    expected = rollout(fsc.wrap(make("switch_riddle")), 8)
    jax.tree.map(np.testing.assert_array_equal, rollout(env, 8), expected)
    with pytest.raises(TypeError, match="LogWrapper has no step_env"):
        fsc.make_vec(lambda: log(make("switch_riddle")))


def test_methods_and_other_entries_reach_the_inner_environment():
    bare, key = make("hanabi"), jax.random.key(3)
    env = fsc.wrap(bare)
    (seen, state), inner = env.reset(key), bare.reset(key)[1]
    same = np.testing.assert_array_equal
    jax.tree.map(same, env.get_legal_moves(state), bare.get_legal_moves(inner))
    jax.tree.map(same, env.get_obs(state), seen)
    same(state.info_tokens, inner.info_tokens)
    assert (env.name, env.num_moves) == (bare.name, bare.num_moves)

    smax = fsc.wrap(make("HeuristicEnemySMAX"))
    seen, state = jax.eval_shape(smax.reset, key)
    assert seen["world_state"].shape == (120,)
    assert jax.eval_shape(smax.get_avail_actions, state)["ally_0"].shape == (10,)


def test_a_state_can_be_pickled_and_given_as_the_reset_state():
    env, key = fsc.wrap(make("switch_riddle")), jax.random.key(0)
    first, state = env.reset(key)
    tell = dict.fromkeys(env.agents, 2)
    seen, _, _, dones, _ = env.step(key, pickle.loads(pickle.dumps(state)), tell, state)
    assert dones["__all__"]
    jax.tree.map(np.testing.assert_array_equal, seen, first)


def counter(xp):
    return fsc.Rule(spaces.Discrete(4), lambda n, own: xp.where(own.action == 1, (n + 1) % 4, n))


@pytest.mark.parametrize(
    "options",
    [
        {"local": counter(np)},
        {"local": fsc.Rule(spaces.Discrete(2), lambda n, own: n if own.action.any() else 1 - n)},
        {"share": fsc.Message(lambda y, u: np.arange(5)[u], spaces.Discrete(5))},
        {"shared": fsc.Rule(spaces.Discrete(2), lambda n, *heard: np.minimum(n + 1, 1))},
    ],
)
def test_a_numpy_function_is_refused_at_construction_and_runs_in_make_vec(options):
    with pytest.raises(TypeError, match=r"cannot run on JAX's arrays.*jax\.numpy.*make_vec"):
        fsc.wrap(make(SPREAD), **options)
    envs = fsc.make_vec(make(SPREAD), 3, **options)
    envs.reset(seed=0)
    seen = envs.step(dict.fromkeys(envs.possible_agents, np.ones(3, int)))[0]
    assert envs.observation_space("agent_0").contains(row(seen, 0)["agent_0"])


def test_jax_functions_and_automata_run():
    options = {"local": counter(jnp), "share": "actions", "shared": fsc.last_seen(5)}
    env = fsc.wrap(make(SPREAD), **options)
    _, (actions, seen, _, _) = rollout(env, 9, copies=1)
    parts = env.describe("agent_0", seen["agent_0"][0, -1])
    assert parts["local"] == (actions["agent_0"] == 1).sum() % 4
    assert parts["shared"] == actions["agent_2"][0, -1]


@pytest.mark.parametrize(
    ("build", "settings", "cause"),
    [
        (fsc.make, {"multi_agent": False}, "multi_agent=False is for Gymnasium"),
        (fsc.make, {"window": 20, "encoding": "index"}, "index.*past the int64 limit"),
        (fsc.make, {"window": 9, "encoding": "index"}, "needs JAX's 64-bit mode"),
        (fsc.make, {"horizon": 50}, "its own limit of 7 steps"),
        (fsc.make_vec, {"workers": 2}, "one batch, in this process. Leave out workers"),
    ],
)
def test_options_that_it_cannot_support(build, settings, cause):
    with pytest.raises(ValueError, match=cause):
        build("jaxmarl:switch_riddle", **settings)


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(ValueError, match=f"unknown jaxmarl environment .* It has {SPREAD}"):
        fsc.make("jaxmarl:MPE_simple_spread")


def test_importing_it_leaves_the_standard_streams_alone():
    program = (
        "import contextlib, io, sys, fsc_wrappers\n"
        "with contextlib.redirect_stdout(io.StringIO()) as own:\n"
        "    fsc_wrappers.make_env('jaxmarl:switch_riddle')\n"
        "    assert sys.stdout is own and not own.getvalue()"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b""

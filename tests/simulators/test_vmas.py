"""VMAS: every scenario, partial resets, and TorchRL's wrapper."""

import copy

import numpy as np
import pytest
from gymnasium import spaces

import fsc_wrappers as fsc
from support.optional import optional
from support.replay import OPTIONS, Replay, check_copies, row

vmas = optional("vmas")
torch = optional("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Force limits", "ignore::DeprecationWarning")


class Tape:
    """Keeps the observations that a bare environment last gave."""

    def __init__(self, env):
        self.names, give = [x.name for x in env.agents], env._get_from_scenario

        def recording(**wanted):
            result = give(**wanted)
            self.seen = self.named(result[0]) if wanted["get_observations"] else None
            self.rewards = self.named(result[1]) if wanted["get_rewards"] else None
            return result

        env._get_from_scenario = recording

    def named(self, values):
        return values if isinstance(values, dict) else dict(zip(self.names, values))


def check_wrapper(scenario, options, steps, **settings):
    """Copy 1 restarts at every other step."""
    bare = vmas.make_env(scenario, 3, seed=0, **settings)
    env, tape = fsc.wrap(bare, **options), Tape(bare)
    wrapped = env.reset(seed=1)
    action_spaces = env.memory.spaces.action_spaces
    replays = [Replay(row(tape.seen, k), action_spaces, options) for k in range(3)]
    for t in range(steps):
        for k, replay in enumerate(replays):
            replay.check(row(tape.named(wrapped), k))
        actions = env.get_random_actions()
        played = tape.named([x.clone() for x in actions])
        wrapped, paid, *_ = env.step(tape.named(actions) if bare.dict_spaces else actions)
        for k, replay in enumerate(replays):
            replay.step(row(played, k), row(tape.seen, k), row(tape.rewards, k))
            replay.check_rewards(row(tape.named(paid), k))
        if t % 2:
            wrapped = env.reset_at(1)
            replays[1].reset(row(tape.seen, 1))
    for k, replay in enumerate(replays):
        replay.check(row(tape.named(wrapped), k))
    return env, wrapped


@pytest.mark.parametrize("scenario", vmas.scenarios + vmas.mpe_scenarios + vmas.debug_scenarios)
def test_every_scenario_gives_the_observations_of_the_pettingzoo_wrapper(scenario):
    env, wrapped = check_wrapper(scenario, {"window": 1, "share": "both"}, steps=2)
    assert isinstance(env, vmas.simulator.environment.Environment)
    assert [x.shape[1:] for x in wrapped] == [x.shape for x in env.observation_space]
    envs = fsc.make_vec(f"vmas:{scenario}", 2, horizon=1, continuous_actions=False)
    envs.reset(seed=0)
    infos = envs.step(dict.fromkeys(envs.possible_agents, np.zeros(2, int)))[-1]
    assert infos["ended"].all()


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize(
    "settings",
    [
        {"continuous_actions": False, "terminated_truncated": True},
        {"continuous_actions": False, "multidiscrete_actions": True, "dict_spaces": True},
    ],
)
def test_every_form_of_its_api(options, settings):
    check_wrapper("simple_reference", options, steps=6, **settings)


@pytest.mark.parametrize("options", OPTIONS)
def test_copies_give_them_too(options):
    replays = check_copies("vmas:dropout", options, steps=25, copies=8, max_steps=20)
    assert all(x.restarts for x in replays)


def test_copies_play_the_simulator_itself_and_restart_one_by_one():
    envs = fsc.make_vec("vmas:dropout", 16, window=0, agent_id=False)
    seen, bare = envs.reset(seed=3)[0], vmas.make_env("dropout", 16)
    expected, restarts = bare.reset(seed=3), 0
    for _ in range(30):
        np.testing.assert_array_equal([*seen.values()], torch.stack(expected))
        towards_goal = {agent: np.sign(x[:, 4:6]) for agent, x in seen.items()}
        seen, rewards, terminated, _, infos = envs.step(towards_goal)
        expected, paid, dones, own = bare.step([*map(torch.tensor, towards_goal.values())])
        np.testing.assert_array_equal([*rewards.values()], torch.stack(paid))
        np.testing.assert_array_equal(terminated["agent_0"], dones)
        np.testing.assert_array_equal(infos["env_infos"]["agent_1"]["pos_rew"], own[1]["pos_rew"])
        for index in dones.nonzero()[:, 0].tolist():
            expected, restarts = bare.reset_at(index), restarts + (not dones.all())
    assert restarts > 5


def test_a_reset_that_no_one_looked_at_still_clears_the_memory():
    env = fsc.make("vmas:navigation", num_envs=2, window=2)
    env.step(env.get_random_actions())
    env.reset_at(0, return_observations=False)
    first = env.env.get_from_scenario(True, False, False, False)[0][0][0]
    seen = env.step(env.get_random_actions())[0][0]
    restarted, going_on = (env.describe("agent_0", x)["local"] for x in seen)
    assert restarted[0] is None
    np.testing.assert_array_equal(restarted[1]["observation"], first)
    assert going_on[0] is not None


def test_torchrl_collects_it_with_partial_resets():
    envs = optional("torchrl.envs")
    game = fsc.make("vmas:dropout", num_envs=6, max_steps=12, window=1, seed=0)
    env = optional("torchrl.envs.libs.vmas").VmasWrapper(game)
    envs.check_env_specs(env)

    def towards_goal(data):
        return data.set(("agents", "action"), data["agents", "observation"][..., 4:6].sign())

    data = env.rollout(30, towards_goal, trust_policy=True, break_when_any_done=False)
    dones = data["next", "done"][..., 0]
    assert (dones.any(0) & ~dones.all(0)).any()
    for k, t in np.ndindex(6, 29):
        now, following = (
            game.describe("agent_1", x) for x in data["agents", "observation"][k, t : t + 2, 1]
        )
        (last,) = following["local"]
        assert (last is None) == dones[k, t]
        if last is not None:
            np.testing.assert_array_equal(last["observation"], now["observation"])
            np.testing.assert_array_equal(last["action"], data["agents", "action"][k, t, 1])


@pytest.mark.parametrize("options", OPTIONS)
def test_the_memory_never_reads_a_value(options):
    """A tensor on the meta device has none, so any copy to the host or branch on one raises."""
    env = fsc.make("vmas:navigation", num_envs=4, **options)

    def on_meta(values):
        return [x.to("meta") for x in values]

    bare, actions = env.env, env.get_random_actions()
    observations, rewards, dones, infos = bare.step(actions)
    bare.device = torch.device("meta")
    bare.reset = bare.reset_at = lambda *_: on_meta(observations)
    bare.step = lambda _: [on_meta(observations), on_meta(rewards), dones, infos]
    env.reset()
    seen, paid, *_ = env.step(on_meta(actions))
    for x in (*seen, *paid, *env.reset_at(2)):
        assert all(part.is_meta for part in (x.values() if isinstance(x, dict) else [x]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu_the_memory_never_waits_for_the_device():
    env = fsc.make("vmas:navigation", num_envs=64, device="cuda", share="both")
    env.reset()
    actions, step = env.get_random_actions(), env.env.step
    env.step(actions)  # the constants go to the device once

    def unwatched(actions):  # VMAS's own checks do wait
        torch.cuda.set_sync_debug_mode("default")
        result = step(actions)
        torch.cuda.set_sync_debug_mode("error")
        return result

    env.env.step = unwatched
    try:
        assert env.step(actions)[0][0].is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_attributes_are_the_inner_environments_and_a_copy_goes_on_alike():
    env = fsc.make("vmas:simple_spread", num_envs=2, seed=0)
    env.max_steps = 2
    assert (env.env.max_steps, env.n_agents, env.batch_dim) == (2, 3, 2)
    actions = env.get_random_actions()
    env.step(actions)
    twin = copy.deepcopy(env)
    (seen, _, dones, _), (same, *_) = env.step(actions), twin.step(actions)
    torch.testing.assert_close(seen, same)
    assert dones.all()


def test_a_scenario_of_ones_own():
    scenario = optional("vmas.scenarios.balance").Scenario
    sources = scenario, lambda num_envs, **x: vmas.make_env(scenario(), num_envs, **x)
    first, second = (fsc.make_vec(x, 5, n_agents=2).reset(seed=0)[0] for x in sources)
    np.testing.assert_array_equal([*first.values()], [*second.values()])
    assert len(first) == 2
    with pytest.raises(ValueError, match=r"has 3 copies, and 5 are wanted.*argument num_envs"):
        fsc.make_vec(lambda: vmas.make_env("balance", 3), 5)


def test_a_numpy_function_is_refused_at_construction():
    def rule(xp):
        return fsc.Rule(spaces.Discrete(2), lambda n, own: xp.where(own.action[:, 0] > 0, 1, n))

    with pytest.raises(TypeError, match=r"local cannot run on torch's arrays.*torch's functions"):
        fsc.make("vmas:balance", local=rule(np))
    env = fsc.make("vmas:balance", num_envs=2, local=rule(torch))
    seen = env.step([torch.tensor([[1.0, 0], [-1, 0]])] * 3)[0][0]
    assert [env.describe("agent_0", x)["local"] for x in seen] == [1, 0]

"""A sample of each family of environments, by the name that its users know."""

import copy
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from pettingzoo import ParallelEnv

import fsc_wrappers as fsc
from support.naive import plain
from support.optional import optional
from support.outside import check_parallel
from support.replay import Replay, check_copies

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
HIGHWAY = {
    "controlled_vehicles": 2,
    "vehicles_count": 3,
    "duration": 2,
    "observation": {"type": "MultiAgentObservation", "observation_config": {"type": "Kinematics"}},
    "action": {"type": "MultiAgentAction", "action_config": {"type": "DiscreteMetaAction"}},
}
TEAMS = [
    ("lbforaging", "Foraging-8x8-2p-2f-coop-v3", {"horizon": 4}),
    ("lbforaging", "Foraging-2s-10x10-3p-3f-v3", {"horizon": 4}),
    ("rware", "rware-tiny-2ag-v2", {"horizon": 4}),
    ("rware", "rware-small-4ag-hard-v2", {"horizon": 4, "msg_bits": 2}),
    ("highway_env", "highway-fast-v0", {"config": HIGHWAY}),
    ("highway_env", "intersection-multi-agent-v0", {"horizon": 2}),
    ("highway_env", "intersection-multi-agent-v2", {"horizon": 2}),
]


@pytest.mark.parametrize(("library", "name", "settings"), TEAMS)
def test_a_team_keeps_its_tuples_and_gets_the_pettingzoo_wrappers_observations(
    library, name, settings
):
    optional(library)
    options = {"window": 2, "share": "both"}
    declared = {"multi_agent": True} if library == "highway_env" else {}
    bare, env = fsc.make_env(name, **settings), fsc.make(name, **options, **declared, **settings)
    assert isinstance(env.observation_space, gymnasium.spaces.Tuple)
    agents, replay = env.memory.agents, None
    bare.action_space.seed(0)
    for seed in range(2):
        seen, wrapped, is_over = bare.reset(seed=seed)[0], env.reset(seed=seed)[0], False
        first = dict(zip(agents, seen))
        spaces = (dict(zip(agents, x)) for x in (bare.action_space, bare.observation_space))
        replay = replay or Replay(first, next(spaces), options, next(spaces))
        replay.reset(first)
        while not is_over:
            assert isinstance(wrapped, tuple)
            replay.check(dict(zip(agents, wrapped)))
            actions = bare.action_space.sample()
            (seen, *outcome, _), (wrapped, *same, _) = bare.step(actions), env.step(actions)
            assert plain(same) == plain(outcome)
            dones = np.broadcast_to(outcome[1], len(agents))
            by_agent = (dict(zip(agents, x)) for x in (actions, seen, 0.0 * dones, dones))
            replay.step(*by_agent)
            is_over = np.all(outcome[1]) or outcome[2]
        replay.check(dict(zip(agents, wrapped)))


def test_highway_env_is_asked_whether_it_is_a_team():
    optional("highway_env")
    with pytest.raises(ValueError, match="Pass multi_agent=True"):
        fsc.make("intersection-multi-agent-v2")


def test_copies_of_rware():
    optional("rware")
    assert all(
        x.restarts for x in check_copies("rware-tiny-2ag-v2", {"share": "both"}, 6, horizon=4)
    )


MINIGRID = ["MemoryS7", "DoorKey-5x5", "Fetch-5x5-N2", "RedBlueDoors-6x6"]


@pytest.mark.parametrize("name", [*(f"MiniGrid-{x}-v0" for x in MINIGRID), "BabyAI-GoToLocal-v0"])
@pytest.mark.parametrize("remember", [None, ["direction"]])
def test_minigrid_keeps_its_mission(name, remember):
    optional("minigrid")
    bare, env = fsc.make_env(name), fsc.make(name, window=1, remember=remember)
    seen, wrapped = bare.reset(seed=0)[0], env.reset(seed=0)[0]
    last = None
    for action in (0, 2, 1):
        assert env.observation_space.contains(wrapped)
        assert (list(wrapped), wrapped["mission"]) == (["observation", "mission"], seen["mission"])
        now = plain({key: seen[key] for key in ("direction", "image")})
        assert plain(env.describe(wrapped)) == {"observation": now, "local": [last], "shared": {}}
        last = {"observation": {key: now[key] for key in remember or now}, "action": action}
        seen, wrapped = bare.step(action)[0], env.step(action)[0]


def test_minigrid_in_gymnasiums_vector():
    optional("minigrid")
    bare, inner = (gymnasium.make_vec("MiniGrid-Fetch-5x5-N2-v0", 3, max_steps=2) for _ in "ab")
    envs = fsc.wrap(inner)
    missions = {envs.reset(seed=0)[0]["mission"], bare.reset(seed=0)[0]["mission"]}
    assert len(missions) == 1
    for _ in range(4):
        wrapped, seen = (x.step(np.zeros(3, int))[0] for x in (envs, bare))
        assert wrapped["mission"] == seen["mission"]
        missions.add(seen["mission"])
    assert len(missions) == 2


def test_minigrids_pixels_are_stacked_as_channels():
    optional("minigrid")
    pixels = optional("minigrid.wrappers").RGBImgPartialObsWrapper
    bare, inner = (pixels(gymnasium.make("MiniGrid-MemoryS7-v0")) for _ in "ab")
    env = fsc.wrap(inner, window=1, encoding="image")
    first, _ = bare.reset(seed=0)[0], env.reset(seed=0)
    second, wrapped = bare.step(0)[0], env.step(0)[0]
    frames = np.concatenate([second["image"], first["image"]], axis=-1)
    np.testing.assert_array_equal(wrapped["observation"][..., :6], frames, strict=True)
    assert wrapped["mission"] == second["mission"]


@pytest.mark.parametrize("on_target", ["finish", "restart", "nothing"])
def test_pogema_needs_no_base_class(on_target):
    pogema = optional("pogema")
    grid = {"integration": "PettingZoo", "num_agents": 4, "size": 4, "seed": 3, "obs_radius": 2}
    grid |= {"on_target": on_target, "max_episode_steps": 40}
    bare = pogema.pogema_v0(grid)
    assert not isinstance(bare, ParallelEnv)
    env = fsc.wrap(pogema.pogema_v0(grid), share="observations")
    assert isinstance(env, ParallelEnv)
    check_parallel(bare, env, steps=40)
    replays = check_copies("pogema:pogema_v0", {"share": "both"}, 41, copies=2, grid_config=grid)
    assert all(x.restarts for x in replays)


@pytest.mark.parametrize(
    "name",
    [
        "adversarial_pursuit_v4",
        "battle_v4",
        "battlefield_v5",
        "combined_arms_v6",
        "gather_v5",
        "tiger_deer_v4",
    ],
)
def test_magent2_at_its_default_size(name):
    build = optional(f"magent2.environments.{name}").parallel_env
    bare, env = build(), fsc.wrap(build(), window=1, agent_id=False)
    first = copy.deepcopy(bare.reset(seed=0)[0])
    env.reset(seed=0)
    actions = dict.fromkeys(bare.agents, 1)
    seen, wrapped = bare.step(actions)[0], env.step(actions)[0]
    assert [*wrapped] == [*seen] == bare.possible_agents
    for agent, observation in wrapped.items():
        action = np.eye(bare.action_space(agent).n)[1]
        expected = np.concatenate([seen[agent].ravel(), first[agent].ravel(), action])
        np.testing.assert_array_equal(observation, expected)


def test_magent2s_armies_pool_their_messages_apart():
    battle = optional("magent2.environments.battle_v4").parallel_env()
    teams = [[x for x in battle.possible_agents if x.startswith(side)] for side in ("red", "blue")]
    env = fsc.wrap(battle, window=1, share="actions", teams=teams, pool="sum")
    env.reset(seed=0)
    seen = env.step({x: 1 + x.startswith("blue") for x in env.agents})[0]
    (heard,) = env.describe("red_0", seen["red_0"])["shared"]["pooled"]
    assert heard["action"][:3].tolist() == [0, 80, 0]


@pytest.mark.parametrize(
    ("source", "module", "command"),
    [
        ("jaxmarl:hanabi", "jaxmarl", '".[jaxmarl]"'),
        ("jumanji:Cleaner-v0", "jumanji", '".[jumanji]"'),
        ("vmas:balance", "vmas", '".[vmas]"'),
        ("Foraging-8x8-2p-2f-v3", "lbforaging", '".[lbforaging]"'),
        ("rware:rware-tiny-2ag-v2", "rware", '".[rware]"'),
        ("highway-v0", "highway_env", '".[highway-env]"'),
        ("MiniGrid-MemoryS7-v0", "minigrid", '".[minigrid]"'),
        ("magent2.environments.battle_v4:parallel_env", "magent2", '".[magent2]"'),
        ("pogema:pogema_v0", "pogema", "--no-deps pogema; pip install pydantic"),
    ],
)
def test_a_missing_library_gives_its_install_command(source, module, command):
    program = (
        f"import sys, fsc_wrappers; sys.modules[{module!r}] = None; fsc_wrappers.make({source!r})"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.rstrip().endswith(f"pip install {command}")

"""Who hears whom, and who shares a reward, through every entry point."""

from enum import Enum

import numpy as np
import pytest
from gymnasium import spaces

import fsc_wrappers as fsc
from support.fronts import every_front
from support.scripted import Script, ScriptedParallel

NINE = spaces.Discrete(9)
LINE = {"a": ["b"], "b": ["a", "c"], "c": ["b", "d"], "d": ["c"]}


def numbered(agents="abcd"):
    """Agent k sees k, and earns 10 ** k."""
    seen, each = {agent: k for k, agent in enumerate(agents)}, dict.fromkeys(agents, NINE)
    rewards = {agent: 10.0**k for agent, k in seen.items()}
    return ScriptedParallel(Script(each, each, [seen] * 3, rewards=[rewards] * 2))


def first_step(front, agents="abcd", **options):
    """What each agent heard from each sender, and the rewards."""
    _, step = front(numbered, [dict.fromkeys(agents, 0)], agents=agents, window=1, **options)
    heard = {
        agent: {sender: record["observation"] for sender, (record,) in known["shared"].items()}
        for agent, known in step.known.items()
    }
    return heard, step.rewards


@every_front
def test_nothing_is_shared_by_default(front):
    assert first_step(front)[0] == {agent: {} for agent in "abcd"}


@pytest.mark.parametrize(
    "option",
    [
        {"teams": [["a", "b"]]},
        {"reward": "sum"},
        {"reward": "mean"},
        {"neighbours": {"a": ["b"]}},
        {"pool": "sum"},
        {"delay": 1},
        {"shared_window": 2},
        {"shared": fsc.last_seen(9)},
    ],
)
def test_an_option_that_puts_agents_on_one_side_turns_sharing_on(option):
    assert "observations shared" in fsc.make(numbered, **option).memory.information
    if "shared" not in option:
        assert "nothing shared" in fsc.make(numbered, share="none", **option).memory.information


@pytest.mark.parametrize("maker", [fsc.make, fsc.make_vec, fsc.make_batched])
def test_a_bundled_game_shares_and_a_problem_file_does_not(maker, tmp_path):
    path = tmp_path / "idle.dpomdp"
    path.write_text(
        "agents: 2\ndiscount: 1\nvalues: reward\nstates: 1\nstart: uniform\nactions:\n1\n1\n"
        "observations:\n2\n2\nT: * :\nuniform\nO: * :\nuniform\nR: * : * : * : * : 1\n"
    )
    assert "observations shared" in maker("dectiger").memory.information
    assert "nothing shared" in maker(path).memory.information


@every_front
@pytest.mark.parametrize(("reward", "paid"), [("sum", 101), ("mean", 50.5)])
def test_messages_and_rewards_stay_inside_a_team(front, reward, paid):
    heard, rewards = first_step(front, teams=[["a", "c"], ["b"]], reward=reward)
    assert heard == {"a": {"c": 2}, "b": {}, "c": {"a": 0}, "d": {}}
    assert rewards == {"a": paid, "b": 10, "c": paid, "d": 1000}


@every_front
def test_a_pool_holds_its_own_team_alone(front):
    heard, _ = first_step(front, teams=[["a", "c"], ["b", "d"]], pool="sum")
    assert [np.flatnonzero(heard[x]["pooled"]).tolist() for x in "abcd"] == [[2], [3], [0], [1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teams": [["a", "b"], ["b"]]}, "names agent 'b' twice"),
        ({"teams": [["a", "z"]]}, "teams names the unknown agent 'z'"),
        ({"teams": ["a", "b"]}, "must be a list of agents"),
        ({"teams": [["a", "b"]], "neighbours": {"a": ["c"]}}, "hear 'c', of another team"),
    ],
)
def test_faulty_teams(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fsc.make(numbered, **options)


@every_front
def test_each_agent_of_a_line_hears_its_neighbours(front):
    heard, _ = first_step(front, neighbours=LINE)
    assert heard == {"a": {"b": 1}, "b": {"a": 0, "c": 2}, "c": {"b": 1, "d": 3}, "d": {"c": 2}}


@pytest.mark.parametrize("encoding", ["flat", "dict", "index"])
@pytest.mark.parametrize(
    "options",
    [{"neighbours": LINE}, {"neighbours": LINE, "pool": "sum"}, {"teams": [["a", "b", "c"]]}],
)
def test_alike_agents_have_one_space_however_many_they_hear(options, encoding):
    env = fsc.make(numbered, window=1, encoding=encoding, **options)
    assert len(env.memory.groups) == 1
    assert all(env.observation_space(agent) == env.observation_space("a") for agent in "bcd")


def test_a_spare_slot_is_empty():
    env = fsc.make(numbered, window=1, encoding="dict", neighbours=LINE)
    env.reset()
    seen = env.step(dict.fromkeys("abcd", 0))[0]
    slots = {x: [seen[x][f"shared/{n}/observation"].item() for n in (1, 2)] for x in seen}
    assert slots == {"a": [1, 9], "b": [2, 0], "c": [3, 1], "d": [2, 9]}


class Side(Enum):
    NORTH, EAST, SOUTH = range(3)


@every_front
@pytest.mark.parametrize("agents", [list(Side), [7, 0, 3], [(0, 0), (0, 1), (1, 0)]])
def test_agents_need_not_be_strings(front, agents):
    first, second, third = agents
    heard, rewards = first_step(front, agents, teams=[[first, third]], reward="sum")
    assert heard == {first: {third: 2}, second: {}, third: {first: 0}}
    assert rewards == {first: 101, second: 10, third: 101}

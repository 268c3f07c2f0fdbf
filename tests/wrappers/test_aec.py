"""Turns that do not go round in a cycle."""

import pytest
from pettingzoo.utils.wrappers import BaseWrapper

import fsc_wrappers as fsc
from support.drivers import ENCODINGS
from support.naive import plain
from support.scripted import Turns


def play(turns, *, peeks=False, **options):
    """What each mover saw, and the reward that it was shown, at each turn."""
    env = fsc.wrap(Turns(turns), **options)
    env.reset()
    seen = []
    for agent in env.agent_iter():
        for other in env.agents * 2 * peeks:
            assert env.observation_space(other).contains(env.observe(other))
        observation, reward, terminated, _, _ = env.last()
        seen.append((agent, plain(env.describe(agent, observation)), reward))
        env.step(None if terminated else len(seen) % 3)
    return seen


def moves(window):
    return [record and record["observation"] for record in window]


@pytest.mark.parametrize("encoding", ["flat", "dict"])
def test_remembering_rewards_changes_nothing_else(encoding):
    options = {"encoding": encoding, "share": "both", "delay": 2, "clock": 2, "peeks": True}
    with_rewards = play("aabcbacc", remember_rewards=True, **options)
    for _, state, _ in with_rewards:
        for record in filter(None, state["local"]):
            del record["reward"]
    assert with_rewards == play("aabcbacc", **options)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_extra_reads_change_nothing(encoding):
    options = {"encoding": encoding, "share": "both", "clock": 2}
    assert play("aabab", peeks=True, **options) == play("aabab", **options)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_own_windows_count_moves_and_shared_ones_count_rounds(encoding):
    seen = play("aabab", encoding=encoding, clock=9, share="observations")  # rounds: a, ab, ab
    rows = [
        (a, moves(x["local"]), *map(moves, x["shared"].values()), x["clock"]) for a, x, _ in seen
    ]
    assert rows == [
        ("a", [None, None], [None, None], 0),
        ("a", [None, 0], [None, None], 1),
        ("b", [None, None], [None, 0], 1),
        ("a", [0, 1], [None, 2], 2),
        ("b", [None, 2], [0, 1], 2),
        ("b", [2, 4], [1, 3], 3),  # step(None), which records nothing
        ("a", [1, 3], [2, 4], 3),
    ]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("delay", [1, 2])
def test_nobody_sees_a_move_before_its_delay_is_over(encoding, delay):
    turns, rounds = "aabcbacc", [0, 1, 1, 1, 2, 2, 2, 3]
    env = fsc.wrap(Turns(turns), window=0, shared_window=3, delay=delay, encoding=encoding)
    env.reset()
    for now in rounds:
        for agent in "abc":
            for sender, window in env.describe(agent, env.observe(agent))["shared"].items():
                sent = {at: move for move, at in enumerate(rounds) if turns[move] == sender}
                assert moves(window) == [sent.get(now - delay - age) for age in (2, 1, 0)]
        env.step(0)


@pytest.mark.parametrize(
    ("reward", "shown"),
    [
        ("individual", [0, 1, 0, 1, 1, 1]),
        ("sum", [0, 1, 2, 2, 1, 2]),
        ("mean", [0, 0.5, 1, 1, 0.5, 1]),
    ],
)
def test_a_move_is_remembered_with_all_that_was_earned_until_the_next(reward, shown):
    seen = play("aaba", reward=reward, remember_rewards=True, window=1, peeks=True)
    assert [earned for _, _, earned in seen] == shown
    for _, state, earned in seen:
        assert state["local"][0] is None or state["local"][0]["reward"] == earned


class Endless(BaseWrapper):
    def step(self, action):
        self.env.step(action)
        if not self.env.agents:
            self.env.reset()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_reset_inside_step_starts_a_fresh_history(encoding):
    env = fsc.wrap(Endless(Turns("aab")), encoding=encoding, delay=2, clock=4)
    env.reset()
    seen = []
    for _ in env.agent_iter(10):
        observation, _, terminated, _, _ = env.last()
        seen.append(plain(observation))
        env.step(None if terminated else 1)
    assert seen[5:] == seen[:5]

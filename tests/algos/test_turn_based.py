"""Turn-based games: their copies, self-play, and matches against an opponent."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.algos.advantages import advantages
from fsc_baselines.algos.neural import NeuralLearner
from fsc_baselines.algos.task import Task
from fsc_baselines.cli import main
from fsc_baselines.policies.play import play, uniform_player
from support.naive import plain
from support.optional import optional
from support.scripted import Turns

TIC_TAC_TOE = "pettingzoo.classic.tictactoe.tictactoe:env"


class Nim(AECEnv):
    """Take one or two from a pile of 7, and win with the last. The first player can force a win."""

    def __init__(self):
        self.metadata, self.possible_agents = {}, ["first", "second"]

    def observation_space(self, agent):
        return spaces.Discrete(8)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self._pile = self.possible_agents[:], "first", 7
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return self._pile

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        assert action < self._pile
        self._pile -= action + 1
        self.infos = {x: {"action_mask": np.int8([1, self._pile > 1])} for x in self.agents}
        if not self._pile:
            self.rewards = {x: 1 if x == mover else -1 for x in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
        self._accumulate_rewards()
        self.agent_selection = self.agents[mover == "first"]


def known(memory, state, agent, copy):
    number = memory.spaces.group_numbers[memory.spaces.position(agent)]
    row = copy, memory.spaces.groups[number].agents.index(agent)
    arrays = memory.information_states(state)[number]
    return plain(memory.describe(agent, tuple(x[row] for x in arrays)))


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        (TIC_TAC_TOE, {}),
        (Nim, {}),
        (Nim, {"horizon": 3}),
        (Turns, {"turns": "aabcab"}),
    ],
)
def test_copies_and_a_second_memory_give_the_observations_of_the_aec_wrapper(source, settings):
    options = [{"share": "both", "clock": 3, "remember_rewards": True}, {"window": 1, "delay": 2}]
    env = fsc.make_batched(source, 2, **options[0], **settings)
    follower = env.follow(fsc.Options(**options[1]))
    twins = [[fsc.make(source, **x, **settings) for x in options] for _ in range(2)]
    env.reset(0)
    for twin in (x for pair in twins for x in pair):
        twin.reset()
    steps, episodes, totals = (
        play(env, uniform_player(env, 0)),
        0,
        np.zeros((2, len(env.memory.agents))),
    )
    for _ in range(25):
        movers = [env.memory.agents[row.argmax()] for row in env.playing]
        for copy, (agent, pair) in enumerate(zip(movers, twins)):
            for own, twin in zip((env, follower), pair):
                assert twin.agent_selection == agent
                expected = plain(twin.describe(agent, twin.observe(agent)))
                assert known(own.memory, own.state, agent, copy) == expected
        step = next(steps)
        for copy, (agent, pair) in enumerate(zip(movers, twins)):
            for twin in pair:
                twin.step(int(step.actions[0][0][copy, env.memory.agents.index(agent), 0]))
            assert step.transition.rewards[copy].tolist() == [*twin.rewards.values()]
            totals[copy] += step.transition.rewards[copy]
            is_over = all(twin.terminations.values()) or all(twin.truncations.values())
            assert (copy in step.transition.ended) == is_over
            if is_over:
                at = step.transition.ended.tolist().index(copy)
                assert step.transition.returns[at].tolist() == totals[copy].tolist()
                totals[copy], episodes = 0, episodes + 1
                for twin in pair:
                    twin.reset()
    assert episodes >= 4


def test_a_move_is_credited_with_all_that_follows_until_the_next():
    env = fsc.make_batched(Turns, 1, turns="ababab", window=0)
    rollout = NeuralLearner(Task(env, None, 1.0, None), fsc_baselines.Training()).collect(3)[0]
    values = np.array([[[10.0, 0]], [[0, 20]], [[30, 0]]])
    next_values = np.array([[[0, 20.0]], [[30, 0]], [[0, 40]]])
    found = advantages(rollout, values, next_values, 1.0, 0.0)[rollout.acted]
    # The rollout stops before a's third turn, so its last value stands in for that one's.
    assert found.tolist() == [1 + 30 - 10, 1 + 40 - 20, 1 + 30 - 30]


@pytest.mark.parametrize("algo", ["trpo", "ppo", "tabular"])
def test_self_play_finds_the_forced_win(tmp_path, algo):
    result = fsc_baselines.train(Nim, algo=algo, window=0, total_timesteps=12_000, out=tmp_path)
    assert result.agent_returns["first"] > 0.9
    match = fsc_baselines.evaluate(tmp_path, env=Nim, opponent="random", greedy=True)
    assert match.agent_returns["first"] == 1
    assert match.win_rate == pytest.approx((1 + match.mean_return) / 2)
    assert (match.draw_rate, match.win_rate + match.loss_rate) == (0, pytest.approx(1))


def test_a_saved_opponent_plays_with_its_own_memory(tmp_path):
    strong, weak = tmp_path / "strong", tmp_path / "weak"
    fsc_baselines.train(Nim, window=1, share="actions", total_timesteps=15_000, out=strong)
    fsc_baselines.train(Nim, window=3, total_timesteps=1, target_kl=1e-12, out=weak)
    match = fsc_baselines.evaluate(weak, env=Nim, opponent=strong, episodes=600)
    mirror = fsc_baselines.evaluate(
        strong, env=Nim, opponent=fsc_baselines.load(weak), episodes=600
    )
    assert match.agent_returns["second"] < -0.9
    assert match.loss_rate == pytest.approx(mirror.win_rate, abs=0.07)


def test_an_opponent_in_a_simultaneous_game(tmp_path):
    """On MABC one agent should send and the other wait, whichever memory each has."""
    for window in (0, 2):
        fsc_baselines.train(
            "mabc", window=window, total_timesteps=60_000, out=tmp_path / str(window)
        )
    together, alone = (
        fsc_baselines.evaluate(tmp_path / "0", opponent=x, episodes=2000)
        for x in (tmp_path / "2", "random")
    )
    assert together.mean_return == pytest.approx(9.1, abs=0.2)
    assert alone.mean_return < 6
    assert together.draw_rate == 1


def test_tic_tac_toe_from_the_command_line(tmp_path, capsys):
    out = str(tmp_path / "run")
    assert main(["train", TIC_TAC_TOE, "--total-timesteps", "15000", "--out", out]) == 0
    capsys.readouterr()
    assert main(["eval", out, "--opponent", "random", "--json"]) == 0
    match = json.loads(capsys.readouterr().out)
    assert match["win_rate"] > 0.55  # random play wins 0.44
    assert main(["show", out, "--out", str(tmp_path / "game.png")]) == 0


def test_workers_give_the_same_run_and_their_time_counts(tmp_path):
    settings = {"total_timesteps": 1500, "num_envs": 6, "eval_episodes": 12}
    for number, source in enumerate((TIC_TAC_TOE, "Pendulum-v1")):
        alone, shared = (
            fsc_baselines.train(source, workers=n, out=tmp_path / f"{number}-{n}", **settings)
            for n in (0, 2)
        )
        assert alone.agent_returns == shared.agent_returns
    env = fsc.make_batched(TIC_TAC_TOE, 4, workers=2)
    env.reset(0)
    for _ in zip(range(200), play(env, uniform_player(env, 0))):
        pass
    spent = env.env.worker_seconds()
    env.close()
    assert env.env.worker_seconds() == spent > 0


def test_what_cannot_take_turns(tmp_path):
    with pytest.raises(ValueError, match="for simultaneous moves"):
        fsc_baselines.train(Nim, memory="learned", out=tmp_path)
    optional("stable_baselines3")
    with pytest.raises(TypeError, match="turn-based"):
        fsc.make_sb3(Nim)

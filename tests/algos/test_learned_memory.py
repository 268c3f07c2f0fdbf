"""Learned automata: what they solve, what they are, and what they may know."""

import os
import signal
import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import fsc_wrappers as fsc
from fsc_baselines import evaluate, load, show, solve, train
from fsc_baselines.algos.learned_memory.fit import Sequences, fit_automaton
from fsc_baselines.runs.loop import Interrupted
from fsc_wrappers.encodings import encodings_for
from support.learner_envs import Relay

LEARNED = partial(train, memory="learned", total_timesteps=800_000, eval_episodes=2000)


@pytest.fixture(scope="module")
def maze(tmp_path_factory):
    return LEARNED("tmaze", env_kwargs={"length": 10}, out=tmp_path_factory.mktemp("maze"))


def test_the_fit_finds_a_parity_that_no_window_holds():
    rng = np.random.default_rng(0)
    bits = (rng.random((2000, 12)) < 0.3).astype(np.int64)
    parity = (bits.cumsum(axis=1) - bits) % 2
    starts = np.tile(np.arange(12) == 0, (2000, 1))
    data = Sequences(bits[..., None], 0 * bits[..., None], parity[..., None], starts)
    table, _ = fit_automaton(data, 2, 4, 150, rng)
    state, seen = 0, set()
    for count, bit in zip(np.cumsum(longer := rng.integers(2, size=500)), longer):
        state = table[state, bit]
        seen.add((state, count % 2))
    assert len(seen) == len({state for state, _ in seen})


@pytest.mark.parametrize("game", ["cue", "tmaze"])
def test_a_window_is_at_chance_where_a_learned_memory_is_optimal(tmp_path, game):
    settings = {"env_kwargs": {"length": 12}}
    window = train(game, window=2, total_timesteps=400_000, out=tmp_path / "window", **settings)
    learned = LEARNED(game, out=tmp_path / "learned", **settings)
    assert 0.4 < window.mean_return < 0.52  # chance is 0.5, less any steps wasted
    assert learned.mean_return > 0.9
    options = load(learned.out).options
    assert all(x.states <= 8 for x in (options["local"], options["shared"]) if x is not None)


def test_the_exact_solver_scores_and_polishes_it_and_show_draws_it(maze, tmp_path):
    value = evaluate(maze.out, episodes=10, gap_seconds=0).value
    assert value == pytest.approx(maze.mean_return, abs=0.02)
    polished = solve("tmaze", env_kwargs={"length": 10}, start=maze.out, stop_at=1, out=tmp_path)
    assert polished.value == pytest.approx(1)
    assert "node 0" in show(maze.out, tmp_path / "graph.svg", controller=True).out.read_text()


def test_stock_ppo_learns_over_it(maze):
    venv = fsc.make_sb3("tmaze", num_envs=64, length=10, local=load(maze.out).options["local"])
    model = PPO("MlpPolicy", venv, n_steps=33, batch_size=528, learning_rate=2e-3, seed=0)
    assert evaluate_policy(model.learn(80_000), venv, 128, warn=False)[0] > 0.9


def test_its_table_needs_no_torch(maze):
    table = load(maze.out).options["local"].table.tolist()
    program = (
        f"import sys, fsc_wrappers as fsc; env = fsc.make('tmaze', local=fsc.Automaton({table}));"
        "env.reset(); env.step({'0': 2}); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("delay", [1, 3])
def test_nothing_reaches_an_agent_before_the_delay_allows(tmp_path, delay):
    result = LEARNED("cue", env_kwargs={"length": 6}, delay=delay, share="both", out=tmp_path)
    assert result.mean_return > 0.9
    memory = load(tmp_path).memory
    (encoding,) = encodings_for(memory)
    rng = np.random.default_rng(0)

    def shown_to_agent_1(seen, played):
        state = memory.initial([(seen[0],)])
        shown = [encoding.encode(state.groups[0])[:, 1]]
        for observation, action in zip(seen[1:], played):
            state = memory.update(state, [(action,)], [(observation,)])
            shown.append(encoding.encode(state.groups[0])[:, 1])
        return np.array(shown)

    seen, played = rng.integers(5, size=(9, 500, 2, 1)), rng.integers(3, size=(9, 500, 2, 1))
    for step in range(4):
        other_seen, other_played = seen.copy(), played.copy()
        other_seen[step, :, 0], other_played[step, :, 0] = seen[-1, :, 0], played[-1, :, 0]
        differs = shown_to_agent_1(seen, played) != shown_to_agent_1(other_seen, other_played)
        assert differs.any(axis=(1, 2)).argmax() == step + delay


class BlurredCue(gymnasium.Env):
    """A real-valued cue, four steps of noise, and then the question of its sign."""

    observation_space = spaces.Box(-9, 9, (2,))
    action_space = spaces.Discrete(2)

    def _see(self, *mean):
        return np.float32(self.np_random.normal(mean, 0.1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue, self._step = int(self.np_random.integers(2)), 0
        return self._see(2 * self._cue - 1, 0), {}

    def step(self, action):
        self._step += 1
        is_last = self._step == 6
        reward = float(action == self._cue) if is_last else -0.3 * action
        return self._see(0, self._step == 5), reward, is_last, False, {}


def test_real_valued_inputs_get_a_codebook_that_is_saved(tmp_path):
    result = train(BlurredCue, memory="learned", total_timesteps=150_000, out=tmp_path)
    assert result.mean_return > 0.85
    assert isinstance(load(tmp_path).options["local"], fsc.CodebookAutomaton)
    assert evaluate(tmp_path, env=BlurredCue).mean_return == result.mean_return


def test_agents_that_leave_and_join_learn_their_own_memories(tmp_path):
    hears = {"a": ["b"], "b": ["a"], "c": ["a", "b"]}
    result = train(Relay, memory="learned", neighbours=hears, total_timesteps=40_000, out=tmp_path)
    assert result.mean_return > 0.95 * 8 / 3
    assert load(tmp_path).options["local"].keys() == {"a", "b", "c"}
    with pytest.raises(ValueError, match="agent 'a' hears messages from different spaces"):
        train(Relay, memory="learned", share="observations", out=tmp_path / "mixed")


@pytest.mark.parametrize("algo", ["trpo", "tabular"])
def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, algo):
    run = partial(LEARNED, "mabc", algo=algo, memory_states=3, total_timesteps=500_000)
    whole = run(out=tmp_path / "whole")

    def press(row, _):
        if row["round"] == 2 and "return" in row:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(Interrupted):
        run(out=tmp_path / "cut", on_iteration=press)
    assert train(out=tmp_path / "cut", resume=True).mean_return == whole.mean_return

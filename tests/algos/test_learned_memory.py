"""Learned automata: what they solve, what they are, and what they may know."""

import os
import signal
import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import fsc_wrappers as fsc
from fsc_baselines import evaluate, load, show, solve, train
from fsc_baselines.algos.learned_memory import rounds
from fsc_baselines.algos.learned_memory.cells import GRUCell, RegisterCell
from fsc_baselines.algos.learned_memory.traces import Reading
from fsc_baselines.runs.folder import RunFolder
from fsc_baselines.runs.loop import Interrupted
from fsc_wrappers.encodings import encodings_for
from fsc_wrappers.memory import side_by_side
from fsc_wrappers.spaces import Codec, RecordSpec
from support.learner_envs import Relay
from support.optional import optional

LEARNED = partial(train, memory="learned", total_timesteps=400_000, eval_episodes=2000)


@pytest.fixture(scope="module")
def maze(tmp_path_factory):
    return LEARNED("tmaze", env_kwargs={"length": 10}, out=tmp_path_factory.mktemp("maze"))


def random_steps():
    """Records of 3 episodes of 5 steps, one of which is missing, and their reading."""
    rng, box = np.random.default_rng(0), Codec(spaces.Box(-9, 9, (2,)), "observation")
    spec = RecordSpec({"observation": box, "action": Codec(spaces.Discrete(3), "action")})
    arrays = np.float32(rng.normal(3, 2, (15, 2))), rng.integers(3, size=(15, 1))
    arrays = spec.keep(arrays, np.arange(15) != 7)
    record = fsc.Record(spec, arrays)
    steps = [fsc.Record(spec, tuple(x[t::5] for x in arrays)) for t in range(5)]
    return steps, Reading(side_by_side([record]), record.present, None, ())


def run_memory(memory, steps, convert=np.asarray):
    states = [convert(memory.initial(3))]
    for record in steps[:-1]:
        moved = memory.update(
            states[-1], fsc.Record(record._spec, tuple(map(convert, record._arrays)))
        )
        states.append(convert(np.where(record.present[:, None], moved, states[-1])))
    return np.stack(states, axis=1).reshape(15, -1)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_a_gru_memory_is_torchs_gru(convert):
    steps, reading = random_steps()
    cell = GRUCell(reading, 4, 5)
    expected = cell(np.arange(15), np.arange(15) % 5 == 0, 0).detach()
    np.testing.assert_allclose(run_memory(cell.memory(False), steps, convert), expected, atol=1e-5)


def test_registers_with_sure_moves_are_their_memory_and_soft_ones_have_a_true_gradient():
    torch.manual_seed(0)
    steps, reading = random_steps()
    cell, arguments = RegisterCell(reading, 5, 3), (np.arange(15), np.arange(15) % 5 == 0)
    weights = torch.randn(15, 15)

    def total():
        return (cell.distributions(*arguments) * weights).sum()

    cell.stays.bias.data[:] = 0
    direction = torch.randn_like(cell.writes.bias)
    slope = torch.autograd.grad(total(), cell.writes.bias)[0] @ direction
    ends = []
    for change in (0.01, -0.02):
        cell.writes.bias.data += change * direction
        ends.append(total().item())
    assert (ends[0] - ends[1]) / 0.02 == pytest.approx(slope.item(), rel=0.02)

    for layer in (cell.writes, cell.stays, cell.moves):
        layer.weight.data *= 1e4
    values = run_memory(cell.memory(False), steps)
    assert len(np.unique(values)) == 3
    np.testing.assert_allclose(
        cell.distributions(*arguments).detach(), np.eye(3)[values].reshape(15, -1), atol=1e-3
    )


class Sign(gymnasium.Env):
    """One of three signs at step 1, then blanks, and then a choice that pays 1 or -1."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._sign, self._step = int(self.np_random.integers(3)), 0
        return 3, {}

    def step(self, action):
        self._step += 1
        reward = (1.0 if action == self._sign else -1.0) * (self._step == 10)
        return {1: self._sign, 9: 4}.get(self._step, 3), reward, self._step == 10, False, {}


def test_three_signs_need_three_states_or_one_more(tmp_path):
    assert LEARNED(Sign, total_timesteps=80_000, eval_episodes=200, out=tmp_path).mean_return > 0.95
    assert 3 <= load(tmp_path).options["local"].states <= 4


def test_a_gru_keeps_the_sign_too_and_is_saved(tmp_path):
    result = train(Sign, memory="gru", memory_size=16, total_timesteps=60_000, out=tmp_path)
    assert (result.mean_return > 0.9, result.information) == (
        True,
        "GRU of 16 units, nothing shared",
    )
    assert evaluate(tmp_path, env=Sign).mean_return == result.mean_return


def test_a_window_is_at_chance_where_a_learned_memory_is_optimal(maze, tmp_path):
    window = train("tmaze", env_kwargs={"length": 10}, total_timesteps=200_000, out=tmp_path)
    assert 0.4 < window.mean_return < 0.52  # chance is 0.5, less any steps wasted
    assert maze.mean_return > 0.9
    assert RunFolder(maze.out).record()["information"] == maze.information
    assert maze.information.startswith("automaton")
    assert load(maze.out).options["local"].states <= 4


def test_the_exact_solver_scores_and_polishes_it_and_show_draws_it(maze, tmp_path):
    value = evaluate(maze.out, episodes=10, gap_seconds=0).value
    assert value == pytest.approx(maze.mean_return, abs=0.02)
    polished = solve("tmaze", env_kwargs={"length": 10}, start=maze.out, stop_at=1, out=tmp_path)
    assert polished.value == pytest.approx(1)
    assert "node 0" in show(maze.out, tmp_path / "graph.svg", controller=True).out.read_text()


@pytest.mark.slow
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


@pytest.mark.parametrize("delay", [pytest.param(1, marks=pytest.mark.slow), 3])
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


def test_real_valued_inputs_get_registers_that_are_saved(tmp_path):
    result = train(BlurredCue, memory="learned", window=0, total_timesteps=40_000, out=tmp_path)
    assert result.mean_return > 0.85
    assert isinstance(load(tmp_path).options["local"], fsc.Registers)
    assert evaluate(tmp_path, env=BlurredCue).mean_return == result.mean_return


def test_agents_that_leave_and_join_learn_their_own_memories(tmp_path):
    hears = {"a": ["b", "c"], "b": ["a"], "c": ["a", "b"]}
    result = train(
        Relay,
        memory="learned",
        neighbours=hears,
        memory_size=4,
        total_timesteps=40_000,
        out=tmp_path,
    )
    assert result.mean_return > 0.95 * 8 / 3
    assert load(tmp_path).options["local"].keys() == {"a", "b", "c"}


@pytest.mark.parametrize("memory", ["learned", "gru"])
def test_an_observation_that_never_changes_and_mixed_messages_are_fitted(
    tmp_path, memory, monkeypatch
):
    """The speaker sees one goal throughout, and hears its own kind of message and another."""
    monkeypatch.setattr(rounds, "_FIT_STEPS", (3, 3))
    env, few = "mpe2.simple_speaker_listener_v4:parallel_env", {"num_envs": 2, "eval_episodes": 2}
    settings = {
        "share": "both",
        "window": 0,
        "horizon": 3,
        "total_timesteps": 600,
        "memory_size": 2,
    }
    train(env, memory=memory, out=tmp_path, **settings, **few)
    options = load(tmp_path).options
    assert (options["local"], {x.hears_self for x in options["shared"].values()}) == (None, {True})


@pytest.mark.parametrize("algo", ["trpo", pytest.param("tabular", marks=pytest.mark.slow)])
def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, algo):
    run = partial(
        LEARNED, "mabc", algo=algo, memory_states=3, memory_size=2, total_timesteps=60_000
    )
    whole = run(out=tmp_path / "whole")
    assert all(load(whole.out).options[name].states <= 3 for name in ("local", "shared"))

    def press(row, _):
        if row["round"] == 2 and "return" in row:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(Interrupted):
        run(out=tmp_path / "cut", on_iteration=press)
    assert train(out=tmp_path / "cut", resume=True).mean_return == whole.mean_return


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the policy does not read")
def test_it_learns_to_turn_and_look_at_minigrids_cue(tmp_path):
    optional("minigrid")
    result = LEARNED("MiniGrid-MemoryS7-v0", total_timesteps=10**6, eval_episodes=200, out=tmp_path)
    assert result.mean_return > 0.9  # without turning, at most 0.625

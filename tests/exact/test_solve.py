import itertools
import json
import math
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.cli import main
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.model.solution import tabulate
from fsc_baselines.exact.search.candidates import ControllerCandidate
from fsc_wrappers.games.catalog import load_game
from support.finite_games import published, random_game
from support.published_values import OPTIMA, RECORD_TARGETS

AMPLE = 300  # CPU seconds; every such search ends at its stop_at long before


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(capsys, line):
    assert main([*line.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def rescored(result, problem):
    """The value of the saved policy, on the chain of the memory that it was saved with."""
    policy = fsc_baselines.load(result.out)
    chain = problem.chain(policy.memory.options)
    return chain.values(tabulate(policy, chain))


def test_a_plain_run_lists_its_values_and_evaluates_to_the_last(capsys):
    line = "solve matiger --plain --window 1 --share none --discount 0.9 --step-size 0.05"
    solved = command(capsys, f"{line} --iterations 3 --out run")
    expected = [-395.135079673, -89.956284301, -22.521752662, -13.012471712]
    assert solved["values"] == pytest.approx(expected, abs=1e-6)
    assert solved["information"] == "window 1, nothing shared"
    scored = command(capsys, "eval run --episodes 100 --gap-seconds 0.2")
    assert scored["value"] == pytest.approx(expected[-1], abs=1e-6)
    assert 0 < scored["nash_gap"][0] <= scored["nash_gap"][1]


def test_with_a_discount_the_plain_step_is_that_of_the_theorem(capsys):
    solved = command(capsys, "solve dectiger --plain --window 1 --iterations 1")
    eta = 0.1**2 / (2 * 2 * (20 + 101))
    assert solved["step_size"] == pytest.approx(eta / 0.1)


@pytest.mark.parametrize(
    ("name", "horizon"), [(name, horizon) for name in OPTIMA for horizon in OPTIMA[name]]
)
def test_the_search_comes_to_each_published_optimum(name, horizon):
    optimum = OPTIMA[name][horizon]
    source, near = name if name == "dectiger" else published(name), optimum - 0.005 * abs(optimum)
    result = fsc_baselines.solve(
        source, horizon=horizon, share="none", stop_at=near, cpu_seconds=AMPLE
    )
    assert near - 1e-9 <= result.value <= optimum + 2e-6
    assert rescored(result, Problem.of(load_game(source), horizon=horizon)) == pytest.approx(
        result.value
    )


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name == "Mars")) for name in RECORD_TARGETS],
)
def test_the_search_matches_each_published_record(name):
    source, target = name if name == "dectiger" else published(name), RECORD_TARGETS[name]
    result = fsc_baselines.solve(
        source, discount=0.9, share="none", stop_at=target, cpu_seconds=AMPLE
    )
    assert target <= result.value <= result.upper_bound + 1e-9
    assert rescored(result, Problem.of(load_game(source), discount=0.9)) == pytest.approx(
        result.value
    )


@pytest.mark.parametrize(
    ("name", "target"), [("mabc", 9.28), pytest.param("matiger", 25.3, marks=pytest.mark.slow)]
)
def test_a_given_window_is_kept_and_solved(capsys, name, target):
    solved = command(
        capsys, f"solve {name} --window 2 --stop-at {target} --cpu-seconds {AMPLE} --out run"
    )
    assert solved["information"] == "window 2, observations shared (delay 1, window 2)"
    scored = command(capsys, "eval run --gap-seconds 0")
    assert target <= scored["value"] <= scored["upper_bound"] + 1e-9
    assert abs(scored["return"] - solved["value"]) < 4 * scored["return_se"]


def test_a_learned_controller_earns_its_value_in_play():
    result = fsc_baselines.solve(
        "dectiger", horizon=6, share="none", stop_at=10.38, cpu_seconds=AMPLE
    )
    scored = fsc_baselines.evaluate(result.out, gap_seconds=60)
    assert abs(scored.mean_return - 10.381625) < 4 * scored.return_se
    assert scored.nash_gap == pytest.approx((0, 0), abs=1e-6)  # an optimum is an equilibrium


def test_one_seed_gives_one_search():
    runs = [
        fsc_baselines.solve(
            "dectiger", horizon=4, share="none", stop_at=4.8, cpu_seconds=AMPLE, seed=3
        )
        for _ in range(2)
    ]
    assert runs[0].runs == runs[1].runs > 1
    assert runs[0].information == runs[1].information


def test_a_policy_that_randomises_is_found_where_it_is_best():
    # A blind agent is paid for matching a state that flips whenever it does.
    transitions = [[[0, 1], [1, 0]], [[0, 1], [1, 0]]]
    game = fsc.FiniteGame.from_arrays(transitions, np.ones((2, 2, 1)), np.eye(2), [[0.5], [0.5]])
    result = fsc_baselines.solve(game, discount=0.9, window=0, stop_at=4.999, cpu_seconds=AMPLE)
    assert result.value == pytest.approx(5, abs=1e-3)


def test_with_different_rewards_the_search_ends_at_an_equilibrium():
    result = fsc_baselines.solve(
        "congestion", env_kwargs={"num_agents": 3}, window=0, cpu_seconds=0.5
    )
    scored = fsc_baselines.evaluate(result.out, episodes=10, gap_seconds=0.5)
    assert scored.agent_values == pytest.approx(result.agent_values)
    assert scored.nash_gap[0] < 1e-6


@pytest.mark.parametrize(("horizon", "period"), [(None, 1), (None, 2), (3, 3)])
@pytest.mark.parametrize("agents", [1, 2, 3])
def test_controllers_keep_their_value_when_grown_and_exported(agents, horizon, period):
    problem = Problem(random_game(agents, (2,) * agents, (2,) * agents, states=3), horizon, 0.7)
    options, rng = fsc.Options(window=0), np.random.default_rng(0)
    candidate, larger = (ControllerCandidate(problem, options, nodes, period) for nodes in (2, 3))
    logits = [rng.standard_normal(shape) for shape in candidate.chain.graph.shapes]
    value = candidate.chain.values([np.eye(x.shape[1])[x.argmax(axis=1)] for x in logits])[0]
    candidate.finish(logits, lambda: False)
    assert larger.chain.values(larger.adopt(candidate.annealed, rng))[0] == pytest.approx(value)
    policy = candidate.solution().policy(problem.game)
    chain = problem.chain(policy.memory.options)
    assert chain.values(tabulate(policy, chain)) == pytest.approx(value)


def test_automata_are_scored_and_polished():
    count = fsc.evidence_count([[1], [-1], [0]], limit=2, resets=[False, True, True])
    heard = fsc.last_seen(3, ignore=[2])
    rough = fsc_baselines.solve("dectiger", plain=True, iterations=2, local=count, shared=heard)
    polished = fsc_baselines.solve("dectiger", start=rough.out, cpu_seconds=0.3)
    assert polished.information == rough.information
    assert polished.value > rough.value
    assert rescored(polished, Problem.of(load_game("dectiger"))) == pytest.approx(polished.value)


def test_a_neural_policy_gets_its_exact_value():
    trained = fsc_baselines.train("mabc", window=1, total_timesteps=5000, eval_episodes=10)
    for greedy in (False, True):
        scored = fsc_baselines.evaluate(trained.out, greedy=greedy, gap_seconds=0.1)
        assert abs(scored.value - scored.mean_return) < 4 * scored.return_se + 1e-9


def test_a_game_that_is_too_large_is_still_sampled():
    solved = fsc_baselines.solve("mabc", window=0, plain=True, iterations=1)
    assert fsc_baselines.evaluate(solved.out, episodes=10, exact=False).value is None
    crowd = {"env_kwargs": {"num_agents": 30}, "horizon": 3, "window": 0}
    trained = fsc_baselines.train("congestion", total_timesteps=10, eval_episodes=10, **crowd)
    scored = fsc_baselines.evaluate(trained.out, episodes=10)
    assert scored.value is None
    assert "30 agents is too large" in scored.not_exact


def test_a_game_built_in_python_is_solved_and_scored():
    game = random_game(0, (2, 2, 2), (2, 2, 2))
    result = fsc_baselines.solve(game, horizon=3, cpu_seconds=0.2)
    assert fsc_baselines.evaluate(result.out, env=game, gap_seconds=0).value == pytest.approx(
        result.value
    )


def test_workers_search_together():
    parity = fsc.Rule(fsc.make_game("mabc").action_space("0"), lambda x, own: (x + own.action) % 2)
    result = fsc_baselines.solve("mabc", local=parity, window=1, workers=2, cpu_seconds=0.6)
    assert result.runs >= 2
    scored = fsc_baselines.evaluate(result.out, episodes=10, gap_seconds=0, local=parity)
    assert scored.value == pytest.approx(result.value)


@pytest.mark.parametrize("settings", [{"cpu_seconds": AMPLE}, {"plain": True, "iterations": 10**9}])
def test_ctrl_c_saves_the_best_policy(settings):
    calls = itertools.count()

    def press(row, spent):
        if next(calls) == 3:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt, match="saved in run") as caught:
        fsc_baselines.solve("mabc", out="run", on_progress=press, **settings)
    result = caught.value.result
    assert result.value > 3.21
    assert rescored(result, Problem.of(load_game("mabc"))) == pytest.approx(result.value)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("lbf", "lbf is not a finite game"),
        ("dectiger --discount 1", "give a horizon"),
        ("dectiger --discount 1.5", "between 0 and 1"),
        ("dectiger --horizon 0", "horizon must be at least 1"),
        ("dectiger --window -1", "window must be at least 0"),
        ('congestion --env-kwargs {"num_agents":1000}', "up to 10 agents"),
        ("missing.dpomdp", "No such file"),
    ],
)
def test_bad_requests_get_one_message_and_no_folder(capsys, line, cause):
    assert main(["solve", *line.split()]) == 1
    assert cause in capsys.readouterr().err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"step_size": 1}, "for plain runs"),
        ({"cpu_seconds": 0}, "positive"),
        ({"plain": True, "workers": 2}, "one worker"),
        ({"start": "run", "window": 1}, "its own memory"),
        ({"num_agents": 3}, "env_kwargs"),
    ],
)
def test_settings_that_conflict_are_refused(settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fsc_baselines.solve("mabc", **settings)


@pytest.mark.parametrize(
    ("function", "name", "values"),
    [
        ("upper_bound", "cpu_seconds", [math.nan, -1, math.inf, "5", True]),
        ("upper_bound", "discount", [math.nan, -1, "0.9", True]),
        ("upper_bound", "remember_rewards", ["false"]),
        ("theorem", "gap_seconds", [math.nan, -1, math.inf, "5"]),
        ("theorem", "step_size", [math.nan, 0, math.inf, "5"]),
        ("theorem", "discount", [math.nan, 2, "0.9", True]),
        ("theorem", "iterations", [0, 2.5]),
        ("solve", "cpu_seconds", [math.nan, -1, math.inf, "5", True]),
        ("solve", "stop_at", [math.nan, math.inf, "5"]),
        ("solve", "plain", ["false", 0, None]),
    ],
)
def test_a_meaningless_value_is_refused_by_name(function, name, values):
    for value in values:
        with pytest.raises((ValueError, TypeError), match=f"{name} must"):
            getattr(fsc_baselines, function)("dectiger", **{name: value})


def test_settings_may_be_numpy_scalars():
    result = fsc_baselines.solve("mabc", plain=np.True_, iterations=np.int64(1), window=0)
    assert len(result.values) == 2


def test_solving_and_scoring_need_no_torch():
    script = (
        "import sys; from fsc_baselines.cli import main;"
        "assert not main('solve mabc --cpu-seconds 0.1 --out run'.split());"
        "assert not main('eval run --episodes 10'.split());"
        "assert not main('bound mabc'.split());"
        "assert not main('theorem --iterations 2 --gap-seconds 0'.split());"
        "assert 'torch' not in sys.modules"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    for words in ("Nash gap between", "no memory can pass 9.29", "eps_FSC"):
        assert words in printed.stdout

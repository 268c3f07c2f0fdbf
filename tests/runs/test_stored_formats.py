"""Runs saved by earlier releases must open, whole. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from fsc_baselines import evaluate, load, plot, train
from fsc_baselines.runs.folder import RunFolder
from support.optional import optional

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
# What each policy was worth when it was saved: exactly, or over 20,000 episodes.
VALUES = {"tabular": 9.197620353, "exact": 13.448553967, "learned": 0.797125709}
NEURAL_RETURN = -12.61


@pytest.mark.parametrize("kind", VALUES)
def test_a_stored_policy_keeps_its_exact_value(kind):
    assert evaluate(FIXTURES / kind, episodes=1, gap_seconds=0).value == pytest.approx(VALUES[kind])


def test_a_stored_network_keeps_its_return():
    score = evaluate(FIXTURES / "neural", episodes=20_000, exact=False)
    assert score.mean_return == pytest.approx(NEURAL_RETURN, abs=0.6)


@pytest.mark.parametrize("kind", ["neural", "tabular", "learned"])
def test_a_stored_run_resumes_from_its_checkpoint(tmp_path, kind):
    stored = RunFolder(FIXTURES / kind)
    run = shutil.copytree(stored.path, tmp_path / kind)
    result = train(out=run, resume=True, total_timesteps=stored.result()["steps"] + 1000)
    assert RunFolder(run).metrics()[: len(stored.metrics())] == stored.metrics()
    assert result.steps > stored.result()["steps"]
    assert result.mean_return == pytest.approx(stored.result()["return"], rel=0.15)


def test_stored_metrics_plot(tmp_path):
    assert len(plot(FIXTURES, tmp_path / "curves.png")) == 4


TEAMS = sorted((FIXTURES.parent / "format-1-teams").iterdir())
each_team = pytest.mark.parametrize("run", TEAMS, ids=lambda run: run.name)


def check_probabilities(policy, run):
    """episodes.json holds some steps, with the probabilities that the first release gave."""
    memory, groups = policy.memory, policy.memory.spaces.groups
    for steps in json.loads((run / "episodes.json").read_text()):
        seen = [[x.observations.one(step["observations"]) for x in groups] for step in steps]
        state = memory.initial(seen[0])
        for step, following in zip(steps, seen[1:] + seen[-1:]):
            for group, states in zip(groups, memory.information_states(state)):
                for row, agent in enumerate(group.agents):
                    found = policy.actors[agent].probabilities([x[row : row + 1] for x in states])
                    assert found[0] == pytest.approx(step["probabilities"][agent], rel=1e-4)
            actions = [group.actions.one(step["actions"]) for group in groups]
            rewards = np.array([step["rewards"][agent] for agent in memory.agents])
            state = memory.update(state, actions, following, rewards)


@each_team
def test_a_stored_team_keeps_its_sharing_and_its_action_probabilities(run):
    policy = load(run)
    check_probabilities(policy, run)
    assert policy.memory.information == RunFolder(run).result()["information"]
    assert evaluate(run, episodes=2).information == policy.memory.information


@each_team
def test_a_stored_teams_checkpoint_holds_the_same_policy_and_learns_on(tmp_path, run):
    copy, stored = shutil.copytree(run, tmp_path / "run"), RunFolder(run).result()
    train(out=copy, resume=True)  # the budget is spent, so this only saves the checkpoint's policy
    assert json.loads((copy / "run.json").read_text())["format"] == 3
    check_probabilities(load(copy), run)
    result = train(out=copy, resume=True, total_timesteps=stored["steps"] + 200)
    assert (result.steps > stored["steps"], result.information) == (True, stored["information"])
    if run.name != "simple-tag":  # which is scored on four episodes
        assert result.mean_return == pytest.approx(stored["return"], abs=0.15)


@pytest.mark.parametrize("name", ["cart-pole", "mini-grid", "battleship"])
@pytest.mark.filterwarnings("ignore:the policy does not read")
def test_a_run_of_format_2_keeps_its_policy_and_learns_on(tmp_path, name):
    """They have Box inputs, a grid read as a vector, and a MultiDiscrete action in parts."""
    run = FIXTURES.parent / "format-2" / name
    optional({"mini-grid": "minigrid", "battleship": "popgym"}.get(name, "gymnasium"))
    stored, copy = RunFolder(run).result(), shutil.copytree(run, tmp_path / "run")
    expected = pytest.approx(stored["return"], abs=4 * stored["return_se"] + 0.02)
    assert evaluate(run).mean_return == expected
    train(out=copy, resume=True, eval_episodes=1)  # the budget is spent
    old, new = (load(x).distinct_actors[0].snapshot() for x in (run, copy))
    np.testing.assert_equal(old, new)
    assert not old["design"].any()
    more = train(out=copy, resume=True, total_timesteps=stored["steps"] + 500, eval_episodes=50)
    assert more.mean_return == pytest.approx(stored["return"], rel=0.2)


@pytest.mark.parametrize(
    "run", sorted((FIXTURES.parent / "format-3").iterdir()), ids=lambda x: x.name
)
def test_a_run_of_format_3_keeps_its_score_and_learns_on(tmp_path, run):
    folder = RunFolder(run)
    stored, scored = (
        folder.result(),
        evaluate(run, episodes=400, gap_seconds=0, exact=run.name == "solved"),
    )
    assert (scored.information, scored.bits) == (stored["information"], stored["bits"])
    if folder.record()["command"] == "solve":
        assert scored.value == pytest.approx(stored["value"])
        return
    spread = 4 * (stored["return_se"] + scored.return_se) + 0.01
    assert scored.mean_return == pytest.approx(stored["return"], abs=spread)
    copy = shutil.copytree(run, tmp_path / "run")
    train(out=copy, resume=True, eval_episodes=1)  # the budget is spent
    np.testing.assert_equal(*([x.snapshot() for x in load(y).distinct_actors] for y in (run, copy)))
    more = train(out=copy, resume=True, total_timesteps=stored["steps"] + 500, eval_episodes=1)
    assert more.steps > stored["steps"]

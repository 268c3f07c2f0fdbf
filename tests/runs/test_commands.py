"""The `fsc` command: which flags it passes on, what it refuses, and how it reports faults."""

import json
import os
import subprocess
import sys
import threading

import pytest

from fsc_baselines import Training, evaluate, show, train
from support.learner_envs import Scripted

FSC = [sys.executable, "-m", "fsc_baselines.cli"]
TINY = ["--algo=tabular", "--total-timesteps=200", "--num-envs=4", "--eval-episodes=2"]


@pytest.fixture
def run(tmp_path, fsc_command):
    settings = ["--window=1", "--seed=3", "--no-agent-id", "--env-kwargs", '{"length": 2}']
    assert fsc_command("train", "cue", *TINY, *settings, "--out", tmp_path / "run")[0] == 0
    return tmp_path / "run"


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--window", "2"], "window=1, not 2"),
        (["--seed=0"], "seed=3, not 0"),
        (["--agent_id"], "agent_id=False, not True"),
        (["--algo", "trpo"], "algo='tabular', not 'trpo'"),
        (["--env-kwargs", "{}"], "env_kwargs={'length': 2}, not {}"),
        (["--step-size", "1"], "step_size=None, not 1.0"),
    ],
)
def test_a_flag_at_its_default_value_counts_on_resuming(run, fsc_command, flags, cause):
    status, _, errors = fsc_command("train", "--resume", "--out", run, *flags)
    assert (status, cause in errors) == (1, True)


def test_resuming_changes_only_what_is_typed(run, fsc_command):
    edit(run / "run.json", lambda x: x["settings"].update(device="cuda", tensorboard=True))
    assert (
        fsc_command("train", "--resume", "--out", run, "--device=cpu", "--no-tensorboard")[0] == 0
    )
    settings = json.loads((run / "run.json").read_text())["settings"]
    assert (settings["device"], settings["tensorboard"], settings["seed"]) == ("cpu", False, 3)


def test_help_shows_defaults(fsc_command):
    assert "(default: 0.05)" in " ".join(fsc_command("train", "--help")[1].replace("│", "").split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("solve cue --start RUN --delay 1", "drop plain and memory options"),
        ("sweep --windows 0 1 --window 2", "window is set twice"),
        ('sweep --windows 0 --vary {"window":[1]}', "window is set twice"),
        ('sweep --vary {"separate":["false"]}', "separate must be True or False"),
        ('sweep --vary {"cpu_seconds":["1"]}', "cpu_seconds must be a positive number"),
        ("sweep --seeds 0", "seeds must be at least 1"),
        ("show RUN --horizon 0", "horizon must be at least 1"),
        ("show RUN --seed -1", "seed must be at least 0"),
        ('eval RUN --env-kwargs {"horizon":0}', "horizon must be at least 1"),
        ("eval RUN --gap-seconds nan", "gap_seconds must be"),
        ("eval RUN --discount 2", "discount must lie"),
        ("train --cpu-seconds inf", "cpu_seconds must be"),
        ("train --checkpoint-seconds -1", "checkpoint_seconds must be"),
        ("reproduce --workers 0", "workers must be at least 1"),
    ],
)
def test_a_refusal_is_one_line(run, fsc_command, monkeypatch, arguments, cause):
    monkeypatch.chdir(run)
    status, _, errors = fsc_command(*arguments.replace("RUN", ".").split())
    assert (status, errors.count("\n"), cause in errors) == (1, 1, True)
    assert not (run / "runs").exists()


def test_text_is_no_boolean(run):
    calls = [
        lambda: Training(tensorboard="false"),
        lambda: train(out=run, resume="false"),
        lambda: evaluate(run, greedy="false"),
        lambda: show(run, controller="false"),
    ]
    for call in calls:
        with pytest.raises(TypeError, match="must be True or False"):
            call()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("run.json", lambda x: x.update(settings=[])),
        ("run.json", lambda x: x.update(information=3)),
        ("run.json", lambda x: x["env"].update(kwargs=None)),
        ("run.json", lambda x: x["env"].update(horizon="ten")),
        ("run.json", lambda x: x["options"].pop("reward")),
        ("run.json", lambda x: x["options"].update(local=[1])),
        ("run.json", lambda x: x["settings"].update(seed=[0])),
        ("run.json", lambda x: x.update(format=1, env=None)),
        ("result.json", lambda x: x.pop("return")),
        ("result.json", lambda x: x.update(steps="many")),
    ],
)
def test_a_file_with_wrong_content_is_named_in_one_line(tmp_path, fsc_command, name, change):
    run = tmp_path / "mabc/seed-0"
    fsc_command("train", "mabc", *TINY, "--out", run)
    edit(run / name, change)
    commands = [["sweep", "mabc", *TINY, "--seeds=1", "--out", tmp_path]]
    if name == "run.json":
        commands += [
            ["eval", run],
            ["show", run],
            ["plot", run],
            ["train", "--resume", "--out", run],
        ]
    for command in commands:
        status, _, errors = fsc_command(*command)
        assert (status, errors.count("\n"), f"{name} is damaged" in errors) == (1, 1, True)


FAULTY = """
import sys

import gymnasium

class Buggy(Scripted):
    def step(self, action):
        return int("bug")

def unbuilt():
    return len(3)

class Quits(Scripted):
    def step(self, action):
        sys.exit(0)

def quits_at_once():
    sys.exit(0)

def needs_box2d():
    raise gymnasium.error.DependencyNotInstalled("Box2D is not installed")
"""


@pytest.mark.parametrize("name", ["Buggy", "unbuilt", "Quits", "quits_at_once"])
def test_a_fault_in_the_users_environment_shows_where(user_module, fsc_command, name):
    user_module(FAULTY)
    status, _, errors = fsc_command("train", f"mine:{name}", *TINY)
    assert (status, 'mine.py", line' in errors) == (1, True)


def test_a_sweep_shows_each_fault_and_finishes_the_rest(user_module, fsc_command):
    user_module(FAULTY)
    envs = ["mine:Buggy", "mine:unbuilt", "mine:Quits", "mine:quits_at_once", "mabc"]
    status, printed, _ = fsc_command("sweep", *envs, *TINY, "--seeds=2", "--workers=1")
    assert (status, printed.count('mine.py", line'), printed.count("failed: ")) == (1, 4, 4)
    assert "trained 2 runs" in printed


def test_a_missing_dependency_is_one_line(user_module, fsc_command):
    user_module(FAULTY)
    errors = fsc_command("train", "mine:needs_box2d")[2]
    assert errors == "fsc train: error: Box2D is not installed\n"


def test_an_environment_that_cannot_be_copied_asks_for_a_function(tmp_path):
    env = Scripted()
    env.guard = threading.Lock()
    with pytest.raises(TypeError, match="A function that builds it works"):
        train(env, out=tmp_path)


def test_control_characters_never_reach_the_terminal(tmp_path, paying_file, fsc_command):
    name = "a\x1b]0;b\x07\rc\n"
    path, run = paying_file(1).rename(tmp_path / f"{name}.pomdp"), tmp_path / name
    for command in (
        ["train", path, *TINY, "--horizon=2", "--out", run],
        ["show", run, "--controller"],
        ["eval", run / "nothing"],
        ["train", f"--{name}"],
    ):
        text = "".join(fsc_command(*command)[1:])
        assert r"a\x1b]0;b\x07" in text
        assert text.replace("\n", "").isprintable()


def test_a_closed_pipe_is_quiet(run):
    reader, writer = os.pipe()
    os.close(reader)
    for arguments in (["eval", run, "--no-exact", "--episodes=1"], ["train", "--help"]):
        done = subprocess.run([*FSC, *arguments], stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (141, b"")
    os.close(writer)


def test_a_path_that_the_console_cannot_encode_is_escaped(tmp_path):
    command = [*FSC, "train", "mabc", *TINY, "--out", tmp_path / "\N{SNOWMAN}"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert printed.rstrip().endswith(rb"\u2603")

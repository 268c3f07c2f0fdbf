"""Whether a stored run can go on, and with which settings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from fsc_baselines.algos.settings import INCIDENTAL, Training
from fsc_baselines.policies.descriptions import CODE
from fsc_baselines.runs.environment import Environment
from fsc_baselines.runs.folder import CHECKPOINT_FILE, RunFolder
from fsc_baselines.runs.records import describe_run, other_content, other_settings
from fsc_wrappers import Options

_BUDGET = {"total_timesteps": None, "cpu_seconds": None}
_MAY_CHANGE = {*_BUDGET, *INCIDENTAL, "eval_episodes"}


def resumed_settings(
    folder: RunFolder,
    given: Environment,
    env_kwargs: Mapping[str, Any] | None,
    memory: dict[str, Any],
    learning: dict[str, Any],
) -> tuple[Environment, Options, Training]:
    """The settings of a run to resume. Any that are given again must agree with them.

    `given` has no source if none was given, and `env_kwargs` is None if they were not given.
    """
    record = folder.record()
    if record["command"] != "train":
        raise ValueError(f"{folder.path} was made by `fsc {record['command']}`, not by training")
    if not (folder.path / CHECKPOINT_FILE).exists() and folder.has_trained():
        raise FileNotFoundError(
            f"{folder.path} has no {CHECKPOINT_FILE}, so it cannot be resumed. Its policy is "
            "kept; to train again, choose another folder"
        )
    own = folder.options({name: x for name, x in memory.items() if record["options"][name] == CODE})
    options = replace(own, **{name: x for name, x in memory.items() if x is not None})
    used = asdict(Training(**record["settings"]))
    settings: dict[str, Any] = used | dict.fromkeys(used.keys() & record["defaulted"])
    if used["network"] == CODE:
        if not callable(network := learning.get("network")):
            raise ValueError(f"{folder.path} has a network of your own: pass network=... again")
        used["network"] = settings["network"] = network
    if learning.keys() & _BUDGET.keys():
        learning = {**_BUDGET, **learning}
    typed = asdict(Training(**{**settings, **learning}))
    # A default that is typed out stays a default.
    training = Training(**{k: settings[k] if x == used[k] else x for k, x in typed.items()})

    stored = record["env"]
    kwargs = stored["kwargs"] if env_kwargs is None else given.kwargs
    named = Environment.from_description(stored) if given.source is None else given
    environment = replace(named, kwargs=kwargs, horizon=given.horizon or stored["horizon"])
    asked = describe_run(environment, options, {"network": training.network})
    asked["settings"] = {
        name: used[name] if x == settings[name] else x for name, x in typed.items()
    }
    before = describe_run(environment, own, {})
    before |= {"env": stored, "digests": record["digests"], "settings": used}
    # A run whose episodes proved endless has no score, and can be finished only with a horizon.
    is_unbounded = stored["horizon"] is None and folder.result() is None
    free = _MAY_CHANGE | ({"horizon"} if is_unbounded else set())
    if difference := other_content(before, asked) or other_settings(before, asked, free):
        raise ValueError(f"{folder.path} holds a run with {difference}")
    return environment, options, training

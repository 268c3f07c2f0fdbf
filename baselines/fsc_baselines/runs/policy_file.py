"""A policy in one safetensors file: its memory, its spaces and its actors."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from fsc_baselines.learners.snapshots import under, within
from fsc_baselines.policies import descriptions
from fsc_baselines.policies.policy import Actor, Policy
from fsc_baselines.policies.table import TableActor
from fsc_baselines.runs.files import DamagedRunError, read_arrays, write_arrays
from fsc_wrappers.memory.group import Group
from fsc_wrappers.memory.team import Team

POLICY_FILE = "policy.safetensors"


def save_policy(policy: Policy, path: Path) -> None:
    """Write `policy` to the file `path`."""
    team = policy.team
    actors = list({id(actor): actor for actor in policy.actors.values()}.values())
    numbers = {id(actor): number for number, actor in enumerate(actors)}
    agents = [
        {
            "id": agent.item() if isinstance(agent, np.generic) else agent,
            "observations": descriptions.describe_space(team.observation_spaces[agent]),
            "actions": descriptions.describe_space(team.action_spaces[agent]),
            "actor": numbers[id(policy.actors[agent])],
        }
        for agent in team.agents
    ]
    arrays: dict[str, np.ndarray] = {}
    for number, actor in enumerate(actors):
        arrays |= under(str(number), actor.arrays())
    options = descriptions.describe_options(team.options)
    header = {"options": options, "agents": agents, "actors": [actor.kind for actor in actors]}
    write_arrays(path, header, arrays)


def load(run: str | os.PathLike[str], **code: Any) -> Policy:
    """The policy in a run folder or a policy file. Nothing is unpickled or imported.

    If its memory was made of Python functions, pass the same `local`, `shared` or `share` again.
    """
    path = Path(run) / POLICY_FILE if Path(run).is_dir() else Path(run)
    if not path.is_file():
        raise FileNotFoundError(f"no saved policy at {path}")
    header, arrays = read_arrays(path)
    try:
        agents = {descriptions.agent_id(agent["id"]): agent for agent in header["agents"]}
        team = Team(
            {name: descriptions.build_space(x["observations"]) for name, x in agents.items()},
            {name: descriptions.build_space(x["actions"]) for name, x in agents.items()},
            descriptions.build_options(header["options"], code),
        )
        owners = {agent["actor"]: name for name, agent in agents.items()}
        actors = [
            _build_actor(kind, team.group(owners[number]), within(str(number), arrays))
            for number, kind in enumerate(header["actors"])
        ]
        return Policy(team, {name: actors[agent["actor"]] for name, agent in agents.items()})
    except descriptions.MissingCodeError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        if code:
            raise ValueError(f"{path} does not fit the memory given: {error}") from error
        raise DamagedRunError(path, repr(error)) from error


def _build_actor(kind: str, group: Group, arrays: dict[str, np.ndarray]) -> Actor:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("an array is not finite")
    if kind == TableActor.kind:
        return TableActor(group, **arrays)
    from fsc_baselines.policies.neural import NeuralActor  # tables load without torch

    if kind != NeuralActor.kind:
        raise ValueError(f"unknown kind of actor {kind!r}")
    actor = NeuralActor(group, arrays["hidden"].tolist())
    actor.restore(arrays)
    return actor

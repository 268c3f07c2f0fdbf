"""A policy in one safetensors file: its memory, its spaces and its actors."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from typing import Any

import numpy as np

from fsc_baselines.policies import descriptions
from fsc_baselines.policies.perceptron import PerceptronActor, is_perceptron
from fsc_baselines.policies.policy import Actor, Policy
from fsc_baselines.policies.table import TableActor
from fsc_baselines.runs import migration
from fsc_baselines.runs.files import DamagedRunError, read_arrays, write_arrays
from fsc_baselines.snapshots import Snapshot, under, within
from fsc_wrappers import JointMemory

POLICY_FILE = "policy.safetensors"


def save_policy(policy: Policy, path: Path) -> None:
    """Write `policy` to the file `path`."""
    spaces, actors = policy.memory.spaces, policy.distinct_actors
    arrays: Snapshot = {}
    agents = [
        {
            "id": descriptions.describe_id(agent),
            "observations": descriptions.describe_space(spaces.observation_spaces[agent], arrays),
            "actions": descriptions.describe_space(spaces.bare_action_spaces[agent], arrays),
            "actor": number,
        }
        for agent, number in zip(spaces.agents, policy.sharing.actor_of.tolist())
    ]
    for number, actor in enumerate(actors):
        arrays |= under(str(number), actor.snapshot())
    options = descriptions.describe_options(policy.memory.options, arrays)
    header = {"options": options, "agents": agents, "actors": [actor.kind for actor in actors]}
    write_arrays(path, header, arrays)


def load(run: str | os.PathLike[str], **code: Any) -> Policy:
    """Read a saved policy. Nothing is unpickled or imported.

    Args:
        run: A run folder, or a policy file.
        **code: `local`, `shared`, `share` or `neighbours` again, if it was made of Python
            functions, and `network` if the run had its own. A controller needs no `neighbours`.

    Returns:
        The policy, on the CPU.

    Example:
        >>> load(fsc_baselines.train("mabc", window=1, total_timesteps=1000).out).options["window"]
        1
    """
    path = Path(run) / POLICY_FILE if Path(run).is_dir() else Path(run)
    if not path.is_file():
        raise FileNotFoundError(f"no saved policy at {path}")
    header, arrays = read_arrays(path)
    given, network = bool(code), code.pop("network", None)
    try:
        agents = {descriptions.build_id(agent["id"]): agent for agent in header["agents"]}
        observations, actions = (
            {name: descriptions.build_space(agent[part], arrays) for name, agent in agents.items()}
            for part in ("observations", "actions")
        )
        described = migration.upgrade_options(header["options"], header["format"])
        options = descriptions.build_options(described, arrays, code)
        memory = JointMemory(observations, actions, options)
        owners, actors = {agent["actor"]: name for name, agent in agents.items()}, []
        for number, kind in enumerate(header["actors"]):
            own, owner = within(str(number), arrays), owners[number]
            own = migration.upgrade_actor(own, header["format"], memory, owner)
            actors.append(_build_actor(kind, memory, owner, own, network))
        return Policy(memory, {name: actors[agent["actor"]] for name, agent in agents.items()})
    except descriptions.MissingCodeError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        if given:
            raise ValueError(f"{path} does not fit the memory or network given: {error}") from error
        raise DamagedRunError(path, repr(error)) from error


def _build_actor(
    kind: str, memory: JointMemory, agent: Any, arrays: Snapshot, network: Any
) -> Actor:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("an array is not finite")
    if kind == TableActor.kind:
        return TableActor(memory.of(agent), **arrays)
    if kind != PerceptronActor.kind:
        raise ValueError(f"unknown kind of actor {kind!r}")
    if network is None and is_perceptron(arrays):
        return PerceptronActor(memory.of(agent), arrays)
    if importlib.util.find_spec("torch") is None:
        raise ModuleNotFoundError(
            "this policy has convolutions or a network of your own, so it needs torch, which the "
            "extra baselines installs. Tables and MLPs run without it",
            name="torch",
        )
    from fsc_baselines.networks.design import given_design
    from fsc_baselines.policies.neural import NeuralActor, stored_design

    actor = NeuralActor(
        memory.of(agent), stored_design(arrays, given_design(memory, agent, (), network))
    )
    actor.restore(arrays)
    return actor

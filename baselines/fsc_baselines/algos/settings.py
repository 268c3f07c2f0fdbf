"""The settings of training, declared once. This file needs no torch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import numpy as np

from fsc_baselines.algos.named_memories import check_memory_name
from fsc_wrappers.checks import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_positive,
)

Algorithm = Literal["trpo", "npg", "ppo", "tabular"]
CriticKind = Literal["local", "central"]

DEFAULT_CPU_SECONDS = 20.0
MOST_AGENTS_LISTED = 16  # whose returns a table or a report gives one by one
# Runs that differ in these alone are the same experiment.
INCIDENTAL = frozenset({"threads", "device", "checkpoint_seconds", "tensorboard"})


@dataclass(frozen=True, kw_only=True)
class Training:
    """How to learn. Each field is a keyword of `train`, and a flag of `fsc train`.

    Example:
        >>> Training(algo="npg", total_timesteps=1000).progress(steps=250, cpu_seconds=0.1)
        0.25
    """

    algo: Algorithm = "trpo"
    """TRPO, plain natural gradient or PPO on a network, or natural gradient on a table."""
    critic: CriticKind = "local"
    """A central critic also sees the environment's state(), or the team's information states."""
    memory: str = "window"
    """window keeps the windows, or the memories given. first, counts, outcomes, outcome-counts,
    means and strided add that summary beside the windows, and can be joined by +. learned fits a
    finite memory, gru fits a recurrent network, and auto races the ready-made ones."""
    memory_states: int | None = None
    """Make each learned memory, local and shared, one automaton of at most this many states."""
    memory_size: int | None = None
    """The registers of a learned memory (by default 16), or the units of a GRU (64)."""
    seed: int = 0
    """With total_timesteps and the same threads, one seed gives one result."""
    total_timesteps: int | None = None
    """Stop after this many joint steps."""
    cpu_seconds: float | None = None
    """Stop after this much CPU time (wall-clock time off the CPU). With no budget given, 20."""
    threads: int = 1
    """Threads for the networks."""
    device: str = "cpu"
    """The torch device for the networks."""
    num_envs: int | None = None
    """Copies stepped together. By default up to 256 of a batched simulator or 32 of any other,
    and fewer where agents are many or observations large."""
    batch_steps: int | None = None
    """Joint steps for each update. By default it grows with the steps taken so far."""
    gamma: float | None = None
    """A fixed discount. By default the objective has max(0.99, 1 - 0.1 / episode length), or an
    endless game's own, and a network's advantages use smaller ones while those do better."""
    gae_lambda: float | None = None
    """0 is one-step TD, 1 is Monte Carlo. By default it is chosen with the discount."""
    target_kl: float | None = None
    """The mean KL divergence allowed to an update; PPO stops at 1.5 times that. It falls to a
    tenth as the budget ends. By default 0.02, or 0.06 with Box actions."""
    step_size: float | None = None
    """A fixed step along the natural gradient, for npg and tabular."""
    entropy: float = 0.05
    """The entropy bonus of discrete actions, for advantages of unit spread. It fades to 0."""
    hidden: tuple[int, ...] | None = None
    """The widths of the hidden layers. By default 48, or 64 64 where there are Box inputs."""
    network: str | Callable[[Any], Any] | None = None
    """Your own network in place of ours: a function, or module:callable, from the wrapped
    observation space to a torch module that gives a batch of features."""
    separate: bool = False
    """Give each agent its own network. Otherwise agents that are alike share one."""
    cg_steps: int = 8
    """Conjugate-gradient steps for each update."""
    damping: float = 0.01
    """Added to the diagonal of the Fisher matrix."""
    learning_rate: float = 0.004
    """PPO's Adam step. It falls to a tenth as the budget ends."""
    epochs: int = 3
    """PPO's passes over each batch."""
    clip_range: float = 0.2
    """How far PPO's objective follows a probability ratio from 1."""
    critic_rate: float = 0.005
    """The critic's learning rate."""
    eval_episodes: int | None = None
    """Episodes for the final score. By default 20,000 of a small bundled game, else up to 200."""
    checkpoint_seconds: float = 10.0
    """Wall-clock time between checkpoints."""
    tensorboard: bool = False
    """Also log the metrics for TensorBoard, inside the run folder."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):  # which JSON cannot store
                object.__setattr__(self, name, value.item())
        check_choice("algo", self.algo, Algorithm)
        check_choice("critic", self.critic, CriticKind)
        check_memory_name(self.memory)
        for name, most in (("memory_states", 128), ("memory_size", 1024)):
            if (value := getattr(self, name)) is not None:
                check_count(name, value, least=1, most=most)
        check_count("seed", self.seed, least=0)
        for name in ("threads", "cg_steps", "epochs"):
            check_count(name, getattr(self, name), least=1)
        for name in ("total_timesteps", "num_envs", "batch_steps", "eval_episodes"):
            if (value := getattr(self, name)) is not None:
                check_count(name, value, least=1)
        if self.hidden is not None:
            if not isinstance(self.hidden, Iterable):
                raise TypeError(f"hidden must be a list of widths, got {self.hidden!r}")
            widths = tuple(self.hidden)
            check_count("the number of hidden layers", len(widths), least=1, most=16)
            for width in widths:
                check_count("a hidden width", width, least=1, most=4096)
            object.__setattr__(self, "hidden", tuple(map(int, widths)))
        for name in ("cpu_seconds", "step_size", "target_kl"):
            if (value := getattr(self, name)) is not None:
                check_positive(name, value)
        for name in ("critic_rate", "learning_rate", "clip_range"):
            check_positive(name, getattr(self, name))
        for name in ("entropy", "damping", "checkpoint_seconds"):
            check_number(name, getattr(self, name), least=0)
        for name in ("gamma", "gae_lambda"):
            if (value := getattr(self, name)) is not None:
                check_number(name, value, least=0, most=1)
        for name in ("separate", "tensorboard"):
            check_flag(name, getattr(self, name))
        if not isinstance(self.device, str):
            raise TypeError(f"device must be a name such as 'cuda', got {self.device!r}")
        if self.algo in ("trpo", "ppo") and self.step_size is not None:
            own = "target_kl" if self.algo == "trpo" else "learning_rate"
            raise ValueError(
                f"{self.algo} sizes its steps by {own}; step_size is for npg and tabular"
            )
        if not (self.network is None or isinstance(self.network, str) or callable(self.network)):
            raise TypeError(f"network must be a function or module:callable, got {self.network!r}")
        if hasattr(self.network, "state_dict") and not isinstance(self.network, type):
            raise TypeError(
                "network must build a new module for each actor and critic: pass a function of "
                "the observation space, such as lambda space: MyModule()"
            )
        if self.network is not None and self.hidden is not None:
            raise ValueError("hidden sizes our own network, so it does not go with network")
        if self.algo == "tabular" and self.memory == "gru":
            raise ValueError("a GRU's states are real numbers, which no table lists")
        if self.algo == "tabular" and (self.critic == "central" or self.network is not None):
            raise ValueError("critic='central' and network are for trpo, npg and ppo")

    def progress(self, steps: int, cpu_seconds: float) -> float:
        """The share of the budget that is spent; training stops at 1."""
        if self.total_timesteps is None:
            return cpu_seconds / (self.cpu_seconds or DEFAULT_CPU_SECONDS)
        return max(steps / self.total_timesteps, cpu_seconds / (self.cpu_seconds or math.inf))


class TrainingKeywords(TypedDict, total=False):
    """The fields of `Training` as keywords, for editors and type checkers."""

    algo: Algorithm
    critic: CriticKind
    memory: str
    memory_states: int | None
    memory_size: int | None
    seed: int
    total_timesteps: int | None
    cpu_seconds: float | None
    threads: int
    device: str
    num_envs: int | None
    batch_steps: int | None
    gamma: float | None
    gae_lambda: float | None
    target_kl: float | None
    step_size: float | None
    entropy: float
    hidden: tuple[int, ...] | None
    network: str | Callable[[Any], Any] | None
    separate: bool
    cg_steps: int
    damping: float
    learning_rate: float
    epochs: int
    clip_range: float
    critic_rate: float
    eval_episodes: int | None
    checkpoint_seconds: float
    tensorboard: bool

"""The settings of training, declared once. This file needs no torch."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np

from fsc_wrappers.checks import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_positive,
)

Algorithm = Literal["trpo", "npg", "tabular"]
MemoryKind = Literal["window", "learned"]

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
    """TRPO, plain natural gradient on the same network, or natural gradient on a table."""
    memory: MemoryKind = "window"
    """Keep the windows (or the memories given), or learn a finite automaton in their place."""
    memory_states: int = 8
    """The most states that each learned memory, local and shared, may have."""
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
    """Copies stepped together. By default up to 256 of a batched game, or 32 of any other."""
    batch_steps: int | None = None
    """Joint steps for each update. By default it grows with the steps taken so far."""
    gamma: float | None = None
    """The discount. By default max(0.99, 1 - 0.1 / episode length), or an endless game's own."""
    gae_lambda: float | None = None
    """0 is one-step TD, 1 is Monte Carlo. By default from 0.5 for short episodes to 0.9."""
    target_kl: float = 0.02
    """The mean KL divergence allowed to an update. It falls to a tenth as the budget ends."""
    step_size: float | None = None
    """A fixed step along the natural gradient, for npg and tabular."""
    entropy: float = 0.05
    """The first weight of the entropy bonus, against advantages of unit spread. It fades to 0."""
    hidden: tuple[int, ...] | None = None
    """The widths of the hidden layers. By default 48, or 64 64 where there are Box inputs."""
    separate: bool = False
    """Give each agent its own network. Otherwise agents that are alike share one."""
    cg_steps: int = 6
    """Conjugate-gradient steps for each update."""
    damping: float = 0.05
    """Added to the diagonal of the Fisher matrix."""
    critic_rate: float = 0.005
    """The critic's learning rate."""
    eval_episodes: int | None = None
    """Fresh episodes for the final score. By default 20,000 of a small batched game, else 200."""
    checkpoint_seconds: float = 10.0
    """Wall-clock time between checkpoints."""
    tensorboard: bool = False
    """Also log the metrics for TensorBoard, inside the run folder."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):  # which JSON cannot store
                object.__setattr__(self, name, value.item())
        check_choice("algo", self.algo, Algorithm)
        check_choice("memory", self.memory, MemoryKind)
        check_count("memory_states", self.memory_states, least=1, most=128)
        check_count("seed", self.seed, least=0)
        for name in ("threads", "cg_steps"):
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
        for name in ("cpu_seconds", "step_size"):
            if (value := getattr(self, name)) is not None:
                check_positive(name, value)
        for name in ("target_kl", "critic_rate"):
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
        if self.algo == "trpo" and self.step_size is not None:
            raise ValueError("trpo sizes its steps by target_kl; step_size is for npg and tabular")

    def progress(self, steps: int, cpu_seconds: float) -> float:
        """The share of the budget that is spent; training stops at 1."""
        if self.total_timesteps is None:
            return cpu_seconds / (self.cpu_seconds or DEFAULT_CPU_SECONDS)
        return max(steps / self.total_timesteps, cpu_seconds / (self.cpu_seconds or math.inf))


class TrainingKeywords(TypedDict, total=False):
    """The fields of `Training` as keywords, for editors and type checkers."""

    algo: Algorithm
    memory: MemoryKind
    memory_states: int
    seed: int
    total_timesteps: int | None
    cpu_seconds: float | None
    threads: int
    device: str
    num_envs: int | None
    batch_steps: int | None
    gamma: float | None
    gae_lambda: float | None
    target_kl: float
    step_size: float | None
    entropy: float
    hidden: tuple[int, ...] | None
    separate: bool
    cg_steps: int
    damping: float
    critic_rate: float
    eval_episodes: int | None
    checkpoint_seconds: float
    tensorboard: bool

"""`make_batched`, `make_vec` and `make_sb3`: many copies of `make(source)`."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Unpack, overload

import gymnasium
from gymnasium.vector import AutoresetMode
from pettingzoo import AECEnv

from fsc_wrappers.checks import check_choice, check_count, check_flag
from fsc_wrappers.envs.adapters import as_parallel
from fsc_wrappers.envs.gymnasium_agents import SOLE_AGENT
from fsc_wrappers.envs.libraries import simulator_of
from fsc_wrappers.envs.simulators import building
from fsc_wrappers.envs.simulators.base import agents_of
from fsc_wrappers.envs.sources import make_env, portable, resolve, takes_num_envs
from fsc_wrappers.extras import require
from fsc_wrappers.games.catalog import is_game, load_game
from fsc_wrappers.memory.joint import JointMemory
from fsc_wrappers.memory.options import Options
from fsc_wrappers.signatures import takes_fields
from fsc_wrappers.vector.batched_env import BatchedEnv
from fsc_wrappers.vector.batched_memory import BatchedMemory
from fsc_wrappers.vector.env_copies import EnvCopies
from fsc_wrappers.vector.game_copies import GameCopies
from fsc_wrappers.vector.gymnasium_front import GymnasiumCopies
from fsc_wrappers.vector.native_copies import NativeCopies, native_form
from fsc_wrappers.vector.parallel_front import ParallelVectorMemory
from fsc_wrappers.vector.turn_copies import TurnCopies
from fsc_wrappers.vector.worker_copies import WorkerCopies
from fsc_wrappers.wrappers.base import check_has_no_memory, memory_for
from fsc_wrappers.wrappers.dispatch import SourceKeywords, split_settings

VectorizationMode = Literal["sync", None]


@takes_fields(Options, keeps_rest=True)
def make_batched(
    source: Any,
    num_envs: int = 1,
    *,
    workers: int = 0,
    vectorization_mode: VectorizationMode = None,
    tensors_on: Any = None,
    **settings: Any,
) -> BatchedMemory:
    """Copies of an environment with their memory, as arrays: the form that learners step.

    Args:
        source: Whatever `make` takes. A bundled game, a problem file, JaxMARL, Jumanji and VMAS
            are stepped as one batch, in this process. In a turn-based game a step is one move.
        num_envs: The number of copies.
        workers: Processes to share the copies among. The results for a seed do not depend on it.
        vectorization_mode: "sync" steps a Gymnasium environment copy by copy, as workers do. By
            default its native vector form is used, if it has one.
        tensors_on: A torch device. With JaxMARL, Jumanji or VMAS, observations, memories and
            actions are then tensors there. Other sources keep NumPy's arrays.
        **settings: As for `make`.

    Returns:
        The copies, which must be reset first.

    >>> make_batched("matiger", 8, window=1).memory.information
    'window 1, observations shared (delay 1, window 1)'
    """
    if tensors_on is not None and building.is_vmas_source(resolve(source)):
        settings = {"device": tensors_on, **settings}
    copies = _batched(
        source, num_envs, workers, vectorization_mode, settings, may_restart_late=True
    )
    if tensors_on is not None and copies.env.visit(simulator_of, [0])[0]:
        copies.env.device = tensors_on
    return copies


def _batched(
    source: Any,
    num_envs: int,
    workers: int,
    vectorization_mode: VectorizationMode,
    settings: dict[str, Any],
    may_restart_late: bool,
) -> BatchedMemory:
    check_count("num_envs", num_envs, least=1)
    check_count("workers", workers, least=0)
    check_choice("vectorization_mode", vectorization_mode, VectorizationMode)
    given, env_kwargs = split_settings(settings)
    options = Options(**given)
    if is_game(source):
        render_mode = env_kwargs.pop("render_mode", None)
        game = load_game(source, **env_kwargs)
        options = options.resolved(game.shares_by_default)
        memory = JointMemory(game.observation_spaces, game.action_spaces, options)
        memory.check_copies(num_envs)
        return BatchedMemory(
            GameCopies(game, num_envs, memory.spaces.without_signals(), render_mode), memory
        )
    env_kwargs |= {"num_envs": num_envs} if takes_num_envs(source) else {}
    build = partial(make_env, portable(source) if workers else source, **env_kwargs)
    first = build()
    if not given:
        check_has_no_memory(first)
    if simulator_of(first):
        return _simulator_copies(first, num_envs, options, workers or vectorization_mode)
    takes_turns = isinstance(first, AECEnv) and not first.metadata.get("is_parallelizable")
    memory = memory_for(first if takes_turns else as_parallel(first, options.multi_agent), options)
    memory.check_copies(num_envs)
    spaces = memory.spaces if takes_turns else memory.spaces.without_signals()
    join = (
        partial(TurnCopies, memory=memory)
        if takes_turns
        else partial(EnvCopies, spaces=spaces, multi_agent=options.multi_agent)
    )
    if workers:
        first.close()
        shared = WorkerCopies(partial(_share, join, build), num_envs, spaces, workers)
        return BatchedMemory(shared, memory)
    # A function may have changed the environment that its `spec` describes.
    is_id = isinstance(source, str) and not callable(resolve(source))
    may_be_native = is_id and may_restart_late and memory.agents == [SOLE_AGENT]
    if (
        may_be_native
        and not vectorization_mode
        and (native := native_form(first, num_envs)) is not None
    ):
        first.close()
        return BatchedMemory(NativeCopies(native, spaces), memory)
    envs = [first, *(build() for _ in range(num_envs - 1))]
    return BatchedMemory(join(envs), memory)


def _share(
    join: Callable[[list[Any]], BatchedEnv], build: Callable[[], Any], count: int
) -> BatchedEnv:
    return join([build() for _ in range(count)])


def _simulator_copies(env: Any, num_envs: int, options: Options, one_by_one: Any) -> BatchedMemory:
    library = simulator_of(env)
    if one_by_one:
        raise ValueError(
            f"{library} steps all its copies as one batch, in this process. Leave out workers and "
            "vectorization_mode"
        )
    agents = agents_of(env, options.multi_agent)
    memory = JointMemory(agents.observation_spaces, agents.action_spaces, options)
    memory.check_copies(num_envs)
    name = "vmas_copies:VmasCopies" if library == "vmas" else "jax_copies:JaxCopies"
    copies = pkgutil.resolve_name(f"{__package__}.{name}")(
        agents, num_envs, memory.spaces.without_signals()
    )
    return BatchedMemory(copies, memory)


@overload
def make_vec(
    source: Any,
    num_envs: int = 1,
    *,
    workers: int = 0,
    autoreset_mode: AutoresetMode | str | None = None,
    vectorization_mode: VectorizationMode = None,
    **settings: Unpack[SourceKeywords],
) -> Any: ...
@overload
def make_vec(source: Any, num_envs: int = 1, **settings: Any) -> Any: ...
@takes_fields(Options, keeps_rest=True)
def make_vec(
    source: Any,
    num_envs: int = 1,
    *,
    workers: int = 0,
    autoreset_mode: AutoresetMode | str | None = None,
    vectorization_mode: VectorizationMode = None,
    **settings: Any,
) -> Any:
    """Copies of `make(source)` behind a vector API.

    Args:
        source: Whatever `make` takes.
        num_envs: The number of copies.
        workers: Processes to share the copies among. By default they all run in this one.
        autoreset_mode: When a single agent's copies restart. By default at the next step.
        vectorization_mode: "sync" steps a Gymnasium environment copy by copy. By default its
            native vector form is used, if it has one and copies restart at the next step.
        **settings: As for `make`.

    Returns:
        A Gymnasium `VectorEnv` for a Gymnasium source with one agent. Any other gives a
        `ParallelVectorMemory`, whose copies restart within the same step.

    >>> make_vec("matiger", num_envs=1024, window=2).reset(seed=0)[0]["0"].shape
    (1024, 33)
    >>> make_vec("CartPole-v1", num_envs=3, window=2).reset(seed=0)[0].shape
    (3, 16)
    """
    mode = None if autoreset_mode is None else AutoresetMode(autoreset_mode)
    copies = _batched(
        source,
        num_envs,
        workers,
        vectorization_mode,
        settings,
        mode in (None, AutoresetMode.NEXT_STEP),
    )
    if copies.memory.agents == [SOLE_AGENT] and copies.env.visit(_is_gymnasium, [0])[0]:
        return GymnasiumCopies(copies, mode or AutoresetMode.NEXT_STEP)
    if mode not in (None, AutoresetMode.SAME_STEP):
        raise ValueError(f"copies of a game of agents restart in the same step, not in {mode}")
    return ParallelVectorMemory(copies)


def _is_gymnasium(env: Any) -> bool:
    return isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv)


@overload
def make_sb3(
    source: Any,
    num_envs: int = 1,
    *,
    workers: int = 0,
    pad_absent: bool = False,
    **settings: Unpack[SourceKeywords],
) -> Any: ...
@overload
def make_sb3(source: Any, num_envs: int = 1, **settings: Any) -> Any: ...
@takes_fields(Options, keeps_rest=True)
def make_sb3(
    source: Any, num_envs: int = 1, *, workers: int = 0, pad_absent: bool = False, **settings: Any
) -> Any:
    """Copies of `make(source)` for Stable-Baselines3.

    Args:
        source: Whatever `make` takes. Its agents must have the same spaces.
        num_envs: The number of copies.
        workers: Processes to share the copies among. By default they all run in this one.
        pad_absent: Fill the row of an agent that leaves early or joins late, and not refuse it.
        **settings: As for `make`.

    Returns:
        A `VecEnv` in which row `copy * agents + agent` is one agent of one copy.

    >>> make_sb3("matiger", num_envs=4, window=2).reset().shape
    (8, 33)
    """
    check_flag("pad_absent", pad_absent)
    require("stable_baselines3", extra="sb3")
    from fsc_wrappers.vector.sb3_front import SB3Memory

    copies = _batched(source, num_envs, workers, None, settings, may_restart_late=False)
    try:
        return SB3Memory(copies, pad_absent=pad_absent)
    except BaseException:
        copies.close()
        raise

"""What the wrappers share: building a team, looking inside wrappers, and who is playing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fsc_wrappers.memory.options import Options
from fsc_wrappers.memory.team import Team

SOLE_AGENT = "agent"

NOT_RUNNING = (
    "no episode is running: call reset() first. If the environment resets itself inside step(), "
    "put the memory inside that wrapper, so that no history crosses from one episode to the next"
)


def team_for(env: Any, options: Options, *, apart: bool = False) -> Team:
    """The memories of a PettingZoo environment's agents."""
    if not hasattr(env, "possible_agents"):
        raise TypeError(f"{env} has no possible_agents, so the size of a memory is not known")
    for layer in layers(env):
        # These hide the end of an episode, so nothing outside them could clear a history.
        if type(layer).__name__ in ("MultiEpisodeEnv", "MultiEpisodeParallelEnv"):
            raise ValueError(
                f"{type(layer).__name__} resets the environment inside step(), so history would "
                "cross episodes. Add the memory first, and that wrapper outside it"
            )
    observation_spaces = {agent: env.observation_space(agent) for agent in env.possible_agents}
    action_spaces = {agent: env.action_space(agent) for agent in env.possible_agents}
    return Team(observation_spaces, action_spaces, options, apart=apart)


def layers(env: Any) -> Iterator[Any]:
    """An environment and those inside it, outermost first."""
    while env is not None:
        yield env
        inner = getattr(env, "__dict__", {})
        env = inner.get("env", inner.get("aec_env"))


def inside(env: Any, kinds: Sequence[type]) -> Any:
    """The outermost layer that is not exactly one of `kinds`."""
    return next(layer for layer in layers(env) if type(layer) not in kinds)


def still_playing(
    env: Any,
    observations: Mapping[Any, Any],
    terminations: Mapping[Any, bool],
    truncations: Mapping[Any, bool],
) -> list[Any]:
    """The agents that have seen an observation and must now act on it."""
    return [
        agent
        for agent in env.agents
        if agent in observations and not (terminations.get(agent) or truncations.get(agent))
    ]

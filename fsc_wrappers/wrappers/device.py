"""The memory of a batched simulator's agents, in the simulator's own arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fsc_wrappers.envs.simulators.base import Agents
from fsc_wrappers.memory.joint import JointMemory, JointState
from fsc_wrappers.memory.options import Message, Options
from fsc_wrappers.spaces.agents import ByAgent
from fsc_wrappers.spaces.arrays import broadcast
from fsc_wrappers.spaces.namespaces import Array, namespace
from fsc_wrappers.spaces.stacking import (
    Batch,
    stack_actions,
    stack_observations,
    stack_scalars,
    unstack,
)
from fsc_wrappers.wrappers.base import MemoryWrapper

_ADVICE = {
    "JAX": "Write it with jax.numpy, with no `if` on a value and no write in place",
    "torch": "Write it with torch's functions",
}


class DeviceMemory(MemoryWrapper):
    """Pure functions from dicts by agent, whose arrays have the axes `batch`, to a `JointState`."""

    def _attach(self, agents: Agents, options: Options, grouped: bool = True) -> ByAgent:
        """Build the memory, and return each agent's wrapped observation space."""
        spaces = agents.observation_spaces, agents.action_spaces
        return self._use(JointMemory(*spaces, options, grouped=grouped))

    def _begin(
        self, observations: ByAgent, batch: Batch, seeds: Any, after: JointState | None = None
    ) -> JointState:
        first = stack_observations(self.memory.spaces, observations, batch)
        return self.memory.initial(first, seeds, after)

    def _links(self, inner: Any, batch: Batch, example: Array) -> Array | None:
        """Who hears whom in the simulator or state `inner`, in the library of `example`."""
        if self.memory.read_links is None:
            return None
        links = self.memory.read_links(inner, batch)
        return namespace(example).asarray(links.copy()) if isinstance(links, np.ndarray) else links

    def _advance(
        self,
        state: JointState,
        actions: ByAgent,
        observations: ByAgent,
        rewards: ByAgent,
        batch: Batch,
        acted: Array | None,
        links: Array | None,
    ) -> tuple[JointState, ByAgent]:
        """The state after a step, and what each agent is paid for it."""
        spaces, (rewards, paid) = self.memory.spaces, self._pay(rewards, batch)
        played = stack_actions(spaces, actions, batch)
        seen = stack_observations(spaces, observations, batch)
        return self.memory.update(state, played, seen, paid, acted, links), rewards

    def _pay(self, rewards: ByAgent, batch: Batch) -> tuple[ByAgent, Array | None]:
        """What is paid for `rewards`: by agent, and as one array if the memory needs that."""
        if not self._needs_rewards:
            return rewards, None
        paid = self.memory.pay(stack_scalars(self.memory.spaces, rewards, batch, "float32"))
        if self.memory.options.reward != "individual":
            each = enumerate(rewards.items())
            rewards = {agent: paid[..., at].reshape(own.shape) for at, (agent, own) in each}
        return rewards, paid

    def _restart(
        self, state: JointState, ended: Array, observations: ByAgent, batch: Batch
    ) -> JointState:
        first = stack_observations(self.memory.spaces, observations, batch)
        return self.memory.restart(state, ended, first)

    def _encode(self, state: JointState) -> list[Any]:
        return [encoding.encode(own) for encoding, own in zip(self.encodings, state.groups)]

    def _observations(self, state: JointState, batch: Batch) -> ByAgent:
        return unstack(self.memory.spaces, self._encode(state), batch)

    def _rehearse(self, library: str, run: Callable[[Callable[[Array], Any]], object]) -> None:
        """Take one step on stand-in values, so that what cannot run on `library` is refused now.

        `run` calls its argument on any array of that library.
        """
        options = self.memory.options
        own = [x for x in ("local", "shared") if getattr(options, x) is not None]
        own += ["share"] if isinstance(options.share, Message) else []
        try:
            run(self._trial_step)
        except Exception as error:
            if not own or (isinstance(error, ValueError) and "64-bit" in str(error)):
                raise
            raise TypeError(
                f"the function given as {' or '.join(own)} cannot run on {library}'s arrays "
                f"({type(error).__name__}: {str(error).partition(chr(10))[0]}). "
                f"{_ADVICE[library]}, or use make_vec, whose memories get NumPy arrays"
            ) from error

    def _trial_step(self, example: Array) -> Any:
        xp, memory = namespace(example), self.memory

        def stand_ins(name: str) -> list[Any]:
            shapes = [((2, len(x.agents)), getattr(x.spaces, name)) for x in memory.spaces.groups]
            # Under JAX, only what is computed from `example` is sure to be traced.
            each = [broadcast(constants, shape, example) for shape, constants in shapes]
            return [tuple([xp.where(example == example, x, x) for x in own]) for own in each]

        observations, actions = stand_ins("absent_observation"), stand_ins("absent_action")
        rewards = xp.zeros((2, len(memory.agents)), "float32")
        state = memory.initial(observations, [0, 0])
        links = xp.zeros((2, *[len(memory.agents)] * 2), bool) if memory.read_links else None
        return self._encode(memory.update(state, actions, observations, rewards, None, links))

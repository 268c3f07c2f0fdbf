"""One agent of a policy, with its own memory, an inbox and an outbox."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fsc_wrappers import JointMemory
from fsc_wrappers.extras import require
from fsc_wrappers.spaces import Arrays, RecordSpec, mask_in

if TYPE_CHECKING:
    from fsc_baselines.policies.policy import Actor


class Controller:
    """Runs one agent alone: it needs no environment, and no other agent's state.

    `Policy.controller` builds one.

    Args:
        memory: The memory of all the agents, which says what each one sends and who may hear it.
        agent: The agent to run.
        actor: Its actor.
        rng: The stream that actions are sampled from.

    Example:
        >>> policy = fsc_baselines.load(fsc_baselines.train("mabc", total_timesteps=1000).out)
        >>> robot = policy.controller("0")
        >>> action, message = robot.step(1)
        >>> message
        {'observation': 1}
        >>> action, message = robot.step(0, {"1": {"observation": 1}})
    """

    def __init__(
        self, memory: JointMemory, agent: Hashable, actor: Actor, rng: np.random.Generator
    ) -> None:
        self.joint = memory
        self.position = memory.spaces.position(agent)
        self.agent = memory.agents[self.position]
        self.memory = memory.of(agent)
        self.actor = actor
        self._rng = rng
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        """Forget everything, for a new episode. A `seed` restarts the stream of sampled actions."""
        if seed is not None:
            self._rng = np.random.default_rng([seed, 6, self.position])
        self._state: Any = None
        self._action: Arrays = ()
        self._sent: list[Arrays] = []  # its last messages, which a memory may hear late

    def step(
        self,
        observation: Any,
        inbox: Mapping[Any, Any] | None = None,
        *,
        greedy: bool = False,
        mask: Any = None,
        reward: float | None = None,
    ) -> tuple[Any, Any]:
        """Take in one step, and act. A step that raises leaves the memory as it was.

        Args:
            observation: The bare environment's observation for this agent.
            inbox: The messages that arrive at this step, by sender. A sender that is left out, or
                whose message is None, counts as lost. One that the agent may not hear is passed
                over. With `max_neighbours` and changing neighbours, the first ones fill the slots.
            greedy: Take the likeliest action. Otherwise it is sampled.
            mask: The action mask, unless it is in the observation.
            reward: What the last action earned. It is needed only if rewards are remembered.

        Returns:
            The action for the bare environment, and the message to send: plain data that JSON can
            carry, or None if agents send nothing.
        """
        memory, owners, options = self.memory, [self.agent], self.joint.options
        own = memory.spaces
        seen, arrived = own.read([observation], owners), self._read(inbox)
        mask = mask_in(observation) if mask is None and own.mask else mask
        flags = None if mask is None or not own.masks.width else own.read_masks([mask], owners)
        if flags is not None:
            own.masks.check(flags, owners)
        if self._state is None:
            state = memory.initial(seen, np.array([self.position]))
        elif options.remember_rewards and reward is None:
            raise ValueError("this policy remembers its rewards: pass the last one as reward=")
        else:
            paid = np.array(reward or 0.0, float).reshape(1)
            state = memory.update(self._state, self._action, seen, self._inbox(arrived), paid)
        states = memory.information_state(state)
        action = self.actor.act(states, flags, None if greedy else self._rng)
        sent = memory.send(state, action) if options.sends else ()
        self._state, self._action = state, action
        self._sent = [*self._sent, sent][-(options.delay or 1) :]
        (played,) = own.signals.bare.write_each(own.signals.split(action)[0])
        return played, _plain(memory.recorder.message.write(sent)) if sent else None

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write one step of this controller, with its memory, as an ONNX model.

        Args:
            path: The file. docs/deploying.md describes the model's inputs and outputs.
        """
        require("fsc_baselines.policies.onnx_export", extra="onnx").export(self, path)

    def _read(self, inbox: Any) -> dict[int, Arrays]:
        """Check an inbox, and give its records by the positions of their senders."""
        if not isinstance(inbox, Mapping | None):
            raise TypeError(f"the inbox must map senders to their messages, got {inbox!r}")
        arrived = {}
        for sender, message in (inbox or {}).items():
            try:
                position = self.joint.spaces.position(sender)
            except ValueError as error:
                raise ValueError(f"the inbox names the {error}") from None
            if message is not None:
                spec: RecordSpec = self.joint.of(sender).recorder.message
                try:
                    arrived[position] = spec.read(message)
                except ValueError as error:
                    raise ValueError(f"the inbox's message from {sender!r}: {error}") from None
        arrived.pop(self.position, None)
        return arrived

    def _inbox(self, arrived: dict[int, Arrays]) -> Arrays:
        if not self.memory.inbox:
            return ()
        channel, count = self.joint.channel, len(self.joint.agents)
        links = None
        if channel.takes_lists:
            links = np.broadcast_to([*arrived, -1], (count, len(arrived) + 1))
        elif self.joint.topology.is_dynamic:
            links = np.ones((count, count), bool)
        if len(self._sent) == self.joint.options.delay:
            arrived = {**arrived, self.position: self._sent[0]}
        plan = channel.plan
        by_kind = [
            tuple([np.tile(x, (len(senders), 1)) for x in spec.blank])
            for spec, senders in zip(plan.specs, plan.by_kind)
        ]
        for sender, record in arrived.items():
            for array, value in zip(by_kind[plan.kind[sender]], record):
                array[plan.row[sender]] = value
        return channel.inbox(self.position, by_kind, links)


def _plain(nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: _plain(part) for key, part in nest.items()}
    return [*map(_plain, nest)] if isinstance(nest, tuple) else np.asarray(nest).tolist()

"""Every agent's memory, joined by a channel: the one definition that everything runs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fsc_wrappers.channel.channel import Channel, Queue
from fsc_wrappers.channel.slots import Listener
from fsc_wrappers.channel.topology import Topology
from fsc_wrappers.checks import check_count
from fsc_wrappers.memory.agent import AgentMemory, AgentState, identity_of, restart
from fsc_wrappers.memory.base import Memory
from fsc_wrappers.memory.options import Options, listed
from fsc_wrappers.memory.recorder import Recorder
from fsc_wrappers.memory.recurrent import Recurrent
from fsc_wrappers.memory.summaries import ReadyMade, Window
from fsc_wrappers.spaces.agents import JointSpaces, Spaces
from fsc_wrappers.spaces.arrays import Arrays, select
from fsc_wrappers.spaces.namespaces import Array, namespace

MAX_NUMBERS = 2**28  # in one step's observations, over all agents: 1 GiB of float32
MAX_BATCH = 2**30  # and over all copies


class JointState(NamedTuple):
    """Everything that the agents remember. It is never changed in place, and is a JAX pytree.

    Args:
        groups: For each group of agents, its observation, local and shared state, clock and
            identity. Each is a tuple of arrays of shape (*batch, agents of the group, width).
        queue: The inboxes that are on their way, soonest first. It holds `delay - 1` steps.

    >>> import fsc_wrappers as fsc
    >>> state = fsc.make("mabc", delay=3).memory.initial([(np.ones((5, 2, 1), int),)])
    >>> state.groups[0].observation[0].shape, len(state.queue)
    ((5, 2, 1), 2)
    """

    groups: list[AgentState]
    queue: Queue


class JointMemory:
    """Steps the information states of every agent, in one copy of an environment or in many.

    Agents with the same spaces, memories and slots form a group, which `spaces.groups` lists and
    one `AgentMemory` of `groups` steps. Observations and actions are lists with an item for each
    group: arrays of shape (*batch, agents of the group, width), as its `Codec`s make them. They
    may be NumPy's, torch's or JAX's. Shapes are fixed, and no step branches on a value.

    Args:
        observation_spaces: The space of each agent, in the order of `possible_agents`.
        action_spaces: Likewise.
        options: What is remembered and heard.
        grouped: If False, every agent is a group of its own. The information states are the same.

    >>> from gymnasium.spaces import Discrete
    >>> each = {"a": Discrete(3), "b": Discrete(3)}
    >>> memory = JointMemory(each, each, Options(window=1, share="actions", agent_id=False))
    >>> state = memory.initial([(np.array([[0], [1]]),)])
    >>> state = memory.update(state, [(np.array([[2], [0]]),)], [(np.array([[1], [1]]),)])
    >>> np.concatenate(memory.information_states(state)[0], axis=-1)  # y, own y and u, other's u
    array([[1, 0, 2, 0],
           [1, 1, 0, 2]])
    """

    def __init__(
        self,
        observation_spaces: Spaces,
        action_spaces: Spaces,
        options: Options,
        *,
        grouped: bool = True,
    ) -> None:
        self.spaces = spaces = JointSpaces(observation_spaces, action_spaces)
        self.agents = agents = spaces.agents
        self.options = options = options.resolved()
        self.topology = Topology(spaces, options.teams, options.neighbours)
        recorders = {x.spaces: Recorder(x.spaces, options, x.agents[0]) for x in spaces.groups}
        local = self._for_each("local", Window(options.window))
        shared = self._for_each("shared", Window(options.shared_length))
        listeners = list(map(_listener, shared, spaces.of_agent))
        alike = list(zip(spaces.of_agent, map(identity_of, local), map(identity_of, shared)))
        self.channel = Channel(
            self.topology,
            [recorders[own].message for own in spaces.of_agent],
            listeners,
            keys=alike if grouped else agents,
            delay=options.delay or 1,
            pool=options.pool or "none",
        )
        spaces.regroup(self.channel.groups)
        self.groups = [
            AgentMemory(
                recorders[spaces.of_agent[first]], inbox, options, local[first], shared[first],
                len(agents), agents[first],
            )
            for (first, *_), inbox in zip(self.channel.groups, self.channel.slots)
        ]  # fmt: skip
        self._identities = [group.positions[:, None] for group in spaces.groups]
        self._nothing: list[Any] = [None] * len(self.groups)
        self._numbers = self._count_numbers()
        self._last_initial: tuple[Any, JointState] | None = None

    def _for_each(self, option: str, default: Window) -> list[list[Memory | Window]]:
        given = getattr(self.options, option)
        if not isinstance(given, Mapping):
            return [listed(default if given is None else given)] * len(self.agents)
        try:
            by_position = {self.spaces.position(agent): x for agent, x in given.items()}
        except ValueError as error:
            raise ValueError(f"{option} names the {error}") from None
        each = map(by_position.get, range(len(self.agents)))
        return [listed(default if own is None else own) for own in each]

    def _count_numbers(self) -> int:
        """The numbers held for one copy, which are refused past the limit before any is made."""
        options, total = self.options, 0
        for group, memory in zip(self.spaces.groups, self.groups):
            width = memory.layout.flat_width if options.encoding == "flat" else memory.layout.width
            queued = ((options.delay or 1) - 1) * sum(x.spec.width * x.size for x in memory.inbox)
            total += len(group.agents) * (width + queued)
            if total > MAX_NUMBERS:
                raise ValueError(
                    f"agent {group.agents[0]!r} would have an observation of {width:,} numbers, "
                    f"which takes one step of all {len(self.agents):,} agents past the limit of "
                    f"{MAX_NUMBERS:,}. Shorten the windows or the delay, or use neighbours or pool"
                )
        return total

    def check_copies(self, copies: int) -> None:
        """Refuse a number of `copies` whose observations would not fit in memory."""
        check_count("num_envs", copies, least=1)
        if copies * self._numbers > MAX_BATCH:
            raise ValueError(
                f"{copies:,} copies of {self._numbers:,} numbers each are past the limit of "
                f"{MAX_BATCH:,} in one step; at most {MAX_BATCH // self._numbers:,} copies fit"
            )

    @property
    def information(self) -> str:
        """Who remembers and hears what, in words."""
        return self.options.summary(len(self.agents))

    def of(self, agent: Hashable) -> AgentMemory:
        """The memory of `agent`."""
        return self.groups[self.spaces.group_numbers[self.spaces.position(agent)]]

    def initial(self, observations: Sequence[Arrays]) -> JointState:
        """The state at the first `observations`."""
        example = observations[0][0]
        key = example.shape if isinstance(example, np.ndarray) else None
        if key is None or self._last_initial is None or self._last_initial[0] != key:
            groups = list(map(AgentMemory.initial, self.groups, observations, self._identities))
            state = JointState(groups, self.channel.initial(example))
            if key is None:
                return state
            self._last_initial = key, state  # NumPy is slow to broadcast
        groups, queue = self._last_initial[1]
        return JointState([AgentState(x, *old[1:]) for x, old in zip(observations, groups)], queue)

    def update(
        self,
        state: JointState,
        actions: Sequence[Arrays],
        observations: Sequence[Arrays],
        rewards: Array | None = None,
        acted: Array | None = None,
        links: Array | None = None,
    ) -> JointState:
        """The state after one step.

        Args:
            state: The state in which the agents acted.
            actions: What they did.
            observations: What they then observed.
            rewards: Shape (*batch, agents). They are needed only if they are remembered.
            acted: Shape (*batch, agents). Nothing is recorded or sent where it is False. None is
                all True.
            links: Shape (*batch, listener, sender). This step's messages arrive only where it is
                True. None is all True.
        """
        states, queue = state
        each = self._nothing if acted is None else self._by_group(acted)
        paid = self._by_group(rewards) if self.options.remember_rewards else self._nothing
        inboxes = self._nothing
        if not self.channel.is_silent:
            sent = list(map(AgentMemory.send, self.groups, states, actions, each))
            inboxes, queue = self.channel.deliver(queue, sent, links)
        moved = map(
            AgentMemory.update, self.groups, states, actions, observations, inboxes, paid, each
        )
        return JointState([*moved], queue)

    def _by_group(self, values: Array | None) -> list[Array | None]:
        if values is None or len(self.groups) == 1:
            return [values] * len(self.groups)
        xp = namespace(values)
        return [xp.take(values, xp.asarray(x.positions), -1) for x in self.spaces.groups]

    def restart(
        self, state: JointState, ended: Array, observations: Sequence[Arrays]
    ) -> JointState:
        """Begin new episodes in some copies.

        Args:
            state: The state of every copy.
            ended: Shape (*batch,). The copies that forget everything.
            observations: Their first observations. The other copies' rows are not read.
        """
        fresh, ended = self.initial(observations), ended[..., None]
        groups = [restart(ended, new, old) for new, old in zip(fresh.groups, state.groups)]
        queue = tuple(
            [select(ended, new, old) for new, old in zip(*pair)]
            for pair in zip(fresh.queue, state.queue)
        )
        return JointState(groups, queue)

    def pay(self, rewards: Array, rewarded: Array | None = None) -> Array:
        """What each agent is paid under the `reward` option.

        Args:
            rewards: The environment's, of shape (*batch, agents).
            rewarded: Likewise: who got one, and so counts in a mean. None is all True.
        """
        if self.options.reward == "individual":
            return rewards
        return self.topology.team_rewards(rewards, rewarded, mean=self.options.reward == "mean")

    def information_states(self, state: JointState) -> list[Arrays]:
        """For each group, the arrays of its `layout`: (*batch, agents of the group, width)."""
        return list(map(AgentMemory.information_state, self.groups, state.groups))

    def describe(self, agent: Hashable, information_state: Arrays) -> dict[str, Any]:
        """One information state of `agent`, in NumPy arrays with no batch axis, as its parts."""
        memory, names = self.of(agent), list[Any]()
        parts = self.channel.plan.senders(self.spaces.position(agent)) if memory.inbox else []
        for senders, slots in zip(parts, memory.inbox):
            named = [self.agents[sender] for sender in senders]
            if self.options.pool != "none" and named:
                number = 1 + len(names) - names.count(None)
                named = ["pooled" if number == 1 else f"pooled {number}"]
            names += named + [None] * (slots.size - len(named))
        return memory.layout.describe(information_state, names, self.agents)


def _listener(memories: list[Memory | Window], spaces: Hashable) -> Listener | None:
    """How an agent with these shared memories reads its messages."""
    if all(isinstance(x, Window) and not x.length for x in memories):
        return None
    is_padded = all(isinstance(x, ReadyMade | Recurrent) for x in memories)
    return Listener(spaces if is_padded else None, memories[0].hears_self)

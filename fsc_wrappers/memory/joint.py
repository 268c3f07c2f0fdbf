"""Every agent's memory, joined by a channel: the one definition that everything runs."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fsc_wrappers.channel.channel import Channel, Queue
from fsc_wrappers.channel.links import LinkReader
from fsc_wrappers.channel.loss import as_seeds, first_key, next_key
from fsc_wrappers.channel.slots import Listener
from fsc_wrappers.channel.topology import Topology
from fsc_wrappers.checks import check_count
from fsc_wrappers.memory.agent import AgentMemory, AgentState, identity_of, restart
from fsc_wrappers.memory.base import Memory
from fsc_wrappers.memory.options import DEFAULT_WINDOW, Options, listed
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
        key: With `drop`, what decides the next losses: int32, of shape (*batch, 1).

    >>> import fsc_wrappers as fsc
    >>> state = fsc.make("mabc", delay=3).memory.initial([(np.ones((5, 2, 1), int),)])
    >>> state.groups[0].observation[0].shape, len(state.queue)
    ((5, 2, 1), 2)
    """

    groups: list[AgentState]
    queue: Queue
    key: Array | None = None


class JointMemory:
    """Steps the information states of every agent, in one copy of an environment or in many.

    Agents with the same spaces, memories and slots form a group, which `spaces.groups` lists and
    one `AgentMemory` of `groups` steps. Observations and actions are lists with an item for each
    group: arrays of shape (*batch, agents of the group, width), as its `Codec`s make them. They
    may be NumPy's, torch's or JAX's. Shapes are fixed, and no step branches on a value.

    Where neighbours change at each step, `read_links(env)` gives that step's `links`. Otherwise
    `read_links` is None.

    Args:
        observation_spaces: The space of each agent, in the order of `possible_agents`.
        action_spaces: Likewise, without the signal that `spaces.action_spaces` may add.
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
        self.options = options = options.resolved()
        self.spaces = spaces = JointSpaces(observation_spaces, action_spaces, options.signals or 0)
        self.agents = agents = spaces.agents
        self.topology = Topology(spaces, options.teams, options.neighbours, options.max_neighbours)
        recorders = {x.spaces: Recorder(x.spaces, options, x.agents[0]) for x in spaces.groups}
        windows = self._for_each("window", [DEFAULT_WINDOW] * len(agents))
        heard = windows if options.shared_window is None else [options.shared_window] * len(agents)
        made = {length: Window(length) for length in {0, *windows, *heard}}
        local = list(map(listed, self._for_each("local", [made[x] for x in windows])))
        defaults = [made[length * options.sends] for length in heard]
        shared = list(map(listed, self._for_each("shared", defaults)))
        listeners = list(map(_listener, shared, spaces.of_agent))
        alike = list(zip(spaces.of_agent, map(identity_of, local), map(identity_of, shared)))
        self.channel = Channel(
            self.topology,
            [recorders[own].message for own in spaces.of_agent],
            listeners,
            keys=alike if grouped else agents,
            delay=options.delay or 1,
            pool=options.pool or "none",
            drop=options.drop or 0.0,
        )
        self.is_lossy = bool(options.drop) and not self.channel.is_silent
        self.read_links: LinkReader | None = None
        if self.topology.is_dynamic and not self.channel.is_silent:
            lists = self.channel.takes_lists
            self.read_links = LinkReader(options.neighbours, agents, self.topology, lists)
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

    def _for_each(self, option: str, defaults: list[Any]) -> list[Any]:
        """Each agent's value of an option that may be a mapping, or its own of `defaults`."""
        given = getattr(self.options, option)
        if not isinstance(given, Mapping):
            return defaults if given is None else [given] * len(defaults)
        try:
            by_position = {self.spaces.position(agent): x for agent, x in given.items()}
        except ValueError as error:
            raise ValueError(f"{option} names the {error}") from None
        each = zip(map(by_position.get, range(len(defaults))), defaults)
        return [default if own is None else own for own, default in each]

    def with_options(self, options: Options) -> JointMemory:
        """Another memory for the same agents and spaces."""
        return JointMemory(self.spaces.observation_spaces, self.spaces.bare_action_spaces, options)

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

    @cached_property
    def bits(self) -> float:
        """The bits that an agent sends in a step, or the most that any does; 0 if none is heard."""
        kinds = {kind for parts in self.channel.plan.parts for kind, _ in parts}
        return max((self.channel.plan.specs[kind].bits for kind in kinds), default=0.0)

    def of(self, agent: Hashable) -> AgentMemory:
        """The memory of `agent`."""
        return self.groups[self.spaces.group_numbers[self.spaces.position(agent)]]

    def initial(
        self,
        observations: Sequence[Arrays],
        seeds: Array | Sequence[int | None] | None = None,
        after: JointState | None = None,
    ) -> JointState:
        """The state at the first observations.

        Args:
            observations: For each group, arrays of shape (*batch, agents of the group, width).
            seeds: With `drop`, they seed each copy's losses: integers of shape (*batch,), or a
                list with one for each copy.
            after: Without `seeds`, the state whose random stream goes on. With neither, the
                losses are unseeded, which JAX does not allow.
        """
        example = observations[0][0]
        key = self._key(example, seeds, after) if self.is_lossy else None
        shape = example.shape if isinstance(example, np.ndarray) else None
        if shape is None or self._last_initial is None or self._last_initial[0] != shape:
            groups = list(map(AgentMemory.initial, self.groups, observations, self._identities))
            state = JointState(groups, self.channel.initial(example), key)
            if shape is None:
                return state
            self._last_initial = shape, state  # NumPy is slow to broadcast
        groups, queue, _ = self._last_initial[1]
        groups = [AgentState(x, *old[1:]) for x, old in zip(observations, groups)]
        return JointState(groups, queue, key)

    def _key(self, example: Array, seeds: Any, after: JointState | None) -> Array:
        xp, batch = namespace(example), tuple(example.shape[:-2])
        if seeds is None or (isinstance(seeds, Sequence) and set(seeds) == {None}):
            if after is not None and after.key is not None:
                return after.key
            if hasattr(example, "at"):  # a draw made now would be compiled in as a constant
                raise ValueError("with drop, initial() needs seeds for JAX's arrays")
            seeds = [None] * math.prod(batch)
        if isinstance(seeds, Sequence):
            seeds = xp.asarray(as_seeds(seeds).reshape(batch))
        return first_key(seeds)

    def update(
        self,
        state: JointState,
        actions: Sequence[Arrays],
        observations: Sequence[Arrays],
        rewards: Array | None = None,
        acted: Array | None = None,
        links: Array | None = None,
        sends: Array | None = None,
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
                True. None is all True. `Channel.deliver` describes another form.
            sends: Shape (*batch, agents). Those who send, if not all who acted do.
        """
        states, queue, key = state
        each = self._nothing if acted is None else self._by_group(acted)
        paid = self._by_group(rewards) if self.options.remember_rewards else self._nothing
        inboxes = self._nothing
        if not self.channel.is_silent:
            senders = each if sends is None else self._by_group(sends)
            sent = list(map(AgentMemory.send, self.groups, states, actions, senders))
            inboxes, queue, key = self.deliver(state, sent, links)
        moved = map(
            AgentMemory.update, self.groups, states, actions, observations, inboxes, paid, each
        )
        return JointState([*moved], queue, key)

    def deliver(
        self, state: JointState, messages: Sequence[Arrays], links: Array | None
    ) -> tuple[list[Arrays], Queue, Array | None]:
        """`Channel.deliver` in `state`: the inboxes, the next queue and the next key."""
        inboxes, queue = self.channel.deliver(state.queue, messages, links, state.key)
        return inboxes, queue, None if state.key is None else next_key(state.key)

    def _by_group(self, values: Array | None) -> list[Array | None]:
        if values is None or len(self.groups) == 1:
            return [values] * len(self.groups)
        xp = namespace(values)
        return [xp.take(values, xp.asarray(x.positions), -1) for x in self.spaces.groups]

    def restart(
        self, state: JointState, ended: Array, observations: Sequence[Arrays], seeds: Any = None
    ) -> JointState:
        """Begin new episodes in some copies.

        Args:
            state: The state of every copy.
            ended: Shape (*batch,). The copies that forget everything.
            observations: Their first observations. The other copies' rows are not read.
            seeds: As for `initial`, and likewise. By default each copy's stream of losses goes on.
        """
        fresh, ended = self.initial(observations, seeds, state), ended[..., None]
        groups = [restart(ended, new, old) for new, old in zip(fresh.groups, state.groups)]
        queue = tuple(
            [select(ended, new, old) for new, old in zip(*pair)]
            for pair in zip(fresh.queue, state.queue)
        )
        key = (
            state.key
            if seeds is None or state.key is None
            else namespace(ended).where(ended, fresh.key, state.key)
        )
        return JointState(groups, queue, key)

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
            if self.channel.takes_lists and self.options.pool == "none":  # any sender's slots
                first = len(names) - names.count(agent)
                named += range(first, first + slots.size - len(named))
            if self.options.pool != "none" and (named or self.channel.takes_lists):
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

"""A second implementation of Algorithm 1: every joint state listed, in SciPy sparse matrices.

It has its own windows and shares no code with the solver. A joint state is the hidden state, the
joint observation and a history: the last joint observations and actions as the digits of a number,
with the clock on top. The transition matrix is kept as two factors, since for MATiger with window
2 their product would have five billion entries.
"""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve


class ScipyChain:
    def __init__(self, game, window, share, horizon, discount, clock=1):
        tables = self.tables = game.tables
        self.window, self.share, self.horizon, self.discount = window, share, horizon, discount
        self.joint_observations, self.moves = (
            math.prod(tables.observation_counts),
            tables.joint_actions,
        )
        self.base = self.joint_observations * self.moves + 1  # digit 0 is an empty slot
        self.span, self.clock, self.rows = self.base**window, clock, tables.start_row + 1
        self.outcomes = sparse.csr_array(
            (
                tables.probability,
                tables.next_state * self.joint_observations + tables.observation,
                tables.offsets,
            ),
            (self.rows, tables.states * self.joint_observations),
        )
        # A move is a history, just extended, with the row of the game's table that was played.
        moves = np.array([tables.start_row])
        while True:
            arrivals = self.outcomes[moves % self.rows]
            histories = (moves // self.rows).repeat(np.diff(arrivals.indptr))
            states, columns = np.unique(
                histories * arrivals.shape[1] + arrivals.indices, return_inverse=True
            )
            self.history, rest = np.divmod(states, arrivals.shape[1])
            self.state, self.observation = np.divmod(rest, self.joint_observations)
            reached = [np.unique(self._move(action)) for action in range(self.moves)]
            reached = np.unique(np.concatenate([moves, *reached]))
            if len(reached) == len(moves):
                break
            moves = reached
        self.arrive = sparse.csr_array((arrivals.data, columns, arrivals.indptr))
        self.start = self.arrive[moves.searchsorted([tables.start_row])].toarray()[0]
        after = [moves.searchsorted(self._move(action)) for action in range(self.moves)]
        self.after = np.array(after, np.int32).T.copy()
        expected = tables.rewards.reshape(tables.start_row, -1)
        self.rewards = np.vstack([expected, 0 * expected[0]])[moves % self.rows]
        self.agents = range(len(tables.action_counts))
        self.information = [self._information(agent) for agent in self.agents]

    def _move(self, action):
        time, digits = np.divmod(self.history, self.span)
        digits = (digits * self.base + 1 + self.observation * self.moves + action) % self.span
        history = (time + 1) % self.clock * self.span + digits
        return history * self.rows + self.state * self.moves + action

    def _information(self, agent):
        """Number the joint states by what one agent knows in them."""
        counts = self.tables.observation_counts + self.tables.action_counts
        parts = np.indices(counts).reshape(2, len(self.agents), -1)
        hears = [self.share in ("observations", "both"), self.share in ("actions", "both")]
        for kind in (0, 1):
            parts[kind, np.arange(len(self.agents)) != agent] *= hears[kind]
        known = np.append(0, 1 + np.ravel_multi_index(parts.reshape(len(counts), -1), counts))
        code = self.history // self.span
        for slot in range(self.window):
            code = code * self.base + known[self.history // self.base**slot % self.base]
        own = np.unravel_index(self.observation, self.tables.observation_counts)[agent]
        return np.unique(code * self.joint_observations + own, return_inverse=True)[1]

    def uniform(self):
        sizes = zip(self.information, self.tables.action_counts)
        return [np.full((states.max() + 1, count), 1 / count) for states, count in sizes]

    def evaluate(self, policy):
        """Each agent's value and advantages."""
        own = [table[states] for table, states in zip(policy, self.information)]
        joint = own[0]
        for chances in own[1:]:
            joint = np.einsum("xa,xb->xab", joint, chances).reshape(len(joint), -1)
        offsets = np.arange(0, joint.size + 1, self.moves, dtype=np.int32)
        act = sparse.csr_array(
            (joint.ravel(), self.after.ravel(), offsets), (len(joint), len(self.rewards))
        )
        if self.horizon is None:
            system = sparse.eye_array(len(joint)) - self.discount * (act @ self.arrive)
            masses = [spsolve(system.T.tocsc(), self.start)]
        else:
            masses = [self.start]
            for _ in range(self.horizon - 1):
                masses.append(self.discount * (masses[-1] @ act @ self.arrive))
        visits, values, advantages = sum(masses), [], []
        for agent, rewards in enumerate(self.rewards.T):
            if agent == 0 or (rewards != self.rewards[:, agent - 1]).any():
                ahead = np.zeros(len(joint))
                if self.horizon is None:
                    ahead = spsolve(system.tocsc(), act @ rewards)
                weighted = np.zeros_like(joint)
                for mass in masses[::-1]:
                    q = rewards + self.discount * (self.arrive @ ahead)
                    weighted += mass[:, None] * q[self.after]
                    ahead = act @ q
            values.append(self.start @ ahead)
            operands = [weighted.reshape(-1, *self.tables.action_counts), [30, *self.agents]]
            for other in set(self.agents) - {agent}:
                operands += [own[other], [30, other]]
            states = self.information[agent]
            q = np.array([np.bincount(states, x) for x in np.einsum(*operands, [agent, 30])]).T
            q /= np.maximum(np.bincount(states, visits), 1e-300)[:, None]
            advantages.append(q - (policy[agent] * q).sum(axis=1, keepdims=True))
        return np.array(values), advantages

    def iterate(self, step_size):
        """Yield each agent's value under each policy of Algorithm 1."""
        policy = self.uniform()
        while True:
            values, advantages = self.evaluate(policy)
            policy = [table * np.exp(step_size * gain) for table, gain in zip(policy, advantages)]
            policy = [table / table.sum(axis=1, keepdims=True) for table in policy]
            yield values

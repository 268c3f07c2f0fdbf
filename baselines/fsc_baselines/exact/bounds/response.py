"""One agent's problem when the others' policies are fixed and its own memory is unlimited."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fsc_baselines.exact.bounds.beliefs import BeliefModel, Successors
from fsc_baselines.exact.model import kernels
from fsc_baselines.exact.model.chain import MAX_KEPT, Chain, PolicyTables, StepRange
from fsc_baselines.exact.model.graph import check_fits


class BestResponseModel(BeliefModel):
    """The POMDP that one agent faces.

    Its state is a reduced state with the others' choices, and its observation is the agent's
    information state.
    """

    def __init__(
        self, chain: Chain, policy: PolicyTables, agent: int, out_of_time: Callable[[], bool]
    ) -> None:
        graph = chain.graph
        self._chain = chain
        self._policy = policy
        self._agent = agent
        self.horizon, self.discount = chain.horizon, chain.discount
        self.actions = graph.memory.choice_counts[agent]
        after, probability = (x.reshape(-1, *x.shape[2:]) for x in graph.after_by_action(agent))
        self.start = len(after)
        # Indexed [state, action, branch]. The start state's first branch is afterstate 0.
        self._after = np.concatenate([after, np.zeros_like(after[:1])])
        self._probability = np.concatenate([probability, np.zeros_like(probability[:1])])
        self._probability[-1, :, 0] = 1
        self._afterstate_rewards = chain.rewards[0 if chain.is_common else agent]
        self.rewards = (self._afterstate_rewards[self._after] * self._probability).sum(axis=-1)
        self._others = graph.after.shape[1] // self.actions
        self.branching = (
            float(np.diff(graph.outcome_offsets).mean()) * self._others * after.shape[-1]
        )
        self._revealed_values, self._offsets = self._fully_observed(out_of_time)

    def follow(self, states: np.ndarray, actions: np.ndarray) -> Successors:
        graph, weights = self._chain.graph, self._probability[states, actions]
        taken, branch = weights.nonzero()
        afterstates = self._after[states[taken], actions[taken], branch]
        owner, reduced_states, probabilities = graph.outcomes(afterstates)
        pair, probabilities = taken[owner], probabilities * weights[taken, branch][owner]
        information = graph.information(graph.afterstate_memory[afterstates][owner], reduced_states)
        probabilities = probabilities[:, None] * others_probabilities(
            self._policy, information, self._agent
        )
        outcome, choice = np.nonzero(probabilities)
        return Successors(
            pair[outcome],
            information[outcome, self._agent],
            reduced_states[outcome] * self._others + choice,
            probabilities[outcome, choice],
        )

    def revealed(self, states: np.ndarray, steps: np.ndarray) -> np.ndarray:
        values = self._revealed_values[self._offsets[steps, None, None] + self._after[states]]
        if values.shape[-1] == 1:
            return np.asarray(values[..., 0])
        return np.asarray((values * self._probability[states]).sum(axis=-1))

    def _fully_observed(self, out_of_time: Callable[[], bool]) -> tuple[np.ndarray, np.ndarray]:
        """Each afterstate's value for an agent that is told the chain's node from then on.

        Returns the steps' values end to end, and for each step the index of afterstate 0.
        """
        chain, factors, agent = self._chain, self._chain.factors, self._agent
        nodes, width = len(factors.policy_offsets), int(factors.widths[agent])
        check_fits("action values", nodes * width, MAX_KEPT)
        check_fits("values over all its steps", sum(map(_size, chain.spans)), MAX_KEPT)
        # With its own policy slice at each node, the gradient there is that node's Q.
        flat = chain.flatten(self._policy)
        policy_offsets, shared = factors.policy_offsets.copy(), len(flat)
        policy_offsets[:, agent] = shared + width * np.arange(nodes)
        flat, ones = np.append(flat, np.zeros(nodes * width)), np.ones(nodes)
        gradient, values, afterstates = (
            np.zeros_like(flat),
            np.zeros(nodes),
            np.zeros_like(self._afterstate_rewards),
        )
        q = gradient[shared:].reshape(nodes, -1, self.actions)
        cells = np.zeros(len(factors.to_afterstates.offsets) - 1)

        def step_backward(span: StepRange) -> np.ndarray:
            links = factors.to_nodes, factors.to_afterstates
            kernels.expect(
                *links[0],
                *span.afterstates,
                values,
                self.discount,
                self._afterstate_rewards,
                afterstates,
            )
            kernels.expect(*links[1], *span.cells, afterstates, 1.0, np.zeros(0), cells)
            q[span.nodes] = 0
            blocks = (flat, policy_offsets, factors.widths, factors.starts, *span.blocks)
            kernels.back_up(*blocks, ones, cells, values, gradient, False)
            values[span.nodes] = np.maximum.reduce(q[span.nodes].T.copy()).sum(axis=0)
            return afterstates[slice(*span.afterstates)].copy()

        if self.horizon is not None:
            steps = [step_backward(span) for span in chain.spans[::-1]][::-1]
            starts = np.cumsum([0, *map(len, steps)])[:-1]
            return np.concatenate(steps), starts - [span.afterstates[0] for span in chain.spans]
        scale = np.abs(self._afterstate_rewards).max()
        for sweep in range(chain.enough_sweeps):
            old, kept = values.copy(), step_backward(chain.whole)
            if np.ptp(values - old) <= 1e-13 * scale or (sweep >= 10 and out_of_time()):
                break
        # However early the sweeps stopped, the rest of the series is at most this.
        rest = (values - old).max() * self.discount / (1 - self.discount)
        return kept + rest, np.array([-chain.whole.afterstates[0]])


def others_probabilities(policy: PolicyTables, information: np.ndarray, agent: int) -> np.ndarray:
    """The probability of each joint choice of all but `agent`, for rows of information states."""
    probabilities = np.ones((len(information), 1))
    for other, table in enumerate(policy):
        if other != agent:
            product = probabilities[:, :, None] * table[information[:, other], None]
            probabilities = product.reshape(len(information), -1)
    return probabilities


def _size(span: StepRange) -> int:
    return span.afterstates[1] - span.afterstates[0]

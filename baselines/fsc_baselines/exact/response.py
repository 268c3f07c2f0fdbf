"""One agent's problem when the others' policies are fixed and its own memory is unlimited."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fsc_baselines.exact import kernels
from fsc_baselines.exact.beliefs import Model, Successors
from fsc_baselines.exact.chain import MAX_KEPT, Chain, Policy, Span
from fsc_baselines.exact.graph import check_fits


class Response(Model):
    """A state is a situation with the others' choices in it. A signal is an information state."""

    def __init__(
        self, chain: Chain, policy: Policy, agent: int, is_over: Callable[[], bool]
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
        self._paid = chain.rewards[0 if chain.is_common else agent]
        self.rewards = (self._paid[self._after] * self._probability).sum(axis=-1)
        self._others = graph.after.shape[1] // self.actions
        self.branching = (
            float(np.diff(graph.arrival_offsets).mean()) * self._others * after.shape[-1]
        )
        self._informed, self._offsets = self._inform(is_over)

    def follow(self, states: np.ndarray, actions: np.ndarray) -> Successors:
        graph, weights = self._chain.graph, self._probability[states, actions]
        taken, branch = weights.nonzero()
        results = self._after[states[taken], actions[taken], branch]
        owner, situations, chances = graph.outcomes(results)
        move, chances = taken[owner], chances * weights[taken, branch][owner]
        information = graph.information(graph.result_memory[results][owner], situations)
        chances = chances[:, None] * others_choices(self._policy, information, self._agent)
        outcome, choice = np.nonzero(chances)
        return Successors(
            move[outcome],
            information[outcome, self._agent],
            situations[outcome] * self._others + choice,
            chances[outcome, choice],
        )

    def revealed(self, states: np.ndarray, steps: np.ndarray) -> np.ndarray:
        values = self._informed[self._offsets[steps, None, None] + self._after[states]]
        if values.shape[-1] == 1:
            return np.asarray(values[..., 0])
        return np.asarray((values * self._probability[states]).sum(axis=-1))

    def _inform(self, is_over: Callable[[], bool]) -> tuple[np.ndarray, np.ndarray]:
        """Each result's value for an agent that is told the chain's node from then on.

        Returns the steps' values end to end, and for each step where result 0 would stand.
        """
        chain, layout, agent = self._chain, self._chain.layout, self._agent
        nodes, width = len(layout.places), int(layout.widths[agent])
        check_fits("action values", nodes * width, MAX_KEPT)
        check_fits("values over all its steps", sum(map(_size, chain.spans)), MAX_KEPT)
        # Give the agent a stretch of its own at each node: the gradient there is that node's Q.
        flat = chain.flatten(self._policy)
        places, shared = layout.places.copy(), len(flat)
        places[:, agent] = shared + width * np.arange(nodes)
        flat, ones = np.append(flat, np.zeros(nodes * width)), np.ones(nodes)
        gradient, values, results = np.zeros_like(flat), np.zeros(nodes), np.zeros_like(self._paid)
        q = gradient[shared:].reshape(nodes, -1, self.actions)
        cells = np.zeros(len(layout.to_results.offsets) - 1)

        def retreat(span: Span) -> np.ndarray:
            links = layout.to_nodes, layout.to_results
            kernels.pull(*links[0], *span.results, values, self.discount, self._paid, results)
            kernels.pull(*links[1], *span.cells, results, 1.0, np.zeros(0), cells)
            q[span.nodes] = 0
            blocks = (flat, places, layout.widths, layout.starts, *span.blocks)
            kernels.back_up(*blocks, ones, cells, values, gradient, False)
            values[span.nodes] = np.maximum.reduce(q[span.nodes].T.copy()).sum(axis=0)
            return results[slice(*span.results)].copy()

        if self.horizon is not None:
            steps = [retreat(span) for span in chain.spans[::-1]][::-1]
            starts = np.cumsum([0, *map(len, steps)])[:-1]
            return np.concatenate(steps), starts - [span.results[0] for span in chain.spans]
        scale = np.abs(self._paid).max()
        for sweep in range(chain.enough_sweeps):
            old, kept = values.copy(), retreat(chain.whole)
            if np.ptp(values - old) <= 1e-13 * scale or (sweep >= 10 and is_over()):
                break
        # However early the sweeps stopped, the rest of the series is at most this.
        rest = (values - old).max() * self.discount / (1 - self.discount)
        return kept + rest, np.array([-chain.whole.results[0]])


def others_choices(policy: Policy, information: np.ndarray, agent: int) -> np.ndarray:
    """The chance of each joint choice of everyone but `agent`, for rows of information states."""
    chances = np.ones((len(information), 1))
    for other, table in enumerate(policy):
        if other != agent:
            product = chances[:, :, None] * table[information[:, other], None]
            chances = product.reshape(len(information), -1)
    return chances


def _size(span: Span) -> int:
    return span.results[1] - span.results[0]

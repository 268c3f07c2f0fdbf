"""The table of sampled NPG: logits and a critic for the information states visited so far."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fsc_baselines.compiled import compiled
from fsc_baselines.numbering import Numbering
from fsc_baselines.snapshots import Snapshot

MAX_NUMBERS = 2**27  # 1 GiB
_BY_ROW = ("logits", "probabilities", "advantages", "values")
_FLOOR = -12.0  # of a logit below its row's largest, so that no action is lost for good
# A batch may try an action in a state just a few times. So the last estimate, shrunk by _KEPT,
# counts as _PRIOR more samples, and a row with few visits trusts its critic and forgets little.
_PRIOR = 8.0
_KEPT = 0.7
_CRITIC_PRIOR = 4.0
_FORGETTING_PRIOR = 50.0


class Batch(NamedTuple):
    """Experience in arrays of shape (steps, copies, agents). Rows are those of a `Table`."""

    rows: np.ndarray  # -1 where the agent did not act
    actions: np.ndarray
    rewards: np.ndarray
    reached: np.ndarray  # the row that a step led to; -1 if it has no value
    continues: np.ndarray  # whether the next step adds to the same return
    times: np.ndarray  # (steps, copies)


class Table:
    """The rows of all the actors in one table.

    The critic's value is a number for the row plus one for the agent and the step of the episode,
    since the steps left are most of what a window cannot know.
    """

    def __init__(
        self, actions: Sequence[int], width: int, agents: int, horizon: int | None
    ) -> None:
        self._actions = np.array(actions)
        self._width = width
        self.keys = Numbering(1 + width)  # the actor, then the state
        most = max(actions)
        self.logits, self.probabilities, self.advantages = np.zeros((3, 0, most))
        self.values = np.zeros(0)
        self.step_values = np.zeros(((horizon or 0) + 1, agents))
        self._sums = np.zeros((0, most, 3))  # count, weight, weighted advantage
        self._step_sums = np.zeros((*self.step_values.shape, 3))  # count, advantage, its square

    def __len__(self) -> int:
        return len(self.keys)

    def rows(self, actors: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The row of each state. A new one starts with the uniform policy."""
        known, padding = len(self), np.zeros((len(states), self._width - states.shape[1]), int)
        rows = self.keys.add(actors, states, padding)
        if len(self) > len(self.values):
            self._grow()
        counts = self._actions[self.keys.rows[known:, 0], None]
        is_real = np.arange(self.logits.shape[1]) < counts
        self.logits[known : len(self)] = np.where(is_real, 0.0, -np.inf)
        self.probabilities[known : len(self)] = is_real / counts
        return rows

    def _grow(self) -> None:
        most = MAX_NUMBERS // (self._width + 2 + 6 * self.logits.shape[1])
        if len(self) > most:
            raise ValueError(
                f"the table has met {len(self):,} information states, and {most:,} fit. Shorten "
                "the windows, share or pool less, or train a network"
            )
        more = min(2 * len(self), most) - len(self.values)
        for name in (*_BY_ROW, "_sums"):
            array = getattr(self, name)
            setattr(self, name, np.concatenate([array, np.zeros((more, *array.shape[1:]))]))

    def absorb(self, batch: Batch, gamma: float, gae_lambda: float) -> None:
        """Add a batch's lambda-returns, less the critic's values, to the sums for the next update.

        Step t counts by gamma ** t, as it does in the exact advantage.
        """
        weights = np.maximum(gamma ** np.arange(batch.times.max() + 1.0), 1e-200)
        critic, sums = (self.values, self.step_values), (self._sums, self._step_sums)
        _absorb(*batch, weights, gamma, gae_lambda, *critic, *sums)

    def next_values(self, batch: Batch) -> np.ndarray:
        """The critic's value of the state that each step reached, or 0 where it has none."""
        by_step = self.step_values[np.minimum(batch.times + 1, len(self.step_values) - 1)]
        return np.asarray((self.values[batch.reached] + by_step) * (batch.reached >= 0))

    def spread(self) -> float:
        """The root mean square of the samples absorbed."""
        count, _, squares = self._step_sums.sum(axis=(0, 1))
        return float(np.sqrt(squares / max(count, 1)))

    def update(self, step_size: float, forget: float) -> tuple[float, float]:
        """Renew `advantages` and the critic; shrink the logits by `forget` and apply eq. (6).

        Only rows with samples change. Returns their mean KL divergence and entropy, by visits.
        """
        count, total, _ = np.moveaxis(self._step_sums, -1, 0)
        # The two parts of the critic each take half of the error, or together they would overshoot.
        self.step_values += 0.5 * total / np.maximum(count, 1)
        self._step_sums[:] = 0
        tables = (self.logits, self.probabilities, self.advantages, self.values, self._sums)
        return _update(len(self), step_size, forget, *tables)

    def snapshot(self) -> Snapshot:
        """All that `restore` needs, between two updates."""
        by_row = {name: getattr(self, name)[: len(self)] for name in _BY_ROW}
        return {"keys": self.keys.rows, "step_values": self.step_values, **by_row}

    def restore(self, arrays: Snapshot) -> None:
        """Fill an empty table from a `snapshot`."""
        self.rows(arrays["keys"][:, 0], arrays["keys"][:, 1:])
        self.step_values[:] = arrays["step_values"]
        for name in _BY_ROW:
            getattr(self, name)[: len(self)] = arrays[name]


_ROWS = "i4[:, :, ::1]"


@compiled(
    f"void({_ROWS}, {_ROWS}, f8[:, :, ::1], {_ROWS}, b1[:, :, ::1], i8[:, ::1], f8[::1], f8, f8,"
    "f8[::1], f8[:, ::1], f8[:, :, ::1], f8[:, :, ::1])",
)
def _absorb(
    rows: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    reached: np.ndarray,
    continues: np.ndarray,
    times: np.ndarray,
    weights: np.ndarray,
    gamma: float,
    gae_lambda: float,
    values: np.ndarray,
    step_values: np.ndarray,
    sums: np.ndarray,
    step_sums: np.ndarray,
) -> None:
    steps, copies, agents = rows.shape
    later, last = np.zeros((copies, agents)), len(step_values) - 1
    for t in range(steps - 1, -1, -1):
        for copy in range(copies):
            time = times[t, copy]
            now, then, weight = min(time, last), min(time + 1, last), weights[time]
            for agent in range(agents):
                row, ahead = rows[t, copy, agent], reached[t, copy, agent]
                advantage = rewards[t, copy, agent]
                if ahead >= 0:
                    advantage += gamma * (values[ahead] + step_values[then, agent])
                if continues[t, copy, agent]:
                    advantage += gamma * (gae_lambda if ahead >= 0 else 1.0) * later[copy, agent]
                if row >= 0:
                    advantage -= values[row] + step_values[now, agent]
                later[copy, agent] = advantage
                if row < 0:
                    continue
                action = actions[t, copy, agent]
                sums[row, action, 0] += 1
                sums[row, action, 1] += weight
                sums[row, action, 2] += weight * advantage
                step_sums[now, agent, 0] += 1
                step_sums[now, agent, 1] += advantage
                step_sums[now, agent, 2] += advantage * advantage


@compiled(
    "UniTuple(f8, 2)(i8, f8, f8, f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[:, :, ::1])",
)
def _update(
    rows: int,
    step_size: float,
    forget: float,
    logits: np.ndarray,
    probabilities: np.ndarray,
    advantages: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> tuple[float, float]:
    kl, entropy, samples = 0.0, 0.0, 1e-300
    for row in range(rows):
        actions, visits, weight, error = 0, 0.0, 0.0, 0.0
        while actions < logits.shape[1] and logits[row, actions] > -np.inf:
            visits += sums[row, actions, 0]
            weight += sums[row, actions, 1]
            error += sums[row, actions, 2]
            actions += 1
        if not visits:
            continue
        samples += visits
        error *= visits / (visits + _CRITIC_PRIOR) / weight
        values[row] += 0.5 * error
        kept, top, total = 1 - forget * visits / (visits + _FORGETTING_PRIOR), -np.inf, 0.0
        for action in range(actions):
            count, estimate = sums[row, action, 0], _PRIOR * _KEPT * advantages[row, action]
            if count:
                estimate += count * (sums[row, action, 2] / sums[row, action, 1] - error)
            sums[row, action, 0] = sums[row, action, 1] = sums[row, action, 2] = 0
            advantages[row, action] = estimate / (count + _PRIOR)
            logits[row, action] = kept * logits[row, action] + step_size * advantages[row, action]
            top = max(top, logits[row, action])
        for action in range(actions):
            logits[row, action] = max(logits[row, action] - top, _FLOOR)
            total += np.exp(logits[row, action])
        for action in range(actions):
            old, log = probabilities[row, action], logits[row, action] - np.log(total)
            probabilities[row, action] = np.exp(log)
            kl += visits * old * (np.log(old) - log)
            entropy -= visits * probabilities[row, action] * log
    return kl / samples, entropy / samples

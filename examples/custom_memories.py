"""Memories of your own: a ready-made table, a function and a subclass, on MATiger.

A fixed rule reads each memory, so that its worth shows with no training.
"""

import numpy as np
from gymnasium import spaces

import fsc_wrappers as fsc

OPEN_LEFT, OPEN_RIGHT, LISTEN = range(3)


def growl_count():
    """A table: growls on the right minus growls on the left, since the agent last opened a door."""
    votes = np.repeat([-1, +1], 3)[:, None]  # an observation is (growl, creak), the creak fastest
    return fsc.evidence_count(votes, limit=2, resets=[True, True, False])


def fading_average():
    """A function: a real number that leans towards the side of the recent growls."""

    def update(state, own):
        growl, _ = own.observation
        return np.where(own.action == LISTEN, 0.5 * state + (growl - 0.5), 0.0)

    return fsc.Rule(spaces.Box(-1, 1, ()), update)


class LastCreak(fsc.Memory):
    """A subclass, used as the shared memory: the last door that anyone else heard creak."""

    space = spaces.Discrete(3)

    def initial(self, batch):
        return np.full(batch, 2)

    def update(self, state, *others):
        for other in others:
            _, creak = other.observation
            state = np.where(other.present & (creak < 2), creak, state)
        return state


def score(local, leaning, episodes=2000):
    """Open the far door once the memory and the latest growl agree; otherwise listen."""
    envs = fsc.make_vec("matiger", episodes, local=local, shared=LastCreak(), encoding="dict")
    observations, _ = envs.reset(seed=0)
    total = 0.0
    for _ in range(10):
        actions = {}
        for agent, seen in observations.items():
            lean, growl = leaning(seen["local/state"]), 2 * seen["observation/0"] - 1
            door = np.where(growl > 0, OPEN_LEFT, OPEN_RIGHT)
            actions[agent] = np.where(lean == growl, door, LISTEN)
        observations, rewards, *_ = envs.step(actions)
        total += rewards["0"].mean()
    return total


if __name__ == "__main__":
    print(f"never opening: {score(growl_count(), np.zeros_like):.1f}")
    print(f"growl count: {score(growl_count(), lambda state: (state - 2) / 2):.1f}")
    print(f"fading average: {score(fading_average(), lambda state: np.trunc(state / 0.8)):.1f}")

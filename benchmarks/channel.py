"""What range, loss and signals cost, and how fast one agent acts. Run it with `taskset -c 0`."""

import tempfile
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime
from gymnasium import spaces
from pettingzoo import ParallelEnv

import fsc_baselines
import fsc_wrappers as fsc
from common import report
from side_by_side import main

SLOTS = 4


class Crowd(ParallelEnv):
    """Agents that stand still at one density, so that a step costs next to nothing."""

    def __init__(self, count):
        self.metadata = {}
        self.agents = self.possible_agents = list(range(count))
        self.positions = np.random.default_rng(0).random((count, 2)) * count**0.5
        self._spaces = spaces.Box(-1, 1, (8,)), spaces.Discrete(5)
        self._seen = dict.fromkeys(self.agents, np.zeros(8, np.float32))
        self._zeros = dict.fromkeys(self.agents, 0)

    def observation_space(self, agent):
        return self._spaces[0]

    def action_space(self, agent):
        return self._spaces[1]

    def reset(self, seed=None, options=None):
        return self._seen, {}

    def step(self, actions):
        return self._seen, self._zeros, self._zeros, self._zeros, {}


def _microseconds(function):
    number, _ = timeit.Timer(function).autorange()
    return 1e6 * min(timeit.repeat(function, number=number, repeat=5)) / number


def _step(count, **options):
    """Microseconds and peak kilobytes of a wrapped step."""
    env = fsc.wrap(Crowd(count), agent_id=False, **options)
    env.reset(seed=0)
    actions = dict.fromkeys(env.agents, 0)
    time = _microseconds(lambda: env.step(actions))
    tracemalloc.start()
    env.step(actions)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return time, peak / 1000


def scaling():
    """A step of 100, 1,000 and 10,000 agents that each hear at most 4."""
    sizes = (100, 1000, 10_000)
    rings = {n: {x: [(x + k) % n for k in range(1, 7)] for x in range(n)} for n in sizes}
    forms = {
        "a fixed mapping": lambda n: {"neighbours": rings[n]},
        "a function": lambda n: {"neighbours": lambda _: rings[n]},
        "a function, with drop": lambda n: {"neighbours": lambda _: rings[n], "drop": 0.3},
        "Radius": lambda n: {"neighbours": fsc.Radius(1.5)},
    }
    for name, options in forms.items():
        times, peaks = zip(*[_step(n, max_neighbours=SLOTS, **options(n)) for n in sizes])
        report(name, microseconds=str(np.round(times)), kilobytes=str(np.round(peaks)))


def one_agent():
    """A step of a MATiger controller in Python and in onnxruntime, and `act` on 1,024 copies."""
    with tempfile.TemporaryDirectory() as out:
        policy = fsc_baselines.load(fsc_baselines.train(total_timesteps=10_000, out=out).out)
        robot = policy.controller("0")
        robot.export(path := Path(out) / "agent.onnx")
        session = onnxruntime.InferenceSession(path)
    inbox = {"1": {"observation": [0, 2]}}
    inputs = {
        x.name: np.zeros(x.shape, np.int64 if "int" in x.type else np.float32)
        for x in session.get_inputs()
    }
    batches = fsc.make_vec("matiger", 1024).reset(seed=0)[0]
    report(
        "microseconds",
        controller=_microseconds(lambda: robot.step((0, 2), inbox)),
        onnxruntime=_microseconds(lambda: session.run(None, inputs)),
        batch=_microseconds(lambda: policy.act(batches)),
    )


if __name__ == "__main__":
    main(__doc__, scaling, one_agent)

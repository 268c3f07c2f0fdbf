"""A central critic sees more than its agent, and the policy does not."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.algos.central import CentralView
from fsc_baselines.algos.neural import NeuralLearner
from fsc_baselines.algos.task import Task
from fsc_baselines.policies.parameter_sharing import ParameterSharing
from fsc_baselines.runs.folder import RunFolder


class Secrets(ParallelEnv):
    """Each agent sees a bit of its own. It earns 10 times the next one's, and 1 for guessing it."""

    def __init__(self, agents=2, has_state=False, length=1):
        self.metadata, self.possible_agents = {}, [*map(str, range(agents))]
        self._has_state, self._length = has_state, length

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def _draw(self):
        self.bits = self._rng.integers(2, size=len(self.possible_agents))
        return dict(zip(self.possible_agents, self.bits * (not self._has_state)))

    def reset(self, seed=None, options=None):
        self._rng = np.random.default_rng(seed) if seed is not None else self._rng
        self.agents, self._step = self.possible_agents[:], 0
        return self._draw(), {}

    def step(self, actions):
        each = zip(self.agents, np.roll(self.bits, -1))
        rewards = {agent: 10.0 * bit + (actions[agent] == bit) for agent, bit in each}
        self._step += 1
        never, cut = (dict.fromkeys(rewards, x) for x in (False, self._step == self._length))
        self.agents = [] if self._step == self._length else self.agents
        return self._draw(), rewards, never, cut, {}

    def state(self):
        if not self._has_state:
            raise NotImplementedError
        return np.append(self.bits, self._step).astype(np.float32)


@pytest.mark.parametrize(
    ("algo", "has_state"), [("trpo", False), ("npg", True), ("ppo", True), ("ppo", False)]
)
def test_it_explains_what_the_agent_cannot_see_and_the_policy_still_guesses(
    tmp_path, algo, has_state
):
    explained = {}
    for critic in ("local", "central"):
        result = fsc_baselines.train(
            Secrets, env_kwargs={"has_state": has_state}, algo=algo, critic=critic, window=0,
            total_timesteps=6000, eval_episodes=1, out=tmp_path / critic,
        )  # fmt: skip
        explained[critic] = RunFolder(result.out).metrics()[-1]["explained_variance"]
    assert explained["local"] < 0.1
    assert explained["central"] > 0.9
    local, central = (fsc_baselines.load(tmp_path / x).actors["0"].snapshot() for x in explained)
    assert {k: x.shape for k, x in local.items()} == {k: x.shape for k, x in central.items()}


def added(agents, has_state=False, **options):
    """For each agent, what its critic reads beyond its own state; and the bits."""
    env = fsc.make_batched(Secrets, 1, agents=agents, has_state=has_state, window=0, **options)
    env.reset(3)
    sharing = ParameterSharing.of_alike(env.memory)
    view = CentralView(env, sharing)
    (arrays,) = view.states(env.state, env.env.global_state() if view.reads_state else None)
    assert [x.shape[-1] for x in arrays] == [len(x.low) for x in view.layouts[0].arrays]
    own = len(sharing.memories[0].layout.arrays)
    return np.concatenate(arrays[own:], -1)[0].tolist(), env.env.visit(lambda x: x.bits, [0])[0]


def test_it_stays_inside_a_team():
    seen, bits = added(5, teams=[["0", "2"], ["1", "3"]], share="none")
    assert seen == [[0, bits[2]], [0, bits[3]], [0, bits[0]], [0, bits[1]], [-1, -1]]
    assert added(2, has_state=True, teams=[["0", "1"]], share="none")[0] == [[0, 0]] * 2


def test_a_crowd_is_averaged():
    seen, bits = added(40)
    assert seen[0][:3] == pytest.approx([1, 1 - bits[1:].mean(), bits[1:].mean()])


def test_a_time_limit_bootstraps_from_the_last_global_state():
    env = fsc.make_batched(Secrets, 2, has_state=True, length=3, window=0)
    learner = NeuralLearner(Task(env, None, 0.9, None), fsc_baselines.Training(critic="central"))
    (batch,) = learner.collect(6)[1]
    (_, values), states = batch.visited[1]
    assert values[states[batch.next_visits[:, 0, 0]], -1].tolist() == [1, 2, 3] * 2

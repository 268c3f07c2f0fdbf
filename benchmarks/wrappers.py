"""What a wrapper adds to a step, in CPU microseconds, beside frame stacks and a plain deque."""

import statistics
import subprocess
import sys
import tracemalloc
from collections import deque
from functools import partial

import gymnasium
import numpy as np
import supersuit
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from mpe2 import simple_spread_v4
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec
from pettingzoo.utils.wrappers import FrameStackV3

import fsc_wrappers as fsc
from fsc_wrappers.envs.posggym_adapter import load_posggym
from side_by_side import compare, main, microseconds, report

SPACES = {
    "small vector": spaces.Box(-1, 1, (8,)),
    "large vector": spaces.Box(-1, 1, (4096,)),
    "image, channels first": spaces.Box(0, 255, (3, 84, 84), np.uint8),
    "image, channels last": spaces.Box(0, 255, (84, 84, 3), np.uint8),
    "discrete": spaces.Discrete(6),
}
ENCODINGS = {  # the first is the one that does a frame stack's job
    "small vector": ["flat", "dict"],
    "large vector": ["flat", "dict"],
    "image, channels first": ["dict"],
    "image, channels last": ["dict"],
    "discrete": ["index", "flat", "dict"],
}
MOVES = spaces.Discrete(5)


class IdleTeam(ParallelEnv):
    """Costs next to nothing, and never ends."""

    render_mode = None

    def __init__(self, agents, space):
        self.metadata = {"name": "idle"}
        self.possible_agents = self.agents = [f"agent_{i}" for i in range(agents)]
        self._space = space
        self._seen = {agent: space.sample() for agent in self.agents}
        self._rest = [dict.fromkeys(self.agents, x) for x in (0.0, False, False, {})]

    def observation_space(self, agent):
        return self._space

    def action_space(self, agent):
        return MOVES

    def reset(self, seed=None, options=None):
        return self._seen, self._rest[-1]

    def step(self, actions):
        return self._seen, *self._rest


class Idle(gymnasium.Env):
    action_space = MOVES

    def __init__(self, space):
        self.observation_space, self._seen = space, space.sample()

    def reset(self, *, seed=None, options=None):
        return self._seen, {}

    def step(self, action):
        return self._seen, 0.0, False, False, {}


class Deques:
    """Windows with shared observations as most people would write them, with no checks."""

    def __init__(self, env, window=2):
        self.env, self.window, self.agents = env, window, env.possible_agents
        space = env.observation_space(self.agents[0])
        self._hot = (
            np.eye(space.n, dtype=np.float32) if isinstance(space, spaces.Discrete) else None
        )
        self._moves, self._ids = (np.eye(n, dtype=np.float32) for n in (MOVES.n, len(self.agents)))

    def _encode(self, observations):
        if self._hot is None:
            return {agent: np.array(x, np.float32).ravel() for agent, x in observations.items()}
        return {agent: self._hot[x] for agent, x in observations.items()}

    def reset(self):
        self._now = self._encode(self.env.reset()[0])
        seen, moved = np.zeros_like(self._now[self.agents[0]]), np.zeros_like(self._moves[0])
        self._seen = {a: deque([seen] * self.window, self.window) for a in self.agents}
        self._moved = {a: deque([moved] * self.window, self.window) for a in self.agents}

    def step(self, actions):
        observations, *rest = self.env.step(actions)
        for agent in self.agents:
            self._seen[agent].append(self._now[agent])
            self._moved[agent].append(self._moves[actions[agent]])
        self._now, wrapped = self._encode(observations), {}
        for i, agent in enumerate(self.agents):
            parts = [self._now[agent], *self._seen[agent], *self._moved[agent], self._ids[i]]
            for other in self.agents[i + 1 :] + self.agents[:i]:
                parts.extend(self._seen[other])
            wrapped[agent] = np.concatenate(parts)
        return wrapped, *rest


def stepper(env):
    """A function that plays one joint step of an environment of any API."""
    env.reset()
    if hasattr(env, "agent_iter"):

        def one_round(agents=env.possible_agents):
            for _ in agents:
                env.last()
                env.step(1)

        return one_round
    if isinstance(env, gymnasium.vector.VectorEnv):
        return partial(env.step, np.ones(env.num_envs, np.int64))
    return partial(env.step, 1 if isinstance(env, gymnasium.Env) else dict.fromkeys(env.agents, 1))


def overheads(build, wrappers):
    """The time that each wrapper adds to a step of `build()`."""
    rivals = {name: stepper(wrap(build())) for name, wrap in wrappers.items()}
    times = microseconds(rivals | {"bare": stepper(build())}, 0.12)
    return {name: times[name] - times["bare"] for name in wrappers}


def own_history(section, build, case, kind, window, stacks):
    """Ours also keeps the actions, checks every value and returns arrays of its own."""
    ours = partial(fsc.wrap, window=window, share="none", agent_id=False)
    wrappers = {name: partial(ours, encoding=name) for name in ENCODINGS[kind]}
    times = overheads(build, wrappers | stacks)
    for name in wrappers:
        rivals = {"ours": times[name]} | {stack: times[stack] for stack in stacks}
        compare(section, f"{case}{kind}, window {window}, {name}", rivals)


def frame_stacks(kind, window, **more):
    """SuperSuit's returns its own buffer, which the next step overwrites."""
    settings = {"stack_size": window + 1, "stack_dim": 0 if "first" in kind else -1}
    stacks = {"supersuit": supersuit.frame_stack_v1, **more}
    return {name: partial(stack, **settings) for name, stack in stacks.items()}


def parallel():
    """Own history in the Parallel API. Targets: a ratio of 2, and of 1 from 8 agents up."""
    for kind, space in SPACES.items():
        for agents in (2, 8, 16, 128):
            stacks = frame_stacks(kind, 3, pettingzoo=FrameStackV3)
            build = partial(IdleTeam, agents, space)
            own_history("parallel", build, f"{agents} agents, ", kind, 3, stacks)


def aec():
    """Own history in the AEC API, for a round of turns. The same targets."""
    for kind, space in SPACES.items():
        for agents in (2, 8):
            stacks = frame_stacks(kind, 3, pettingzoo=FrameStackV3)

            def build(agents=agents, space=space):
                return parallel_to_aec(IdleTeam(agents, space))

            own_history("aec", build, f"{agents} agents, ", kind, 3, stacks)


def gym():
    """Own history in a Gymnasium Env."""
    for kind, space in SPACES.items():
        for window in (3, 31):
            stack = partial(gymnasium.wrappers.FrameStackObservation, stack_size=window + 1)
            stacks = frame_stacks(kind, window) if kind != "discrete" or window == 3 else {}
            if stacks:
                own_history(
                    "gym", partial(Idle, space), "", kind, window, stacks | {"gymnasium": stack}
                )


def gym_vector():
    """Own history in a Gymnasium VectorEnv, where peers stack in each copy. Target: 0.5 at 64."""

    def inside(stack, envs):
        return SyncVectorEnv([partial(stack, env) for env in envs.envs])

    for kind, space in SPACES.items():
        stacks = frame_stacks(kind, 3)
        stacks["gymnasium"] = partial(gymnasium.wrappers.FrameStackObservation, stack_size=4)
        stacks = {name: partial(inside, stack) for name, stack in stacks.items()}
        for copies in (4, 64):
            build = partial(SyncVectorEnv, [partial(Idle, space)] * copies)
            own_history("gym_vector", build, f"{copies} copies, ", kind, 3, stacks)


def sharing():
    """Windows with shared observations, beside a plain version made of deques."""
    for kind in ("discrete", "small vector", "large vector"):
        for agents in (2, 16) if kind == "large vector" else (2, 16, 128):
            build = partial(IdleTeam, agents, SPACES[kind])
            times = overheads(
                build, {"ours": partial(fsc.wrap, share="observations"), "deques": Deques}
            )
            compare("sharing", f"{agents} agents, {kind}", times)


def many_copies():
    """64 copies of a Parallel env, beside a frame stack in each. Target: a ratio of 0.5."""
    for kind in ("small vector", "large vector", "discrete"):
        build = partial(IdleTeam, 2, SPACES[kind])
        own = {"share": "none", "agent_id": False, "encoding": ENCODINGS[kind][0]}
        rivals = {}
        for name, source, window in (
            ("ours", build, 3),
            ("supersuit", lambda build=build: supersuit.frame_stack_v1(build(), 4), 0),
            ("bare", build, 0),
        ):
            envs = fsc.make_vec(source, 64, window=window, **own)
            envs.reset()
            rivals[name] = partial(envs.step, dict.fromkeys(envs.possible_agents, np.ones(64, int)))
        times = microseconds(rivals)
        added = {name: times[name] - times["bare"] for name in ("ours", "supersuit")}
        compare("many_copies", f"2 agents, {kind}, window 3", added)


def spread():
    """A wrapped step of mpe2's simple_spread, beside a bare one. Target: a ratio of 1.05."""
    for share in ("none", "observations"):
        bare, inner = (simple_spread_v4.parallel_env(max_cycles=10**9) for _ in range(2))
        rivals = {"ours": stepper(fsc.wrap(inner, share=share)), "bare": stepper(bare)}
        for env in (bare, inner):  # the time of a step depends on where the agents are
            env.reset(seed=0)
        compare("spread", f"share {share}", microseconds(rivals, 2.0))


def scaling():
    """Time against the size of the output: nanoseconds for each number should not grow."""
    cases = {}
    for agents in (2, 10, 100, 1000):
        names = IdleTeam(agents, MOVES).possible_agents
        ring = {x: {names[i - 1], names[(i + 1) % agents]} for i, x in enumerate(names)}
        cases[f"{agents} agents, ring"] = agents, {"neighbours": ring}
        cases[f"{agents} agents, pooled"] = agents, {"pool": "mean"}
    cases |= {f"window {n}, 4 agents": (4, {"window": n, "delay": 1}) for n in (2, 8, 64)}
    cases["automata, 4 agents"] = 4, {"local": fsc.last_seen(6), "shared": fsc.last_seen(6)}
    for api, kind in (("parallel", "discrete"), ("parallel", "small vector"), ("aec", "discrete")):
        for case, (agents, options) in cases.items():
            if kind == "discrete" or "local" not in options:
                env = IdleTeam(agents, SPACES[kind])
                env = fsc.wrap(
                    parallel_to_aec(env) if api == "aec" else env, agent_id=False, **options
                )
                numbers = sum(space.shape[0] for space in env.observation_spaces.values())
                spent = microseconds({"ours": stepper(env)}, 0.12)["ours"]
                each = 1000 * spent / numbers
                label = f"{api}, {kind}, {case}"
                report("scaling", label, ours_us=spent, numbers=numbers, ns_each=each)


def memory():
    """Bytes held by Python and NumPy after 100,000 steps and after a million."""
    step, held = stepper(fsc.wrap(IdleTeam(2, SPACES["small vector"]), window=4, delay=3)), []
    tracemalloc.start()
    for steps in (100_000, 900_000):
        for _ in range(steps):
            step()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    report("memory", "one endless episode", bytes_at_100k=held[0], bytes_at_1m=held[1])


def games():
    """One copy of a bundled game with random actions, beside posggym's own step."""
    from peer import GAMES

    def player(env, moves):
        rows = np.random.default_rng(0).integers(moves, size=(1009, 2)).tolist()
        actions = [dict(zip("01", row)) for row in rows]
        env.reset(seed=0)

        def play():
            for joint in actions:
                _, _, terminations, truncations, *_ = env.step(joint)
                if terminations["0"] or truncations["0"]:
                    env.reset()

        return play

    for game in ("matiger", "mabc", "lbf"):
        ours = fsc.make_game(game)
        theirs = load_posggym().make(GAMES[game][0], disable_env_checker=True, **GAMES[game][1])
        moves = ours.action_space("0").n
        times = microseconds({"ours": player(ours, moves), "posggym": player(theirs, moves)})
        compare("games", game, {name: x / 1009 for name, x in times.items()})


def start_up():
    """What importing the package adds to importing PettingZoo. Target: 50 ms."""
    code = (
        "import pettingzoo; from time import process_time as now; before = now(); "
        "import fsc_wrappers; print(before, now() - before)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(7)]
    theirs, ours = (1000 * statistics.median(map(float, column)) for column in zip(*runs))
    report("start_up", "import", added_ms=ours, python_and_pettingzoo_ms=theirs)


if __name__ == "__main__":
    sections = (parallel, aec, gym, gym_vector, many_copies, spread, sharing)
    main(__doc__, *sections, scaling, memory, games, start_up)

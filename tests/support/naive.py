"""What an agent may know, worked out from plain lists of everything that happened."""

import numpy as np
from gymnasium import spaces

DEFAULTS = {
    "window": 2,
    "share": "observations",
    "delay": 1,
    "shared_window": None,
    "neighbours": None,
    "agent_id": True,
    "clock": None,
    "reward": "individual",
    "remember_rewards": False,
}
SENT = {"observations": ["observation"], "actions": ["action"], "both": ["observation", "action"]}


def heard_by(agents, agent, neighbours):
    at = agents.index(agent)
    others = agents[at + 1 :] + agents[:at]
    return [x for x in others if neighbours is None or x in neighbours.get(agent, ())]


def paid(script, t, agent, reward):
    everyone = [script.reward(t, other) for other in script.observations[t + 1]]
    return {"individual": script.reward(t, agent), "sum": sum(everyone), "mean": np.mean(everyone)}[
        reward
    ]


def information(script, agent, t, **options):
    """The information state at step t, in the form that `describe` gives."""
    o = DEFAULTS | options

    def record(who, when, fields):
        if when < 0 or who not in script.actions[when]:
            return None
        whole = {
            "observation": script.observations[when][who],
            "action": script.actions[when][who],
            "reward": np.float32(paid(script, when, who, o["reward"])),
        }
        return {name: whole[name] for name in fields}

    own = ["observation", "action"] + ["reward"] * o["remember_rewards"]
    state = {
        "observation": script.observations[t][agent],
        "local": [record(agent, when, own) for when in range(t - o["window"], t)],
        "shared": {},
    }
    length = o["window"] if o["shared_window"] is None else o["shared_window"]
    if o["share"] != "none" and length:
        steps = range(t - o["delay"] - length + 1, t - o["delay"] + 1)
        for other in heard_by(script.agents, agent, o["neighbours"]):
            state["shared"][other] = [record(other, when, SENT[o["share"]]) for when in steps]
    if o["clock"]:
        state["clock"] = t % o["clock"]
    if o["agent_id"] and len(script.agents) > 1:
        state["agent"] = agent
    return state


def flat_vector(script, agent, t, **options):
    """The flat encoding: all the numbers, then all the one-hot flags."""
    o, state = DEFAULTS | options, information(script, agent, t, **options)
    numbers, flags = [], []

    def add(space, value):
        if isinstance(space, spaces.Dict | spaces.Tuple):
            for key in space.keys() if isinstance(space, spaces.Dict) else range(len(space)):
                add(space[key], None if value is None else value[key])
        elif isinstance(space, spaces.Box | spaces.MultiBinary):
            numbers.extend(np.ravel(np.zeros(space.shape) if value is None else value))
        else:
            sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            for at, (size, start) in enumerate(zip(sizes, np.ravel(space.start))):
                hot = None if value is None else np.ravel(value)[at] - start
                flags.extend(x == hot for x in range(size))

    def add_slot(records, fields):
        """Neighbouring senders of one kind stand side by side within each field."""
        runs = []
        for who, record in records:
            kind = [space_of(who, name) for name in fields]
            if not runs or runs[-1][0] != kind:
                runs.append((kind, []))
            runs[-1][1].append(record)
        for kind, run in runs:
            before = len(flags)
            for name, space in zip(fields, kind):
                for group in parts_by_plane(space):
                    for record in run:
                        for path, leaf in group:
                            add(leaf, record and reach(record[name], path))
            if len(flags) == before:
                flags.extend(record is not None for record in run)

    def space_of(who, name):
        given = {"observation": script.observation_spaces, "action": script.action_spaces}
        return given[name][who] if name in given else spaces.Box(-np.inf, np.inf, ())

    add(script.observation_spaces[agent], state["observation"])
    for record in state["local"]:
        add_slot([(agent, record)], ["observation", "action"] + ["reward"] * o["remember_rewards"])
    for slot in zip(*state["shared"].values()):
        add_slot(zip(state["shared"], slot), SENT[o["share"]])
    if "clock" in state:
        add(spaces.Discrete(o["clock"]), state["clock"])
    if "agent" in state:
        add(spaces.Discrete(len(script.agents)), script.agents.index(agent))
    return np.array(numbers + flags, np.float32)


def leaves(space, path=()):
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(path, space)]
    keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
    return [found for key in keys for found in leaves(space[key], (*path, key))]


def parts_by_plane(space):
    found = leaves(space)
    is_discrete = [isinstance(x, spaces.Discrete | spaces.MultiDiscrete) for _, x in found]
    discrete = [item for item, flag in zip(found, is_discrete) if flag]
    return [discrete] + [[item] for item, flag in zip(found, is_discrete) if not flag]


def reach(value, path):
    for key in path:
        value = value[key]
    return value


def plain(value):
    """Nested lists and dicts of Python values, reals rounded to float32, which `==` compares."""
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return [plain(part) for part in value]
    if isinstance(value, np.ndarray | np.generic | float):
        value = np.asarray(value)
        return (value.astype(np.float32) if value.dtype.kind == "f" else value).tolist()
    return value

"""What an agent may know, worked out from plain lists of everything that happened."""

import numpy as np
from gymnasium import spaces

DEFAULTS = {
    "window": 2,
    "share": "observations",
    "delay": 1,
    "shared_window": None,
    "neighbours": None,
    "teams": None,
    "agent_id": True,
    "clock": None,
    "reward": "individual",
    "remember_rewards": False,
}
SENT = {"observations": ["observation"], "actions": ["action"], "both": ["observation", "action"]}


def team_of(agents, agent, teams):
    return agents if teams is None else next((x for x in teams if agent in x), [agent])


def heard_by(agents, agent, neighbours=None, teams=None, **_):
    """The senders, starting after the listener and wrapping round."""
    at = agents.index(agent)
    others = [x for x in agents[at + 1 :] + agents[:at] if x in team_of(agents, agent, teams)]
    return [x for x in others if neighbours is None or x in neighbours.get(agent, ())]


def same(first, second):
    """Whether two lists of spaces are equal. `==` alone is loose about bounds and dtypes."""
    return repr(first) == repr(second) and first == second


def slots_of(script, agent, **options):
    """For each kind of message: a sender of that kind, and who fills each slot, or None."""
    fields, agents = SENT[(DEFAULTS | options)["share"]], script.agents

    def spaces_of(who, fields=("observation", "action")):
        return [getattr(script, f"{name}_spaces")[who] for name in fields]

    def of_kind(example, among):
        return [x for x in among if same(spaces_of(x, fields), spaces_of(example, fields))]

    alike = [x for x in agents if same(spaces_of(x), spaces_of(agent))]
    kinds = []
    for example in (x for x in agents if of_kind(x, agents)[0] == x):
        own = of_kind(example, heard_by(agents, agent, **options))
        most = max(len(of_kind(example, heard_by(agents, x, **options))) for x in alike)
        kinds += [(example, own + [None] * (most - len(own)))] if most else []
    return kinds


def paid(script, t, agent, reward, teams=None):
    team = team_of(script.agents, agent, teams)
    each = [script.reward(t, x) for x in script.observations[t + 1] if x in team]
    return {"individual": script.reward(t, agent), "sum": sum(each), "mean": np.mean(each)}[reward]


def information(script, agent, t, **options):
    """The information state at step t, in the form that `describe` gives."""
    o = DEFAULTS | options

    def record(who, when, fields):
        if when < 0 or who not in script.actions[when]:
            return None
        whole = {
            "observation": script.observations[when][who],
            "action": script.actions[when][who],
            "reward": np.float32(paid(script, when, who, o["reward"], o["teams"])),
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
        for other in filter(None, (x for _, kind in slots_of(script, agent, **o) for x in kind)):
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

    def add_records(who, records, fields):
        """Senders of one kind stand side by side within each field."""
        before = len(flags)
        for name in fields:
            for group in parts_by_array(space_of(who, name)):
                for record in records:
                    for path, leaf in group:
                        add(leaf, record and reach(record[name], path))
        if len(flags) == before:
            flags.extend(record is not None for record in records)

    def space_of(who, name):
        given = {"observation": script.observation_spaces, "action": script.action_spaces}
        return given[name][who] if name in given else spaces.Box(-np.inf, np.inf, ())

    add(script.observation_spaces[agent], state["observation"])
    for record in state["local"]:
        add_records(agent, [record], ["observation", "action"] + ["reward"] * o["remember_rewards"])
    length = o["window"] if o["shared_window"] is None else o["shared_window"]
    for step in range(length * (o["share"] != "none")):
        for example, senders in slots_of(script, agent, **o):
            records = [sender and state["shared"][sender][step] for sender in senders]
            add_records(example, records, SENT[o["share"]])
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


def parts_by_array(space):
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

"""Rebuilds policies from their files by docs/formats.md alone, with none of the package's code."""

import json

import numpy as np
import pytest
from safetensors import safe_open

import fsc_wrappers as fsc
from fsc_baselines import load, solve, train


def leaves(space, value=None):
    ((kind, parts),) = space.items()
    if kind not in ("Tuple", "Dict"):
        return [(kind, parts, value)]
    children = enumerate(parts) if kind == "Tuple" else parts
    return [x for key, own in children for x in leaves(own, None if value is None else value[key])]


def arrays_of(space, value):
    """A value, as pairs of an array and its columns' sizes, which are None for real numbers."""
    discrete, sizes, rest = [], [], []
    for kind, parts, own in leaves(space, value):
        if kind.endswith("Discrete"):
            discrete += list(np.ravel(np.array(own) - parts["start"]))
            sizes += list(np.ravel(parts.get("n", parts.get("nvec"))))
        else:
            rest.append((np.ravel(own).astype(float), None))
    return [(np.array(discrete), np.array(sizes))] * bool(sizes) + rest


def record(arrays, is_empty=False):
    """An empty record's real numbers are marked as NaN here, and are zeroed later."""
    if all(sizes is None for _, sizes in arrays):
        arrays = [*arrays, (np.array([0]), np.array([1]))]
    return [(np.full(len(x), np.nan if n is None else -1) if is_empty else x, n) for x, n in arrays]


class Rebuilt:
    """A team with one kind of message, in which everyone hears everyone."""

    def __init__(self, path):
        with safe_open(path, "numpy") as file:
            self.header = json.loads(file.metadata()["fsc"])
            self.arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        self.options, self.agents = self.header["options"], self.header["agents"]
        self.history = []

    def action_arrays(self, at, action, signal):
        arrays = arrays_of(self.agents[at]["actions"], action)
        if self.options["signals"]:
            ((values, sizes),) = arrays
            return [(np.append(values, signal), np.append(sizes, self.options["signals"]))]
        return arrays

    def step_of(self, at, t, is_sent):
        """The record of step t, which is empty before the episode."""
        seen, (action, signal) = self.history[t][at] if t >= 0 else self.example[at]
        observation = arrays_of(self.agents[at]["observations"], seen)
        if not is_sent:
            return record(observation + self.action_arrays(at, action, signal), t < 0)
        share, signals = self.options["share"], self.options["signals"]
        sent = observation * (share in ("observations", "both"))
        sent += arrays_of(self.agents[at]["actions"], action) * (share in ("actions", "both"))
        return record(sent + [(np.array([signal]), np.array([signals]))] * bool(signals), t < 0)

    def state(self, at, seen):
        options, count, t = self.options, len(self.agents), len(self.history)
        state = arrays_of(self.agents[at]["observations"], seen)
        if options["local"] is None:
            for step in range(t - options["window"], t):
                state += self.step_of(at, step, False)
        else:
            own = next(x for ids, x in options["local"] if self.agents[at]["id"] in ids)
            node, table = own["initial"], np.array(own["table"])
            for step in range(t):
                node = table[node, np.ravel_multi_index(*self.step_of(at, step, False)[0])]
            state.append((np.array([node]), np.array([len(table)])))
        length = options["window"] if options["shared_window"] is None else options["shared_window"]
        for age in reversed(
            range(length * (options["share"] != "none" or bool(options["signals"])))
        ):
            slots = [
                self.step_of((at + x) % count, t - options["delay"] - age, True)
                for x in range(1, count)
            ]
            for parts in zip(*slots):
                values, sizes = zip(*parts)
                state.append((np.hstack(values), None if sizes[0] is None else np.hstack(sizes)))
        if options["clock"]:
            state.append((np.array([t % options["clock"]]), np.array([options["clock"]])))
        return state + [(np.array([at]), np.array([count]))] * options["agent_id"]

    def outputs(self, own, state):
        values, sizes = (np.hstack(x) for x in zip(*[x for x in state if x[1] is not None]))
        rows = (sizes + 1).cumsum() - (sizes + 1) + values + 1
        h = own["network/first.bias"] + own["network/first.one_hots"][rows].sum(axis=0)
        if numbers := [x for x, sizes in state if sizes is None]:
            h = (
                h
                + np.nan_to_num((np.hstack(numbers) - own["mean"]) / own["scale"])
                @ own["network/first.values"]
            )
        for layer in (f"network/layers.{i}." for i in range(len(own["hidden"]))):
            h = np.maximum(h, 0) @ own[layer + "weight"].T + own[layer + "bias"]
        return h

    def greedy(self, at, seen):
        """The bare action and the signal."""
        agent, state = self.agents[at], self.state(at, seen)
        prefix = f"{agent['actor']}/"
        own = {k.removeprefix(prefix): x for k, x in self.arrays.items() if k.startswith(prefix)}
        if self.header["actors"][agent["actor"]] == "table":
            (row,) = (own["states"] == np.hstack([x for x, _ in state])).all(axis=1).nonzero()
            scores = own["table"][row[0]] if len(row) else np.ones(1)
        else:
            scores = self.outputs(own, state)
        if box := agent["actions"].get("Box"):
            low, high = box["low"], box["high"]
            return np.clip(low + (scores + 1) / 2 * (high - low), low, high).astype("f4"), 0
        return divmod(int(scores.argmax()), self.options["signals"] or 1)

    def act(self, env, observations):
        ids = [agent["id"] for agent in self.agents]
        self.example = [(observations[x], (env.action_space(x).sample(), 0)) for x in ids]
        chosen = [self.greedy(at, observations[x]) for at, x in enumerate(ids)]
        self.history.append([(observations[x], own) for x, own in zip(ids, chosen)])
        return {x: action for x, (action, _) in zip(ids, chosen)}


SPREAD = "mpe2.simple_spread_v4:parallel_env"


@pytest.mark.parametrize(
    ("source", "kwargs", "settings"),
    [
        ("matiger", {}, {"total_timesteps": 100_000}),
        ("matiger", {}, {"algo": "tabular", "window": 1, "clock": 3, "total_timesteps": 200_000}),
        (
            "lbf",
            {"num_agents": 3},
            {"share": "both", "signals": 2, "delay": 2, "total_timesteps": 5000},
        ),
        (SPREAD, {"continuous_actions": True}, {"share": "observations", "total_timesteps": 1000}),
        ("dectiger", {"horizon": 4}, None),
    ],
)
def test_a_policy_is_rebuilt_from_its_file(tmp_path, source, kwargs, settings):
    if settings is None:
        solve(source, env_kwargs=kwargs, share="none", stop_at=4.8, out=tmp_path)
    else:
        train(source, env_kwargs=kwargs, out=tmp_path, eval_episodes=1, **settings)
    policy, played = load(tmp_path), set()
    for seed in range(8):
        bare, wrapped = fsc.make_env(source, **kwargs), policy.wrap(fsc.make_env(source, **kwargs))
        rebuilt = Rebuilt(tmp_path / "policy.safetensors")
        seen, states = bare.reset(seed=seed)[0], wrapped.reset(seed=seed)[0]
        while bare.agents:
            found, wanted = rebuilt.act(bare, seen), policy.act(states, greedy=True)
            for agent, action in wrapped.memory.spaces.bare_actions(wanted).items():
                np.testing.assert_allclose(found[agent], action, atol=1e-4)
            seen, states = bare.step(found)[0], wrapped.step(wanted)[0]
            played.add(str(found))
    assert len(played) > 1

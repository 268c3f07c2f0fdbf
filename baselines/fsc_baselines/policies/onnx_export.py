"""Exports a controller's step to ONNX, by tracing the memory's own code on torch tensors."""

from __future__ import annotations

import json
import logging
import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnxscript  # noqa: F401  torch's exporter needs it, and would ask for it only later
import torch

from fsc_baselines.policies.controller import Controller
from fsc_baselines.policies.descriptions import CODE, describe_options
from fsc_baselines.policies.perceptron import PerceptronActor
from fsc_baselines.policies.policy import without_torch
from fsc_baselines.policies.table import TableActor
from fsc_baselines.sampling import ActionParts, Draws
from fsc_wrappers.extras import require
from fsc_wrappers.spaces import Arrays, from_integers, namespace


def export(controller: Controller, path: str | os.PathLike[str]) -> None:
    """Write the model of `Step` to `path`."""
    described = describe_options(controller.joint.options, {})
    for name in (x for x in ("share", "local", "shared") if described[x] == CODE):
        raise ValueError(f"{name} is made of Python functions, which ONNX cannot hold")
    step = Step(controller).eval()
    logger = logging.getLogger("torch.onnx")  # it reports every optional package that is missing
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            program: Any = torch.onnx.export(
                step, (), kwargs={"inputs": step.examples}, input_names=[*step.examples],
                output_names=step.output_names, dynamo=True, verbose=False,
                optimize=False,  # its rewrites can leave a Clip without its bounds
            )  # fmt: skip
    finally:
        logger.setLevel(level)
    optimizer = require("onnxscript.optimizer", extra="onnx")
    optimizer.fold_constants(program.model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(program.model)
    for node in program.model.graph.all_nodes():  # each holds a traceback, with local paths
        node.metadata_props.clear()
    facts = {"agent": str(controller.agent), "agents": [*map(str, controller.joint.agents)]}
    program.model.metadata_props["fsc"] = json.dumps(facts)
    program.save(path, external_data=False)


class Step(torch.nn.Module):
    """`Controller.step` on vectors. The state is all zeros at the start of an episode."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._joint, self._position = joint, position = controller.joint, controller.position
        self._memory = memory = controller.memory
        self._actor = actor = without_torch(controller.actor, memory)
        if not isinstance(actor, PerceptronActor | TableActor):
            raise ValueError(
                "only tables and MLPs are exported, and this policy has another network"
            )
        self._parts = actor.parts if isinstance(actor, PerceptronActor) else ActionParts(memory)
        self._seen = memory.spaces.observation.blank
        self._first = memory.initial(tuple(x[None] for x in self._seen), np.array([position]))
        self._message = message = memory.recorder.message.blank * joint.options.sends
        listener = joint.channel.plan.listeners[position]
        self._delay = (joint.options.delay or 1) * bool(listener and listener.hears_self)
        self._kept = [*self._first[:-1], memory.spaces.action.blank, *[message] * self._delay]
        specs = joint.channel.plan.specs
        arrays = [x for part in (*self._kept, *(spec.blank for spec in specs)) for x in part]
        is_wide = any(x.dtype.kind == "f" and x.itemsize > 4 for x in arrays) or any(
            x.high.dtype.kind != "f" and max(x.high.max(), -float(x.low.min())) > 2**24
            for x in memory.layout.arrays
        )
        self._dtype = np.float64 if is_wide else np.float32
        count, logits = len(joint.agents), self._parts.logits + self._parts.gaussians
        shapes = {
            "observation": [_width(self._seen)],
            "state": [1 + sum(map(_width, self._kept))],
            "noise": [memory.spaces.action.count if isinstance(actor, TableActor) else logits],
            "inbox": [count, max(spec.width for spec in specs)] * bool(memory.inbox),
            "reward": [1] * joint.options.remember_rewards,
        }
        self.examples = {
            name: torch.from_numpy(np.zeros(shape, self._dtype))
            for name, shape in shapes.items()
            if shape
        }
        if memory.inbox:
            self.examples["senders"] = torch.full((count,), -1)
        self.output_names = ["action", "next_state"] + ["message"] * bool(message)

    def forward(self, inputs: dict[str, torch.Tensor]) -> tuple[torch.Tensor, ...]:
        memory, state = self._memory, inputs["state"][None]
        xp, has_begun = namespace(state), state[:, :1] > 0
        (seen,) = _unpack(inputs["observation"][None], [self._seen])
        last, local, shared, clock, action, *sent = _unpack(state[:, 1:], self._kept)
        first: Any = memory.initial(seen, np.array([self._position]))
        before = first._make([last, local, shared, clock, first.identity])
        blank = [xp.asarray(x)[None] for x in self._message]
        sent = [_where(has_begun, own, blank) for own in sent]
        inbox = self._inbox(inputs, sent) if memory.inbox else ()
        moved = memory.update(before, action, seen, inbox, inputs.get("reward"))
        now = first._make([_where(has_begun, *pair) for pair in zip(moved, first)])
        action = self._act(memory.information_state(now), inputs["noise"][None])
        message = memory.send(now, action) if self._message else ()
        kept = [[torch.ones(1, 1)], *now[:-1], action, *[*sent, message][1:]]
        signals = memory.spaces.signals
        results = [signals.split(action)[0], [x for part in kept for x in part], message]
        return tuple(xp.concat(x, -1, dtype=self._dtype)[0] for x in results if x)

    def _inbox(self, inputs: dict[str, torch.Tensor], sent: list[Arrays]) -> Arrays:
        channel, senders = self._joint.channel, inputs["senders"]
        plan, xp, everyone = channel.plan, namespace(senders), torch.arange(len(senders))
        arrived = (senders[:, None] == everyone).any(0) & (everyone != self._position)
        by_kind = []
        for kind, (spec, rows) in enumerate(zip(plan.specs, map(torch.tensor, plan.by_kind))):
            (records,) = _unpack(inputs["inbox"][rows], [spec.blank])
            records = spec.keep(records, arrived[rows])
            if sent and kind == plan.kind[self._position]:
                records = _where((rows == self._position)[:, None], sent[0], records)
            by_kind.append(records)
        links = None
        if self._joint.topology.is_dynamic:
            links = xp.broadcast_to(
                senders if channel.takes_lists else arrived, (len(senders),) * 2
            )
        return channel.inbox(self._position, by_kind, links)

    def _act(self, states: Arrays, noise: torch.Tensor) -> Arrays:
        actor, parts, xp = self._actor, self._parts, namespace(noise)
        if isinstance(actor, TableActor):
            examples = [
                x.blank.astype("f4") if x.blank.dtype.kind == "f" else x.blank
                for x in self._memory.layout.arrays
            ]
            known = from_integers(actor.states, examples)
            pairs = (xp.astype(x, y.dtype) != xp.asarray(y) for x, y in zip(states, known))
            is_known = ~torch.cat([*pairs], dim=1).any(dim=1)
            # The last row serves every unknown state.
            rows = np.vstack([actor.table, np.ones(actor.table.shape[1])]).clip(1e-30)
            row = torch.cat([is_known.float(), torch.full((1,), 0.5)]).argmax(dim=0, keepdim=True)
            chosen = (xp.asarray(np.log(rows))[row] + noise).argmax(dim=1)
            return (xp.asarray(self._memory.spaces.action.all_values)[chosen],)
        assert isinstance(actor, PerceptronActor)
        logits, numbers, log_stds = actor.outputs(states)
        each = [(logits[:, x] + noise[:, x]).argmax(dim=1, keepdim=True) for x in parts.slices]
        if parts.gaussians:
            numbers = numbers + noise[:, parts.logits :] * log_stds.exp()
        return parts.actions(Draws(torch.cat(each, dim=1) if each else numbers[:, :0], numbers))


def _width(arrays: Arrays) -> int:
    return sum(x.shape[-1] for x in arrays)


def _unpack(rows: torch.Tensor, parts: Sequence[Arrays]) -> list[Arrays]:
    """Cut rows of numbers into arrays with the widths and dtypes of those in `parts`."""
    xp, start = namespace(rows), 0
    return [
        tuple([xp.astype(rows[:, start : (start := start + x.shape[-1])], x.dtype) for x in part])
        for part in parts
    ]


def _where(condition: torch.Tensor, chosen: Iterable[Any], otherwise: Iterable[Any]) -> Arrays:
    return tuple([torch.where(condition, *pair) for pair in zip(chosen, otherwise)])

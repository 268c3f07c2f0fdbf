"""Controllers as Graphviz graphs."""

from __future__ import annotations

import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import graphviz

from fsc_baselines.report.controllers import Machine, with_chance
from fsc_baselines.report.names import Names
from fsc_baselines.runs.messages import printable

MAX_NODES = 64
_SOURCES, _PICTURES = ("dot", "gv"), ("png", "svg", "pdf", "jpg", "jpeg", "eps")
_FONT = {"fontname": "Helvetica", "fontsize": "11"}


def draw_machines(machines: dict[Any, Machine], title: str, out: Path) -> Path:
    """A graph for each agent, whose edges read "observations -> action".

    Returns the file that was written: `out`, or its DOT source where Graphviz is not installed.
    """
    kind = out.suffix.lower().removeprefix(".")
    if kind not in _SOURCES + _PICTURES:
        raise ValueError(f"{out.name} must end in one of .{', .'.join(('csv', *_PICTURES, 'dot'))}")
    graph = graphviz.Digraph(
        graph_attr={**_FONT, "label": _text(title), "labelloc": "t", "rankdir": "LR"},
        node_attr={**_FONT, "shape": "box", "style": "rounded,filled", "fillcolor": "#e4ebf5"},
        edge_attr={**_FONT, "fontsize": "9", "color": "gray35"},
    )
    for number, (agent, machine) in reversed([*enumerate(machines.items())]):  # the last is on top
        nodes, edges = _usual_graph(agent, machine)
        names = {node: f"a{number}n{at}" for at, node in enumerate(nodes)}
        with graph.subgraph(name=f"cluster_{number}") as own:
            own.attr(label=_text(f"agent {agent} (starts in the green node)"), color="gray75")
            for node, name in names.items():
                own.node(
                    name,
                    _text(*node.split("; ")),
                    fillcolor="#cfe8cf" if node == nodes[0] else None,
                )
            for (node, after), lines in edges.items():
                own.edge(names[node], names[after], _text(*lines))
    out.parent.mkdir(parents=True, exist_ok=True)
    if kind in _PICTURES:
        graph.attr(dpi="130" if kind in ("png", "jpg", "jpeg") else "72")
        try:
            out.write_bytes(graph.pipe(format=kind, quiet=True))
            return out
        except graphviz.ExecutableNotFound:
            out = out.with_suffix(".dot")
            warnings.warn(
                f"Graphviz is not installed, so {out} holds the graph's source", stacklevel=3
            )
    out.write_text(graph.source, encoding="utf-8")
    return out


def _text(*lines: str) -> str:
    """A label in which no escape, entity or HTML of a user's name takes effect."""
    escaped = (graphviz.escape(printable(line).replace("&", "&amp;")) for line in lines)
    return graphviz.nohtml(r"\n".join(escaped))


def _usual_graph(
    agent: Any, machine: Machine
) -> tuple[list[str], dict[tuple[str, str], list[str]]]:
    """The nodes that the usual moves reach, the start first, and each edge's lines of text."""
    leaving: dict[str, dict[str, dict[str, list[str]]]] = defaultdict(lambda: defaultdict(dict))
    for node, seen, action, after, chance, _ in sorted(machine.usual_moves()):
        leaving[node][after].setdefault(with_chance(action, chance), []).append(seen)
    nodes, edges = [machine.start], {}
    for node in nodes:  # grows as it goes
        for after, actions in leaving[node].items():
            edges[node, after] = [
                f"{', '.join(seen)}{Names.arrow}{x}" for x, seen in actions.items()
            ]
            nodes += [after] * (after not in nodes)
        if len(nodes) > MAX_NODES:
            raise ValueError(
                f"agent {agent!r} reaches more than {MAX_NODES} memory states, too many for a "
                "graph. Leave out --out, or give a .csv, for the table"
            )
    return nodes, edges

"""Imports point one way, and the light parts stay light."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Lowest first. A module may import from its own layer and from those before it.
LAYERS = [
    ["fsc_wrappers.checks", "fsc_wrappers.extras", "fsc_wrappers.signatures"],
    ["fsc_wrappers.spaces"],
    ["fsc_wrappers.channel"],
    ["fsc_wrappers.memory"],
    ["fsc_wrappers.encodings"],
    ["fsc_wrappers.games"],
    ["fsc_wrappers.envs"],
    ["fsc_wrappers.wrappers"],
    ["fsc_wrappers.vector"],
    ["fsc_wrappers"],
    ["fsc_baselines.compiled", "fsc_baselines.processes", "fsc_baselines.snapshots"],
    ["fsc_baselines.digests"],
    ["fsc_baselines.numbering", "fsc_baselines.tensors", "fsc_baselines.sampling"],
    ["fsc_baselines.networks"],
    ["fsc_baselines.policies"],
    ["fsc_baselines.exact"],
    ["fsc_baselines.algos"],
    ["fsc_baselines.runs"],
    ["fsc_baselines.report"],
    ["fsc_baselines"],
    ["fsc_baselines.cli"],
]
RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def rank(module):
    parts = module.split(".")
    return RANKS.get(".".join(parts[:2]), RANKS.get(parts[0]))


def imports():
    for top, package in ((ROOT, "fsc_wrappers"), (ROOT / "baselines", "fsc_baselines")):
        for path in (top / package).rglob("*.py"):
            module = ".".join(path.relative_to(top).with_suffix("").parts)
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    yield from ((module, alias.name) for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield from ((module, f"{node.module}.{alias.name}") for alias in node.names)


def test_imports_point_down_the_layers():
    own = [(module, used) for module, used in imports() if rank(used) is not None]
    assert len(own) > 100
    assert [(module, used) for module, used in own if rank(used) > rank(module)] == []


def test_the_baselines_use_only_public_names_of_the_wrappers():
    used = {
        tuple(name.rsplit(".", 1))
        for module, name in imports()
        if module.startswith("fsc_baselines") and name.startswith("fsc_wrappers.")
    } - {("fsc_wrappers", "__version__")}
    public = {home: getattr(importlib.import_module(home), "__all__", []) for home, _ in used}
    assert len(used) > 20
    assert sorted((home, name) for home, name in used if name not in public[home]) == []


def test_memories_know_no_environment_api():
    used = {name for module, name in imports() if rank(module) <= RANKS["fsc_wrappers.encodings"]}
    outside = {name for name in used if name.startswith(("gymnasium", "pettingzoo"))}
    assert outside == {"gymnasium.spaces"}


@pytest.mark.parametrize(
    ("program", "heavy"),
    [
        ("import fsc_wrappers as f; f.make_vec('matiger', 2).reset()", "torch numba scipy"),
        ("from fsc_baselines.cli import main; main(['--help'])", "torch numba scipy"),
        ("from fsc_baselines.cli import main; main(['train', '--help'])", "torch numba scipy"),
        ("import fsc_baselines as b; b.solve('dectiger', horizon=2, stop_at=-4)", "torch"),
        ("import fsc_baselines as b; b.train('mabc', total_timesteps=3000)", "torch._dynamo sympy"),
    ],
)
def test_heavy_libraries_load_only_when_needed(tmp_path, program, heavy):
    listing = "import atexit, sys; atexit.register(lambda: print('loaded:', *sys.modules));"
    loaded = subprocess.check_output(
        [sys.executable, "-c", listing + program], cwd=tmp_path, text=True
    )
    modules = set(loaded.partition("loaded:")[2].split())
    assert "fsc_wrappers" in modules
    assert not set(heavy.split()) & modules

"""Imports point one way, and the light parts stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Lowest first. A module may import from its own layer and from those before it.
LAYERS = [
    ["fsc_wrappers.memory", "fsc_wrappers.extras"],
    ["fsc_wrappers.wrappers", "fsc_wrappers.games"],
    ["fsc_wrappers.sources"],
    ["fsc_wrappers.vector"],
    ["fsc_wrappers"],
    ["fsc_baselines.compiled", "fsc_baselines.processes"],
    ["fsc_baselines.policies"],
    ["fsc_baselines.learners", "fsc_baselines.exact"],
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


def test_memories_know_no_environment_api():
    used = {name for module, name in imports() if module.startswith("fsc_wrappers.memory")}
    outside = {name for name in used if name.startswith(("gymnasium", "pettingzoo"))}
    assert outside == {"gymnasium.spaces"}


@pytest.mark.parametrize(
    ("program", "heavy"),
    [
        ("import fsc_wrappers as f; f.make_vec('matiger', 2).reset()", "torch numba scipy"),
        ("from fsc_baselines.cli import main; main(['--help'])", "torch numba scipy"),
        ("from fsc_baselines.cli import main; main(['train', '--help'])", "torch numba scipy"),
        ("import fsc_baselines as b; b.solve('dectiger', horizon=2, stop_at=-4)", "torch"),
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

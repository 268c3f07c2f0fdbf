"""Every snippet in the docs runs, and every link leads somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import fsc_baselines
import fsc_wrappers
from fsc_baselines.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [path.read_text("utf-8") for path in (ROOT / "examples").glob("*.py")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def is_excerpt(block):
    lines = [line.strip() for line in block.splitlines() if line.strip()]
    return any(all(line in example for line in lines) for example in EXAMPLES)


def commands(page):
    lines = (line for block in blocks(page, "(?:sh|bash)") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fsc ")]


@pytest.mark.parametrize(
    "page", [x for x in PAGES if blocks(x, "python") or commands(x)], ids=lambda page: page.name
)
def test_snippets_run_in_order(page, tmp_path, monkeypatch):
    """An excerpt of an example is left to the test that runs that example."""
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "snippet"}
    for block in blocks(page, "python"):
        if not is_excerpt(block):
            exec(compile(block, page.name, "exec"), names)
    for arguments in commands(page):
        assert main(arguments) == 0, arguments


@each_page
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def test_the_quickstart_shows_what_memory_gains(tmp_path):
    script, single = ROOT / "examples/quickstart.py", {**os.environ, "OMP_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, script], cwd=tmp_path, env=single, text=True)
    reactive, window = map(float, re.findall(r"return +(-?[\d.]+)", printed))
    assert (reactive, window) == (pytest.approx(-20, abs=1), pytest.approx(24, abs=2))
    assert (tmp_path / "matiger.png").stat().st_size > 10_000


@pytest.mark.parametrize("package", [fsc_wrappers, fsc_baselines], ids=lambda x: x.__name__)
def test_the_reference_lists_every_public_name(package):
    page = ROOT / f"docs/api-{package.__name__.removeprefix('fsc_')}.md"
    assert sorted(re.findall(r"^::: \w+\.(\w+)", page.read_text("utf-8"), re.M)) == sorted(
        package.__all__
    )

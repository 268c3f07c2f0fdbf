"""Every public name is documented with its arguments and an example, and the examples run."""

import dataclasses
import doctest
import importlib
import inspect
import pkgutil
import re
import typing

import pytest

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.algos.settings import TrainingKeywords
from fsc_baselines.exact.settings import Solving, SolvingKeywords
from fsc_wrappers.memory import OptionKeywords
from support.optional import optional

optional("jaxmarl")  # before the modules that import it
PACKAGES = ["fsc_wrappers", "fsc_baselines"]


def modules():
    for package in map(importlib.import_module, PACKAGES):
        yield package
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not found.name.endswith("__main__"):
                yield importlib.import_module(found.name)


MODULES = list(modules())
PUBLIC = {
    f"{thing.__module__}.{name}": thing
    for module in MODULES
    if module.__name__ != "fsc_baselines.runs.migration"
    for name in getattr(module, "__all__", ())
    if inspect.isclass(thing := getattr(module, name)) or inspect.isfunction(thing)
}


def arguments(thing):
    """The arguments as they are written, where `**options` stands for all that it takes."""
    calls = (thing.__init__, thing.__new__) if inspect.isclass(thing) else (thing,)
    function = next(filter(inspect.isfunction, map(inspect.unwrap, calls)), None)
    if function is None:
        return []
    names, *starred = inspect.getargs(function.__code__)
    return [*names, *filter(None, starred)][inspect.isclass(thing) :]


def test_public_names_and_their_arguments_are_found():
    assert arguments(PUBLIC["fsc_wrappers.wrappers.dispatch.wrap"]) == ["env", "options"]
    assert arguments(fsc.Automaton) == ["table", "initial", "hears_self"]
    assert arguments(fsc.Message) == ["function", "space"]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_lists_its_arguments_and_has_an_example(name):
    text = PUBLIC[name].__doc__ or ""
    listed = re.findall(r"^\s+\*{0,2}(\w+): \S", text, re.M)
    # A dataclass may describe each field beneath it, where `--help` also finds it.
    listed += re.findall(r'^    (\w+): .*\n    """', inspect.getsource(PUBLIC[name]), re.M)
    assert [x for x in arguments(PUBLIC[name]) if x not in listed] == []
    assert ">>> " in text


@pytest.mark.parametrize(
    "module", [x for x in MODULES if ">>> " in inspect.getsource(x)], ids=lambda x: x.__name__
)
def test_the_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(module, extraglobs={"fsc_baselines": fsc_baselines})
    assert not failed
    assert attempted or "+SKIP" in inspect.getsource(module)


KEYWORDS = {
    fsc.Options: OptionKeywords,
    fsc_baselines.Training: TrainingKeywords,
    Solving: SolvingKeywords,
}


@pytest.mark.parametrize("kind", KEYWORDS)
def test_the_typed_keywords_are_the_fields_of_their_dataclass(kind):
    assert list(KEYWORDS[kind].__annotations__) == [x.name for x in dataclasses.fields(kind)]
    assert typing.get_type_hints(KEYWORDS[kind]) == typing.get_type_hints(kind)


@pytest.mark.parametrize(
    ("function", "more"),
    [
        *[(x, []) for x in (fsc.wrap, fsc.make, fsc.make_vec, fsc.make_sb3, fsc.make_batched)],
        (fsc_baselines.train, [TrainingKeywords]),
        (fsc_baselines.sweep, [TrainingKeywords]),
        (fsc_baselines.solve, [SolvingKeywords]),
        (fsc_baselines.theorem, []),
    ],
)
def test_help_shows_every_option(function, more):
    names = {name for kind in (OptionKeywords, *more) for name in kind.__annotations__}
    assert names <= set(inspect.signature(function).parameters)

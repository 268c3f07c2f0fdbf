"""Imports of optional packages, which CI must have."""

import importlib.util
import os

import pytest

from fsc_wrappers.envs.libraries import LIBRARIES, load_library
from fsc_wrappers.envs.posggym_adapter import load_posggym


def optional(name):
    """The module. If it is missing, the tests that need it skip, or fail in CI."""
    library = name.partition(".")[0]
    if library in LIBRARIES and importlib.util.find_spec(library):
        load_library(library)  # a plain import of JaxMARL would take pytest's sys.stdout away
    if library == "posggym" and importlib.util.find_spec(library):
        load_posggym()  # 0.3.2 imports names that Gymnasium has dropped
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)

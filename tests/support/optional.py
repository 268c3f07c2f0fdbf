"""Imports of optional packages, which CI must have."""

import importlib
import os

import pytest


def optional(name):
    """The module. If it is missing, the tests that need it skip, or fail in CI."""
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)

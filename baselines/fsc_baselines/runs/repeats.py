"""Which settings make the same experiment: where no message is kept, its options do nothing."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

_OF_MESSAGES = {"share", "delay", "shared_window", "pool", "drop", "neighbours", "max_neighbours"}


def with_zeros(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, with a `drop` or `signals` of None as the 0 that it means."""
    return {**settings, **{name: settings[name] or 0 for name in ("drop", "signals")}}


def experiment(settings: Mapping[str, Any]) -> str:
    """A key that is equal for the same experiment, given the `shown_settings` of a record."""
    length = settings["window"] if settings["shared_window"] is None else settings["shared_window"]
    has_memory = length != 0 or settings["shared"] or settings.get("memory", "window") != "window"
    is_heard = bool(settings["signals"]) or (settings["share"] != "none" and has_memory)
    used = {
        name: x for name, x in with_zeros(settings).items() if is_heard or name not in _OF_MESSAGES
    }
    return json.dumps(used, sort_keys=True)

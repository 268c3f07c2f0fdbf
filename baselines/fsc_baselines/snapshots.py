"""Named arrays, as policy files and checkpoints hold them."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

Snapshot = dict[str, np.ndarray]


def under(prefix: str, arrays: Snapshot) -> Snapshot:
    """Put a prefix before each name."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Snapshot) -> Snapshot:
    """Undo `under`, leaving out all other names."""
    start = prefix + "/"
    return {name.removeprefix(start): x for name, x in arrays.items() if name.startswith(start)}


def pack_json(content: object) -> np.ndarray:
    """JSON text as an array of bytes."""
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


def unpack_json(array: np.ndarray) -> Any:
    """Undo `pack_json`."""
    return json.loads(array.tobytes())

"""Results as the JSON that commands print and run folders keep."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any


def as_json(result: Any) -> dict[str, Any]:
    """A result dataclass as a JSON object. `mean_return` is `return`, which Python reserves."""
    return asdict(
        result,
        dict_factory=lambda items: {
            "return" if name == "mean_return" else name: str(x) if isinstance(x, Path) else x
            for name, x in items
        },
    )

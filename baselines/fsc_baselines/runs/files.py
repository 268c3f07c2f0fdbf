"""Writes that are all or nothing, and the version that every stored file carries."""

from __future__ import annotations

import json
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

FORMAT = 3


class DamagedRunError(ValueError):
    """A stored file cannot be read."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged: {cause}")

    def __reduce__(self) -> tuple[Any, ...]:  # so that it can come back from a worker process
        return ValueError, self.args


def write_bytes(path: Path, content: bytes) -> None:
    """Replace `path` at once, so that a crash or a full disk leaves the old file whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_csv(path: Path, content: bytes) -> None:
    """Replace a table, or write NAME.new.csv beside it while it cannot be replaced.

    Windows refuses to replace a file that a spreadsheet has open.
    """
    spare = _spare(path)
    try:
        write_bytes(path, content)
        while (stale := newest_csv(path)) != path:
            stale.unlink()
    except PermissionError:
        if not path.exists():
            raise
        if not spare.exists():
            message = f"{path} is open in another program, so its new rows go to {spare.name}"
            warnings.warn(message, stacklevel=2)
        write_csv(spare, content)  # which may be open too


def newest_csv(path: Path) -> Path:
    """The file that holds what `write_csv` last wrote to `path`."""
    return newest_csv(_spare(path)) if _spare(path).exists() else path


def _spare(path: Path) -> Path:
    return path.with_suffix(".new.csv")


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write an object under the current format number."""
    write_bytes(path, (json.dumps({"format": FORMAT, **content}, indent=2) + "\n").encode())


def read_json(path: Path) -> dict[str, Any]:
    """Read what `write_json` wrote, with its number under "format"."""
    return _parse(path, path.read_bytes())


def write_arrays(path: Path, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Write a safetensors file, with a JSON header in its metadata."""
    metadata = {"fsc": json.dumps({"format": FORMAT, **header}, allow_nan=False)}
    tensors = {name: np.array(array, order="C") for name, array in arrays.items()}
    write_bytes(path, safetensors.numpy.save(tensors, metadata))


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Read what `write_arrays` wrote. The header has its number under "format"."""
    try:
        with safetensors.safe_open(path, "np") as file:
            header = _parse(path, (file.metadata() or {}).get("fsc", ""))
            return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise DamagedRunError(path, error) from None


def _parse(path: Path, text: str | bytes) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DamagedRunError(path, error) from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise DamagedRunError(path, "it has no format number")
    if (found := content["format"]) > FORMAT:
        raise ValueError(
            f"{path} has format {found}, and this release reads formats up to {FORMAT}. "
            "Upgrade fsc-wrappers"
        )
    return content

"""Action masks, in every form that environments give them, as rows of flags."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fsc_wrappers.spaces.arrays import as_numbers
from fsc_wrappers.spaces.codec import Codec, children, nest_like
from fsc_wrappers.spaces.leaves import Leaf, Path

MASK = "action_mask"


class MaskCodec:
    """Reads the masks of one action space.

    A row has a flag for each value of each discrete part in turn, and then two for each bit of a
    MultiBinary, as sb3-contrib lays them out. A mask may be given so, or as Gymnasium's
    `sample(mask=)` takes it. A part that is None or left out allows everything.

    Args:
        action: The codec of the action space.

    >>> from gymnasium.spaces import Dict, Discrete
    >>> masks = MaskCodec(Codec(Dict(go=Discrete(2), say=Discrete(3)), "action"))
    >>> masks.read([{"say": [1, 0, 0], "go": None}], ["a"]).astype(int)
    array([[1, 1, 1, 0, 0]])
    """

    def __init__(self, action: Codec) -> None:
        self._space = action.space
        self._leaves = action.leaves
        bits = [leaf for leaf in action.numeric if leaf.is_binary]
        self.sizes = np.append(action.sizes, [2] * sum(leaf.width for leaf in bits)).astype(int)
        self.width = int(self.sizes.sum())
        self._starts = self.sizes.cumsum() - self.sizes
        self._columns: dict[Path, tuple[Leaf, slice]] = {}
        start = 0
        for leaf in action.discrete + bits:
            width = int(_sizes(leaf).sum())
            self._columns[leaf.path], start = (leaf, slice(start, start + width)), start + width

    def read(self, masks: Sequence[Any], owners: Sequence[Hashable]) -> np.ndarray:
        """Flags of shape (len(masks), width). Mask i belongs to `owners[i % len(owners)]`."""
        if all(type(mask) is np.ndarray and mask.shape == (self.width,) for mask in masks):
            return np.array(masks, bool).reshape(len(masks), self.width)
        rows = np.ones((len(masks), self.width), bool)
        for number, (row, mask) in enumerate(zip(rows, masks)):
            try:
                if (flat := as_numbers(mask)) is not None and flat.shape == row.shape:
                    row[:] = flat
                else:
                    self._fill(row, self._space, (), mask)
            except (ValueError, TypeError) as error:
                raise ValueError(
                    f"agent {owners[number % len(owners)]!r}: the action mask does not fit "
                    f"{self._space}: {error}"
                ) from None
        return rows

    def _fill(self, row: np.ndarray, space: Any, path: Path, mask: Any) -> None:
        if mask is None:
            return
        if parts := children(space):
            given = mask if isinstance(mask, Mapping) else dict(enumerate(mask))
            is_short = not isinstance(mask, Mapping) and len(given) < len(parts)
            if is_short or given.keys() - parts.keys():
                raise ValueError(f"it has the parts {list(given)}, not {list(parts)}")
            for key, part in given.items():
                self._fill(row, parts[key], (*path, key), part)
        elif path not in self._columns:
            raise ValueError("a Box takes no mask")
        else:
            leaf, columns = self._columns[path]
            flags = _flattened(mask)
            if leaf.is_binary and len(flags) == leaf.width:  # 0 and 1 fix a bit, and 2 frees it
                flags = np.stack([flags != 1, flags != 0], axis=-1).ravel()
            if len(flags) != len(row[columns]):
                raise ValueError(f"it has {len(flags)} flags for {len(row[columns])} values")
            row[columns] = flags

    def check(self, rows: np.ndarray, owners: Sequence[Hashable]) -> None:
        """Refuse a row of `read` that leaves some part of the action no value."""
        if self.width:
            for number in np.argwhere(~np.logical_or.reduceat(rows, self._starts, axis=1))[:1, 0]:
                agent = owners[number % len(owners)]
                raise ValueError(f"agent {agent!r} must act, but its mask forbids every action")

    def write(self, rows: np.ndarray) -> Any:
        """Rows of `read` in the form of `sample(mask=)`, with a leading batch axis."""
        parts: dict[Path, Any] = dict.fromkeys(leaf.path for leaf in self._leaves)
        for path, (leaf, columns) in self._columns.items():
            flags = rows[:, columns].astype(np.int8)
            if leaf.is_binary:
                bits = flags[:, 1::2] + flags[:, 1::2] * flags[:, ::2]
                parts[path] = bits.reshape(-1, *leaf.shape)
            else:
                each = np.split(flags, _sizes(leaf).cumsum()[:-1], axis=1)
                parts[path] = _as_tuples(each, leaf.shape)
        return nest_like(self._space, parts)


def mask_in(holder: Any) -> Any:
    """The mask in an observation or an info, or None.

    Args:
        holder: One agent's observation or info.

    >>> mask_in({"action_mask": [1, 0]}), mask_in(3)
    ([1, 0], None)
    """
    return holder.get(MASK) if isinstance(holder, Mapping) else None


def _sizes(leaf: Leaf) -> np.ndarray:
    return np.asarray(leaf.high - leaf.low + 1, np.int64)


def _flattened(mask: Any) -> np.ndarray:
    array = as_numbers(mask)
    if array is None and not isinstance(mask, tuple | list):
        raise ValueError(f"expected flags, got {mask!r}")
    return np.concatenate([*map(_flattened, mask)]) if array is None else array.ravel()


def _as_tuples(items: list[Any], shape: tuple[int, ...]) -> Any:
    for size in reversed(shape):
        items = [tuple(items[at : at + size]) for at in range(0, len(items), size)]
    return items[0]

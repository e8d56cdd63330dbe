"""Arrays whose pixels stay in their file until a window of them is asked for."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_treecut.core.image import Array

Window = tuple[slice, ...]
"""One slice for each axis, each within bounds and without a step."""

_STRIDED_READ_BYTES = 1 << 25


@dataclass(frozen=True, eq=False)
class LazyArray:
    """Takes integers and slices, and returns numpy arrays.

    It is picklable and thread-safe, as its ``read`` function must be, so that threads
    and the workers of a cluster each read their own windows.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]
    """The blocks in which the file stores its pixels: the least that a read costs."""
    read: Callable[[Window], Array]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        picks = _one_for_each_axis(key, self.ndim)
        ranges = [
            _range(pick, side) for pick, side in zip(picks, self.shape, strict=True)
        ]
        kept = tuple(slice(None) if isinstance(pick, slice) else 0 for pick in picks)
        return self._read_ranges(ranges)[kept]

    def _read_ranges(self, ranges: list[range]) -> Array:
        if not all(ranges):
            return np.empty([len(each) for each in ranges], self.dtype)
        window = tuple(
            slice(min(each[0], each[-1]), max(each[0], each[-1]) + 1) for each in ranges
        )
        spans = window_shape(window)
        strided = [axis for axis, each in enumerate(ranges) if len(each) < spans[axis]]
        skips_blocks = [i for i in strided if abs(ranges[i].step) > self.chunks[i]]
        large = math.prod(spans) * self.dtype.itemsize > _STRIDED_READ_BYTES
        if skips_blocks or (strided and large):
            # Halve the request, so that every n-th pixel never costs all of them.
            axis = max(skips_blocks or strided, key=lambda i: spans[i] / self.chunks[i])
            middle = len(ranges[axis]) // 2
            halves = [
                self._read_ranges([*ranges[:axis], half, *ranges[axis + 1 :]])
                for half in (ranges[axis][:middle], ranges[axis][middle:])
            ]
            return np.concatenate(halves, axis)
        block = self.read(window)[tuple(slice(None, None, r.step) for r in ranges)]
        return block.copy() if strided else block


def _one_for_each_axis(key: Any, ndim: int) -> list[Any]:
    picks = list(key) if isinstance(key, tuple) else [key]
    if not any(pick is Ellipsis for pick in picks):
        picks.append(Ellipsis)
    if len(picks) - 1 > ndim:
        raise IndexError(f"Too many indices for an array of {ndim} axes.")
    at = next(i for i, pick in enumerate(picks) if pick is Ellipsis)
    picks[at : at + 1] = [slice(None)] * (ndim - len(picks) + 1)
    return picks


def _range(pick: Any, side: int) -> range:
    if isinstance(pick, slice):
        return range(side)[pick]
    index = range(side)[operator.index(pick)]
    return range(index, index + 1)


def in_memory(array: Array) -> LazyArray:
    """An array that is already read, in the form that the views take."""
    return LazyArray(array.shape, array.dtype, array.shape, array.__getitem__)


def window_shape(window: Window) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in window)


def whole(shape: Sequence[int]) -> Window:
    return tuple(slice(0, side) for side in shape)


def relative(window: Window, frame: Window) -> Window:
    """A window's place within an array that holds the frame."""
    return tuple(
        slice(side.start - outer.start, side.stop - outer.start)
        for side, outer in zip(window, frame, strict=True)
    )


def cut_on_grid(
    window: Window, cell: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], Window]]:
    """Each cell of a regular grid that the window meets, and the part within it."""
    indices = [
        range(side.start // step, -(-side.stop // step))
        for side, step in zip(window, cell, strict=True)
    ]
    for index in itertools.product(*indices):
        part = tuple(
            slice(max(side.start, i * step), min(side.stop, (i + 1) * step))
            for side, i, step in zip(window, index, cell, strict=True)
        )
        yield index, part


def grid_cell(
    index: Sequence[int], cell: Sequence[int], shape: Sequence[int]
) -> Window:
    """One cell of a regular grid, which is smaller at the array's far edges."""
    return tuple(
        slice(i * step, min((i + 1) * step, side))
        for i, step, side in zip(index, cell, shape, strict=True)
    )

"""One level of a pyramid, as an array that computes the part that is asked for."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.lookup import look_up
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Grid
from napari_treecut.core.threads import thread_map
from napari_treecut.core.tiles import Triple, Window, cover


@dataclass(frozen=True, eq=False)
class Level:
    """Takes integers and slices, and returns numpy arrays. It is read-only."""

    grid: Grid
    step: Triple
    cell: Triple
    """The ZYX shape of a tile, in the level's pixels."""
    tile: Callable[[Window], Array]
    """The tile that covers a window of the full-size raster."""
    dtype: np.dtype[Any]
    table: Array | None
    """What to look the tiles' values up in, if anything."""
    new_axes: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._in_own_order(self._tzyx_shape)

    @property
    def chunks(self) -> tuple[int, ...]:
        return tuple(map(min, self._in_own_order((1, *self.cell)), self.shape))

    @property
    def ndim(self) -> int:
        return len(self._axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        picks = _one_for_each_axis(key, self.ndim)
        wanted = [
            range(n)[pick if isinstance(pick, slice) else _single(range(n)[pick])]
            for pick, n in zip(picks, self.shape, strict=True)
        ]
        by_axis = dict(zip(self._axes, wanted, strict=True))
        out = np.empty([len(each) for each in wanted], self.dtype)
        if out.size:
            tzyx = self._read([by_axis.get(axis, range(1)) for axis in range(4)])
            out = np.expand_dims(self.grid.from_tzyx(tzyx), self.new_axes)
        return out[tuple(slice(None) if isinstance(p, slice) else 0 for p in picks)]

    def compute_all(self, progress: Progress) -> None:
        cells = cover(self._tzyx_shape, self.cell)
        for _ in progress.track(thread_map(self._tile, cells), len(cells)):
            pass

    @cached_property
    def _tzyx_shape(self) -> tuple[int, ...]:
        sides = zip(self.grid.shape, (1, *self.step), strict=True)
        return tuple(-(-n // step) for n, step in sides)

    @cached_property
    def _axes(self) -> list[int | None]:
        """Which of T, Z, Y and X each axis is; ``None`` for a new one."""
        axes: list[int | None] = self.grid.own_index(range(4))
        ndim = len(axes) + len(self.new_axes)
        for position in sorted(axis % ndim for axis in self.new_axes):
            axes.insert(position, None)
        return axes

    def _in_own_order(self, tzyx: Sequence[int]) -> tuple[int, ...]:
        return tuple(1 if axis is None else tzyx[axis] for axis in self._axes)

    def _tile(self, cell: Window) -> Array:
        start = np.multiply(cell.start, self.step).tolist()
        stop = np.minimum(
            np.multiply(cell.stop, self.step), self.grid.shape[1:]
        ).tolist()
        return self.tile(Window(cell.frame, tuple(start), tuple(stop)))

    def _read(self, wanted: Sequence[range]) -> Array:
        rising = [each if each.step > 0 else each[::-1] for each in wanted]
        frames, *spans = rising
        out = np.empty([len(each) for each in rising], self.dtype)
        first, step = (tuple(s.start for s in spans), tuple(s.step for s in spans))
        box = (first, tuple(span[-1] + 1 for span in spans))

        def fill(part: Window) -> None:
            corner = np.subtract(part.start, np.remainder(part.start, self.cell))
            stop = np.minimum(corner + self.cell, self._tzyx_shape[1:])
            cell = Window(part.frame, tuple(corner.tolist()), tuple(stop.tolist()))
            values = self._tile(cell)[part.within(cell)][
                tuple(slice(None, None, n) for n in step)
            ]
            place = np.subtract(part.start, first) // step
            index = (frames.index(part.frame), *map(slice, place, place + values.shape))
            out[index] = values if self.table is None else look_up(self.table, values)

        parts = [
            part.on_lattice(first, step)
            for frame in frames
            for part in Window(frame, *box).split(self.cell)
        ]
        list(thread_map(fill, [part for part in parts if min(part.shape)]))
        return out[tuple(slice(None, None, 1 if w.step > 0 else -1) for w in wanted)]


def _single(index: int) -> slice:
    return slice(index, index + 1)


def _one_for_each_axis(key: Any, ndim: int) -> list[int | slice]:
    picks = list(key) if isinstance(key, tuple) else [key]
    if not any(pick is Ellipsis for pick in picks):
        picks.append(Ellipsis)
    if len(picks) - 1 > ndim:
        raise IndexError(f"Too many indices for an array of {ndim} axes.")
    at = next(i for i, pick in enumerate(picks) if pick is Ellipsis)
    picks[at : at + 1] = [slice(None)] * (ndim - len(picks) + 1)
    return [p if isinstance(p, slice) else operator.index(p) for p in picks]

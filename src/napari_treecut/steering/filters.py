"""Local means that skip invalid pixels and can stop at edges.

They are recursive filters, run along one axis at a time, so any width costs the same.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.threads import vector_kernel

# These two keep sums that fade over a long way clear of the slow subnormal floats.
_TRACE = np.float32(1e-12)
_LEAST_LOG_LINK = np.float32(-20)


@dataclass(frozen=True, eq=False)
class Terrain:
    """The pixels of a block, and how far apart they lie. Planes are float32 CZYX."""

    valid: Array
    spacing: tuple[float, ...]

    @cached_property
    def axes(self) -> list[int]:
        return [axis for axis, side in enumerate(self.valid.shape) if side > 1]

    def steps(self, planes: Array) -> Array:
        """For each of ``axes``, the squared change from the pixel before."""
        squares = np.zeros((len(self.axes), *self.valid.shape), np.float32)
        flat = planes.reshape(len(planes), -1)
        for axis, own in zip(self.axes, squares, strict=True):
            stride = math.prod(own.shape[axis + 1 :])
            _add_steps(flat, self.valid.ravel(), stride, own.ravel())
            own[(slice(None),) * axis + (0,)] = 0
        return squares

    def mean(
        self, planes: Sequence[Array], width: float, edges: Array | None = None
    ) -> Array:
        """Of stacks of planes, over about ``width`` pixels.

        ``edges`` are shaped like ``steps``, and lengthen each by so many widths.
        """
        sums = np.concatenate([*planes, self.valid[None]], dtype=np.float32)
        if not self._is_full:
            sums[:-1] *= sums[-1]
        self._spread(sums, width, edges)
        sums[:-1] /= sums[-1]
        return sums[:-1]

    def highest(self, planes: Array, radius: float) -> Array:
        """The maximum over the valid pixels of a box."""
        if not self._is_full:
            planes = np.where(self.valid, planes, planes.min())
        for axis in self.axes:
            reached, wanted = 0, round(radius / self.spacing[axis])
            before = (slice(None),) * (axis + 1)
            while step := min(reached + 1, wanted - reached):
                low, high = (*before, slice(-step)), (*before, slice(step, None))
                wider = planes.copy()
                np.maximum(planes[low], planes[high], out=wider[low])
                np.maximum(wider[high], planes[low], out=wider[high])
                planes, reached = wider, reached + step
        return planes

    @cached_property
    def _is_full(self) -> bool:
        return bool(self.valid.all())

    def _spread(self, planes: Array, width: float, edges: Array | None) -> None:
        """Each pixel becomes the sum of all, weighted by exp(-√2 · widths away)."""
        planes += _TRACE
        for index, axis in enumerate(self.axes):
            rate = -math.sqrt(2) * self.spacing[axis] / width
            if edges is None:
                link = math.exp(max(rate, float(_LEAST_LOG_LINK)))
                links: Array = np.full(self.valid.shape, link, np.float32)
            else:
                links = np.float32(rate) - np.float32(math.sqrt(2)) * edges[index]
                np.exp(np.maximum(links, _LEAST_LOG_LINK, out=links), out=links)
            side, after = links.shape[axis], math.prod(links.shape[axis + 1 :])
            if after == 1:
                rows = planes.reshape(len(planes), -1, side)
                _along_rows(rows, links.reshape(-1, side))
            else:
                links = links.reshape(-1, side, after)
                scratch = np.empty((side + 1, after), np.float32)
                _across_rows(planes.reshape(-1, *links.shape), links, scratch)


@vector_kernel
def _add_steps(planes: Array, valid: Array, stride: int, squares: Array) -> None:
    shift = np.uint64(stride)
    for plane in range(len(planes)):
        own = planes[plane]
        for i in range(np.uint64(len(squares) - stride)):
            step = (own[i + shift] - own[i]) * np.float32(valid[i + shift] & valid[i])
            squares[i + shift] += step * step


@vector_kernel
def _across_rows(planes: Array, links: Array, scratch: Array) -> None:
    """``links[:, y]`` joins rows y - 1 and y."""
    rows, columns = links.shape[1:]
    up = scratch[rows]
    for plane in range(len(planes)):
        for z in range(len(links)):
            own, link = planes[plane, z], links[z]
            for x in range(columns):
                scratch[0, x], up[x] = own[0, x], 0
            for y in range(1, rows):
                above, down = scratch[y - 1], scratch[y]
                for x in range(columns):
                    down[x] = own[y, x] + link[y, x] * above[x]
            for y in range(rows - 1, -1, -1):
                row, weights, down = own[y], link[y], scratch[y]
                for x in range(columns):
                    below = up[x]
                    up[x] = weights[x] * (below + row[x])
                    row[x] = down[x] + below


@vector_kernel
def _along_rows(planes: Array, links: Array) -> None:
    """Both ways in one loop, so that neither waits for its own last sum."""
    last = np.uint64(links.shape[1] - 1)
    sums = np.empty((2, links.shape[1]), np.float32)
    for y in range(len(links)):
        link = links[y]
        for plane in range(len(planes)):
            row = planes[plane, y]
            left = right = weight = np.float32(0)
            for x in range(np.uint64(len(row))):
                left = row[x] + link[x] * left
                right = row[last - x] + weight * right
                sums[0, x], sums[1, last - x], weight = left, right, link[last - x]
            for x in range(len(row)):
                row[x] = sums[0, x] + sums[1, x] - row[x]

"""Potts fields, solved by mean field from coarse to fine.

All nodes at one depth of the tree are solved at once: a pixel's neighbours are
those in its own node. Arrays are flat and padded, so that a neighbour is an offset
and every loop vectorises. Updates are synchronous, so no direction is favoured.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.threads import vector_kernel
from napari_treecut.core.tiles import Triple

SWEEPS = 4
MARGIN = 4
"""The longest step between pixels that the solver takes."""

_ZERO, _ONE, _EIGHTH = np.float32(0), np.float32(1), np.float32(0.125)


@dataclass(frozen=True)
class Lattice:
    """The flat, padded layout of a ZYX box."""

    shape: Triple
    spacing: tuple[float, ...]
    margin: int = MARGIN

    @cached_property
    def padded(self) -> Triple:
        depth, rows, columns = self.shape
        layers = depth + 2 * self.margin if depth > 1 else 1
        return layers, rows + 2 * self.margin, columns + self.margin

    @property
    def size(self) -> int:
        return math.prod(self.padded)

    @cached_property
    def strides(self) -> Array:
        """The offset to the next pixel along Z, Y and X."""
        return np.array([self.padded[1] * self.padded[2], self.padded[2], 1])

    @cached_property
    def links(self) -> Array:
        """The weight of a neighbour along Z, Y and X: less for a farther one."""
        return np.where(np.array(self.shape) > 1, 1 / np.array(self.spacing), 0)

    def inside(self, flat: Array) -> Array:
        """The ZYX view of a flat array's last axis, without the padding."""
        start = (self.margin if self.shape[0] > 1 else 0, self.margin, 0)
        box = (slice(a, a + n) for a, n in zip(start, self.shape, strict=True))
        return flat.reshape(*flat.shape[:-1], *self.padded)[..., *box]

    def flat(self, box: Array, dtype: type | None = None) -> Array:
        """A flat copy of an array that ends in ZYX, padded with zeros."""
        out = np.zeros((*box.shape[:-3], self.size), dtype or box.dtype)
        self.inside(out)[...] = box
        return out


@vector_kernel
def solve(
    evidence: Array,
    nodes: Array,
    strides: Array,
    links: Array,
    pull: float,
    levels: int,
    beliefs: Array,
) -> None:
    """Fill ``beliefs`` with each child's log-odds against its node's first child.

    ``evidence`` holds the same log-odds by each pixel's own value. ``pull`` is what
    a pixel gains if all its neighbours agree with it. The first guess averages the
    evidence over ``levels`` ever wider steps.
    """
    planes, size = evidence.shape
    scratch = np.zeros((3, size), np.float32)
    neighbours = (1 + 2 * links[0]) * (1 + 2 * links[1]) * (1 + 2 * links[2]) - 1
    coupling = np.float32(pull / max(neighbours, 1e-6))
    for plane in range(planes):
        source = evidence[plane]
        for level in range(levels):
            # A step that is twice as long counts slices that are twice as far.
            wide = np.minimum(links * 2**level, 1.0)
            steps = strides * np.maximum((links * 2**level).astype(np.int64), 1)
            _sum_box(source, nodes, steps, wide, scratch)
            source = beliefs[plane]
            _mix(
                scratch[2], np.float32(3 / (neighbours + 1)), scratch[2], _ZERO, source
            )
        if not levels:
            _mix(source, _ONE, source, _ZERO, beliefs[plane])
    for _ in range(SWEEPS):
        _to_leanings(beliefs, scratch)
        for plane in range(planes):
            _sum_box(beliefs[plane], nodes, strides, links, scratch)
            own, around, data = beliefs[plane], scratch[2], evidence[plane]
            for i in range(size):
                own[i] = data[i] + coupling * (around[i] - own[i])


@vector_kernel
def _mix(a: Array, a_share: float, b: Array, b_share: float, out: Array) -> None:
    for i in range(len(out)):
        out[i] = a_share * a[i] + b_share * b[i]


@vector_kernel
def _sum_box(
    source: Array, nodes: Array, steps: Array, links: Array, scratch: Array
) -> None:
    """Sum over the 3×3(×3) box within each pixel's node, into ``scratch[2]``."""
    if links[0] > 0:
        _sum_line(source, nodes, steps[0], np.float32(links[0]), scratch[0])
        source = scratch[0]
    _sum_line(source, nodes, steps[1], np.float32(links[1]), scratch[1])
    _sum_line(scratch[1], nodes, steps[2], np.float32(links[2]), scratch[2])


@vector_kernel
def _sum_line(source: Array, nodes: Array, step: int, link: float, out: Array) -> None:
    own, after, target = source[step:], source[2 * step :], out[step:]
    own_node, node_after = nodes[step:], nodes[2 * step :]
    for i in range(len(after)):
        before_value, after_value = source[i], after[i]
        a = before_value if nodes[i] == own_node[i] else _ZERO
        b = after_value if node_after[i] == own_node[i] else _ZERO
        target[i] = own[i] + link * (a + b)


@vector_kernel
def _exp(x: float) -> float:
    """Close enough to exp(x) for x ≤ 0, and it vectorises."""
    y = max(_ONE + x * _EIGHTH, _ZERO)
    y *= y
    y *= y
    return y * y  # type: ignore[return-value]


@vector_kernel
def _to_leanings(beliefs: Array, scratch: Array) -> None:
    """Turn log-odds into each child's probability less the first child's."""
    size = beliefs.shape[1]
    if len(beliefs) == 1:
        row = beliefs[0]
        for i in range(size):
            odds = _exp(-abs(row[i]))
            row[i] = math.copysign((_ONE - odds) / (_ONE + odds), row[i])
        return
    top, first, total = (
        np.zeros(size, np.float32),
        scratch[1],
        np.empty(size, np.float32),
    )
    for plane in range(len(beliefs)):
        row = beliefs[plane]
        for i in range(size):
            top[i] = max(top[i], row[i])
    for i in range(size):
        first[i] = total[i] = _exp(-top[i])
    for plane in range(len(beliefs)):
        row = beliefs[plane]
        for i in range(size):
            row[i] = _exp(row[i] - top[i])
            total[i] += row[i]
    for plane in range(len(beliefs)):
        row = beliefs[plane]
        for i in range(size):
            row[i] = (row[i] - first[i]) / total[i]

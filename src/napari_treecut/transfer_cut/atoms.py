"""Atoms: the smallest regions, which nothing later divides."""

import numpy as np

from napari_treecut.core.threads import kernel, vector_kernel
from napari_treecut.transfer_cut.arrays import Bools, Bytes, Floats, Ints
from napari_treecut.transfer_cut.forests import number_trees
from napari_treecut.transfer_cut.picture import Picture

_UNLINKED = 255
_GRADES_PER_ROOT = 12.0


def find_atoms(picture: Picture, planes: Floats, least_size: int) -> tuple[Ints, int]:
    """Join pixels across ever larger steps, for as long as a side is too small.

    Returns each flat pixel's atom, -1 where it is not valid, and the atom count.
    """
    flat = planes.reshape(len(planes), -1)
    axes = [axis for axis in range(3) if picture.valid.shape[axis] > 1]
    grades = np.full((len(axes), flat.shape[1]), _UNLINKED, np.uint8)
    for axis, row in zip(axes, grades, strict=True):
        # Pixels that lie farther apart are less likely to belong together.
        scale = _GRADES_PER_ROOT * picture.aspect[axis] ** 0.25
        _grade_steps(flat, picture.links[axis], picture.strides[axis], scale, row)
    strides = np.array([picture.strides[axis] for axis in axes], np.uint32)
    atoms = _join_small(_sort_steps(grades), strides, flat.shape[1], least_size)
    return atoms, number_trees(atoms, picture.valid.ravel())


@vector_kernel
def _grade_steps(
    planes: Floats, links: Bools, stride: int, scale: float, grades: Bytes
) -> None:
    """Grade each pixel's step to the next by the square root of its length."""
    squares = np.empty(2048, np.float32)
    for start in range(0, len(links) - stride, len(squares)):
        count = min(len(squares), len(links) - stride - start)
        squares[:] = 0
        for plane in range(len(planes)):
            here, there = planes[plane, start:], planes[plane, start + stride :]
            for i in range(count):
                squares[i] += (there[i] - here[i]) * (there[i] - here[i])
        linked, out = links[start:], grades[start:]
        for i in range(count):
            grade = np.float32(scale) * np.sqrt(np.sqrt(squares[i]))
            grade = min(grade, np.float32(_UNLINKED - 1))
            out[i] = np.int32(grade) if linked[i] else _UNLINKED


@kernel
def _sort_steps(grades: Bytes) -> Ints:
    """The linked steps by rising grade, each as 4·pixel + its row of ``grades``."""
    starts = np.zeros(_UNLINKED + 2, np.uint32)
    for row in range(len(grades)):
        for pixel in range(grades.shape[1]):
            starts[grades[row, pixel] + 1] += 1
    for grade in range(_UNLINKED):
        starts[grade + 1] += starts[grade]
    steps = np.empty(starts[_UNLINKED], np.int32)
    for pixel in range(grades.shape[1]):
        for row in range(len(grades)):
            grade = grades[row, pixel]
            if grade != _UNLINKED:
                steps[starts[grade]] = 4 * pixel + row
                starts[grade] += 1
    return steps


@kernel
def _join_small(steps: Ints, strides: Ints, n_pixels: int, least_size: int) -> Ints:
    """A forest over the pixels: each one's parent or, at a root, minus the size."""
    forest = np.empty(n_pixels, np.int32)
    forest[:] = -1
    for step in steps:
        # Unsigned indices spare numba its check for negative ones.
        a = np.uint32(step >> 2)
        b = np.uint32(a + strides[step & 3])
        start_a, start_b = a, b
        while forest[a] >= 0:
            a = np.uint32(forest[a])
        while forest[b] >= 0:
            b = np.uint32(forest[b])
        size_a, size_b = -forest[a], -forest[b]
        if a != b and min(size_a, size_b) < least_size:
            root, other = (a, b) if size_a >= size_b else (b, a)
            forest[start_a] = forest[start_b] = forest[other] = root
            forest[root] = -size_a - size_b
    return forest

"""Step 5 of the paper: the Transfer Cut of the graph of pixels and superpixels."""

from typing import NamedTuple

import numpy as np

from napari_treecut.core.threads import kernel
from napari_treecut.transfer_cut.arrays import Doubles, Ints


class Spectrum(NamedTuple):
    """Eigenvalues, falling from 1, and each atom's row of the eigenvectors."""

    values: Doubles
    rows: Doubles


def transfer_cut(
    memberships: Ints,
    sizes: Doubles,
    affinities: list[Doubles],
    pixel_weight: float,
    count: int,
) -> Spectrum:
    """Solve on the superpixels, and transfer ``count`` eigenvectors to the pixels.

    An atom stands for the ``sizes`` pixels that share all their superpixels, and
    ``memberships`` holds its superpixel in each layer (row). With B the stack of
    the pixels' links and of W, the eigenproblem is that of Wy = Bᵀ·Dx⁻¹·B. The
    eigenvectors come scaled to a mean square of 1, weighted by degree.
    """
    starts = np.cumsum([0, *map(len, affinities)])
    superpixels = memberships + starts[:-1, None].astype(np.int32)
    wy = np.zeros((starts[-1], starts[-1]))
    _add_overlaps(superpixels, sizes * (pixel_weight / len(affinities)), wy)
    for start, w in zip(starts, affinities, strict=False):
        layer = slice(start, start + len(w))
        wy[layer, layer] += w.T @ (w / w.sum(1, keepdims=True))
    degrees = wy.sum(1)
    scale = degrees**-0.5
    values, vectors = np.linalg.eigh(wy * scale * scale[:, None])
    top = slice(None, -count - 1, -1)
    vectors = vectors[:, top] * (scale * degrees.sum() ** 0.5)[:, None]
    return Spectrum(values[top], vectors[superpixels].mean(0))


@kernel
def _add_overlaps(superpixels: Ints, weights: Doubles, wy: Doubles) -> None:
    for atom in range(len(weights)):
        for first in superpixels[:, atom]:
            for second in superpixels[:, atom]:
                wy[first, second] += weights[atom]

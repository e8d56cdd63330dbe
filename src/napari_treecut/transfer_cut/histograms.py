"""Each atom's histograms of colour and of texture."""

import numpy as np

from napari_treecut.core.threads import kernel, vector_kernel
from napari_treecut.transfer_cut.arrays import Bytes, Floats, Ints
from napari_treecut.transfer_cut.picture import Picture

# Where each histogram starts: colour, fine and coarse gradients.
STARTS = (0, 64, 96, 128)
N_HISTOGRAMS = len(STARTS) - 1
N_BINS = STARTS[-1]
_QUANTILE_SAMPLES = 2000


def atom_histograms(
    picture: Picture, planes: Floats, blurred: Floats, atoms: Ints, count: int
) -> tuple[Floats, Floats]:
    """The histograms side by side, and each pixel's energy of texture.

    ``planes`` are the denoised values, and ``blurred`` is smoother lightness.
    """
    flat = planes.reshape(len(planes), -1)
    codes = np.zeros((N_HISTOGRAMS, len(atoms)), np.uint8)
    step = max(1, picture.n_pixels // _QUANTILE_SAMPLES) | 1
    sample = np.sort(flat[:3, ::step][:, atoms[::step] >= 0])
    if sample.size:
        bins = (32, 8, 4)[len(sample) - 1]
        for plane, ordered in enumerate(sample):
            _add_rank(flat[plane], _quantiles(ordered, bins), bins**plane, codes[0])
    energy = np.zeros(len(atoms), np.float32)
    valid, width = picture.valid.ravel().view(np.uint8), picture.strides[1]
    _code_gradients(blurred.ravel(), valid, 2, 2 * width, 0.35, codes[2], energy)
    _code_gradients(picture.planes[0].ravel(), valid, 1, width, 1.0, codes[1], energy)
    histograms = np.zeros((count, N_BINS), np.float32)
    _count_codes(codes, atoms, histograms)
    return histograms, energy.reshape(picture.valid.shape)


def _quantiles(ordered: Floats, bins: int) -> Floats:
    # The margin keeps a flat area from lying on a bin's edge.
    return ordered[np.arange(1, bins) * len(ordered) // bins] + np.float32(0.01)


@vector_kernel
def _add_rank(values: Floats, edges: Floats, weight: int, codes: Bytes) -> None:
    for edge in edges:
        for i in range(len(values)):
            codes[i] += np.uint8(weight) if values[i] > edge else np.uint8(0)


@vector_kernel
def _code_gradients(
    values: Floats,
    valid: Bytes,
    across: int,
    down: int,
    unit: float,
    codes: Bytes,
    energy: Floats,
) -> None:
    """Code the gradient's direction (4), its length (4) and the curvature's sign."""
    centre, out, power = values[down:], codes[down:], energy[down:]
    left, right = values[down - across :], values[down + across :]
    left_valid, right_valid = valid[down - across :], valid[down + across :]
    below, below_valid = values[2 * down :], valid[2 * down :]
    low = np.float32(2.0 * unit * unit)
    for i in range(len(values) - 2 * down):
        west = (left[i] - centre[i]) * np.float32(left_valid[i])
        east = (right[i] - centre[i]) * np.float32(right_valid[i])
        north = (values[i] - centre[i]) * np.float32(valid[i])
        south = (below[i] - centre[i]) * np.float32(below_valid[i])
        dx, dy = east - west, south - north
        square = dx * dx + dy * dy
        straight, diagonal = dx * dx - dy * dy, np.float32(2) * dx * dy
        is_diagonal = abs(diagonal) > abs(straight)
        direction = 2 * is_diagonal + ((diagonal if is_diagonal else straight) > 0)
        length = (
            np.int32(square > low)
            + np.int32(square > np.float32(9) * low)
            + np.int32(square > np.float32(81) * low)
        )
        out[i] = direction + 4 * length + 16 * (west + east + north + south > 0)
        power[i] = np.sqrt(np.sqrt(square))


@kernel
def _count_codes(codes: Bytes, atoms: Ints, histograms: Floats) -> None:
    for pixel in range(len(atoms)):
        if atoms[pixel] >= 0:
            atom = np.uint32(atoms[pixel])
            for kind in range(N_HISTOGRAMS):
                histograms[atom, np.uint32(STARTS[kind] + codes[kind, pixel])] += 1

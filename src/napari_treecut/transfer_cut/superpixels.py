"""Step 1 of the paper: layers of superpixels by mean shift and by Felzenszwalb."""

from collections.abc import Iterator

import numpy as np

from napari_treecut.core.progress import Progress
from napari_treecut.core.threads import thread_map, vector_kernel
from napari_treecut.transfer_cut import graph as g
from napari_treecut.transfer_cut.arrays import Floats, Ints
from napari_treecut.transfer_cut.atoms import relabel
from napari_treecut.transfer_cut.forests import (
    connect,
    join_alike,
    join_small,
    number_trees,
)
from napari_treecut.transfer_cut.measuring import Crossings, region_sums
from napari_treecut.transfer_cut.picture import Picture
from napari_treecut.transfer_cut.solution import pooled

# Beyond this many superpixels in a layer, the least size grows.
MAX_SUPERPIXELS = 500
_LANES = 16
_FAR = 1e4


def mean_shift_layer(
    picture: Picture, spatial: int, colour: float, least_size: int, progress: Progress
) -> Ints:
    """Comaniciu and Meer's segmentation: filter, fuse close modes, prune small regions."""
    modes = mean_shift_filter(picture, spatial, colour, progress)
    flat = modes.reshape(len(modes), -1)
    forest = np.full(flat.shape[1], -1, np.int32)
    for links, stride in zip(picture.links, picture.strides, strict=True):
        steps = np.abs(flat[:, stride:] - flat[:, : flat.shape[1] - stride]).max(0)
        first = np.flatnonzero(links[: len(steps)] & (steps < 1)).astype(np.int32)
        join_small(np.stack([first, first + stride], axis=1), forest, len(forest) + 1)
    count = number_trees(forest, picture.valid.ravel())

    members = np.arange(count, dtype=np.int32)
    sums = region_sums(modes, forest, count)[:, : g.COLOUR + len(modes)]
    ends = Crossings(picture, forest, count).ends
    fusing = True
    while len(ends):
        means = sums[:, g.COLOUR :] / sums[:, g.SIZE, None]
        gaps = np.linalg.norm(means[ends[:, 0]] - means[ends[:, 1]], axis=1)
        joined = gaps < colour / 2
        fusing = fusing and joined.any()
        if not fusing:
            nearest = np.full(len(sums), np.inf)
            np.minimum.at(nearest, ends.ravel(), gaps.repeat(2))
            small = sums[:, g.SIZE] < least_size
            joined = (small[ends] & (nearest[ends] == gaps[:, None])).any(axis=1)
        if not joined.any():
            if len(sums) <= MAX_SUPERPIXELS:
                break
            least_size += 1 + least_size // 4
            continue
        groups = connect(ends[joined], len(sums))
        members, sums = groups[members], pooled(sums, groups)
        ends = g.number_pairs(groups[ends], len(ends))[1]
    return relabel(forest, members)


def mean_shift_filter(
    picture: Picture, spatial: int, colour: float, progress: Progress
) -> Floats:
    """Each pixel's mode over place and the first three planes, by flat kernels."""
    planes = picture.planes[:3]
    n_planes, depth, height, width = planes.shape
    # Rows are padded, and invalid pixels moved away, so that the kernel needs no test.
    padded = np.full((3, depth, height, width + 2 * _LANES), _FAR, np.float32)
    inside = padded[..., _LANES:-_LANES]
    inside[n_planes:] = 0
    np.copyto(inside[:n_planes], planes, where=picture.valid)
    modes = np.zeros_like(planes)
    # In a stack the window holds about as many voxels as it would pixels.
    radius = (spatial / 2 if picture.is_stack else spatial) / np.array(picture.aspect)

    def shift(rows: range) -> None:
        _seek_modes(padded, rows.start, rows.stop, radius, colour, modes)

    step = max(1, 2**14 // width)
    spans = [
        range(depth * height)[i : i + step] for i in range(0, depth * height, step)
    ]
    for _ in progress.track(thread_map(shift, spans), len(spans)):
        pass
    return modes


@vector_kernel
def _seek_modes(
    padded: Floats, start: int, stop: int, radius: Floats, colour: float, modes: Floats
) -> None:
    f = np.float32
    n_planes, depth, height, width = modes.shape
    limit = f(colour * colour)
    point = np.zeros(len(padded), np.float32)
    # Not a constant, which would be unrolled and not vectorised.
    lanes = (padded.shape[3] - width) // 2
    for row in range(start, stop):
        for column in range(width):
            z, y, x = float(row // height), float(row % height), float(column)
            for plane in range(len(point)):
                point[plane] = padded[
                    plane, row // height, row % height, column + _LANES
                ]
            if point[0] == _FAR:
                continue
            for _ in range(100):
                count = sum_x = sum_y = sum_z = sum_u = sum_v = sum_w = f(0)
                u, v, w = point[0], point[1], point[2]
                left = int(x + _LANES / 2 + 1)
                origin, reach = f(left - _LANES - x), f(radius[2])
                for k in range(
                    max(0, int(np.ceil(z - radius[0]))),
                    min(depth, int(z + radius[0]) + 1),
                ):
                    for j in range(
                        max(0, int(np.ceil(y - radius[1]))),
                        min(height, int(y + radius[1]) + 1),
                    ):
                        rest = (
                            1 - ((k - z) / radius[0]) ** 2 - ((j - y) / radius[1]) ** 2
                        )
                        span = f(rest) * reach * reach
                        us, vs, ws = (
                            padded[0, k, j, left:],
                            padded[1, k, j, left:],
                            padded[2, k, j, left:],
                        )
                        near = f(0)
                        for i in range(lanes):
                            dx, du, dv, dw = (
                                origin + f(i),
                                us[i] - u,
                                vs[i] - v,
                                ws[i] - w,
                            )
                            close = du * du + dv * dv + dw * dw < limit
                            weight = f(1) if close & (dx * dx < span) else f(0)
                            near += weight
                            sum_x += weight * dx
                            sum_u += weight * du
                            sum_v += weight * dv
                            sum_w += weight * dw
                        count += near
                        sum_y += near * f(j - y)
                        sum_z += near * f(k - z)
                if count == 0:
                    break
                x, y, z = x + sum_x / count, y + sum_y / count, z + sum_z / count
                point[0], point[1], point[2] = (
                    u + sum_u / count,
                    v + sum_v / count,
                    w + sum_w / count,
                )
                moved = (sum_x**2 + sum_y**2 + sum_z**2) / (reach * reach)
                moved += (sum_u**2 + sum_v**2 + sum_w**2) / limit
                if moved < 0.01 * count * count:
                    break
            for plane in range(n_planes):
                modes[plane, row // height, row % height, column] = point[plane]


def felzenszwalb_layers(
    picture: Picture, sigma: float, settings: list[tuple[float, int]]
) -> Iterator[Ints]:
    """Felzenszwalb and Huttenlocher's segmentation, for each scale and least size."""
    from scipy.ndimage import gaussian_filter

    sigmas, valid = [sigma / aspect for aspect in picture.aspect], picture.valid
    smooth = gaussian_filter(picture.planes * valid, (0, *sigmas))
    smooth /= np.maximum(gaussian_filter(valid.astype(np.float32), sigmas), 1e-6)
    pairs = _neighbour_pairs(picture)
    squares = np.zeros(len(pairs), np.float32)
    for plane in smooth:
        squares += (plane.take(pairs[:, 0]) - plane.take(pairs[:, 1])) ** 2
    # The weight's bits above each pair's index: one plain sort, and no ties.
    keys = np.sqrt(squares).view(np.int32).astype(np.int64) << 32 | np.arange(
        len(pairs)
    )
    keys.sort()
    pairs = pairs.take(keys & 0xFFFFFFFF, axis=0)
    weights = (keys >> 32).astype(np.int32).view(np.float32)
    for scale, least_size in settings:
        forest = np.full(valid.size, -1, np.int32)
        join_alike(pairs, weights, forest, float(scale))
        join_small(pairs, forest, least_size)
        while np.count_nonzero(forest[valid.ravel()] < 0) > MAX_SUPERPIXELS:
            least_size += 1 + least_size // 4
            join_small(pairs, forest, least_size)
        number_trees(forest, valid.ravel())
        yield forest


def _neighbour_pairs(picture: Picture) -> Ints:
    """Eight neighbours in a plane, two across planes, and the bridges."""
    index = np.arange(picture.valid.size, dtype=np.int32).reshape(picture.valid.shape)
    spans = {
        0: (slice(None),) * 2,
        1: (slice(-1), slice(1, None)),
        -1: (slice(1, None), slice(-1)),
    }
    pairs = [picture.bridges]
    for offset in ((1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1), (0, 1, -1)):
        here, there = zip(*(spans[step] for step in offset), strict=True)
        both = picture.valid[here] & picture.valid[there]
        pairs.append(np.stack([index[here][both], index[there][both]], axis=1))
    return np.concatenate(pairs)

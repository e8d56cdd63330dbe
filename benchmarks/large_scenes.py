"""Generated satellite tiles of any size, written and scored a block at a time."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import rasterio
import tifffile
from scipy.optimize import linear_sum_assignment

from napari_treecut.samples import random_scene

BANDS = 10
CLASSES = 9
"""Eight that lie all over, and a rare one in the last corner."""
RARE_SHARE = 0.001

_PATTERN_SIDE = 1021
_BLOCK = 512
_DIGITAL_NUMBERS = 10
_RARE_OFFSET = 60


@dataclass(frozen=True)
class Tile:
    """One random scene, mirrored until it fills a square of ``side`` pixels."""

    side: int
    seed: int = 0

    @cached_property
    def _pattern(self):
        shape = (_PATTERN_SIDE, _PATTERN_SIDE)
        image, truth = random_scene(self.seed, shape, CLASSES - 1, BANDS, blob=24)
        # The rare class has the first one's noise, six deviations from all the others.
        rng = np.random.default_rng(self.seed)
        means = np.array([image[truth == k].mean(axis=0) for k in range(1, CLASSES)])
        direction = rng.standard_normal(BANDS)
        direction /= np.linalg.norm(direction)
        mean = means[np.argmax(means @ direction)] + _RARE_OFFSET * direction
        rare = rng.choice(image[truth == 1] - means[0] + mean, shape)
        scenes = np.stack([image, rare]) * _DIGITAL_NUMBERS + 1000
        return scenes.astype(np.uint16), np.stack([truth, np.full_like(truth, CLASSES)])

    def _block(self, pattern, top, left):
        rows, columns = (np.arange(a, a + _BLOCK) for a in (top, left))
        edge = self.side - round(self.side * RARE_SHARE**0.5)
        is_rare = (rows[:, None] >= edge) & (columns >= edge)
        index = (is_rare * _PATTERN_SIDE + _mirrored(rows)[:, None]) * _PATTERN_SIDE
        flat = pattern.reshape(-1, *pattern.shape[3:])
        return flat.take(index + _mirrored(columns), axis=0)

    def _corners(self):
        starts = range(0, self.side, _BLOCK)
        return ((top, left) for top in starts for left in starts)

    def write(self, path, compression=None):
        """As a tiled GeoTIFF."""
        tifffile.imwrite(
            path,
            (self._block(self._pattern[0], *corner) for corner in self._corners()),
            shape=(self.side, self.side, BANDS),
            dtype=np.uint16,
            tile=(_BLOCK, _BLOCK),
            photometric="minisblack",
            planarconfig="contig",
            compression=compression,
            compressionargs={"level": 1} if compression else None,
            predictor=bool(compression),
            bigtiff=True,
            metadata=None,
        )
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.open(path, "r+") as dataset,
        ):
            dataset.crs = "EPSG:32633"
            dataset.transform = rasterio.Affine(10, 0, 300_000, 0, -10, 5_000_000)

    def score(self, path):
        """A label file's accuracy, and its recall of the rare class, once matched."""
        table = np.zeros((256, CLASSES + 1), np.int64)
        with rasterio.open(path) as dataset:
            for top, left in self._corners():
                found = dataset.read(
                    1, window=((top, top + _BLOCK), (left, left + _BLOCK))
                )
                truth = self._block(self._pattern[1], top, left)
                pairs = (
                    found * np.intp(CLASSES + 1) + truth[: len(found), : found.shape[1]]
                )
                table += np.bincount(pairs.ravel(), minlength=table.size).reshape(
                    table.shape
                )
        rows, columns = linear_sum_assignment(table, maximize=True)
        rare = table[rows[columns == CLASSES], CLASSES].sum()
        return table[rows, columns].sum() / table.sum(), rare / table[:, CLASSES].sum()


def _mirrored(index):
    folded = index % (2 * _PATTERN_SIDE)
    return np.minimum(folded, 2 * _PATTERN_SIDE - 1 - folded)

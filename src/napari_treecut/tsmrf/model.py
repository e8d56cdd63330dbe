"""The fitted TS-MRF, which labels any window."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Block, Raster
from napari_treecut.core.sampling import survey
from napari_treecut.core.scaling import Scaling
from napari_treecut.core.tiles import Triple
from napari_treecut.tsmrf.features import Features
from napari_treecut.tsmrf.field import TreeField
from napari_treecut.tsmrf.gaussians import Gaussians


@dataclass(frozen=True, eq=False)
class TreeModel:
    features: Features
    field: TreeField
    spacing: tuple[float, ...]

    @property
    def halo(self) -> Triple:
        return 4, 8, 8

    @property
    def n_leaves(self) -> int:
        return len(self.field.splits) + 1

    def label(self, block: Block) -> Array:
        return self.field.label(self.features(block.values), block.valid, self.spacing)

    def confidence(self, block: Block, shown: Array, classes: Array) -> Array:
        flat = self.features(block.values).reshape(len(self.features.centre), -1)
        scores = self.field.gaussians.scores(flat)
        odds = np.exp(scores - scores.max(axis=0))
        own = classes[1:, None] == shown.ravel()
        return np.asarray((odds * own).sum(axis=0) / odds.sum(axis=0)).reshape(
            shown.shape
        )

    def transfer(self, raster: Raster, rescale: bool, progress: Progress) -> Self:
        features = self.features
        if rescale:
            features = replace(
                features, scaling=Scaling.fit(survey(raster, 2**15).values)
            )
        return replace(self, features=features, spacing=raster.spacing)

    def to_arrays(self) -> dict[str, Array]:
        f, t = self.features, self.field
        parts = (
            f.scaling.low,
            f.scaling.high,
            f.projection,
            f.centre,
            t.gaussians.means,
            t.gaussians.covariances,
            t.gaussians.log_priors,
            t.members,
            t.splits,
            t.betas,
            t.root,
            self.spacing,
        )
        return {str(i): np.asarray(part) for i, part in enumerate(parts)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        a = [arrays[str(i)] for i in range(12)]
        field = TreeField(
            Gaussians(a[4], a[5], a[6], 5.0), a[7], a[8], a[9], 7.0, 2, int(a[10])
        )
        return cls(
            Features(Scaling(a[0], a[1]), a[2], a[3]), field, tuple(a[11].tolist())
        )

"""From channels to the few coordinates in which classes are modelled."""

from dataclasses import dataclass

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.scaling import Scaling
from napari_treecut.tsmrf.linear import transform


@dataclass(frozen=True, eq=False)
class Features:
    scaling: Scaling
    projection: Array
    centre: Array

    def __call__(self, values: Array) -> Array:
        features = transform(self.projection, self.scaling(values))
        features -= self.centre.astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
        return features

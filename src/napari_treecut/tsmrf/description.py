"""A sample in the coordinates in which its classes are sought."""

from dataclasses import dataclass, replace

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Raster
from napari_treecut.tsmrf import illumination, texture_fit
from napari_treecut.tsmrf.features import Features
from napari_treecut.tsmrf.illumination import Illumination
from napari_treecut.tsmrf.points import Points
from napari_treecut.tsmrf.sample import Sample, patches_at
from napari_treecut.tsmrf.texture import Texture


@dataclass(frozen=True, eq=False)
class Description:
    sample: Sample
    features: Features
    points: Points
    light: Illumination | None = None
    texture: Texture | None = None

    @classmethod
    def of(cls, sample: Sample, features: Features | None = None) -> "Description":
        """In the given features, or else in those that it fits."""
        features = features or Features.fit(sample)
        points = Points.of(sample, features(sample.values))
        spectra = features.scaling(sample.values.take(sample.centres, axis=1))
        return cls(sample, features, replace(points, spectra=spectra))

    def under_even_light(self, raster: Raster) -> "Description":
        places = self.sample.points[1:]
        return self._under(illumination.estimate(self.points, places, raster.shape[1:]))

    def weighted(self, weights: Array) -> "Description":
        return replace(self, points=replace(self.points, weights=weights))

    def of_other(self, sample: Sample) -> "Description":
        """Another sample of the same raster, in the same coordinates."""
        return self.of(sample, self.features)._under(self.light)

    def _under(self, light: Illumination | None) -> "Description":
        if light is None:
            return self
        points = self.points.corrected(*light.at(self.sample.points[1:]))
        return replace(self, points=points, light=light)


def describe(
    raster: Raster, sample: Sample, kind: str, marked: Array, progress: Progress
) -> tuple[Description, Array]:
    """By ``kind`` of features: "intensity", "texture" or "auto".

    The last points are the ``marked`` TZYX places where the returned mask is true.
    """
    plain = Description.of(sample)
    texture = Texture.of(plain.features, raster)
    if kind == "texture" or (
        kind == "auto"
        and texture_fit.is_needed(
            raster, texture, sample, plain.points, progress.part(0, 0.3)
        )
    ):
        features, points, found = texture_fit.describe(
            raster, texture, sample, marked, progress.part(0.3, 1)
        )
        return Description(sample, features, points, texture=texture), found
    described = plain.under_even_light(raster)
    if marked.size:
        patches = patches_at(raster, marked, sample.pixels, progress.part(0.3, 1))
        # Scribbles are no fair sample, so they barely count towards modes and sizes.
        slight = np.full(marked.shape[1], 1e-3 / len(plain.points))
        described = described.of_other(sample.joined(patches))
        described = described.weighted(np.append(plain.points.weights, slight))
    return described, np.ones(marked.shape[1], bool)

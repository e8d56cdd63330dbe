"""A sample in the coordinates in which its classes are sought."""

from dataclasses import dataclass, replace

from napari_treecut.core.image import Array
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Raster
from napari_treecut.tsmrf import illumination, texture_fit
from napari_treecut.tsmrf.features import Features
from napari_treecut.tsmrf.illumination import Illumination
from napari_treecut.tsmrf.points import Points
from napari_treecut.tsmrf.sample import Sample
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
        light = illumination.estimate(self.points, places, raster.shape[1:])
        if light is None:
            return self
        points = self.points.corrected(*light.at(places))
        return replace(self, points=points, light=light)

    def weighted(self, weights: Array) -> "Description":
        return replace(self, points=replace(self.points, weights=weights))


def describe(
    raster: Raster, sample: Sample, kind: str, progress: Progress
) -> Description:
    """By ``kind`` of features: "intensity", "texture" or "auto"."""
    plain = Description.of(sample)
    texture = Texture.of(plain.features, raster)
    if kind == "texture" or (
        kind == "auto"
        and texture_fit.is_needed(
            raster, texture, sample, plain.points, progress.part(0, 0.3)
        )
    ):
        features, points = texture_fit.describe(
            raster, texture, sample, progress.part(0.3, 1)
        )
        return Description(sample, features, points, texture=texture)
    return plain.under_even_light(raster)

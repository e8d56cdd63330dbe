"""The "best" preset: sample, even the light, find the classes and build the tree."""

from dataclasses import dataclass, replace

import numpy as np

from napari_treecut.core.model import Fit
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Raster
from napari_treecut.core.sampling import Survey, spread, survey
from napari_treecut.tsmrf import illumination
from napari_treecut.tsmrf.classes import Classes, find_classes
from napari_treecut.tsmrf.features import Features
from napari_treecut.tsmrf.gaussians import Gaussians, Moments
from napari_treecut.tsmrf.illumination import Illumination
from napari_treecut.tsmrf.model import TreeModel, dtype_code
from napari_treecut.tsmrf.points import Points
from napari_treecut.tsmrf.sample import SURVEY_PIXELS, Sample, patches_at
from napari_treecut.tsmrf.trees import tree_field

_LEAST_LEAVES = 20
_SPARE_LEAVES = 8
_WELL_SAMPLED_PIXELS = 2**19
_RARE_PATCHES = 128
_RARE_SHARE = (1e-4, 0.01)
_FAR = 25.0


@dataclass(frozen=True, eq=False)
class Description:
    """A sample in the coordinates of its classes."""

    sample: Sample
    features: Features
    points: Points
    light: Illumination | None

    @classmethod
    def of(cls, sample: Sample, raster: Raster) -> "Description":
        features = Features.fit(sample)
        points = Points.of(sample, features(sample.values))
        light = illumination.estimate(points, sample.points[1:], raster.shape[1:])
        if light:
            points = points.corrected(*light.at(sample.points[1:]))
        return cls(sample, features, points, light)

    def of_other(self, sample: Sample) -> "Description":
        """Another sample of the same raster, in the same coordinates."""
        points = Points.of(sample, self.features(sample.values))
        if self.light:
            points = points.corrected(*self.light.at(sample.points[1:]))
        return replace(self, sample=sample, points=points)


def classify(
    raster: Raster, sample: Sample, progress: Progress
) -> tuple[Description, Classes]:
    described = Description.of(sample, raster)
    progress(0.3)
    classes = find_classes(described.points)
    progress(0.6)
    if sample.pixels > _WELL_SAMPLED_PIXELS and (
        richer := _with_rare_pixels(raster, described, classes, progress.part(0.6, 0.9))
    ):
        again = find_classes(richer.points)
        if again.modes.max() > classes.modes.max():
            return richer, again
    if len(classes) == 1 and described.light:
        # The shading is all there is, so it is what a higher count should divide.
        described = replace(described, light=None).of_other(sample)
    return described, classes


def fitted(
    raster: Raster,
    described: Description,
    classes: Classes,
    leaves: int,
    *,
    binary: bool,
) -> Fit:
    leaves = max(_LEAST_LEAVES, max(leaves, len(classes)) + _SPARE_LEAVES)
    tree, field = tree_field(described.points, classes, leaves, binary=binary)
    model = TreeModel(
        described.features,
        field,
        raster.spacing,
        dtype_code(raster),
        described.light,
        evens_light=len(classes) > 1,
    )
    return Fit(model, tree, len(classes))


def _with_rare_pixels(
    raster: Raster, described: Description, classes: Classes, progress: Progress
) -> Description | None:
    """With more patches where a survey finds a few pixels far from every class."""
    points, found = (
        described.points,
        survey(raster, SURVEY_PIXELS, progress.part(0, 0.5)),
    )
    features = described.features(found.values).T
    if described.light:
        offsets, gains = described.light.at(found.points[1:])
        features = (features - offsets) / gains[:, None]
    moments = Moments.of(points.pixels, classes.labels, len(classes), points.weights)
    gaussians, limit = Gaussians.shrunk(moments), _FAR + 2 * features.shape[1]
    far = gaussians.misfit(features.T) > limit
    if not _RARE_SHARE[0] < far.mean() < _RARE_SHARE[1]:
        return None
    rare = Survey(found.values[:, far], found.points[:, far], found.weight)
    places = spread(raster, rare, _RARE_PATCHES, seed=0)
    added = patches_at(raster, places, described.sample.pixels, progress.part(0.5, 1))
    richer = described.of_other(described.sample.joined(added))
    is_far = gaussians.misfit(richer.points.pixels.T) > limit
    shares = far.mean() / max(is_far.sum(), 1), 1 / max((~is_far).sum(), 1)
    return replace(
        richer, points=replace(richer.points, weights=np.where(is_far, *shares))
    )

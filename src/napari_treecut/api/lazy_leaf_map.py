"""A leaf map that is computed chunk by chunk, when it is asked for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from napari_treecut.api.leaf_map import LeafMap
from napari_treecut.core.hierarchy import Hierarchy
from napari_treecut.core.image import Array
from napari_treecut.core.labeller import Stage
from napari_treecut.core.progress import SILENT, Progress
from napari_treecut.core.statistics import PixelSample


@dataclass(frozen=True, eq=False, kw_only=True)
class LazyLeafMap(LeafMap):
    hierarchy: Hierarchy
    """The tree by which ``min_size`` picks a patch's neighbour."""

    @cached_property
    def _whole(self) -> LeafMap:
        from napari_treecut.api.leaf_map import ArrayLeafMap

        raster = self.require_raster()
        return ArrayLeafMap.label(self.labeller, raster, self.hierarchy, SILENT)

    @property
    def data(self) -> Any:
        return self._whole.data

    def looked_up(self, table: Array) -> Any:
        return self._whole.looked_up(table)

    def confidence(self, hierarchy: Hierarchy, count: int, progress: Progress) -> Any:
        return self._whole.confidence(hierarchy, count, progress)

    def divided(self, stage: Stage, hierarchy: Hierarchy, progress: Progress) -> Self:
        labeller = replace(self.labeller, stages=(*self.labeller.stages, stage))
        return replace(self, labeller=labeller, hierarchy=hierarchy)

    def _count(self) -> Array:
        return self._whole.sizes

    def _draw_sample(self) -> PixelSample:
        return self._whole.sample

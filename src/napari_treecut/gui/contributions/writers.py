"""File > Save for Labels layers. napari has asked before it lets us overwrite."""

from typing import Any

import napari
import numpy as np

from napari_treecut.core.axes import as_array
from napari_treecut.core.image import Geometry
from napari_treecut.gui.layer_image import source_paths
from napari_treecut.gui.result.layer import segmentation_in
from napari_treecut.gui.viewers import unwrapped
from napari_treecut.io.atomic import check_output
from napari_treecut.io.writing import write_labels


def write_result(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    if (result := segmentation_in(data, meta)) is None:
        raise ValueError(
            f"The layer {meta['name']!r} has no tree of classes: save it as a TIFF."
        )
    result.save(path, overwrite=True)
    return [path]


def export_labels(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """napari may hand us any Labels layer, since its own writer shares our .tif."""
    check_output(path, overwrite=True, inputs=_open_images())
    if (result := segmentation_in(data, meta)) is not None:
        result.export(path, overwrite=True)
        return [path]
    labels = as_array(data[0] if meta["multiscale"] else data)
    axes = "TZYX"[-len(labels.shape) :]
    scale = np.abs(meta["scale"][-len(axes.replace("T", "")) :])
    spacing = None if (scale == 1).all() else tuple(scale.tolist())
    geometry = Geometry(axes, tuple(labels.shape), spacing)
    write_labels(path, labels, geometry, [], overwrite=True)
    return [path]


def _open_images() -> list[Any]:
    viewer = unwrapped(napari.current_viewer())
    layers = [] if viewer is None else viewer.layers
    images = (x for x in layers if isinstance(x, napari.layers.Image))
    return [path for layer in images for path in source_paths(layer)]

"""File > Save for Labels layers.

napari offers these for any Labels layer, and may pick them in place of its own.
"""

from functools import partial
from pathlib import Path
from typing import Any

import napari
from napari_builtins.io import napari_write_labels  # type: ignore[import-untyped]

from napari_treecut.gui.layer_file import source_paths
from napari_treecut.gui.result.layer import segmentation_in
from napari_treecut.gui.viewers import unwrapped
from napari_treecut.io.atomic import check_output
from napari_treecut.io.formats import sources_of
from napari_treecut.io.suffixes import format_of

_RESULT = ".treecut"


def _write(suffix: str, path: str, data: Any, meta: dict[str, Any]) -> str | None:
    # The dialog has asked about overwriting, but only for the name as it was typed.
    complete = format_of(path) is not None or path.lower().endswith(_RESULT)
    path = path if complete else path + suffix
    check_output(path, overwrite=complete, inputs=_open_images())
    if (found := segmentation_in(data, meta)) is None:
        if format_of(path) in ("tiff", "ome-tiff"):
            written: str | None = napari_write_labels(path, data, meta)
            return written
        raise ValueError(
            f"The layer {meta['name']!r} is not a Treecut result: save it as a TIFF."
        )
    save = found.save if path.lower().endswith(_RESULT) else found.export
    save(path, overwrite=complete)
    return path


def _open_images() -> list[Path]:
    viewer = unwrapped(napari.current_viewer())
    layers = [] if viewer is None else viewer.layers
    images = (x for x in layers if isinstance(x, napari.layers.Image))
    paths = (path for layer in images for path in source_paths(layer))
    return [source for path in paths for source in sources_of(path)]


# A dialog need not add the suffix, and napari does not say which type was picked.
tiff = partial(_write, ".tif")
result = partial(_write, _RESULT)
ome_tiff = partial(_write, ".ome.tif")
ome_zarr = partial(_write, ".ome.zarr")
png = partial(_write, ".png")
polygons = partial(_write, ".geojson")
table = partial(_write, ".csv")

"""File > Save for Labels layers.

napari offers these for any Labels layer, and may pick them in place of its own.
"""

from functools import partial
from typing import Any

import napari
from napari_builtins.io import napari_write_labels  # type: ignore[import-untyped]

from napari_treecut.gui.layer_file import open_images
from napari_treecut.gui.result.layer import segmentation_in
from napari_treecut.gui.result.saving import with_pixel_size, write_result
from napari_treecut.gui.viewers import unwrapped
from napari_treecut.io.atomic import check_output
from napari_treecut.io.suffixes import RESULT_SUFFIX, format_of, is_result


def _write(suffix: str, path: str, data: Any, meta: dict[str, Any]) -> str | None:
    # The dialog has asked about overwriting, but only for the name as it was typed.
    complete = format_of(path) is not None or is_result(path)
    path = path if complete else path + suffix
    viewer = unwrapped(napari.current_viewer())
    check_output(path, complete, () if viewer is None else open_images(viewer))
    if (found := segmentation_in(data, meta)) is not None:
        found = with_pixel_size(found, data, meta["scale"], meta["units"])
        write_result(found, path, complete)
        return path
    if format_of(path) not in ("tiff", "ome-tiff"):
        raise ValueError(
            f"The layer {meta['name']!r} is not a Treecut result: save it as a TIFF."
        )
    written: str | None = napari_write_labels(path, data, meta)
    return written


# A dialog need not add the suffix, and napari does not say which type was picked.
tiff = partial(_write, ".tif")
result = partial(_write, RESULT_SUFFIX)
ome_tiff = partial(_write, ".ome.tif")
ome_zarr = partial(_write, ".ome.zarr")
png = partial(_write, ".png")
polygons = partial(_write, ".geojson")
table = partial(_write, ".csv")

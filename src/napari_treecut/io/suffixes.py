"""The formats that labels can be written in, by the end of the file's name."""

from pathlib import Path

from napari_treecut.io.atomic import PathLike

SUFFIXES = {
    ".ome.tif": "ome-tiff",
    ".ome.tiff": "ome-tiff",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".ome.zarr": "zarr",
    ".zarr": "zarr",
    ".png": "png",
    ".npy": "npy",
    ".geojson": "geojson",
    ".csv": "csv",
}


def format_of(path: PathLike) -> str | None:
    name = Path(path).name.lower()
    return next((kind for end, kind in SUFFIXES.items() if name.endswith(end)), None)

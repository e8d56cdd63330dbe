"""Which reader opens which file."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_treecut.io.atomic import PathLike
from napari_treecut.io.errors import Refusal, blaming
from napari_treecut.io.readers.sidecars import has_map_sidecar
from napari_treecut.io.stored import Levels, Stored

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".lsm", ".stk")
SLIDE_SUFFIXES = (".svs", ".ndpi", ".scn", ".qptiff")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
MAP_SUFFIXES = (".jp2", ".j2k", ".vrt", ".img", ".bil", ".bip", ".bsq", ".asc", ".nc")
"""The common ones. Any file that no other reader takes is offered to GDAL."""

_ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8\xff")


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in _ZARR_METADATA)


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _TIFF_STARTS


def is_image(path: Path) -> bool:
    """Whether an entry of a folder is an image, as far as its name tells."""
    if path.is_dir():
        return path.suffix.lower() == ".zarr"
    known = (*TIFF_SUFFIXES, *SLIDE_SUFFIXES, *PICTURE_SUFFIXES, *MAP_SUFFIXES, ".npy")
    if path.suffix.lower() in known:
        return True
    headers = (path.with_suffix(".hdr"), path.with_name(f"{path.name}.hdr"))
    return path.suffix.lower() in ("", ".raw", ".dat") and any(
        map(Path.exists, headers)
    )


def sources_of(paths: Iterable[PathLike]) -> list[Path]:
    """Some files, and the images that they take their pixels from."""
    files = list(map(Path, paths))
    for mosaic in [path for path in files if path.suffix.lower() == ".vrt"]:
        from napari_treecut.io.readers.gdal import listed_files

        # A damaged file is reported when it is read.
        with suppress(OSError):
            files += listed_files(mosaic)
    return files


def open_file(path: Path) -> Stored:
    """Read a file's metadata. Its pixels wait, if the format allows."""
    stored = _open(path.absolute())

    def named(levels: Levels) -> Levels:
        return tuple(blaming(level, path) for level in levels)

    masks = tuple(map(named, stored.masks))
    return replace(stored, levels=named(stored.levels), masks=masks)


def _open(path: Path) -> Stored:
    if is_zarr(path):
        from napari_treecut.io.readers.ome_zarr import open_zarr

        return open_zarr(path)
    if path.is_dir():
        raise Refusal("it is a folder, and holds no Zarr image.")
    if not path.is_file():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise Refusal("the file is empty.")
    suffix = path.suffix.lower()
    if suffix == ".npy":
        from napari_treecut.io.readers.raw import open_npy

        return open_npy(path)
    if start in _TIFF_STARTS:
        from napari_treecut.io.readers.tiff import open_tiff

        return open_tiff(path)
    if suffix in PICTURE_SUFFIXES or (
        suffix in TIFF_SUFFIXES and start.startswith(_PICTURE_STARTS)
    ):
        return _open_picture(path)
    if suffix in TIFF_SUFFIXES:
        raise Refusal("it is not a TIFF file, or its start is damaged.")
    from napari_treecut.io.readers.gdal import open_raster

    return open_raster(path)


def _open_picture(path: Path) -> Stored:
    from napari_treecut.io.readers.picture import open_picture

    if not has_map_sidecar(path):
        return open_picture(path)
    from napari_treecut.io.readers.gdal import with_map_metadata

    # A world file places the pixels as they are stored.
    return with_map_metadata(open_picture(path, upright=False), path)

"""Ground truth as people save it, turned into integers."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_treecut.core.image import Array, Sliceable
from napari_treecut.io import settling, views
from napari_treecut.io.errors import Refusal, blaming
from napari_treecut.io.lazy import LazyArray, Window, in_memory
from napari_treecut.io.stored import UNKNOWN, Stored

# More colours than this are not classes, but a photograph or a JPEG's artefacts.
_MOST_COLOURS = 1 << 16
_LOSSY_SUFFIXES = (".jpg", ".jpeg")
# How far a JPEG's ripples stray from black or white.
_RIPPLE = 100


def label_values(stored: Stored, path: Path, lazy: bool) -> Sliceable:
    pixels = stored.levels[0]
    if pixels.dtype.kind not in "biuf" or not 1 <= pixels.ndim <= 5:
        raise Refusal("it does not hold a label image.")
    stored = replace(stored, levels=(pixels if lazy else in_memory(pixels[...]),))
    stored = settling.with_alpha_as_mask(settling.squeezed(_with_colour_axis(stored)))
    if path.suffix.lower() in _LOSSY_SUFFIXES:
        return _mask_of_jpeg(stored.levels[0][...])
    pixels, nodata = stored.levels[0], stored.nodata[0]
    masks = [levels[0] for levels in stored.masks]
    if stored.rgb and stored.n_channels == 3:
        values = _colour_codes(pixels, stored.axes.index("C"))
    else:
        values = pixels
        if nodata is not None and nodata != 0:
            masks.append(views.other_than(pixels, nodata))
    dtype = values.dtype
    if dtype.kind in "bf":
        dtype = np.dtype(np.uint8 if dtype.kind == "b" else np.int64)
    read = partial(
        _read_integers, values, views.all_of(masks) if masks else None, dtype
    )
    labels = blaming(LazyArray(values.shape, dtype, values.chunks, read), path)
    if lazy:
        return labels
    return labels[...] if values is pixels else _numbered(labels[...])


def _mask_of_jpeg(pixels: Array) -> Array:
    """Read as they are, the ripples along each border would be labels."""
    channels = np.atleast_3d(pixels)
    white = channels.min(axis=-1) >= 255 - _RIPPLE
    if not (white.any() and (white | (channels.max(axis=-1) <= _RIPPLE)).all()):
        raise Refusal(
            "JPEG blurs labels, so only a black and white mask can be read from one. "
            "Save the original as PNG or TIFF."
        )
    return np.asarray(white * np.uint8(255))


def _with_colour_axis(stored: Stored) -> Stored:
    """In a bare array of bytes, a last axis of 3 or 4 is colour; a first is slices."""
    pixels = stored.levels[0]
    if stored.colour_by_default and stored.axes[0] == "C" and not stored.georeference:
        return replace(stored, alpha=None, rgb=False)
    is_bare = set(stored.axes) == {UNKNOWN} and pixels.dtype == np.uint8
    if not is_bare or pixels.ndim != 3 or pixels.shape[-1] not in (3, 4):
        return stored
    alpha = 3 if pixels.shape[-1] == 4 else None
    return replace(stored, axes="YXC", alpha=alpha, rgb=True)


def _colour_codes(pixels: LazyArray, axis: int) -> LazyArray:
    plane = views.fixed(pixels, {axis: 0})
    read = partial(_read_colour_codes, pixels, axis)
    return LazyArray(plane.shape, np.dtype(np.int64), plane.chunks, read)


def _read_colour_codes(pixels: LazyArray, axis: int, window: Window) -> Array:
    """A grey is its own value, and any other colour a number past all greys."""
    block = pixels.read((*window[:axis], slice(0, 3), *window[axis:]))
    if block.dtype.kind == "f":
        block = np.round(np.nan_to_num(block) * 255)
    red, green, blue = np.moveaxis(block, axis, 0).astype(np.int64)
    is_grey = (red == green) & (green == blue)
    return np.asarray(np.where(is_grey, red, (red + 1) << 32 | green << 16 | blue))


def _numbered(codes: Array) -> Array:
    """Greys as they are; colours as 1, 2, 3 and so on, with 0 for black."""
    colours = np.union1d(codes, [0])
    if colours[-1] < 1 << 32:
        return codes.astype(np.min_scalar_type(colours[-1]))
    if len(colours) > _MOST_COLOURS:
        raise Refusal(f"it has {len(colours):,} colours, and so is no label image.")
    return np.searchsorted(colours, codes).astype(np.min_scalar_type(len(colours)))


def _read_integers(
    values: LazyArray,
    valid: LazyArray | None,
    dtype: np.dtype[np.generic],
    window: Window,
) -> Array:
    block = values.read(window)
    if valid is not None:
        block = np.where(valid.read(window), block, block.dtype.type(0))
    if block.dtype.kind == "f":
        # Floats so large are no-data values that the file does not declare.
        block = np.where(np.abs(block) < np.float64(2**62), block, 0)
        if (block != np.round(block)).any():
            raise Refusal(
                "it holds fractions, and labels are whole numbers. If it is a "
                "probability map, threshold it first."
            )
    return block.astype(dtype, copy=False)

"""Whether a file's compression has changed its values."""

import re
from pathlib import Path

from napari_treecut.io.formats import is_tiff, sources_of

_HEAD_BYTES = 1 << 20
_LOSSY_STREAM = re.compile(
    # JPEG, unless its frame is of the lossless kind.
    rb"\xff\xd8\xff(?!.{0,64}\xc3\x00[\x0b\x11]|\xf7)"
    # WebP whose first picture is not VP8L.
    rb"|RIFF....WEBP(?>.*?VP8(?=[ L])) "
    # JPEG 2000 whose coding style names the irreversible wavelet.
    rb"|(?:....jP  .*?)?\xff\x4f\xff\x51(?>.*?\xff\x52).{11}\x00",
    re.DOTALL,
)


def is_lossy(path: Path) -> bool:
    return any(_is_lossy(file) for file in sources_of([path]) if file.is_file())


def _is_lossy(path: Path) -> bool:
    start = 0
    if is_tiff(path):
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
        if page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS:
            return page.is_subsampled
        start = max(page.dataoffsets)
    with path.open("rb") as file:
        file.seek(start)
        return bool(_LOSSY_STREAM.match(file.read(_HEAD_BYTES)))

"""Write the tutorials' two synthetic images, nuclei.tif and landscape.tif.

python scripts/tutorial_images.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import rasterio
import tifffile
from rasterio.transform import from_origin
from scipy import ndimage
from skimage.draw import ellipse

from napari_treecut.io.atomic import written_safely

SIDE = 512
NUCLEI = 150
NODATA = -9999
BANDS = ("blue", "green", "red", "NIR", "SWIR 1", "SWIR 2")
WATER, WOODS, FIELDS = 0, 1, (2, 3, 4, 5)
# Plausible reflectances, × 10,000.
SPECTRA = np.array(
    [
        (650, 600, 420, 260, 130, 90),  # water
        (280, 480, 300, 2700, 1250, 560),  # woods
        (420, 850, 480, 4600, 2000, 950),  # a dense crop
        (600, 1000, 850, 3500, 2500, 1500),  # a sparse crop
        (900, 1200, 1500, 2100, 3100, 2700),  # dark soil
        (1300, 1750, 2200, 3000, 4000, 3300),  # stubble
    ]
)


def cover(rng):
    """Each pixel's row of SPECTRA."""
    y, x = np.indices((SIDE, SIDE))
    along, across = 0.94 * x + 0.34 * y, 0.94 * y - 0.34 * x + SIDE
    strips = np.digitize(across, np.cumsum(rng.uniform(35, 75, 30)))
    ends = np.cumsum(rng.uniform(35, 110, (31, 20)), axis=1)
    plots = (along[..., None] > ends[strips]).sum(axis=-1)
    labels = rng.choice(FIELDS, (31, 21))[strips, plots]
    hills = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), 28)
    labels[hills > np.quantile(hills, 0.82)] = WOODS
    from_river = np.abs(y - 130 - 0.4 * x - 45 * np.sin(x / 48) - 20 * np.sin(x / 23))
    labels[from_river < 24 + 6 * np.sin(x / 15)] = WOODS
    labels[from_river < 12] = WATER
    return labels


def write_landscape(path):
    """Fields, woods and a river, with a no-data corner, at an arbitrary place."""
    rng = np.random.default_rng(4)
    bands = np.moveaxis(SPECTRA[cover(rng)], -1, 0).astype(float)
    bands *= 1 + 0.06 * rng.standard_normal((SIDE, SIDE))
    bands += 70 * rng.standard_normal(bands.shape)
    bands = ndimage.gaussian_filter(bands, (0, 0.4, 0.4))
    y, x = np.indices((SIDE, SIDE))
    bands[:, x < 0.25 * y - 50] = NODATA
    place = {"crs": "EPSG:32632", "transform": from_origin(500_000, 5_400_000, 10, 10)}
    with rasterio.open(
        path,
        "w",
        "GTiff",
        SIDE,
        SIDE,
        len(BANDS),
        dtype="int16",
        nodata=NODATA,
        **place,
    ) as file:
        file.write(bands.round().astype(np.int16))
        file.descriptions = BANDS


def write_nuclei(path):
    """Oval nuclei, many of them touching, of which a third carry a marker."""
    rng = np.random.default_rng(2)
    centres = np.empty((0, 2))
    while len(centres) < NUCLEI:
        centre = rng.uniform(16, SIDE - 16, 2)
        if np.linalg.norm(centres - centre, axis=1).min(initial=SIDE) > 21:
            centres = np.vstack([centres, centre])
    light = np.full((2, SIDE, SIDE), 20.0)
    for centre in centres:
        radii, turn = rng.uniform((10, 12), (12, 14)), rng.uniform(0, np.pi)
        rows, columns = ellipse(*centre, *radii, (SIDE, SIDE), turn)
        light[0, rows, columns] = 160
        light[1, rows, columns] = 110 if rng.random() < 1 / 3 else 20
    counts = rng.poisson(ndimage.gaussian_filter(light, (0, 0.6, 0.6)))
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "marker"]}, **sizes}
    tifffile.imwrite(path, counts.astype(np.uint16), ome=True, metadata=metadata)


def write_all(folder):
    for name, write in (
        ("nuclei.tif", write_nuclei),
        ("landscape.tif", write_landscape),
    ):
        with written_safely(Path(folder) / name, overwrite=False) as partial:
            write(partial)


if __name__ == "__main__":
    write_all(sys.argv[1] if len(sys.argv) > 1 else ".")

import pytest
import rasterio

from napari_treecut.io.readers.gdal import quiet_about_georeference


@pytest.fixture
def save_map(tmp_path):
    """Writes bands through GDAL, by default as a GeoTIFF of 10 m pixels in UTM."""

    def save(name, bands, pixel=10, corner=(500_000, 5_000_000), edit=None, **profile):
        bands = bands.reshape(-1, *bands.shape[-2:])
        profile = {
            "driver": "GTiff",
            "crs": "EPSG:32633",
            "transform": rasterio.Affine(pixel, 0, corner[0], 0, -pixel, corner[1]),
            **dict(zip(("count", "height", "width"), bands.shape, strict=True)),
            "dtype": bands.dtype.name,
            **profile,
        }
        with quiet_about_georeference():
            dataset = rasterio.open(tmp_path / name, "w", **profile)
        with dataset:
            dataset.write(bands)
            if edit:
                edit(dataset)
        return tmp_path / name

    return save

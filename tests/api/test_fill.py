"""A border of one value that the file does not declare."""

import dask.array as da
import numpy as np
import pytest

import napari_treecut as tc
from napari_treecut.core.fill import find_fill
from napari_treecut.core.progress import SILENT
from napari_treecut.core.raster import Raster
from napari_treecut.samples import random_scene

every_method = pytest.mark.parametrize("method", [tc.tsmrf_k, tc.tsmrf_b, tc.tcut])


def bordered(fill):
    image, truth = random_scene(1, (128, 160), 3, 2, separation=6)
    y, x = np.indices(truth.shape)
    border = x + y < 90
    image = image + np.float32(500)
    image[border] = fill
    return image, truth, border


@every_method
@pytest.mark.parametrize("fill", [0, -9999, 65535, -3.4e38])
def test_it_is_one_class_and_the_rest_is_as_if_it_were_declared(method, fill):
    image, _, border = bordered(fill)
    result = method(image, channel_axis=-1)
    declared = method(image, channel_axis=-1, nodata=fill)
    last = declared.n_classes + 1
    np.testing.assert_array_equal(result.labels == last, border)
    assert (result.labels == declared.labels)[~border].mean() > 0.99
    assert result.node(last).name == f"Constant {fill:g}"


@every_method
def test_it_counts_as_a_class_and_survives_saving_applying_and_splitting(
    method, tmp_path
):
    image, truth, border = bordered(-9999)
    method(image, channel_axis=-1).group(4).save(tmp_path / "a.treecut")
    result = tc.load(tmp_path / "a.treecut", image)
    assert tc.evaluate(result.labels, np.where(border, 4, truth)).accuracy > 0.95
    assert (result.confidence()[border] == 1).all()
    for labels, own in [
        (result.apply(image[::-1]).labels, border[::-1]),
        (
            result.apply(np.full_like(image[:40], -9999)).labels,
            np.ones((40, 160), bool),
        ),
        (result.cut(result.max_classes + 3).labels, border),
        (method(da.from_array(image, 64), channel_axis=-1).labels, border),
    ]:
        labels = np.asarray(labels)
        np.testing.assert_array_equal(labels == labels[own][0], own)


@every_method
def test_scribbles_beside_it_or_on_it_are_followed(method):
    image, truth, border = bordered(-9999)
    scribbles = np.zeros_like(truth)
    scribbles[95::8] = truth[95::8]
    labels = method(image, channel_axis=-1, scribbles=scribbles).labels
    assert (labels == truth)[~border].mean() > 0.95
    for number in (2, 9):
        scribbles[5, :20] = number
        labels = method(image, channel_axis=-1, scribbles=scribbles).labels
        assert (labels == np.where(border, number, truth)).mean() > 0.95


def test_data_that_merely_repeats_a_value_is_no_fill():
    rng = np.random.default_rng(0)
    truth = random_scene(0, (128, 128), 3, 1)[1]
    noisy = 40.0 * truth + rng.normal(0, 10, truth.shape)
    images = {
        "clipped": noisy.clip(55, None),
        "saturated": noisy.clip(None, 105),
        "counts": rng.poisson(3 * (truth - 1)),
        "hot pixels": np.where(rng.random(truth.shape) < 0.02, 4095, noisy),
        "no noise": truth * 100,
    }
    found = {k: find_fill(Raster.open(v), SILENT) for k, v in images.items()}
    assert found == dict.fromkeys(images)

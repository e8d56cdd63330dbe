"""BDE against its definition, however the image is tiled."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from napari_treecut.metrics import blocks, boundaries, distances, evaluate
from napari_treecut.metrics.distances import squared_distances

shapes = st.lists(st.integers(2, 14), min_size=1, max_size=3)
generators = st.integers(0, 2**32).map(np.random.default_rng)


def plain_bde(first, second):
    ours, theirs = (
        np.argwhere(sum(np.gradient(each, axis=a) != 0 for a in range(each.ndim)))
        for each in (first, second)
    )
    apart = cdist(ours, theirs)
    return (apart.min(axis=0).mean() + apart.min(axis=1).mean()) / 2


def speckled(random, shape, density):
    labels = np.where(random.random(shape) < density, 2, 1)
    labels.flat[random.integers(labels.size)] = 3
    return labels


def halves(edge):
    return np.tile(1 + (np.arange(20) >= edge), (10, 1))


@pytest.mark.parametrize("steps", [-1, 1000], ids=["envelope", "search"])
@given(generators, shapes, st.floats(0, 0.5))
def test_distances_reach_outside_the_array(monkeypatch, steps, random, shape, density):
    monkeypatch.setattr(distances, "_STEPS_OF_AN_ENVELOPE", steps)
    marked = random.random(shape) < density
    points = random.integers(-20, 30, (len(shape), 15))
    squares = cdist(points.T, np.argwhere(marked), "sqeuclidean")
    expected = squares.min(axis=1, initial=np.inf)
    np.testing.assert_array_equal(squared_distances(marked, points), expected)


@settings(max_examples=60)
@given(
    generators, shapes, st.sampled_from([0, 0.01, 0.3]), st.sampled_from([8, 64, 4096])
)
def test_bde_is_exact_in_any_tiling(monkeypatch, random, shape, density, tile):
    monkeypatch.setattr(boundaries, "_TILE_PIXELS", tile)
    monkeypatch.setattr(blocks, "_BLOCK_PIXELS", 6 * tile)
    labels, truth = speckled(random, shape, density), speckled(random, shape, 0.005)
    assert evaluate(labels, truth).bde == pytest.approx(plain_bde(labels, truth))


def test_the_edge_of_an_unlabelled_area_is_no_border():
    labels, truth = halves(13), halves(10)
    truth[:, :4] = 0
    labels[:, :2] = 5
    assert evaluate(labels, truth).bde == evaluate(halves(13), halves(10)).bde == 2.5


def test_bde_is_undefined_without_borders():
    assert math.isnan(evaluate(halves(0), halves(10)).bde)
    dabs = np.zeros((10, 20), int)
    dabs[5, [2, 17]] = 1, 2
    assert math.isnan(evaluate(halves(10), dabs).bde)


def test_frames_are_measured_apart():
    labels, truth = np.stack([halves(5), halves(15)]), np.stack([halves(15), halves(5)])
    assert evaluate(labels, truth, time_axis=0).bde == 9.5
    assert evaluate(labels, truth).bde == pytest.approx(plain_bde(labels, truth))


def test_bde_refuses_pixels_that_changed_meanwhile():
    labels = halves(10)
    scores = evaluate(labels, halves(10))
    labels[:] = halves(3)
    with pytest.raises(ValueError, match="changed"):
        scores.measure_bde()

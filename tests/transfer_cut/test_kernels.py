"""Each fast path against a plain, slow reference."""

import numpy as np
import pytest
from scipy import linalg, ndimage
from scipy.cluster import hierarchy
from skimage import color, data, measure, segmentation
from sklearn.metrics import adjusted_rand_score

from napari_treecut.core.forests import connect
from napari_treecut.core.progress import SILENT
from napari_treecut.transfer_cut import graph as g
from napari_treecut.transfer_cut import grouping, mean_shift, similarity
from napari_treecut.transfer_cut.atoms import find_atoms, relabel
from napari_treecut.transfer_cut.clustering import k_means, ward_tree
from napari_treecut.transfer_cut.colour_spaces import convert
from napari_treecut.transfer_cut.cues import CUES, border_cues, image_cues
from napari_treecut.transfer_cut.felzenszwalb import felzenszwalb_layers
from napari_treecut.transfer_cut.measuring import Crossings, measure_atoms, region_sums
from napari_treecut.transfer_cut.network import fitted_networks
from napari_treecut.transfer_cut.picture import Picture
from napari_treecut.transfer_cut.spectral import transfer_cut


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def picture(rng):
    rgb = data.astronaut()[100:148, 200:260] / 2.55 + rng.random((48, 60, 3))
    planes = np.ascontiguousarray(np.moveaxis(rgb, -1, 0)[:, None], np.float32)
    return Picture(planes, np.ones(planes.shape[1:], bool))


def test_lab(rng):
    rgb = rng.random((3, 3000), np.float32) ** 2
    assert np.allclose(
        convert(rgb, "lab"), color.rgb2lab(rgb, channel_axis=0), atol=0.3
    )


def test_blur(picture):
    wanted = picture.planes[0]
    for taps in ([1, 2, 1], [1, 0, 2, 0, 1]):
        for axis in (1, 2):
            wanted = ndimage.convolve1d(wanted, np.divide(taps, 4), axis)
    inside = np.s_[:, 3:-3, 3:-3]
    assert np.allclose(picture.blur(picture.planes[0], 1, 2)[inside], wanted[inside])


def test_noise(rng):
    planes = rng.normal(0, [[[[2]]], [[[7]]]], (2, 1, 200, 200)).astype(np.float32)
    assert np.allclose(Picture(planes, planes[0] < 99).noise, [2, 7], rtol=0.1)


def test_atoms_are_connected_and_large_enough_and_keep_flat_areas_whole(picture):
    picture.planes[:, :, :20] = 0
    atoms, count = find_atoms(picture, picture.planes, 12)
    image = atoms.reshape(48, 60)
    assert measure.label(image + 1, connectivity=1).max() == count > 20
    assert np.bincount(atoms).min() >= 12
    assert len(np.unique(image[:20])) == 1


def test_contracting_equals_measuring_again(picture):
    atoms, graph = measure_atoms(picture, picture.planes, 6)
    groups = connect(graph.ends[::5], graph.n_regions)
    merged = graph.contract(groups, int(groups.max()) + 1)
    pixels = relabel(atoms, groups)
    sums = region_sums(picture.planes, pixels, merged.n_regions)
    assert np.allclose(merged.regions[:, : g.ON_FRAME], sums[:, : g.ON_FRAME])
    assert np.allclose(merged.histograms.sum(axis=1), 3 * sums[:, g.SIZE])
    crossings = Crossings(picture, pixels, None)
    ours, theirs = np.lexsort(merged.ends.T), np.lexsort(crossings.ends.T)
    assert np.array_equal(merged.ends[ours], crossings.ends[theirs])
    steps = crossings.steps(picture.planes[0])[theirs]
    assert np.allclose(merged.borders[ours, g.SIGNED_STEPS], steps, atol=0.01)


def test_cues(picture):
    atoms, graph = measure_atoms(picture, picture.planes, 20)
    cues = dict(
        zip(CUES, 2 ** border_cues(graph, image_cues(picture, graph)), strict=True)
    )
    image, values = atoms.reshape(48, 60), picture.planes.reshape(3, -1)
    for border, ends in enumerate(graph.ends):
        first, second = (values[:, atoms == end].astype(float) for end in ends)
        a, b = (np.cov(side, bias=True) + np.eye(3) for side in (first, second))
        gap = first.mean(axis=1) - second.mean(axis=1)
        roots = np.sqrt(graph.histograms[ends, :64] / graph.regions[ends, :1])
        marks = 1 * (image == ends[0]) + 2 * (image == ends[1])
        wanted = {
            "smaller size": min(first.shape[1], second.shape[1]),
            "lightness difference": gap[0] ** 2 + 1,
            "chroma difference": gap[1:] @ gap[1:] + 1,
            "covariance divergence": linalg.det((a + b) / 2) / linalg.det(a @ b) ** 0.5
            - 0.97,
            "mahalanobis distance": gap @ linalg.solve((a + b) / 2, gap) + 0.1,
            "colour histogram": 1.01 - roots[0] @ roots[1],
            "length": sum((m[1:] + m[:-1] == 3).sum() for m in (marks, marks.T)),
        }
        assert {name: cues[name][border] for name in wanted} == pytest.approx(
            wanted, rel=0.01
        )


def test_networks(rng):
    cues = rng.normal(size=(len(CUES), 300)).astype(np.float32)
    for network in fitted_networks().values():
        weights, biases, outputs, offset = network
        assert weights.shape == (len(CUES), len(biases))
        wanted = np.maximum(cues.T @ weights + biases, 0) @ outputs + offset
        assert np.allclose(network(cues), wanted, atol=1e-3)


def test_forstner_moonen(rng):
    factors = rng.normal(size=(8, 3, 5))
    covariances = np.concatenate([factors @ factors.mT, [np.eye(3), 4 * np.eye(3)]])
    wanted = [
        [np.linalg.norm(np.log(linalg.eigvalsh(a, b))) for b in covariances]
        for a in covariances
    ]
    for others in (covariances, covariances.copy()):
        found = similarity.forstner_moonen_distances(covariances, others)
        assert np.allclose(found, wanted, atol=1e-6)


def test_mahalanobis(rng):
    means, factors = rng.normal(size=(6, 5)), rng.normal(size=(6, 5, 9))
    scatters = factors @ factors.mT
    wanted = [
        gap @ linalg.solve((scatters[0] + scatter) / 2, gap)
        for gap, scatter in zip(means - means[0], scatters, strict=True)
    ]
    found = grouping._mahalanobis(
        means[0], scatters[0], np.full(6, 0.5), means, scatters
    )
    assert np.allclose(found**2, wanted)


@pytest.mark.parametrize("counts", [(5, 7), (110, 120)])
def test_the_transfer_cut_solves_the_whole_bipartite_graph(rng, counts):
    atoms = 2 * max(counts)
    memberships = np.stack([rng.permutation(atoms) % n for n in counts], dtype=np.int32)
    sizes = rng.integers(1, 4, atoms)
    affinities = [w + w.T for w in (rng.random((n, n)) ** 9 for n in counts)]
    values, rows = transfer_cut(memberships, sizes.astype(float), affinities, 0.1, 4)

    links = np.hstack([np.eye(n)[m] for n, m in zip(counts, memberships, strict=True)])
    b = np.vstack([0.1 * links.repeat(sizes, axis=0), linalg.block_diag(*affinities)])
    whole = np.block([[np.zeros((len(b),) * 2), b], [b.T, np.zeros((b.shape[1],) * 2)]])
    wanted, vectors = linalg.eigh(whole, np.diag(whole.sum(axis=1)))
    assert np.allclose(values, wanted[:-5:-1] ** 2)
    ratios = rows.repeat(sizes, axis=0) / vectors[: sizes.sum(), :-5:-1]
    assert np.allclose(ratios, ratios[0], rtol=1e-4)


def test_felzenszwalb(picture):
    (ours,) = felzenszwalb_layers(picture, 0.8, [(80.0, 20)])
    theirs = segmentation.felzenszwalb(
        picture.planes[:, 0] / 255, 80, 0.8, 20, channel_axis=0
    )
    assert adjusted_rand_score(ours, theirs.ravel()) > 0.99


def test_mean_shift(picture):
    modes = mean_shift._filter(picture, mean_shift._strips(picture), 9.0, SILENT)
    places = np.indices((48, 60)).reshape(2, -1) / 7
    points = np.vstack([places, picture.planes.reshape(3, -1) / 9]).T
    errors = []
    for pixel in range(0, len(points), 37):
        point, shift = points[pixel], np.ones(5)
        while shift @ shift >= 0.01:
            squares = (points - point) ** 2
            near = (squares[:, :2].sum(1) < 0.999999) & (squares[:, 2:].sum(1) < 1)
            shift = points[near].mean(axis=0) - point
            point = point + shift
        errors.append(np.abs(9 * point[2:] - modes.reshape(3, -1)[:, pixel]).max())
    # Rounding decides for a pixel that lies on the window's very rim.
    assert np.quantile(errors, 0.9) < 0.01


def test_k_means_heeds_weights():
    points = np.array([[0.0], [1], [2.2], [10]])
    assert adjusted_rand_score(k_means(points, np.ones(4), 2, 0), [0, 0, 0, 1]) == 1
    heavy = np.array([1e3, 1, 1e3, 1])
    assert adjusted_rand_score(k_means(points, heavy, 2, 0), [0, 0, 1, 1]) == 1


def test_ward_tree(rng):
    points = rng.normal(size=(60, 4))
    pairs, _ = ward_tree(points, np.ones(60), np.zeros(60, np.int32))
    for count in (2, 7, 30):
        wanted = hierarchy.fcluster(hierarchy.ward(points), count, "maxclust")
        assert adjusted_rand_score(connect(pairs[: 60 - count], 60), wanted) == 1
    clusters = np.arange(60, dtype=np.int32) % 3
    pairs, _ = ward_tree(points, np.ones(60), clusters)
    assert adjusted_rand_score(connect(pairs[:57], 60), clusters) == 1

"""Times the scores against scikit-learn and scipy, on generated label images."""

import argparse
import tracemalloc

import dask.array as da
import numpy as np
from harness import print_table, timed
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

from napari_treecut.metrics import evaluate

SIDE = 4096
REGION_SCORES = "ari", "pri", "voi", "gce", "covering"
MATCHED_SCORES = "accuracy", "kappa", "mean_iou"


def blobs(seed, n_classes, side=SIDE):
    """Classes with smooth, winding borders."""
    noise = np.random.default_rng(seed).standard_normal((side // 64,) * 2)
    field = ndimage.zoom(ndimage.zoom(noise, 8, order=3), 8, order=1)
    edges = np.quantile(field[::8, ::8], np.arange(n_classes) / n_classes)
    return np.searchsorted(edges[1:], field).astype(np.int32) + 1


def cells(seed, count):
    """Wavy cells, with huge and sparse labels."""
    random, across = np.random.default_rng(seed), round(count**0.5)
    y, x = np.ogrid[:SIDE, :SIDE]
    wave = 6 * np.sin(np.arange(SIDE) / random.uniform(9, 15))
    rows = (y + wave[None, :]) * across // SIDE % across
    columns = (x + wave[:, None]) * across // SIDE % across
    return random.integers(1, 2**62, across**2)[(rows * across + columns).astype(int)]


def cases():
    truth = blobs(0, 8)
    labels = np.roll(truth, (5, 9), (0, 1))
    yield "8 classes, smooth", labels, truth
    noise = np.random.default_rng(1).integers(1, 9, truth.shape, np.int32)
    yield "8 classes, every pixel random", noise, truth
    yield "50,000 regions a side, 62-bit labels", cells(2, 50_000), cells(3, 50_000)


def fastest(work, *args):
    return min((timed(work, *args) for _ in range(3)), key=lambda each: each[1])


def scores_of(labels, truth, keys):
    scores = evaluate(labels, truth)
    return [getattr(scores, key) for key in keys]


def scipy_bde(labels, truth):
    ours, theirs = (np.any(np.gradient(each), axis=0) for each in (labels, truth))
    there = ndimage.distance_transform_edt(~theirs)[ours].mean()
    return (there + ndimage.distance_transform_edt(~ours)[theirs].mean()) / 2


def speed_rows():
    evaluate([[1, 2], [2, 2]], [[1, 1], [1, 2]]).as_dict()
    for name, labels, truth in cases():
        ari, peer = timed(adjusted_rand_score, truth.ravel(), labels.ravel())
        scores, regions = fastest(scores_of, labels, truth, REGION_SCORES)
        _, matched = fastest(scores_of, labels, truth, REGION_SCORES + MATCHED_SCORES)
        expected, border_peer = timed(scipy_bde, labels, truth)
        bde, border = timed(evaluate(labels, truth).measure_bde)
        np.testing.assert_allclose([scores[0], bde], [ari, expected], atol=1e-9)
        ours = versus(regions, peer), versus(matched, peer)
        yield name, peer, *ours, border_peer, versus(border, border_peer)


def versus(ours, peer):
    return f"{ours:.3f} ({peer / ours:.1f}×)"


def streaming_rows(sides):
    tile = blobs(0, 8, 1024).astype(np.uint8)
    for side in sides:
        repeats = (side // 1024,) * 2
        truth, labels = (
            da.tile(da.from_array(np.roll(tile, shift, 0)), repeats) for shift in (0, 5)
        )
        scores, counting = timed(evaluate, labels, truth)
        _, border = timed(scores.measure_bde)
        tracemalloc.start()
        evaluate(labels, truth).as_dict()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        yield f"{side:,}²", counting, border, round(peak)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="also stream 26,624²")
    sides = [8192, 26_624] if parser.parse_args().large else [8192]
    header = [
        "labels",
        "scikit-learn's ARI",
        "ARI, PRI, VoI, GCE and covering",
        "with accuracy, kappa and IoU too",
        "BDE by scipy",
        "BDE",
    ]
    print_table(f"Scores of {SIDE}² pixels, in seconds", header, speed_rows())
    header = ["size", "region scores, s", "BDE, s", "peak memory, MB"]
    print_table("Scores of dask arrays", header, streaming_rows(sides))

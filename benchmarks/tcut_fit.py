"""Fit the networks of Tcut's default preset, and write them into the package.

    python benchmarks/tcut_fit.py BSDS300

It reads the train images alone, and adds generated scenes. Each network is fitted
on the borders that it meets when it does the merging itself, in a few passes.
"""

import argparse
from dataclasses import dataclass

import numba
import numpy as np
from tcut_berkeley import grey, noisy, photographs
from tcut_scenes import random_scene
from threadpoolctl import threadpool_limits

from napari_treecut.core.options import InputOptions
from napari_treecut.core.raster import Raster
from napari_treecut.core.tiles import EVERY_PIXEL
from napari_treecut.transfer_cut import best
from napari_treecut.transfer_cut.cues import CUES, border_cues, image_cues
from napari_treecut.transfer_cut.graph import SIZE
from napari_treecut.transfer_cut.levels import read_picture
from napari_treecut.transfer_cut.measuring import atom_size, measure_atoms
from napari_treecut.transfer_cut.network import WEIGHTS_FILE, Network
from napari_treecut.transfer_cut.palette import Palette

# The cues that each network may use, by words in their names.
MEASURED = [cue for cue in CUES if "verdict" not in cue and "strength" not in cue]
CONTEXT = ("size", "contact", "image")
LAYER_CUES = {
    "colour": ("difference", "mahalanobis", "colour histogram", "lightness histogram"),
    "texture": ("covariance", "spread", "energy", "histogram"),
    "contour": ("step", "straight", "length", "ragged", "strength", "verdict 0"),
}


@dataclass
class Example:
    """An image on its way through the steps, and the truth about its regions."""

    kind: str
    partition: best.Partition
    image: np.ndarray
    overlaps: np.ndarray
    """Rows of (member of the partition, true region, pixels), over all people."""
    people: int

    @classmethod
    def of(cls, kind, image, truths):
        ndim = truths[0].ndim
        options = InputOptions(
            channel_axis=ndim if image.ndim > ndim else None, spacing=(1,) * ndim
        )
        raster = Raster.open(image, options)
        picture = read_picture(raster, 0, EVERY_PIXEL, Palette.fit(raster, "lab"))
        atoms, graph = measure_atoms(picture, atom_size(picture))
        overlaps, first = [], 0
        for truth in truths:
            count = int(truth.max()) + 1
            table = np.bincount(atoms * count + truth.ravel())
            atom, region = np.divmod(np.flatnonzero(table), count)
            overlaps.append(np.stack([atom, first + region, table[table > 0]], 1))
            first += count
        overlaps = np.concatenate(overlaps).astype(np.int32)
        return cls(
            kind,
            best.Partition.of(graph),
            image_cues(picture, graph),
            overlaps,
            len(truths),
        )

    def advance(self, partition):
        """Make a partition's regions the members from now on."""
        table = _table(self.overlaps, partition.members, partition.graph.n_regions)
        self.overlaps = np.c_[np.argwhere(table), table[table > 0]].astype(np.int32)
        self.partition = best.Partition.of(partition.graph)

    def apartness(self, partition, borders):
        """The share of people for whom the two sides of each border differ."""
        table = _table(self.overlaps, partition.members, partition.graph.n_regions)
        first, second = (table[ends] for ends in partition.graph.ends[borders].T)
        norms = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
        return 1 - np.vecdot(first, second) / norms


@numba.njit
def _table(overlaps, members, count):
    table = np.zeros((count, overlaps[:, 1].max() + 1), np.float32)
    for row in range(len(overlaps)):
        table[members[overlaps[row, 0]], overlaps[row, 1]] += overlaps[row, 2]
    return table


def examples(folder, n_scenes):
    """Each photograph as it is, in grey and in one more guise; then the scenes."""
    rng = np.random.default_rng(0)
    for index, (image, truths) in enumerate(photographs(folder, "train")):
        yield Example.of("colour", image, truths)
        yield Example.of("grey", grey(image).T, [truth.T for truth in truths])
        if index % 2:
            other = image if index % 8 > 1 else grey(image)
            yield Example.of("noisy", noisy(other, rng.uniform(5, 25), index), truths)
        else:
            halved = image[1:, 1:].reshape(len(image) // 2, 2, -1, 2, 3).mean((1, 3))
            halved = halved[..., rng.permutation(3)]
            yield Example.of("small", halved, [truth[1::2, 1::2] for truth in truths])
    for seed in range(n_scenes):
        image, truth = random_scene(seed)
        yield Example.of("scene", image, [truth])


class Witness:
    """A judge that also notes some of the borders on which one network rules."""

    def __init__(self, example, networks, name, share, notes, rng):
        self.example, self.networks, self.name = example, networks, name
        self.image = example.image
        self.share, self.notes, self.rng = share, notes, rng

    def __call__(self, name, partition):
        graph = partition.graph
        cues = border_cues(graph, self.image)
        size = cues[CUES.index("smaller size")]
        if name != self.name:
            return self.networks[name](cues), size
        # A mistake costs in proportion to the smaller side.
        sizes = graph.regions[:, SIZE]
        stakes = (sizes[graph.ends].min(1) / sizes.sum()) ** 0.5
        stakes *= self.share / max(stakes.sum(), 3)
        noted = np.flatnonzero(self.rng.random(len(stakes)) < stakes)
        truth = self.example.apartness(partition, noted)
        self.notes.append(
            np.c_[cues.T[noted], np.maximum(stakes[noted], 1), truth].astype(np.float32)
        )
        return self.networks[name](cues), size


def train(notes, used, hidden, epochs, rng, decay=0.05):
    """Logistic regression through one hidden layer, by AdamW."""
    cues, weights, truth = notes[:, :-2][:, used], notes[:, -2], notes[:, -1]
    centre, spread = cues.mean(0, dtype=float).astype(np.float32), cues.std(0) + 0.05
    inputs = np.c_[(cues - centre) / spread, np.ones(len(cues), np.float32)]
    inputs = np.ascontiguousarray(inputs)
    first = rng.normal(0, 0.5 / np.sqrt(inputs.shape[1]), (inputs.shape[1], hidden))
    parameters = [first, rng.normal(0, 0.3 / np.sqrt(hidden), hidden), np.zeros(1)]
    parameters = first, second, offset = [p.astype(np.float32) for p in parameters]
    moments = [[np.zeros_like(p), np.zeros_like(p)] for p in parameters]
    batch, steps = 1024, epochs * len(inputs) // 1024
    for step in range(steps):
        rows = rng.integers(len(inputs), size=batch)
        x = inputs.take(rows, 0)
        units = np.maximum(x @ first, 0)
        error = (best.probability(units @ second + offset) - truth[rows]) * weights[
            rows
        ]
        back = x.T @ ((units > 0) * error[:, None]) * second
        rate = 0.01 * min(step / 50, 1 - step / steps)
        gradients = back, error @ units, error.sum(keepdims=True)
        for parameter, gradient, (mean, square) in zip(
            parameters, gradients, moments, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            parameter -= rate * (mean / (np.sqrt(square) + 1e-6) + decay * parameter)
    full = np.zeros((len(CUES), hidden), np.float32)
    full[used] = first[:-1] / spread[:, None]
    return Network(full, first[-1] - centre @ full[used], second, offset[0])


class Fitting:
    """Fits the networks in the order in which the preset uses them."""

    def __init__(self, examples):
        self.examples, self.networks = examples, {}
        self.rng = np.random.default_rng(0)

    def judge(self, example):
        return best.Judge(self.networks, example.image)

    def fit(self, name, step, cues, hidden, share, passes=2):
        """Run ``step(example, judge)`` on all, and fit to what it met; and again."""
        used = np.array([any(word in cue for word in cues) for cue in CUES])
        notes = []
        for _ in range(passes):
            for example in self.examples:
                step(
                    example,
                    Witness(example, self.networks, name, share, notes, self.rng),
                )
            self.networks[name] = train(
                np.concatenate(notes), used, hidden, 10, self.rng
            )
        print(f"{name}: fitted on {sum(map(len, notes)):,} borders", flush=True)

    def leaves(self):
        def judge_atoms(example, judge):
            judge("atoms", example.partition)

        def find_leaves(example, judge):
            return best.find_leaves(example.partition.graph, judge, best.LEAST_LEAVES)

        self.networks["atoms"] = lambda cues: cues[0]
        self.fit("atoms", judge_atoms, MEASURED, 16, 300, passes=1)
        self.networks["patches"] = self.networks["atoms"]
        self.fit("patches", find_leaves, (*MEASURED, "strength", "verdict 0"), 32, 60)
        for example in self.examples:
            example.advance(find_leaves(example, self.judge(example)))

    def layers(self):
        for name in best.LAYER_NETWORKS:

            def layers(example, judge, name=name):
                best.superpixel_layers(example.partition.graph, judge, name)

            self.networks[name] = self.networks["patches"]
            self.fit(name, layers, (*CONTEXT, *LAYER_CUES[name]), 12, 25)
        for example in self.examples:
            graph, judge = example.partition.graph, self.judge(example)
            layers = [
                layer
                for name in best.LAYER_NETWORKS
                for layer in best.superpixel_layers(graph, judge, name)
            ]
            best.record_transfer_cut(graph, layers, "hadamard")

    def tree(self):
        def grow_tree(example, judge):
            best.grow_tree(example.partition.graph, judge)

        self.networks["tree"] = self.networks["patches"]
        self.fit("tree", grow_tree, CUES, 48, 15, passes=3)

    def save(self, path):
        arrays = {
            f"{name}.{part}": array
            for name, network in self.networks.items()
            for part, array in network._asdict().items()
        }
        np.savez(path, **arrays)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="BSDS300, with images/ and groundTruth/")
    parser.add_argument("--scenes", type=int, default=700)
    parser.add_argument("--output", default=WEIGHTS_FILE)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        fitting = Fitting(list(examples(arguments.folder, arguments.scenes)))
        fitting.leaves()
        fitting.layers()
        fitting.tree()
    fitting.save(arguments.output)


if __name__ == "__main__":
    main()

"""The default preset: atoms, leaves, layers of superpixels, the Transfer Cut, a tree.

Every step merges adjacent regions, weakest border first. The steps differ in the
network that judges the borders, and each leaves its verdicts on them for the next.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_treecut.core.options import TcutOptions
from napari_treecut.core.progress import Progress
from napari_treecut.transfer_cut.arrays import Doubles, Floats, Ints
from napari_treecut.transfer_cut.atoms import relabel
from napari_treecut.transfer_cut.cues import CUES, border_cues, image_cues
from napari_treecut.transfer_cut.graph import SIZE, RegionGraph
from napari_treecut.transfer_cut.measuring import atom_size, measure_atoms
from napari_treecut.transfer_cut.merging import merge_round
from napari_treecut.transfer_cut.network import fitted_networks
from napari_treecut.transfer_cut.picture import Picture
from napari_treecut.transfer_cut.similarity import (
    colour_features,
    superpixel_affinities,
)
from napari_treecut.transfer_cut.solution import Solution
from napari_treecut.transfer_cut.spectral import transfer_cut

LAYER_NETWORKS = ("colour", "texture", "contour")
LEAST_LEAVES = 100
LEAF_VERDICT = 2
LAYER_SIZES = (20, 7)
_SIZE_CUE = CUES.index("smaller size")
P = dict(
    early=0.3,
    layer=0.3,
    alpha=0.2,
    beta=0.3,
    gamma=0.0,
    tau=0.0,
    guard=0.0,
    pace=0.1,
    pw=150.0,
    n1=3,
    n2=9,
    ep=0.45,
    knee=7,
    lp=0.5,
)


class Partition(NamedTuple):
    """A graph, and the region in it of each member of an earlier one."""

    graph: RegionGraph
    members: Ints

    @classmethod
    def of(cls, graph: RegionGraph) -> "Partition":
        return cls(graph, np.arange(graph.n_regions, dtype=np.int32))


class Layer(NamedTuple):
    """Superpixels over the leaves, and the log-odds of the borders between them."""

    partition: Partition
    odds: Floats


class Tree(NamedTuple):
    """Pairs of leaves whose regions merge, in order; the first ``settled`` are sure."""

    pairs: Ints
    costs: Floats
    settled: int


@dataclass(frozen=True)
class Judge:
    """Gives the log-odds that a border is real, by the network of a given name."""

    networks: Mapping[str, Callable[[Floats], Floats]]
    image: Floats

    def __call__(self, name: str, partition: Partition) -> tuple[Floats, Floats]:
        """The log-odds, and the logarithm of the size of the smaller side."""
        cues = border_cues(partition.graph, self.image)
        return self.networks[name](cues), cues[_SIZE_CUE]


def probability(odds: Floats) -> Floats:
    chances: Floats = 0.5 + 0.5 * np.tanh(0.5 * odds)
    return chances


def _merge(partition: Partition, costs: Floats, target: int, pace: float) -> Partition:
    count = partition.graph.n_regions
    most = min(count - target, max(1, int(pace * count)))
    graph, groups, _ = merge_round(partition.graph, costs, most)
    return Partition(graph, groups.take(partition.members))


def coarsen(
    partition: Partition, judge: Judge, name: str, verdict: int, target: int
) -> Partition:
    """Record a verdict, and merge to about ``target`` regions across unlikely borders."""
    odds, size = judge(name, partition)
    partition.graph.remember(verdict, probability(odds))
    while partition.graph.n_regions > target:
        count = partition.graph.n_regions
        costs = np.where(odds < P["guard"], odds + P["early"] * size, np.inf)
        partition = _merge(partition, costs, target, P["ep"])
        if (
            partition.graph.n_regions <= 1.15 * target
            or partition.graph.n_regions > 0.95 * count
        ):
            break
        odds, size = judge(name, partition)
    return partition


def superpixel_layers(leaves: RegionGraph, judge: Judge, name: str) -> list[Layer]:
    """Merge the leaves by one network, and keep a layer of each size."""
    partition, layers = Partition.of(leaves), []
    odds, size = judge(name, partition)
    for target in LAYER_SIZES:
        while partition.graph.n_regions > 1.1 * target and len(odds):
            partition = _merge(partition, odds + P["layer"] * size, target, P["lp"])
            odds, size = judge(name, partition)
        layers.append(Layer(partition, odds))
    return layers


def layer_affinities(layer: Layer, fusion: str) -> Doubles:
    """The paper's W, and links between neighbours as far as their border is doubtful."""
    graph = layer.partition.graph
    weights = superpixel_affinities(colour_features(graph.regions), graph.ends, fusion)
    first, second = graph.ends.T
    doubt = probability(-layer.odds) ** 2
    weights[first, second] += doubt
    weights[second, first] += doubt
    return weights


def record_transfer_cut(leaves: RegionGraph, layers: list[Layer], fusion: str) -> None:
    """Write on each border how far the layers and the Transfer Cut part its sides."""
    memberships = np.stack([layer.partition.members for layer in layers])
    sizes = leaves.regions[:, SIZE]
    affinities = [layer_affinities(layer, fusion) for layer in layers]
    values, rows = transfer_cut(
        memberships, sizes, affinities, P["pw"] / sizes.sum(), 17
    )
    first, second = leaves.ends.T
    parted = memberships[:, first] != memberships[:, second]
    leaves.remember(3, parted[0::2].mean(0))
    leaves.remember(4, parted[1::2].mean(0))
    gaps = (rows[first] - rows[second]) ** 2
    slowness = 1 / np.maximum(1 - values, 1e-3)
    leaves.remember(5, np.sqrt(gaps @ slowness) / 20)
    leaves.remember(6, np.sqrt(gaps @ slowness**2 / (slowness[1:] ** 2).sum()))


def grow_tree(leaves: RegionGraph, judge: Judge) -> Tree:
    """Merge until no border is left: first those that are probably not real."""
    partition = Partition.of(leaves)
    founders = partition.members
    pairs, heights = [np.empty((0, 2), np.int32)], [np.empty(0, np.float32)]
    settled, whole = None, np.log2(judge.image[0])
    while len(partition.graph.ends):
        odds, size = judge("tree", partition)
        doubtful = (
            odds + P["gamma"] * np.maximum(size - whole + P["knee"], 0) < P["tau"]
        )
        if settled is None and not doubtful.any():
            settled = leaves.n_regions - partition.graph.n_regions
        if settled is None:
            costs = np.where(doubtful, odds + P["alpha"] * size, np.inf)
        else:
            costs = odds + P["beta"] * size
        most = max(1, int(P["pace"] * partition.graph.n_regions))
        graph, groups, dissolved = merge_round(partition.graph, costs, most)
        pairs.append(founders[partition.graph.ends[dissolved]])
        heights.append(odds[dissolved])
        founders, earlier = np.empty(graph.n_regions, np.int32), founders
        founders[groups] = earlier
        partition = Partition(graph, groups.take(partition.members))
    merged = np.concatenate(pairs)
    return Tree(
        merged, np.concatenate(heights), len(merged) if settled is None else settled
    )


def find_leaves(atoms: RegionGraph, judge: Judge, least: int) -> Partition:
    """Merge the atoms to a ninth of their number, but to no fewer than ``least``."""
    count = atoms.n_regions
    partition = Partition.of(atoms)
    partition = coarsen(partition, judge, "atoms", 0, max(least, int(0.6 * count)))
    partition = coarsen(partition, judge, "patches", 1, max(least, count // 9))
    partition.graph.remember(LEAF_VERDICT, probability(judge("patches", partition)[0]))
    return partition


def leaves_of(
    picture: Picture, wanted: int, progress: Progress
) -> tuple[Ints, RegionGraph, Judge]:
    """Each flat pixel's leaf, the leaves and their judge, for ``wanted`` regions."""
    size = min(atom_size(picture), max(1, picture.n_pixels // (8 * wanted)))
    atoms, graph = measure_atoms(picture, size)
    progress(0.6)
    judge = Judge(fitted_networks(), image_cues(picture, graph))
    leaves, members = find_leaves(graph, judge, max(LEAST_LEAVES, 2 * wanted))
    progress(1)
    return relabel(atoms, members), leaves, judge


def _prepare(
    picture: Picture, options: TcutOptions, progress: Progress
) -> tuple[Ints, RegionGraph, Judge, dict[str, Layer]]:
    pixels, leaves, judge = leaves_of(
        picture, options.n_classes or 1, progress.part(0, 0.8)
    )
    layers = {
        f"{name}, {grade}": layer
        for name in LAYER_NETWORKS
        for grade, layer in zip(
            ("fine", "coarse"), superpixel_layers(leaves, judge, name), strict=True
        )
    }
    progress(1)
    return pixels, leaves, judge, layers


def solve(picture: Picture, options: TcutOptions, progress: Progress) -> Solution:
    pixels, leaves, judge, layers = _prepare(picture, options, progress.part(0, 0.85))
    record_transfer_cut(leaves, list(layers.values()), options.fusion)
    pairs, odds, settled = grow_tree(leaves, judge)
    progress(1)
    heights = np.maximum.accumulate(probability(odds))
    return Solution(pixels, leaves.regions, pairs, heights, leaves.n_regions - settled)


def layers(
    picture: Picture, options: TcutOptions, progress: Progress
) -> dict[str, Ints]:
    """Each flat pixel's superpixel in each layer."""
    pixels, _, _, found = _prepare(picture, options, progress)
    return {
        name: relabel(pixels, layer.partition.members) for name, layer in found.items()
    }

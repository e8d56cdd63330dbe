"""Scribbles: classes by the looks of a pixel and its leaf, and by nearness."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.model import Scribbles
from napari_treecut.core.progress import Progress
from napari_treecut.core.threads import thread_map
from napari_treecut.transfer_cut import best
from napari_treecut.transfer_cut import graph as g
from napari_treecut.transfer_cut.arrays import Floats, Ints
from napari_treecut.transfer_cut.atoms import relabel
from napari_treecut.transfer_cut.classifier import Classifier
from napari_treecut.transfer_cut.frames import Frames, Pieces
from napari_treecut.transfer_cut.measuring import region_sums
from napari_treecut.transfer_cut.picture import Picture

_SAMPLE = 4000
_MARKS_PER_CLASS = 5000
_CHUNK = 2**14
# Lab units for each factor of e in a leaf's energy of texture.
_ENERGY_GAIN = 20.0
# A walk over the leaves ends by itself after some thousand pixels.
_LEAK = 1e-3

_KNOWN: "WeakKeyDictionary[Picture, Evidence]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of a picture's pixels before any scribble."""

    picture: Picture
    pixels: Ints
    """Each flat pixel's leaf."""
    leaves: g.RegionGraph
    planes: list[Floats]
    """Flat planes: as they are, and at two blurs."""
    table: Floats
    """Features by leaves: the mean colour, the energy of texture, and a one."""

    @classmethod
    def of(cls, picture: Picture, progress: Progress) -> "Evidence":
        """Kept for as long as the picture is, since each new stroke needs it."""
        if picture not in _KNOWN:
            # With a copy, or the value would keep its own key alive.
            _KNOWN[picture] = cls._measure(replace(picture), progress)
        return _KNOWN[picture]

    @classmethod
    def _measure(cls, picture: Picture, progress: Progress) -> "Evidence":
        pixels, leaves, _ = best.leaves_of(picture, 1, progress)

        def blurs(plane: Floats) -> list[Floats]:
            blurred = picture.blur(plane, 1, 2)
            return [plane, blurred, picture.blur(blurred, 4)]

        planes = [p.ravel() for own in thread_map(blurs, picture.planes) for p in own]
        means = (leaves.regions / leaves.regions[:, g.SIZE, None]).T
        colours = means[g.COLOUR : g.COLOUR + len(picture.planes)]
        energy = _ENERGY_GAIN * np.log(means[g.ENERGY] + 0.2)
        table = np.vstack([colours, energy, means[g.SIZE]]).astype(np.float32)
        return cls(picture, pixels, leaves, planes, table)

    def features(self, at: Array | slice) -> Floats:
        own = [plane[at] for plane in self.planes]
        return np.vstack([*own, self.table.take(self.pixels[at], axis=1)])

    def sample(self, count: int) -> Floats:
        valid = np.flatnonzero(self.picture.valid)
        return self.features(
            valid[np.random.default_rng(0).integers(len(valid), size=count)]
        )

    def nearness(self, at: Ints, classes: Ints, count: int) -> Floats:
        """By class and leaf, the log chance that a random walk meets it first."""
        from scipy import sparse
        from scipy.sparse.linalg import splu

        leaves, size = self.leaves, self.leaves.n_regions
        lengths = leaves.borders[:, g.LENGTH].astype(np.float64)
        doubt = 1 - leaves.borders[:, g.VERDICTS + g.Verdict.LEAVES] / lengths
        links = sparse.coo_array(
            (lengths * doubt.clip(0.01) ** 3, leaves.ends.T), (size, size)
        )
        links = links + links.T
        marks = 5.0 * np.bincount(
            self.pixels[at] * count + classes, minlength=size * count
        )
        marks = (
            marks.reshape(size, count) + _LEAK / count * leaves.regions[:, g.SIZE, None]
        )
        laplacian = sparse.diags_array(links.sum(axis=1) + marks.sum(axis=1)) - links
        chances = splu(laplacian.tocsc(), permc_spec="MMD_AT_PLUS_A").solve(marks)
        return np.ascontiguousarray(np.log(chances.T + 0.02), np.float32)

    def classify(
        self, classifier: Classifier, bias: Floats | None, progress: Progress
    ) -> Ints:
        """Each flat pixel's class. ``bias``, by class and leaf, adds to the scores."""
        found = np.zeros(len(self.pixels), np.int32)

        def fill(start: int) -> None:
            span = slice(start, start + _CHUNK)
            scores = classifier.scores(self.features(span))
            if bias is not None:
                scores += bias.take(self.pixels[span], axis=1)
            # Five times as fast as argmax along so short an axis.
            for number in range(1, len(scores)):
                np.maximum(
                    found[span],
                    (scores[number] > scores[0]) * np.int32(number),
                    out=found[span],
                )
                np.maximum(scores[0], scores[number], out=scores[0])

        starts = range(0, len(found), _CHUNK)
        for _ in progress.track(thread_map(fill, starts), len(starts)):
            pass
        return found

    def pieces(self, classes: Ints) -> Pieces:
        """The parts of the leaves that lie in each class."""
        count = self.leaves.n_regions
        pairs = np.where(
            self.pixels < 0, np.int32(-1), classes * np.int32(count) + self.pixels
        )
        present = np.zeros((classes.max() + 1) * count + 1, bool)
        present[pairs] = True
        pixels = relabel(pairs, np.cumsum(present[:-1]) - 1)
        owners = (np.flatnonzero(present[:-1]) // count).astype(np.int32)
        return Pieces(
            pixels, region_sums(self.picture.planes, pixels, len(owners)), owners
        )


class Steering:
    """Learns the classes from the scribbled frames, and then divides any frame."""

    def __init__(
        self, frames: Frames, scribbles: Scribbles, progress: Progress
    ) -> None:
        self.numbers, classes = np.unique(scribbles.numbers, return_inverse=True)
        self._marks = {}
        scribbled = np.unique(scribbles.points[0]).tolist()
        marked, taught, samples, sums = [], [], [], []
        for done, frame in enumerate(scribbled):
            part = progress.part(done / len(scribbled), (done + 1) / len(scribbled))
            evidence = Evidence.of(
                frames.read(frame, part.part(0, 0.3)), part.part(0.3, 1)
            )
            here = scribbles.points[0] == frame
            at = _marked_cells(
                evidence.picture, frames.cell, scribbles.points[1:, here]
            )
            own = classes[here].astype(np.int32)
            self._marks[frame] = at, own
            few = _thinned(own)
            marked.append(evidence.features(at[few]))
            taught.append(own[few])
            samples.append(evidence.sample(_SAMPLE))
            planes = evidence.picture.planes.reshape(len(evidence.picture.planes), -1)
            sums.append(region_sums(planes.take(at, axis=1), own, len(self.numbers)))
        self.sums = np.sum(sums, axis=0)
        features, truth = np.hstack(marked), np.concatenate(taught)
        self.classifier = Classifier.fit(features, truth, np.hstack(samples))
        # The less the looks explain the scribbles, the more their places count.
        mistakes = self.classifier.scores(features).argmax(axis=0) != truth
        self._trust_in_place = np.float32(0.7 + 10 * max(0, mistakes.mean() - 0.05))

    def __call__(self, frame: int, picture: Picture, progress: Progress) -> Pieces:
        if frame not in self._marks:
            return classified(self.classifier, picture, progress)
        evidence = Evidence.of(picture, progress.part(0, 0.6))
        at, own = self._marks[frame]
        bias = self._trust_in_place * evidence.nearness(at, own, len(self.numbers))
        classes = evidence.classify(self.classifier, bias, progress.part(0.6, 1))
        classes[at] = own
        return evidence.pieces(classes)


def classified(classifier: Classifier, picture: Picture, progress: Progress) -> Pieces:
    """The classes on a picture that has no scribbles."""
    evidence = Evidence.of(picture, progress.part(0, 0.6))
    return evidence.pieces(evidence.classify(classifier, None, progress.part(0.6, 1)))


def _marked_cells(picture: Picture, cell: tuple[int, ...], points: Ints) -> Ints:
    """The flat cell of each ZYX point or, if sampling left it empty, a valid one."""
    at = np.ravel_multi_index(
        tuple(points // np.array(cell)[:, None]), picture.valid.shape
    )
    if not picture.valid.ravel()[at].all():
        valid = np.flatnonzero(picture.valid)
        at = valid.take(np.searchsorted(valid, at), mode="clip")
    return np.asarray(at, np.int32)


def _thinned(classes: Ints) -> Ints:
    """Evenly spaced indices, with a bounded number for each class."""
    each = (np.flatnonzero(classes == number) for number in np.unique(classes))
    return np.concatenate([own[:: 1 + len(own) // _MARKS_PER_CLASS] for own in each])

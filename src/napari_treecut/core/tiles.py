"""Windows on a raster, and the grids that cover one."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

Triple = tuple[int, ...]
"""One whole number each for Z, Y and X."""


@dataclass(frozen=True)
class Window:
    """A box in one frame."""

    frame: int
    start: Triple
    stop: Triple

    @property
    def shape(self) -> Triple:
        return tuple(b - a for a, b in zip(self.start, self.stop, strict=True))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop))

    @property
    def index(self) -> tuple[int | slice, ...]:
        """Its index into a TZYX array."""
        return (self.frame, *self.slices)

    def grown(self, halo: Triple, bounds: Sequence[int]) -> "Window":
        """With a margin all round, as far as a frame of the ZYX shape ``bounds``."""
        start = (max(0, a - h) for a, h in zip(self.start, halo, strict=True))
        stop = (min(n, b + h) for b, h, n in zip(self.stop, halo, bounds, strict=True))
        return Window(self.frame, tuple(start), tuple(stop))

    def within(self, outer: "Window") -> tuple[slice, ...]:
        """Its index into the ZYX array of a window that contains it."""
        edges = zip(self.start, self.stop, outer.start, strict=True)
        return tuple(slice(a - origin, b - origin) for a, b, origin in edges)

    def split(self, tile: Triple) -> list["Window"]:
        """Its pieces on the grid of ``tile`` that starts at the frame's corner."""
        spans = (
            [(max(a, edge), min(b, edge + n)) for edge in range(a - a % n, b, n)]
            for a, b, n in zip(self.start, self.stop, tile, strict=True)
        )
        return [
            Window(self.frame, *zip(*box, strict=True))
            for box in itertools.product(*spans)
        ]


def cover(shape: Sequence[int], tile: Triple) -> list[Window]:
    """The tiles of a whole TZYX array."""
    frames = (Window(t, (0, 0, 0), tuple(shape[1:])) for t in range(shape[0]))
    return [window for frame in frames for window in frame.split(tile)]

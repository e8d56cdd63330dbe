"""A result's colours and hover names, as a Labels layer takes them."""

from collections.abc import Collection
from typing import Any

import numpy as np
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap

from napari_treecut.api.segmentation import Segmentation
from napari_treecut.gui.text import inert

_DIMMED = 0.18
_NEW_PAINT = (1.0, 1.0, 1.0, 1.0)
_SPARE_NUMBERS = 32
_LONGEST_CYCLE = 2**16


def colormap(segmentation: Segmentation, highlighted: Collection[int] = ()) -> Any:
    """With the classes that are not highlighted faint, unless none is."""
    tree, numbers = segmentation.tree, segmentation.legend.numbers
    nodes = list(tree.shown)
    colours = np.ones((len(nodes), 4))
    colours[:, :3] = np.array([tree.colours[node] for node in nodes]) / 255
    if highlighted:
        colours[[node not in highlighted for node in nodes], 3] = _DIMMED
    colours[[node in tree.hidden for node in nodes], 3] = 0
    shown = [numbers[node] for node in nodes]
    if (length := max(shown) + _SPARE_NUMBERS) > _LONGEST_CYCLE:
        by_number = dict(zip(shown, colours, strict=True))
        return DirectLabelColormap(color_dict={**by_number, None: _NEW_PAINT})
    # A cycle that is longer than the numbers is a plain table. napari fills the
    # texture of a direct map in a Python loop, which alone outlasts a slider step.
    table = np.full((length, 4), _NEW_PAINT)
    table[0], table[shown] = 0, colours
    return CyclicLabelColormap(colors=table)


def features(segmentation: Segmentation) -> dict[str, list[Any]]:
    """napari shows a label's row on hover."""
    classes = segmentation.classes
    return {
        "index": [0, *(record.number for record in classes)],
        "class": ["none", *(inert(record.name) for record in classes)],
    }

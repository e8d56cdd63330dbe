"""TS-MRF/K and TS-MRF/B: tree-structured Markov random fields."""

from napari_treecut.tsmrf.fitting import divide, fit
from napari_treecut.tsmrf.model import TreeModel

__all__ = ["TreeModel", "divide", "fit"]

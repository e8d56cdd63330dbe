"""Classes that are learnt from scribbles, for all three methods."""

from napari_treecut.steering.fitting import fit
from napari_treecut.steering.model import SteeredModel

__all__ = ["SteeredModel", "fit"]

"""Tcut: regions from layers of superpixels, by the covariance-fused Transfer Cut.

``paper.py`` is the method as published, and ``best.py`` the default. Both stand on
``similarity.py`` (features, distances, fusion) and ``spectral.py`` (the Transfer Cut).
"""

from napari_treecut.transfer_cut.fitting import fit, group
from napari_treecut.transfer_cut.layers import superpixel_layers
from napari_treecut.transfer_cut.model import RegionModel

__all__ = ["RegionModel", "fit", "group", "superpixel_layers"]

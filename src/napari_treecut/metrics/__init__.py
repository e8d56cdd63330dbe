"""Scores of a label image against ground truth."""

from napari_treecut.metrics.evaluation import evaluate
from napari_treecut.metrics.scores import Scores, pooled_covering

__all__ = ["Scores", "evaluate", "pooled_covering"]

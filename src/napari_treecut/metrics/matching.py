"""Which result class stands for which truth class."""

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.metrics.contingency import Contingency

UNMATCHED = -1


def match_by_number(table: Contingency) -> Array:
    """For each column, the row with the same label, or ``UNMATCHED``."""
    rows = {value: row for row, value in enumerate(table.result_values.tolist())}
    return np.array([rows.get(v, UNMATCHED) for v in table.truth_values.tolist()])


def match_by_overlap(table: Contingency) -> Array:
    """For each column, its row in the one-to-one matching that agrees on most pixels.

    Only the side with more classes has some that stay unmatched.
    """
    partners = np.full(len(table.truth_values), UNMATCHED)
    rows, columns, counts = table.rows, table.columns, table.counts
    while len(counts):
        sure = _unrivalled(rows, columns, counts)
        partners[columns[sure]] = rows[sure]
        left = (partners[columns] == UNMATCHED) & ~np.isin(rows, rows[sure])
        rows, columns, counts = rows[left], columns[left], counts[left]
        if left.mean() > 0.9:
            break
    if len(counts):
        rows, columns = _assignment(rows, columns, counts)
        partners[columns] = rows
    # What is left shares no pixel, and pairs off by size.
    rows = np.argsort(-table.result_sizes, kind="stable")
    columns = np.argsort(-table.truth_sizes, kind="stable")
    rows, columns = rows[~np.isin(rows, partners)], columns[partners[columns] < 0]
    partners[columns[: len(rows)]] = rows[: len(columns)]
    return partners


def _unrivalled(rows: Array, columns: Array, counts: Array) -> Array:
    """The cells that outweigh the best rivals in their row and column together.

    Any matching gains by a swap to such a cell, so the best one has them all. They
    settle most of a good result, and spare it the solver.
    """
    return np.flatnonzero(counts > _rivals(rows, counts) + _rivals(columns, counts))


def _rivals(lines: Array, counts: Array) -> Array:
    """For each cell, the largest other count in its line."""
    best, second = np.zeros((2, lines.max() + 1), np.int64)
    np.maximum.at(best, lines, counts)
    rivals: Array = best[lines]
    leads = counts == rivals
    leads &= (np.bincount(lines[leads], minlength=len(best)) == 1)[lines]
    np.maximum.at(second, lines[~leads], counts[~leads])
    rivals[leads] = second[lines[leads]]
    return rivals


def _assignment(rows: Array, columns: Array, counts: Array) -> tuple[Array, Array]:
    """The rows and columns of the heaviest matching among some cells."""
    from scipy import sparse
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    row_ids, row_ranks = np.unique(rows, return_inverse=True)
    column_ids, column_ranks = np.unique(columns, return_inverse=True)
    shape = len(row_ids), len(column_ids)
    if shape[0] > shape[1]:
        # The solver makes a search for each row.
        columns, rows = _assignment(columns, rows, counts)
        return rows, columns
    # It must match every row and takes no zeros: so each row gets a spare column of
    # its own, and all weights are one more.
    weights = sparse.csr_array((counts + 1.0, (row_ranks, column_ranks)), shape)
    weights = sparse.hstack([weights, sparse.eye_array(shape[0])], format="csr")
    rows, columns = min_weight_full_bipartite_matching(weights, maximize=True)
    real = columns < shape[1]
    return row_ids[rows[real]], column_ids[columns[real]]

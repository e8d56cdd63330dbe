"""Matrix products over pixels, for use inside the thread pool."""

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.threads import vector_kernel

CHUNK = 128
"""Pixels per product: few enough that BLAS starts no threads of its own."""


def transform(matrix: Array, rows: Array) -> Array:
    """The matrix times the first axis of ``rows``, in float32."""
    flat = np.ascontiguousarray(rows, np.float32).reshape(len(rows), -1)
    out = np.empty((len(matrix), flat.shape[1]), np.float32)
    chunk = np.zeros((len(rows), CHUNK), np.float32)
    product = np.empty((len(matrix), CHUNK), np.float32)
    _transform(np.ascontiguousarray(matrix, np.float32), flat, chunk, product, out)
    return out.reshape(len(matrix), *rows.shape[1:])


@vector_kernel
def _transform(
    matrix: Array, rows: Array, chunk: Array, product: Array, out: Array
) -> None:
    for start in range(0, rows.shape[1], CHUNK):
        at, count = np.uint64(start), np.uint64(min(CHUNK, rows.shape[1] - start))
        for row in range(len(rows)):
            for i in range(count):
                chunk[row, i] = rows[row, at + i]
        np.dot(matrix, chunk, product)
        for row in range(len(out)):
            for i in range(count):
                out[row, at + i] = product[row, i]

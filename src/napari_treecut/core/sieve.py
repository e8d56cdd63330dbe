"""``min_size``: small patches join a neighbour, at every cut of the tree at once."""

import numpy as np

from napari_treecut.core.hierarchy import Hierarchy
from napari_treecut.core.image import Array
from napari_treecut.core.threads import kernel


def sieve(leaves: Array, hierarchy: Hierarchy, min_size: int) -> Array:
    """A ZYX leaf map in which no patch that has a neighbour is under ``min_size``.

    Small patches join their nearest relatives first, so a patch of a class that
    is large enough stays whole, however many small leaves it consists of.
    """
    flat = np.ascontiguousarray(leaves).reshape(-1)
    patches: Array = np.empty(len(flat), np.int32 if len(flat) < 2**31 else np.int64)
    count = _number_patches(flat, leaves.shape[1], leaves.shape[2], patches)
    sizes = np.bincount(patches, minlength=count)
    leaf_of = np.zeros(count, leaves.dtype)
    leaf_of[patches] = flat
    small = (sizes < min_size) & (leaf_of > 0)
    first, second = _touching(patches.reshape(leaves.shape), small, leaf_of > 0)
    kinship = _kinship(hierarchy, leaf_of[first], leaf_of[second])
    order = np.lexsort((-np.maximum(sizes[first], sizes[second]), -kinship))
    owners = _join_small(first[order], second[order], sizes, min_size)
    sieved: Array = leaf_of[owners][patches]
    return sieved.reshape(leaves.shape)


def _touching(patches: Array, small: Array, valid: Array) -> tuple[Array, Array]:
    """The pairs of valid patches that touch, and of which one is small."""
    codes = []
    for axis in range(3):
        along = np.moveaxis(patches, axis, 0)
        differ = along[:-1] != along[1:]
        a, b = along[:-1][differ], along[1:][differ]
        wanted = (small[a] | small[b]) & valid[a] & valid[b]
        codes.append(a[wanted].astype(np.int64) * len(small) + b[wanted])
    return np.divmod(np.unique(np.concatenate(codes)), len(small))


def _kinship(hierarchy: Hierarchy, a: Array, b: Array) -> Array:
    """The class count at which each pair of leaves comes apart."""
    rank = np.full(len(hierarchy.children), len(hierarchy.order))
    rank[hierarchy.order] = np.arange(len(hierarchy.order))
    return _common_rank(a.astype(np.int64), b.astype(np.int64), hierarchy.parents, rank)


@kernel
def _common_rank(a: Array, b: Array, parents: Array, rank: Array) -> Array:
    out = np.empty(len(a), np.int64)
    for i in range(len(a)):
        p, q = a[i], b[i]
        while p != q and p and q:
            if rank[p] >= rank[q]:
                p = parents[p]
            else:
                q = parents[q]
        out[i] = rank[p]
    return out


@kernel
def find_root(parents: Array, item: int) -> int:
    """The root of an item in a union-find forest, halving the path on the way."""
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


@kernel
def _number_patches(flat: Array, rows: int, columns: int, patches: Array) -> int:
    for i in range(len(flat)):
        patches[i] = i
        row = i // columns
        before = (
            i - 1 if i > row * columns else -1,
            i - columns if row % rows else -1,
            i - rows * columns,
        )
        for j in before:
            if j >= 0 and flat[j] == flat[i]:
                p, q = find_root(patches, i), find_root(patches, j)
                patches[max(p, q)] = min(p, q)
    count = 0
    for i in range(len(flat)):
        # A pixel's parent comes before it, and so is numbered already.
        is_root = patches[i] == i
        patches[i] = count if is_root else patches[patches[i]]
        count += is_root
    return count


@kernel
def _join_small(first: Array, second: Array, sizes: Array, min_size: int) -> Array:
    owners = np.arange(len(sizes))
    for i in range(len(first)):
        p, q = find_root(owners, first[i]), find_root(owners, second[i])
        if p != q and min(sizes[p], sizes[q]) < min_size:
            if sizes[q] > sizes[p]:
                p, q = q, p
            owners[q] = p
            sizes[p] += sizes[q]
    for patch in range(len(owners)):
        owners[patch] = find_root(owners, patch)
    return owners

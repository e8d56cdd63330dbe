import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage.measure import label

from napari_treecut.core.hierarchy import Hierarchy
from napari_treecut.core.sieve import _number_patches, sieve

# Leaves 1 and 2 are siblings, and so are 3 and 4.
TREE = Hierarchy.from_merges([(1, 2), (3, 4), (5, 6)], [1, 2, 3], [1] * 4, range(4))
leaf_maps = arrays(
    np.uint8,
    array_shapes(min_dims=3, max_dims=3, max_side=7),
    elements=st.integers(0, 4),
    fill=st.nothing(),
)


@given(leaf_maps)
def test_patches_are_those_of_scikit_image(leaves):
    patches = np.empty(leaves.size, np.int32)
    count = _number_patches(leaves.ravel(), *leaves.shape[1:], patches)
    expected = label(leaves, background=-1, connectivity=1).ravel()
    assert count == expected.max() == len(set(zip(patches, expected, strict=True)))


@given(leaf_maps, st.integers(2, 12))
def test_only_patches_without_a_neighbour_stay_small(leaves, min_size):
    sieved = sieve(leaves, TREE, min_size)
    np.testing.assert_array_equal(sieved == 0, leaves == 0)
    patches = label(sieved, connectivity=1)
    for patch in range(1, patches.max() + 1):
        own = patches == patch
        has_neighbour = sieved[ndimage.binary_dilation(own) & ~own].any()
        assert own.sum() >= min_size or not has_neighbour


@given(leaf_maps, st.integers(2, 12), st.integers(2, 4))
def test_a_large_patch_of_any_cut_keeps_its_class(leaves, min_size, count):
    classes = TREE.owners(count)
    patches = label(classes[leaves], connectivity=1)
    large = (np.bincount(patches.ravel())[patches] >= min_size) & (leaves > 0)
    sieved = sieve(leaves, TREE, min_size)
    np.testing.assert_array_equal(classes[sieved][large], classes[leaves][large])


def test_a_speck_joins_its_nearest_relative_and_not_its_largest_neighbour():
    leaves = np.array([[[3, 3, 3, 3, 3, 2, 1, 1, 1]]], np.uint8)
    assert sieve(leaves, TREE, 3).ravel().tolist() == [3] * 5 + [1] * 4

"""Synthetic scenes that each hold one cause of failure on real images, and no other.

Each function takes a seed, and returns a channels-last image and its truth.
"""

import numpy as np
from scipy import ndimage

from napari_treecut.samples import random_scene

SHAPE = (256, 256)


def _layout(seed, n_classes):
    return random_scene(seed, SHAPE, n_classes, 1)[1]


def _painted(seed, levels):
    truth = _layout(seed, len(levels))
    return np.array(levels, float)[truth - 1], truth, np.random.default_rng(seed)


def ramp(seed):
    return random_scene(seed, SHAPE, 2 + seed % 4, 1 + seed % 3, gradient=8)


def vignette(seed):
    clean, truth, rng = _painted(seed, [100, 150, 220])
    y, x = np.indices(SHAPE) / SHAPE[0] - rng.uniform(0.4, 0.6, (2, 1, 1))
    light = np.exp(-2 * (y**2 + x**2))
    return (clean * light + rng.normal(0, 5, SHAPE))[..., None], truth


def shading_alone(seed):
    return random_scene(seed, SHAPE, 1, 1 + seed % 3, gradient=8)


def heavy_tails(seed):
    clean, truth, rng = _painted(seed, [0, 4, 8][: 1 + seed % 3])
    return (clean + rng.standard_t(2 + seed % 2, SHAPE))[..., None], truth


def hot_pixels(seed):
    image, truth = random_scene(seed, SHAPE, 1 + seed % 4, 1 + seed % 2)
    hot = np.random.default_rng(seed).random(SHAPE) < (0.01 if seed % 3 else 0.002)
    image[hot] = 4095
    return image, truth


def photon_noise(seed):
    clean, truth, rng = _painted(seed, [1, 8, 40, 200][: 1 + seed % 4])
    return rng.poisson(clean)[..., None], truth


def speckle(seed):
    clean, truth, rng = _painted(seed, [1, 4, 16][: 1 + seed % 3])
    looks = (1, 4)[seed % 2]
    return (clean * rng.gamma(looks, 1 / looks, SHAPE))[..., None], truth


def mixed_borders(seed):
    clean, truth, rng = _painted(seed, [20, 200, 110][: 2 + seed % 2])
    blurred = ndimage.gaussian_filter(clean, 1.5)
    return (blurred + rng.normal(0, 4, SHAPE))[..., None], truth


def thin_lines(seed):
    rng, truth = np.random.default_rng(seed), np.ones(SHAPE, np.uint8)
    along = np.arange(SHAPE[0])
    truth[rng.integers(SHAPE[0], size=2)] = 2
    truth[along, (along * rng.uniform(0.3, 1)).astype(int)] = 2
    return (6.0 * truth + rng.normal(size=SHAPE))[..., None], truth


def small_spots(seed):
    rng = np.random.default_rng(seed)
    seeds = rng.random(SHAPE) < 0.001
    truth = 1 + ndimage.binary_dilation(seeds, np.ones((2 + seed % 2,) * 2))
    return (6.0 * truth + rng.normal(size=SHAPE))[..., None], truth


def rare_class(seed):
    image, truth = random_scene(seed, (1024, 1024), 4, 4, separation=4)
    truth[-32:, -32:] = 5
    noise = np.random.default_rng(seed).normal(0, 10, (32, 32, 4))
    image[-32:, -32:] = image.mean(axis=(0, 1)) + np.array([90, -90, 90, -90]) + noise
    return image, truth


def _waves(rng, sigma):
    waves = ndimage.gaussian_filter(rng.normal(size=SHAPE), sigma)
    return waves / waves.std()


def unequal_objects(seed):
    """Blurred, and up to twice as bright as each other."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(SHAPE) % 16 - 7.5
    truth = 1 + (np.hypot(y, x) < 4.5)
    levels = np.kron(rng.uniform(100, 200, (16, 16)), np.ones((16, 16)))
    blurred = ndimage.gaussian_filter(20 + levels * (truth - 1), 1.2)
    return rng.poisson(10 * blurred)[..., None], truth


def shaded_canopy(seed):
    """A large cover varies in brightness more than it differs from a small one."""
    rng = np.random.default_rng(seed)
    truth = 1 + (_waves(rng, 12) > 0.9)
    spectra = np.array([[3, 4, 3, 12, 13, 7], [4, 5, 5, 11, 12, 9]])[truth - 1]
    shade = 1 + 0.12 * _waves(rng, 1.5) + 0.12 * _waves(rng, 6)
    return spectra * shade[..., None] + rng.normal(0, 0.3, (*SHAPE, 6)), truth


def graded_covers(seed):
    """Two covers mix in every proportion, beside a third that is far from both."""
    rng = np.random.default_rng(seed)
    share = np.clip(0.5 + _waves(rng, 6) / 5, 0, 1)[..., None]
    water = _waves(rng, 20) > 0.5
    land = share * [9, 10, 11, 10, 14, 13] + (1 - share) * [3, 4, 3, 16, 9, 4]
    image = np.where(water[..., None], 1.0, land) + rng.normal(0, 0.2, (*SHAPE, 6))
    return image, np.where(water, 1, 2 + (share[..., 0] > 0.5))


def undeclared_border(seed):
    image, truth = random_scene(seed, SHAPE, 2 + seed % 4, 1 + seed % 3)
    border = np.indices(SHAPE).sum(axis=0) < 150
    image[border], truth[border] = -9999, truth.max() + 1
    return image, truth


HAZARDS = [
    ramp,
    vignette,
    shading_alone,
    heavy_tails,
    hot_pixels,
    photon_noise,
    speckle,
    mixed_borders,
    thin_lines,
    small_spots,
    rare_class,
    unequal_objects,
    shaded_canopy,
    graded_covers,
    undeclared_border,
]

"""Phantoms of the kinds that the planner must tell apart. Each gives an image and its mask."""

import numpy as np

from fewscan.tasks.segment.phantoms import smooth_noise


def ball(shape, centre, radius):
    offsets = np.indices(shape) - np.reshape(centre, (-1, *[1] * len(shape)))
    return ((offsets / np.reshape(radius, (-1, *[1] * len(shape)))) ** 2).sum(axis=0) < 1


def noisy(rng, image, noise):
    return (image + rng.normal(0, noise, image.shape)).astype(np.float32)


def organ(rng):
    """Isotropic 3D: a textured organ (10) around a bright core (20), and a decoy core outside."""
    shape = (30, 34, 28)
    centre = np.array(shape) / 2 + rng.uniform(-3, 3, 3)
    mask = np.zeros(shape, np.uint8)
    mask[ball(shape, centre, rng.uniform(8, 11, 3))] = 10
    mask[ball(shape, centre + rng.uniform(-2, 2, 3), rng.uniform(3.5, 5))] = 20
    image = 100 + 8 * smooth_noise(rng, shape, 5) + 3.0 * mask
    image[ball(shape, rng.choice([3, 25], 3), 4) & (mask == 0)] = 160
    return noisy(rng, image, 10), mask


def vessels(rng):
    """2D: dark curves one to two pixels wide, among dark spots."""
    shape = (96, 96, 1)
    field = smooth_noise(rng, shape, 6)[..., 0]
    mask = (np.abs(field) / (np.hypot(*np.gradient(field)) + 1e-6) < 0.8)[..., None]
    image = 150 + 15 * smooth_noise(rng, shape, 5) - 45 * mask
    for _ in range(8):
        image[ball(shape, (*rng.uniform(0, 96, 2), 0), 3)] -= 45
    return noisy(rng, image, 10), mask.astype(np.uint8)


def lesions(rng):
    """CT in Hounsfield units: a body in air, with none to three small lesions."""
    shape = (48, 48, 24)
    mask = np.zeros(shape, np.uint8)
    for place in rng.permutation([(15, 24), (33, 24), (24, 12), (24, 36)])[: rng.integers(4)]:
        mask[ball(shape, (*place, rng.uniform(5, 19)), rng.uniform(2, 4))] = 1
    body = ball(shape, (24, 24, 12), (21, 22, 99))
    return noisy(rng, np.where(body, 60.0 - 70 * mask, -1000), 15), mask


def twins(rng):
    """2D: two organs that differ only in their side of a spine."""
    shape = (96, 64, 1)
    middle, mask = 48 + rng.uniform(-6, 6), np.zeros(shape, np.uint8)
    for value, way in ((1, -1), (2, 1)):
        centre = (middle + way * rng.uniform(16, 20), 32 + rng.uniform(-6, 6), 0)
        mask[ball(shape, centre, (*rng.uniform(8, 11, 2), 1))] = value
    image = 100 + 10 * smooth_noise(rng, shape, 5) + 50 * (mask > 0)
    image[ball(shape, (middle, 32, 0), (4, 99, 1))] = 20
    return noisy(rng, image, 10), mask

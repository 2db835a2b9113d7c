"""Generated images of other kinds than the real data. The first ones come with their masks."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from fewscan.tasks.segment.phantoms import smooth_noise


def warped_grid(rng, shape, amount):
    """Coordinates from about -1 to 1, moved, scaled and bent."""
    lines = np.meshgrid(*(np.linspace(-1, 1, n, dtype="f") for n in shape), indexing="ij")
    return [
        (axis + rng.normal(0, 0.05)) * rng.uniform(0.9, 1.1) + amount * smooth_noise(rng, shape, 7)
        for axis in lines
    ]


def blob(grid, centre, radii):
    return sum(((a - c) / r) ** 2 for a, c, r in zip(grid, centre, radii, strict=True)) < 1


def ultrasound(rng):
    """A dark mass in speckle, absent from a quarter of the images, among shadows and fat."""
    shape = (360, 440)
    y, x = grid = warped_grid(rng, shape, 0.04)
    echo = np.exp(0.35 * smooth_noise(rng, shape, 12) + 0.25 * np.sin(14 * y) - 0.5 * y)
    centre, radii = rng.uniform(-0.4, 0.4, 2), rng.uniform(0.08, 0.3, 2)
    mask = blob(grid, centre, radii) & (rng.random() > 0.25)
    echo[mask] *= rng.uniform(0.25, 0.5)
    echo[(abs(x - centre[1]) < radii[1]) & (y > centre[0]) & ~mask & mask.any()] *= 1.3
    echo[(abs(x - rng.uniform(-0.8, 0.8)) < 0.08) & (y > rng.uniform(-0.5, 0.3))] *= 0.35
    echo[blob(grid, (-0.6, rng.uniform(-0.6, 0.6)), (0.07, 0.4))] *= 0.5
    speckle = np.hypot(*gaussian_filter(rng.normal(size=(2, *shape)), (0, 0.8, 2)))
    image = 70 * np.log1p(25 * gaussian_filter(echo, 2) * speckle) * (abs(x) < 0.75 + 0.3 * y)
    return image.clip(0, 255).astype(np.uint8), mask


def retina(rng):
    """Branching vessels, down to under a pixel wide, in a colour photograph with dark spots."""
    canvas, disc = Image.new("L", (1120, 1120)), rng.uniform((250, 500), (870, 620))
    pen, tips = ImageDraw.Draw(canvas), [(disc, a, 13.0) for a in rng.uniform(0, 6.3, 6)]
    while tips:
        place, angle, width = tips.pop()
        for _ in range(rng.integers(6, 14)):
            angle += rng.normal(0, 0.15)
            start, place = place, place + 10 * np.array([np.cos(angle), np.sin(angle)])
            pen.line([*start, *place], 255, round(width))
        tips += [
            (place, angle + way, width * rng.uniform(0.5, 0.8))
            for way in (-0.5, 0.5)
            if width > 2.5
        ]
    cover, shape = np.asarray(canvas.reduce(2)) / 255, (560, 560)
    y, x = np.indices(shape)
    field = np.hypot(y - 280, x - 280) < 270
    light = np.exp(0.2 * smooth_noise(rng, shape, 4) + 0.04 * smooth_noise(rng, shape, 50))
    light += 0.6 * gaussian_filter(1.0 * (np.hypot(x - disc[0] / 2, y - disc[1] / 2) < 35), 4)
    dark = gaussian_filter(np.maximum(cover, smooth_noise(rng, shape, 70) > 2.6), 1)[..., None]
    image = light[..., None] * rng.normal((170, 90, 45), 10) * (1 - dark * (0.08, 0.25, 0.15))
    image = (image + rng.normal(0, 4, image.shape)) * field[..., None]
    return image.clip(0, 255).astype(np.uint8), (cover >= 0.5) & field


def radiograph(rng):
    """Two lungs, each with its own label, and a heart, behind ribs."""
    shape = (768, 768)
    y, x = grid = warped_grid(rng, shape, 0.03)
    lungs = [blob(grid, (0, side * 0.42), (0.7, 0.3)) & (y < 0.5) for side in (-1, 1)]
    heart = blob(grid, (0.3, 0.12), (0.3, rng.uniform(0.25, 0.38)))
    mask = np.select([heart, *lungs], [3, 1, 2])
    image = 0.6 * blob(grid, (0.2, 0), (1.4, 0.9)) - 0.22 * sum(lungs) + 0.13 * heart
    image += 0.12 * (np.sin(28 * (y - 0.5 * x**2)) > 0.3) + 0.2 * (abs(x) < 0.09)
    image += 0.2 * blob(grid, rng.uniform(-0.5, 0.5, 2), (0.2, 0.2))
    image = (
        gaussian_filter(image, 6) + 0.05 * smooth_noise(rng, shape, 30) + rng.normal(0, 0.02, shape)
    )
    return (230 * image.clip(0, 1.1) ** rng.uniform(0.7, 1.05)).astype(np.uint8), mask


def ct_slice(rng):
    """A liver, and none to three faint lesions in it, beside a spleen of the same density."""
    shape = (384, 384, 1)
    grid = warped_grid(rng, shape, 0.04)[:2]
    liver = blob(grid, (-0.3, 0), (0.38, 0.4)) & ~blob(grid, (0, -0.2), (0.25, 0.25))
    mask = liver.astype(np.uint8)
    for _ in range(rng.integers(4)):
        mask[blob(grid, rng.normal((-0.4, 0.05), 0.12), rng.uniform(0.03, 0.08, 2)) & liver] = 2
    image = np.where(smooth_noise(rng, shape, 16) > 0, 45.0, -90)
    image[liver | blob(grid, (0.5, -0.2), (0.16, 0.25))] = rng.uniform(60, 120)
    image[mask == 2] -= rng.uniform(20, 45)
    image[blob(grid, (0.05, -0.45), (0.1, 0.1))] = 500
    image[~blob(grid, (0, 0), (0.88, 0.68))] = -1000
    return (gaussian_filter(image, 1) + rng.normal(0, 18, shape)).astype(np.int16), mask


def brain(rng):
    """Isotropic MRI: a pair of nuclei in folded tissue of their own brightness."""
    shape = (96, 112, 96)
    grid = warped_grid(rng, shape, 0.03)
    nuclei = [blob(grid, (side * 0.3, 0, 0), (0.11, 0.26, 0.13)) for side in (-1, 1)]
    folds = (smooth_noise(rng, shape, 18) > 0.2) & ~blob(grid, (0, 0, 0), (0.4, 0.3, 0.25))
    image = np.where(folds | nuclei[0] | nuclei[1], rng.uniform(0.7, 0.8), 1.0)
    image[blob(grid, (0, 0, 0.1), (0.1, 0.35, 0.12))] = 0.2
    image = gaussian_filter(image * blob(grid, (0, 0, 0), (0.85,) * 3), 0.8)
    image = image * np.exp(0.15 * smooth_noise(rng, shape, 3)) + rng.normal(0, 0.06, shape)
    return (abs(image) * 800).astype(np.int16), np.select(nuclei, [1, 2])


# Findings that changes of contrast, blur or noise could erase. Each image shows one, or does not.


def tissue(rng):
    return rng.uniform(0.8, 1.2) * np.exp(0.15 * smooth_noise(rng, (96, 96), 5))


def as_picture(rng, image):
    return (110 * (image + rng.normal(0, 0.04, image.shape))).clip(0, 255).astype(np.uint8)


def dark_mass(rng, present):
    """Every image has a mass, and the finding is that it is darker."""
    mass = blob(warped_grid(rng, (96, 96), 0.04), rng.uniform(-0.4, 0.4, 2), (0.25, 0.3))
    darkening = rng.normal(0.35 if present else 0.2, 0.04)
    return as_picture(rng, tissue(rng) * (1 - darkening * gaussian_filter(1.0 * mass, 1)))


def specks(rng, present):
    """Three faint specks, as calcifications are."""
    points = np.zeros((96, 96))
    points[*rng.integers(12, 84, (2, 3))] = 0.5 * present
    return as_picture(rng, tissue(rng) + gaussian_filter(points, 0.7))


def coarse_grain(rng, present):
    """A texture that is a little coarser throughout."""
    grain = gaussian_filter(rng.normal(size=(96, 96)), rng.normal(1.0 if present else 0.85, 0.04))
    return as_picture(rng, tissue(rng) + rng.uniform(0.06, 0.12) * grain / grain.std())

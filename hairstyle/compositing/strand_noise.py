"""Procedural strands: noise convolved along an orientation field."""

import cv2
import numpy as np

from hairstyle.imaging.conversion import to_array, to_tensor
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_signed_distance,
    compute_smoothstep,
    resize_image,
)
from hairstyle.imaging.orientation import convolve_along_field
from hairstyle.imaging.strands import STEP_COUNT, SUBPIXEL_BITS, sample_nearest
from hairstyle.parsing.parser import PARSE_RESOLUTION

LOCK_DENSITY, STRANDS_PER_LOCK = 0.025, 5  # The density is per pixel at PARSE_RESOLUTION.
STRAND_RESOLUTION = 1024  # Pixels per crop unit at which a strand is one pixel wide.


def convert_field_to_directions(field: np.ndarray) -> np.ndarray:
    """As complex steps in the image, up to their sign. Where strands disagree, a step is shorter."""
    return np.sqrt(field[..., 1] - 1j * field[..., 0])


def generate_strand_noise(field: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Noise of unit variance, combed along a field at PARSE_RESOLUTION into strands and locks."""
    zoom, noise = shape[0] // len(field), rng.standard_normal(shape[:2], np.float32)
    noise = blur_gaussian(noise, 0.3 * zoom) + 1.5 * blur_gaussian(noise, 1.2 * zoom)
    return to_array(convolve_along_field(to_tensor(noise), to_tensor(resize_image(field, shape)), 3 + zoom))[
        ..., 0
    ]


def draw_strand_relief(
    field: np.ndarray, region: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Overlapping light and dark strands from `region`, as a map of `shape` with a mean of 0, in -1..1.

    Unlike convolved noise, they are sharp and cross each other. `field` and the mask `region` are at
    PARSE_RESOLUTION.
    """
    roots = np.argwhere(rng.random(region.shape) < LOCK_DENSITY * region) @ np.array([1j, 1])
    directions = convert_field_to_directions(field)
    directions /= abs(directions) + 1e-6
    steps, points = sample_nearest(directions, roots) * rng.choice((-1, 1), len(roots)), [roots]
    # Curly hair has a low coherence, and short strands.
    step_lengths = 0.4 + 2 * sample_nearest(np.linalg.norm(field, axis=-1), roots) ** 2
    tilts = np.exp(1j * rng.laplace(0, 0.07, len(roots)))
    for _ in range(STEP_COUNT - 1):
        ahead = sample_nearest(directions, points[-1])
        steps = 0.6 * steps + 0.4 * np.where((ahead * steps.conj()).real < 0, -ahead, ahead)
        points.append(points[-1] + steps * tilts * step_lengths)
    size = (len(roots), STRANDS_PER_LOCK, 1)
    start, end = (rng.normal(0, 1.1, size) + 1j * rng.normal(0, 1.1, size) for _ in range(2))
    strands = np.stack(points, 1)[:, None] + start + 0.6 * end * np.linspace(-1, 1, STEP_COUNT)
    values = 128 + 25 * rng.normal(size=(len(roots), 1)) + 45 * rng.normal(size=size[:2])
    zoom = max(shape[0] // len(region), STRAND_RESOLUTION // PARSE_RESOLUTION)
    canvas = np.full((len(region) * zoom, region.shape[1] * zoom), 128, np.uint8)
    lines = (np.stack([strands.real, strands.imag], -1) * (zoom << SUBPIXEL_BITS)).astype(np.int32)
    for line, value in zip(lines.reshape(-1, STEP_COUNT, 2), values.clip(0, 255).ravel(), strict=True):
        cv2.polylines(canvas, [line], False, (value,), 1, cv2.LINE_AA, SUBPIXEL_BITS)
    return resize_image(canvas, shape) / 128 - 1


def fray_mask(
    mask: np.ndarray, field: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """A mask at 256 px as an opacity of `shape`, whose edge breaks into strands that follow the field."""
    fine = tuple(side * min(2, shape[0] // len(mask)) for side in mask.shape)
    depth = blur_gaussian(-compute_signed_distance(mask).clip(-PARSE_RESOLUTION, PARSE_RESOLUTION), 1.2)
    # Strands end unevenly, but run smoothly along an edge.
    across, down = (
        cv2.Sobel(blur_gaussian(depth.clip(-8, 8), 3), -1, *order) / 8 for order in ((1, 0), (0, 1))
    )
    ending = abs((convert_field_to_directions(field).conj() * (across + 1j * down)).real) ** 2
    edge = resize_image(depth, shape) + resize_image(
        generate_strand_noise(field, fine, rng) * resize_image(0.8 + 2.5 * ending, fine), shape
    )
    return compute_smoothstep(edge / resize_image(1.6 + 5 * ending, shape), -1, 1)

"""Drawn fly-away strands, for the parts of the outline where the matte resolves none."""

import numpy as np

from hairstyle.compositing.strand_noise import convert_field_to_directions, generate_strand_noise
from hairstyle.compositing.tips import DRAWING_RESOLUTION
from hairstyle.imaging.masks import blur_gaussian, compute_smoothstep, resize_image
from hairstyle.imaging.strands import STEP_COUNT, rasterise_strands, sample_nearest, trace_strands
from hairstyle.parsing.parser import PARSE_RESOLUTION

STRAND_DENSITY = 0.22  # Per pixel of the translucent band, at PARSE_RESOLUTION.
MAX_LENGTH = 0.13  # In crop units.


def draw_flyaways(
    opacity: np.ndarray, field: np.ndarray, weight: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The coverage of strands that start in the translucent edge of `opacity`, and follow `field`.

    `field` and the 0..1 density `weight` are at PARSE_RESOLUTION.
    """
    zoom, small = len(opacity) // len(weight), resize_image(opacity, weight.shape)
    band = 4 * small * (1 - small)
    is_root = rng.random(weight.shape) < STRAND_DENSITY * weight * band * (small > 0.4)
    roots = np.argwhere(is_root) @ np.array([1j, 1])
    roots = roots + rng.random(len(roots)) + 1j * rng.random(len(roots))

    # Strands point down and out of the hair. A thin layer of hair has short ones.
    mass, directions = blur_gaussian(small, 8), convert_field_to_directions(field)
    down, across = np.gradient(mass)
    outward = 0.02j - across - 1j * down
    directions = np.where((directions.conj() * outward).real < 0, -directions, directions)
    thickness = compute_smoothstep(blur_gaussian(small, 0.12 * PARSE_RESOLUTION), 0.15, 0.45)
    lengths = MAX_LENGTH * PARSE_RESOLUTION * (0.15 + 0.85 * sample_nearest(thickness, roots))
    lengths *= rng.uniform(0.5, 1, len(roots)) ** 2
    tilt, bend = rng.laplace(0, 0.16, (2, len(roots), 1))
    strands = trace_strands(roots, directions, tilt + 2 * bend * np.linspace(0, 1, STEP_COUNT), lengths)
    supersampling = -(-DRAWING_RESOLUTION // (zoom * PARSE_RESOLUTION))
    return blur_gaussian(rasterise_strands(strands * zoom, opacity.shape, supersampling), 0.6)


def add_flyaways(
    opacity: np.ndarray, field: np.ndarray, region: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`opacity` with a blurred edge inside `region` replaced by strands that follow `field`.

    Against a background of the hair's colour, the matte is a smooth ramp, which would look out of focus.
    `field` and the 0..1 weight `region` are at PARSE_RESOLUTION.
    """
    zoom, small = len(opacity) // len(region), resize_image(opacity, region.shape)
    detail = resize_image(abs(opacity - blur_gaussian(opacity, 0.5 * zoom)), region.shape)
    sharpness = blur_gaussian(detail, 3) / (blur_gaussian(4 * small * (1 - small), 3) + 1e-3)
    weight = region * compute_smoothstep(sharpness, 0.09, 0.04)
    coverage = draw_flyaways(opacity, field, weight, rng)
    # Streaks break up the ramp, and the strands take the place of its faint half.
    noise = generate_strand_noise(field, tuple(min(zoom, 2) * side for side in region.shape), rng)
    change = (1 - opacity) * (0.9 * resize_image(noise, opacity.shape) - 0.8 * (1 - opacity))
    opacity = (opacity * (1 + resize_image(weight, opacity.shape) * change)).clip(0, 1)
    return opacity + coverage * resize_image(region, opacity.shape) * (1 - opacity)

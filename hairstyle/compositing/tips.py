"""Drawn tips for hair that the reference photo's border truncates."""

import numpy as np

from hairstyle.compositing.strand_noise import convert_field_to_directions
from hairstyle.imaging.masks import blur_gaussian, compute_smoothstep, fill_push_pull, resize_image
from hairstyle.imaging.strands import STEP_COUNT, rasterise_strands, sample_nearest, trace_strands
from hairstyle.parsing.parser import PARSE_RESOLUTION

# In crop units. The taper is widest where strands meet the border at a right angle.
MIN_TAPER_WIDTH, MAX_TAPER_WIDTH = 0.025, 0.13
CORNER_RADIUS, LOCK_LENGTH, LOCK_RADIUS = 0.1, 0.18, 0.008
LOCK_DENSITY, STRANDS_PER_LOCK = 2200, 16  # The density is per square crop unit.
DRAWING_RESOLUTION = 1536  # Pixels per crop unit at which a strand is one pixel wide.


def compute_taper(
    distance: np.ndarray,
    hair: np.ndarray,
    field: np.ndarray,
    hangs: np.ndarray,
    scale: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """An opacity at `scale` that ends `hair` before the border, in pointed locks along `field`.

    The maps are at PARSE_RESOLUTION. `distance` is to the border, in crop units, and `hangs` is 1 where
    the hair is long enough to be shortened.
    """
    shape = tuple(side * scale // PARSE_RESOLUTION for side in hair.shape)
    down, across = np.gradient(blur_gaussian(distance, 3) * PARSE_RESOLUTION)
    outward, directions = -(across + 1j * down), convert_field_to_directions(blur_gaussian(field, 4))
    directions /= abs(directions) + 1e-6
    directions = np.where((directions.conj() * (outward + 2j * hangs)).real < 0, -directions, directions)
    incidence = blur_gaussian(abs((directions.conj() * outward).real), 4) * hangs
    width = MIN_TAPER_WIDTH + (MAX_TAPER_WIDTH - MIN_TAPER_WIDTH) * incidence
    # Locks near the outline are shorter, which rounds the corners that the border cuts.
    extended = fill_push_pull(hair[..., None], distance > 0.02)[..., 0]
    sparsity = 1 - blur_gaussian(extended, CORNER_RADIUS * PARSE_RESOLUTION / 2)
    depth = (distance - 2 * CORNER_RADIUS * incidence * sparsity**1.5) / width

    is_root = hair & (depth > 0.6) & (depth < 1.5)
    is_root &= rng.random(hair.shape) * width < LOCK_DENSITY * MAX_TAPER_WIDTH / PARSE_RESOLUTION**2
    roots = np.argwhere(is_root) @ np.array([1j, 1])
    progress, size = np.linspace(0, 1, STEP_COUNT), (len(roots), STRANDS_PER_LOCK, 1)
    tilt, bend = rng.normal(0, 0.07, (2, len(roots), 1))
    # No lock reaches the border, where it would end bluntly.
    reach = sample_nearest(depth * width / (incidence + 0.05), roots).clip(max=LOCK_LENGTH)
    lengths = PARSE_RESOLUTION * reach * rng.uniform(0.6, 1.1, len(roots))
    guides = trace_strands(roots, directions, tilt + 2 * bend * progress, lengths)[:, None]
    # A lock's strands converge on its guide, apart from some scatter at their tips.
    spread, scatter = (rng.normal(size=size) + 1j * rng.normal(size=size) for _ in range(2))
    offsets = LOCK_RADIUS * PARSE_RESOLUTION * (spread * (1 - 0.8 * progress) + 0.3 * scatter * progress**2)
    relative_width = sample_nearest(width, roots)[:, None] / MAX_TAPER_WIDTH
    offsets *= np.sqrt(relative_width)[..., None]
    strands = guides + offsets - (guides - guides[..., :1]) * rng.uniform(0, 0.55, size)
    # A narrow taper has thinner locks, which would otherwise be as wide as they are long.
    strands = strands[rng.random(size[:2]) < relative_width] * scale / PARSE_RESOLUTION
    coverage = rasterise_strands(strands, shape, -(-DRAWING_RESOLUTION // scale))
    coverage = blur_gaussian(coverage, 0.8) * resize_image(compute_smoothstep(depth, -0.25, 0.5), shape)
    solid = resize_image(compute_smoothstep(depth, 0.3, 0.95), shape)
    return (solid + coverage * (1 - solid)) * resize_image(compute_smoothstep(distance, 0, 0.012), shape)

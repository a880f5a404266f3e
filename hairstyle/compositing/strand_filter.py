"""Filtering lightened hair along its strands, because lightening amplifies the noise in dark hair."""

import math

import numpy as np

from hairstyle.compositing.hair_layout import HairLayout
from hairstyle.compositing.strand_noise import draw_strand_relief
from hairstyle.imaging.colours import compute_luma
from hairstyle.imaging.conversion import to_array, to_tensor
from hairstyle.imaging.masks import blur_gaussian, compute_smoothstep, resize_image
from hairstyle.imaging.orientation import convolve_along_field

DETAIL_SIGMA, STREAK_LENGTH = 2, 11  # In px at PARSE_RESOLUTION.
MIN_DETAIL = 0.06  # The standard deviation of log luma that clipped blacks are filled up to.
MAX_DETAIL = 0.12  # Light hair scatters light into its gaps, so it has no higher contrast.
MIN_MEAN_WEIGHT = 0.02  # Below it the effect is invisible, so the filter is skipped.
RELIEF_CONTRAST = 0.55  # In log luma.


def filter_along_strands(dyed: np.ndarray, matte: np.ndarray, layout: HairLayout) -> np.ndarray:
    """Replace the fine detail of (H, W, 3) `dyed` with its line integral convolution and drawn strands.

    The effect grows with the gain over `layout.image`, and with the coherence of the strands.
    """
    shape, zoom = layout.hair.shape, len(dyed) / len(layout.hair)
    before, after = (blur_gaussian(compute_luma(resize_image(x, shape)), 2) for x in (layout.image, dyed))
    coherence = np.linalg.norm(layout.orientation, axis=-1)
    # Gloss has a low gain, but the tone curve flattens its strands.
    gain = np.maximum(after / before, after[layout.hair].mean() / before[layout.hair].mean())
    weight = compute_smoothstep(gain, 1.5, 3.5) * compute_smoothstep(coherence, 0.35, 0.8)
    if weight[layout.hair].mean() < MIN_MEAN_WEIGHT:
        return dyed
    level = np.log(compute_luma(dyed) + 0.05)
    detail = (level - blur_gaussian(level, DETAIL_SIGMA * zoom)) * matte**4
    power = blur_gaussian(detail**2, 3 * zoom)
    rng = np.random.default_rng(layout.seed)
    noise = rng.standard_normal(level.shape, np.float32)
    source = detail + np.sqrt((MIN_DETAIL**2 - power).clip(0)) * noise
    field, pass_count = resize_image(layout.orientation, level.shape), round(math.log2(STREAK_LENGTH * zoom))
    streaks = to_array(convolve_along_field(to_tensor(source), to_tensor(field), pass_count))[..., 0]
    streaks *= np.sqrt(
        power.clip(MIN_DETAIL**2, MAX_DETAIL**2) / (blur_gaussian(streaks**2, 3 * zoom) + 1e-4)
    )
    relief = RELIEF_CONTRAST * draw_strand_relief(layout.orientation, layout.hair, level.shape, rng)
    change = (0.6 * streaks + relief - detail) * resize_image(weight, level.shape) * matte**4
    return dyed + dyed * (1 - dyed**2) * (1.25 * change).clip(-0.7, 0.5)[..., None]

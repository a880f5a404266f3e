"""Giving dyed hair its palette's depth, contrast and mean, which a regression network falls short of.

The corrections are added to each channel's logit, or are gains below 1, so they never clip.
"""

import numpy as np

from hairstyle.compositing.dye_network import TONE_COUNT
from hairstyle.compositing.hair_layout import HairLayout
from hairstyle.compositing.palette import TONE_LEVELS, Palette
from hairstyle.imaging.masks import blur_gaussian, erode_mask, fill_push_pull, lerp_images, resize_image

OCCLUSION_DEPTH = 1.0  # The log of how much darker fully occluded hair is.
SHADOW_TINT = np.array([0.92, 1, 1.08], np.float32)  # Exponents for each channel.
GLOSS_LOSS = 0.5  # The share of broad contrast that fully lightened hair loses.
MATCH_STRENGTH = 0.7  # A full match would posterise hair that has few distinct levels.


def _compute_logits(colours: np.ndarray) -> np.ndarray:
    return np.log((colours + 0.02) / (1.02 - colours))


def _shift_logits(colours: np.ndarray, shift: np.ndarray) -> np.ndarray:
    gain = np.exp(shift, dtype=np.float32)
    return gain * colours / (1 + (gain - 1) * colours)


def match_tones(image: np.ndarray, matte: np.ndarray, layout: HairLayout, palette: Palette) -> np.ndarray:
    """Correct (H, W, 3) `image` under its (H, W) `matte`."""
    hair, palette_logits = layout.hair, _compute_logits(palette.tones)
    slopes = TONE_LEVELS @ palette_logits / (TONE_LEVELS @ TONE_LEVELS)
    deviation = max(slopes.mean(), 1e-3)
    before, levels = (
        blur_gaussian(_compute_logits(resize_image(x, hair.shape)).mean(-1), 0.7)
        for x in (layout.image, image)
    )
    # Histogram matching, with the offset held constant beyond the outer quantiles. The offset is blurred, so
    # that a palette's steep highlights do not turn single strands into glints.
    quantiles = np.quantile(levels[hair], (np.arange(TONE_COUNT) + 0.5) / TONE_COUNT)
    offsets = np.interp(levels, quantiles, palette_logits.mean(-1) - quantiles)
    lightening = np.clip((levels - before)[hair].mean() / 2, 0, 1)
    # The broad contrast of dark hair is gloss, which would burn out or blot light hair.
    broad = blur_gaussian(fill_push_pull(levels[..., None], erode_mask(hair, 2) + 1e-3 * hair), 5)
    shift = MATCH_STRENGTH * blur_gaussian(offsets, 2) - GLOSS_LOSS * lightening * (
        broad - broad[hair].mean()
    )
    shift = (resize_image(shift, matte.shape) * matte)[..., None] * (slopes / deviation).astype(np.float32)
    # Dark hair hides its own shadows, so the prior supplies them as far as the hair is lightened.
    depth = OCCLUSION_DEPTH * (0.1 + 0.9 * lightening)
    gain = resize_image(np.exp(-depth * layout.occlusion[..., None] * SHADOW_TINT), matte.shape)
    corrected = _shift_logits(image, shift)
    corrected = lerp_images(corrected, corrected * gain, matte)

    pixels, offset = resize_image(corrected, hair.shape)[hair], np.zeros(3)
    for _ in range(4):
        actual = _shift_logits(pixels, offset).mean(0)
        offset += _compute_logits(palette.tones.mean(0)) - _compute_logits(actual)
    return lerp_images(corrected, _shift_logits(corrected, offset.clip(-1, 1)), matte)

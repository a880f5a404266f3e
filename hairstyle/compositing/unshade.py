"""Lifting the old hair's shadow off the skin that stays."""

import numpy as np

from hairstyle.compositing.rendering import Rendering
from hairstyle.fitting.anatomy import find_plain_skin
from hairstyle.fitting.target import Target
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_smoothstep,
    dilate_mask,
    erode_mask,
    resize_image,
)
from hairstyle.imaging.view import View
from hairstyle.parsing.labels import BROWS, EYES, FACE, Label, select_labels
from hairstyle.parsing.parser import PARSE_RESOLUTION

MIN_SHADOW = 0.035  # In sRGB levels of 0..1.
REACH, LID_MARGIN = 0.085, 0.018  # From the old hair and from the eyes, in crop units.


def find_old_shadow(target: Target, rendering: Rendering, view: View) -> tuple[np.ndarray, np.ndarray]:
    """at 256 px: how far each pixel takes its light from the generator, and the skin that can do so.

    The weight falls slowly and ignores the image, since any step in it would show as a line.
    """
    face, slices = target.face, target.face.view.get_slices(PARSE_RESOLUTION, view.box)
    skin = (
        find_plain_skin(face, LID_MARGIN)
        & ~dilate_mask(select_labels(face.labels, (*BROWS, *EYES, Label.GLASSES)), 2)
    )[slices]
    is_rendered = rendering.get_probability(tuple(Label), view) > 0.5
    drawn = np.where(
        is_rendered,
        rendering.get_probability((Label.SKIN, Label.NECK), view) > 0.7,
        target.bare[slices] == Label.NECK,
    )
    uncovered = erode_mask(drawn & ~target.hair[slices], 0.01 * PARSE_RESOLUTION) & (
        face.hair_probabilities[slices] > 0.5
    )
    weight = compute_smoothstep(
        blur_gaussian(compute_distance(uncovered).clip(max=PARSE_RESOLUTION), 2) / PARSE_RESOLUTION,
        REACH,
        0.02,
    )
    features = select_labels(face.labels[slices], FACE) & ~skin & ~target.removed[slices]
    return weight * compute_smoothstep(
        compute_distance(features), -0.01 * PARSE_RESOLUTION, 0.02 * PARSE_RESOLUTION
    ), skin


def compute_shadow_lift(
    photo: np.ndarray, bare: np.ndarray, weight: np.ndarray, skin: np.ndarray
) -> np.ndarray:
    """The light, at 256 px, that brings the photo's `skin` to that of `bare` and leaves it its pores."""
    fraction = blur_gaussian(skin, 1.2)
    # Added and not multiplied, which would also raise the shadow's noise.
    missing = blur_gaussian(resize_image(bare - photo, skin.shape) * skin[..., None], 1.2) / (
        fraction[..., None] + 1e-3
    )
    # Away from the hair, only a clear shadow is lifted; a smaller difference is the generator's error.
    lightness = missing.mean(-1)
    weight = weight * np.maximum(
        compute_smoothstep(weight, 0.75, 1), compute_smoothstep(lightness, MIN_SHADOW, 2.5 * MIN_SHADOW)
    )
    return missing * (weight * compute_smoothstep(blur_gaussian(skin, 2), 0.3, 0.9))[..., None]

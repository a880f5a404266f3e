"""Moving the hair's highlights and shade to the side from which the face photo is lit."""

import numpy as np

from hairstyle.fitting.anatomy import find_plain_skin
from hairstyle.fitting.target import Target
from hairstyle.imaging.masks import compute_distance, resize_image
from hairstyle.imaging.view import View
from hairstyle.parsing.labels import Label
from hairstyle.parsing.landmark_indices import NOSE_BASE_POINT
from hairstyle.parsing.parser import PARSE_RESOLUTION

SHADOW_MARGIN, HALF_WIDTH = 0.04, 0.25  # In crop units.
RIDGE = 0.07**2  # A narrow sample of skin gives a flat gain.
LUMA_STRENGTH, CHROMA_STRENGTH, MAX_SLOPE = 0.9, 0.5, 2.2


def estimate_light_slopes(target: Target) -> np.ndarray:
    """The (3,) horizontal slopes, per crop unit, of the log quotient of the face's skin by the reference's.

    Skin tone is a constant factor of that quotient, so it does not affect the slopes.
    """
    face, reference = target.face, target.outline
    hair = (face.hair_probabilities > 0.5) | (reference.hair_probabilities > 0.5)
    skin = find_plain_skin(face) & (reference.labels == Label.SKIN)
    skin &= compute_distance(hair) > SHADOW_MARGIN * PARSE_RESOLUTION
    skin &= face.rows < face.points[NOSE_BASE_POINT].imag
    if not skin.any():
        return np.zeros(3, np.float32)
    quotient = np.log((face.image[skin].clip(0) + 0.05) / (reference.image[skin].clip(0) + 0.05))
    x = np.nonzero(skin)[1] / PARSE_RESOLUTION
    slopes = (x - x.mean()) @ quotient / len(x) / (x.var() + RIDGE)
    slopes = LUMA_STRENGTH * slopes.mean() + CHROMA_STRENGTH * (slopes - slopes.mean())
    return slopes.clip(-MAX_SLOPE, MAX_SLOPE).astype(np.float32)


def apply_side_light(colour: np.ndarray, target: Target, view: View) -> np.ndarray:
    """The hair's `colour` over `view`, relit without a change of its mean."""
    x = view.get_positions(PARSE_RESOLUTION).real
    hair = target.hair[target.face.view.get_slices(PARSE_RESOLUTION, view.box)]
    offsets = HALF_WIDTH * np.tanh((x - x[hair].mean()) / HALF_WIDTH)
    gain = np.exp(offsets[..., None] * estimate_light_slopes(target))
    gain = resize_image(gain / gain[hair].mean(0), colour.shape)
    # Unlike a plain product, this leaves white at white and clips no highlight.
    return colour * gain / (1 + (gain - 1) * np.square(np.square(colour)))

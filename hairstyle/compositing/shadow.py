"""The shadow that new hair casts on skin."""

import cv2
import numpy as np

from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_smoothstep,
    resize_image,
)
from hairstyle.parsing.parser import PARSE_RESOLUTION

SHADOW = 0.35  # How much light the hair takes from the skin right under it.
SHADOW_TINT = (0.85, 1.05, 1.15)  # Red light scatters furthest under the skin, so its shadows are warm.


def compute_shadow(hair: np.ndarray, skin: np.ndarray) -> np.ndarray:
    """It falls just below the hair. `skin` is at PARSE_RESOLUTION, and the result has the size of `hair`."""
    down = np.array([[1.0, 0, 0], [0, 1, 0.006 * PARSE_RESOLUTION]])
    above = cv2.warpAffine(
        resize_image(hair, skin.shape), down, skin.shape[::-1], borderMode=cv2.BORDER_REPLICATE
    )
    return resize_image(
        SHADOW * compute_smoothstep(blur_gaussian(above, 0.014 * PARSE_RESOLUTION), 0.03, 0.8) * skin,
        hair.shape,
    )


def compute_shadow_gain(hair: np.ndarray, skin: np.ndarray) -> np.ndarray:
    """(H, W, 3): `compute_shadow` as a gain for each channel. Blue has the lowest."""
    light = 1 - compute_shadow(resize_image(hair, skin.shape), skin)
    return resize_image(cv2.merge([cv2.pow(light, power) for power in SHADOW_TINT]), hair.shape)

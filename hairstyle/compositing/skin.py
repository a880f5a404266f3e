"""Skin that the old hair covered: the generator's shading, in this person's own skin colours."""

import cv2
import numpy as np

from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_smoothstep,
    fill_push_pull,
    lerp_images,
    resize_image,
)
from hairstyle.parsing.parser import PARSE_RESOLUTION

OFFSET = 0.04  # Keeps the logarithm of a dark pixel finite.
MAX_DEVIATION, MAX_CHROMA_DEVIATION = 0.3, 0.07  # Of the logarithms.
DEVIATION_RADIUS = 0.14  # In crop units.
CHROMA_SIGMA = 6  # In pixels at PARSE_RESOLUTION.
SLOPE_RIDGE = 0.02
RENDER_CHROMA_WEIGHT = 0.6
# From log RGB to lightness, red minus green, and blue minus green.
TO_OPPONENT = np.array([[0.3, 0.6, 0.1], [1, -1, 0], [0, -1, 1]], np.float32)


def _to_opponent(image: np.ndarray) -> np.ndarray:
    return cv2.transform(np.log(image.clip(0) + np.float32(OFFSET)), TO_OPPONENT)


def _fit_skin_locus(colours: np.ndarray) -> np.ndarray:
    """The (3,) change of the (N, 3) opponent `colours` for each unit of lightness; shadows are redder."""
    centred = colours - colours.mean(0)
    slopes = centred[:, 0] @ centred / len(colours) / (centred[:, 0].var() + SLOPE_RIDGE)
    return np.array([1, *slopes[1:]], np.float32)


def _extrapolate_lightness(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A smooth field that follows `values` where they have `weight`, and tends to their median elsewhere."""
    median = np.median(values[weight > 0.5 * weight.max()])
    deviation = fill_push_pull((values - median).clip(-MAX_DEVIATION, MAX_DEVIATION)[..., None], weight)[
        ..., 0
    ]
    proximity = compute_smoothstep(compute_distance(weight > 0.1) / PARSE_RESOLUTION, DEVIATION_RADIUS, 0)
    return median + blur_gaussian(deviation * (0.3 + 0.7 * proximity), 3)


def paint_skin(
    render: np.ndarray,
    usable: np.ndarray,
    shading: np.ndarray,
    photo: np.ndarray,
    visible: np.ndarray,
    lit: np.ndarray,
) -> np.ndarray:
    """Skin over the whole view, with the chroma of `photo` in the mask `visible` and its lightness in `lit`.

    It follows the `render` where that is `usable`, and the log gain `shading` elsewhere. The two images
    are at any size, and the other maps at PARSE_RESOLUTION. Neither mask may be empty.
    """
    real, drawn = _to_opponent(resize_image(photo, lit.shape)), _to_opponent(render)
    locus, coarse = _fit_skin_locus(real[visible]), resize_image(drawn, lit.shape)
    if (weight := usable * lit).any():
        guide = coarse[..., 0] + _extrapolate_lightness(real[..., 0] - coarse[..., 0], weight)
    else:
        guide, usable = real[..., 0], np.zeros_like(usable)
    known = lerp_images(guide, real[..., 0].copy(), lit * (1 - usable))
    plain = shading + _extrapolate_lightness(known - shading, np.maximum(usable, lit))
    lightness = resize_image(plain + usable * (guide - plain - coarse[..., 0]), render.shape)
    lightness += drawn[..., 0] * resize_image(usable, render.shape)
    # The render's broad chroma is unreliable, so only its local variation is used, as in an ear.
    real_chroma, drawn_chroma = (x - x[..., :1] * locus for x in (real, coarse))
    drawn_chroma -= blur_gaussian(fill_push_pull(drawn_chroma, usable), CHROMA_SIGMA)
    # A shadow or a flush is local, so only a small deviation from the usual chroma spreads.
    usual = np.median(real_chroma[visible], 0)
    deviation = (real_chroma - usual).clip(-MAX_CHROMA_DEVIATION, MAX_CHROMA_DEVIATION)
    chroma = usual + blur_gaussian(fill_push_pull(deviation, visible * (0.3 + 0.7 * lit)), CHROMA_SIGMA)
    chroma += RENDER_CHROMA_WEIGHT * usable[..., None] * drawn_chroma
    colour = resize_image(chroma, render.shape) + lightness[..., None] * locus
    return np.exp(cv2.transform(colour, np.linalg.inv(TO_OPPONENT))) - np.float32(OFFSET)

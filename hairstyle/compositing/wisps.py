"""Stray strands of the old hair, which are too thin for the parser."""

import cv2
import numpy as np

from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_smoothstep,
    dilate_mask,
    erode_mask,
    resize_image,
    select_components,
)

WISP_RADIUS = 0.13  # From the old hair, in crop units.


def _clutter(grey: np.ndarray, where: np.ndarray, unit: int) -> np.ndarray:
    """0..1: how much of the nearby image is edges."""
    edges = abs(grey - blur_gaussian(grey, 0.008 * unit)) * where
    return compute_smoothstep(
        blur_gaussian(edges, 0.025 * unit) / (blur_gaussian(where, 0.025 * unit) + 0.01), 0.008, 0.018
    )


def clear_wisps(
    photo: np.ndarray,
    background: np.ndarray,
    skin: np.ndarray,
    old_hair: np.ndarray,
    removed: np.ndarray,
    covered: np.ndarray,
    unit: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The photo without its thin lines, and the opacity to show that with.

    A line counts if it comes out of the `removed` hair, tends to that hair's brightness, and stands well
    above the texture of the surface that it lies on. Where the new hair has `covered` the old, a long line is
    more likely the photo's own. The masks have `unit` pixels to a crop width.
    """
    zoom, distance = len(photo) // len(removed), compute_distance(removed) / unit
    cleaned = cv2.medianBlur(to_uint8(photo), 4 * zoom + 1).astype(np.float32) / 255
    grey, under = (cv2.cvtColor(x, cv2.COLOR_RGB2GRAY) for x in (photo, cleaned))
    if not old_hair.any():
        return cleaned, np.zeros_like(grey)
    # Lit from behind, a strand can be brighter than the hair that it comes from.
    darkest, brightest = np.quantile(resize_image(grey, removed.shape)[old_hair], (0.2, 0.97)).tolist()
    lines = blur_gaussian(
        np.where(grey > under, (grey - under) * (brightest > under), (under - grey) * (darkest < under)), 0.7
    )
    found = np.zeros_like(grey)
    # Away from the hair, a faint line on skin is more likely a wrinkle, and one among objects is theirs.
    apart = compute_smoothstep(compute_distance(old_hair) / unit, 0.025, 0.04)
    cluttered = _clutter(
        resize_image(under, removed.shape), erode_mask(background & ~removed, 0.016 * unit), unit
    )
    for surface, doubt, least, gap in ((background, 4 * cluttered, 0.004, 0.016), (skin, 2, 0.016, 0.008)):
        marked = lines / resize_image(1 + doubt * apart, photo.shape)
        away = surface & (distance > WISP_RADIUS / 2)
        texture = float(np.quantile(lines[::zoom, ::zoom][away], 0.87)) if away.any() else 0.01
        strong = compute_smoothstep(marked, 1.5 * texture + least, 2.4 * texture + 2 * least)
        marks = (resize_image(strong, removed.shape) > 0.08) & surface & ~removed
        chains, bared = dilate_mask(marks, gap * unit), dilate_mask(old_hair & ~covered, 0.045 * unit)
        rooted = select_components(chains, dilate_mask(removed, 1) & bared) & dilate_mask(
            old_hair, WISP_RADIUS * unit
        )
        rooted |= select_components(chains, dilate_mask(removed, 1)) & dilate_mask(old_hair, 0.03 * unit)
        near = (
            compute_smoothstep(distance, WISP_RADIUS, 0.7 * WISP_RADIUS)
            * compute_smoothstep(compute_distance(~(surface | removed)), 1, 3)
            * (rooted | removed)
        )
        found = np.maximum(found, strong * resize_image(near, photo.shape))
    return cleaned, blur_gaussian(cv2.dilate(found, np.ones((zoom + 1,) * 2)), 0.4 * zoom)

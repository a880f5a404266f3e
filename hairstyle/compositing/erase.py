"""The edit that removes the old hair, its stray strands and its shadow."""

import numpy as np

from hairstyle.compositing.light import estimate_grain
from hairstyle.compositing.paste import Edit
from hairstyle.compositing.rendering import Rendering
from hairstyle.compositing.uncover import fill_uncovered
from hairstyle.compositing.unshade import compute_shadow_lift, find_old_shadow
from hairstyle.compositing.wisps import clear_wisps
from hairstyle.fitting.anatomy import estimate_face_oval, find_plain_skin
from hairstyle.fitting.target import Target
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_smoothstep,
    dilate_mask,
    erode_mask,
    fill_push_pull,
    lerp_images,
    resize_image,
)
from hairstyle.imaging.view import View
from hairstyle.parsing.head import PADDING
from hairstyle.parsing.labels import Label
from hairstyle.parsing.parser import PARSE_RESOLUTION


def _compute_erasure(
    removed: np.ndarray, old_hair: np.ndarray, skin: np.ndarray, photo: np.ndarray, bare: np.ndarray
) -> np.ndarray:
    """The photo fades into `bare` across the margin around the old hair, and at once where that shaded it."""
    depth = compute_distance(~removed)
    gradual = compute_smoothstep(depth / (0.01 + 0.012 * skin), 0, PARSE_RESOLUTION)
    face_values, reference_values = (
        blur_gaussian(resize_image(x, skin.shape).mean(-1), 1) + 0.05 for x in (photo, bare)
    )
    shaded = compute_smoothstep(face_values / reference_values, 0.98, 0.88) * compute_smoothstep(depth, 0, 2)
    beside_hair = (
        compute_smoothstep(compute_distance(old_hair), 0.014 * PARSE_RESOLUTION, 0.004 * PARSE_RESOLUTION)
        * removed
    )
    return resize_image(blur_gaussian(np.maximum.reduce([gradual, shaded, beside_hair]), 0.8), photo.shape)


def _compute_alpha_change(
    target: Target, view: View, scale: int, backdrop: np.ndarray, erased: np.ndarray
) -> np.ndarray:
    """The `Edit.alpha_change` that makes uncovered background as transparent as the rest of it."""
    face, slices = target.face, target.face.view.get_slices(PARSE_RESOLUTION, view.box)
    if (alpha := view.sample_alpha(face.photo, scale)) is None:
        return np.zeros_like(erased)
    seen = (face.labels == Label.BACKGROUND)[slices] & ~target.removed[slices]
    clear = compute_smoothstep(
        fill_push_pull(1 - resize_image(alpha, seen.shape)[..., None], erode_mask(seen, 2))[..., 0], 0.3, 0.7
    )
    return -erased * resize_image(clear * backdrop, erased.shape)


def erase_hair(
    target: Target, rendering: Rendering, view: View, photo: np.ndarray, rng: np.random.Generator
) -> tuple[Edit, np.ndarray]:
    """The edit over `view`, which `photo` shows, and the skin's coverage at PARSE_RESOLUTION after it."""
    face, slices = target.face, target.face.view.get_slices(PARSE_RESOLUTION, view.box)
    scale = PARSE_RESOLUTION * len(photo) // len(target.removed[slices])
    background, removed = face.labels[slices] == Label.BACKGROUND, target.removed[slices]
    old_hair = face.hair_probabilities[slices] > 0.3
    # The jaw's own line, and a hand held to it, are not strands.
    cheeks = find_plain_skin(face) & (
        erode_mask(estimate_face_oval(face), 0.015 * PARSE_RESOLUTION)
        | dilate_mask(face.hair_probabilities > 0.3, 0.04 * PARSE_RESOLUTION)
    )
    cleaned, wisps = clear_wisps(
        photo, background, cheeks[slices], old_hair, removed, target.hair[slices], PARSE_RESOLUTION
    )
    photo, (shaded, plain) = lerp_images(photo, cleaned, wisps), find_old_shadow(target, rendering, view)
    bare, skin, backdrop = fill_uncovered(target, rendering, view, photo, shaded > 0.5, rng)
    lift = compute_shadow_lift(photo, bare, shaded, plain & (skin > 0.9))
    photo += resize_image(lift, photo.shape)
    retouched = np.maximum(wisps, resize_image(dilate_mask(abs(lift).max(-1) > 0.002, 1.5), photo.shape))
    # The photo's border is no edge to fade at.
    erased = _compute_erasure(
        removed | dilate_mask(removed, 6) & (face.labels[slices] == PADDING), old_hair, skin, photo, bare
    )
    under, opacity = (
        lerp_images(photo * retouched[..., None], bare, erased),
        1 - (1 - retouched) * (1 - erased),
    )
    alpha_change = _compute_alpha_change(target, view, scale, backdrop, opacity)
    return Edit(
        view.get_grid(scale), under, opacity, alpha_change, np.zeros_like(opacity), estimate_grain(face)
    ), skin

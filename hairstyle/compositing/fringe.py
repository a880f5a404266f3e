"""A reference's fringe, dyed to the colour of the hair, over another edit."""

import numpy as np

from hairstyle.compositing.colouring import Colouring
from hairstyle.compositing.dye import dye_image
from hairstyle.compositing.dye_network import DyeNetwork
from hairstyle.compositing.hair import warp_hair
from hairstyle.compositing.matte import MatteEstimator
from hairstyle.compositing.paste import Edit
from hairstyle.compositing.shadow import compute_shadow
from hairstyle.fitting.reference import WarpedReference
from hairstyle.fitting.target import Target
from hairstyle.imaging.colours import compute_luma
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
from hairstyle.parsing.labels import FACE, Label, select_labels
from hairstyle.parsing.parser import PARSE_RESOLUTION

GAP_DEPTH = 0.2  # In crop units: how far from the visible face its skin can show between locks.


def _remove_skin(colour: np.ndarray, matte: np.ndarray, fringe: WarpedReference, view: View) -> np.ndarray:
    """`matte` without the forehead between a sparse fringe's locks, which the parser labels as hair."""
    head, slices = fringe.head, fringe.warp.view.get_slices(PARSE_RESOLUTION, view.box)
    is_face = select_labels(head.labels, FACE)
    is_hair = (head.labels == Label.HAIR) & ~dilate_mask(is_face, GAP_DEPTH * PARSE_RESOLUTION)
    if not (is_hair.any() and (is_skin := erode_mask(head.labels == Label.SKIN, 1)).any()):
        return matte
    hair, skin = np.median(head.image[is_hair], 0), np.median(head.image[is_skin], 0)
    separation = np.linalg.norm(skin - hair)
    share = (colour - hair) @ (skin - hair) / (separation**2 + 1e-6)
    depth = compute_distance(select_labels(fringe.labels[slices], FACE)) / PARSE_RESOLUTION
    is_near = resize_image(compute_smoothstep(depth, GAP_DEPTH, GAP_DEPTH / 2), matte.shape)
    # Hair of nearly the skin's colour cannot be told from it, and then its gaps do not show either.
    return matte * (
        1 - compute_smoothstep(share, 0.25, 0.8) * is_near * compute_smoothstep(separation, 0.25, 0.45)
    )


def _split_into_locks(weight: np.ndarray, colour: np.ndarray, scale: int) -> np.ndarray:
    """`weight` with its fades broken up along the strands of `colour`, since a smooth fade looks blurred."""
    level = np.log(compute_luma(colour) + 0.05)
    relief = blur_gaussian(level, 0.001 * scale) - blur_gaussian(level, 0.008 * scale)
    relief /= np.sqrt(blur_gaussian(relief**2, 0.02 * scale)) + 1e-3
    return compute_smoothstep(weight + 1.2 * relief * weight * (1 - weight), 0, 1)


def draw_fringe(
    target: Target, colouring: Colouring, matting: MatteEstimator, dye: DyeNetwork, view: View, scale: int
) -> Edit:
    """The fringe and its shadow, as a layer over `view`."""
    assert target.fringe is not None
    slices = target.face.view.get_slices(PARSE_RESOLUTION, view.box)
    colour, matte = warp_hair(target.fringe, matting, view, scale)
    matte = _remove_skin(colour, matte, target.fringe, view)
    # Translucent strands are dyed as solid hair, or they would keep a part of the reference's colour.
    colour = fill_push_pull(colour.clip(0, 1), compute_smoothstep(matte, 0.3, 0.9))
    coarse = resize_image(matte, view.get_shape(PARSE_RESOLUTION))
    dyed, _ = dye_image(dye, colour, dilate_mask(coarse > 0.1, 4).astype(np.float32), view, colouring)
    skin = blur_gaussian(select_labels(target.labels[slices], FACE), 1)
    # The fringe stays within the head's outline.
    depth = compute_distance((skin < 0.2) & ~target.hair[slices]) / PARSE_RESOLUTION
    weight = resize_image(
        target.fringe_weight[slices] * np.maximum(skin, compute_smoothstep(depth, 0, 0.05)), matte.shape
    )
    matte = matte * lerp_images(
        weight, _split_into_locks(weight, colour, scale), resize_image(skin, matte.shape)
    )
    shadow = compute_shadow(matte, skin)
    opacity = 1 - (1 - matte) * (1 - shadow)
    return Edit(view.get_grid(scale), lerp_images(0 * dyed, dyed, matte), opacity, matte, matte)

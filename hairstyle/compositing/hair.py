"""The new hair as a layer: a reference's own strands, synthesised on where they do not reach."""

import cv2
import numpy as np

from hairstyle.compositing.flyaways import add_flyaways
from hairstyle.compositing.matte import STRAY_RADIUS, MatteEstimator
from hairstyle.compositing.rendering import Rendering, match_colour
from hairstyle.compositing.strand_noise import fray_mask
from hairstyle.compositing.synthesis import synthesise_hair
from hairstyle.compositing.tips import MAX_TAPER_WIDTH, compute_taper
from hairstyle.fitting.flow import compute_target_field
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
from hairstyle.parsing.labels import BARE_SKIN, Label, select_labels
from hairstyle.parsing.parser import PARSE_RESOLUTION

MIN_SYNTHESISED_AREA = (
    0.004 * PARSE_RESOLUTION**2
)  # A smaller gap lies in shadow, where the generator's softness passes.
GAP_SHADE = 0.6
GLOW_DEPTH = 0.22  # In crop units.


def _remove_rim_light(target: Target, view: View, colour: np.ndarray) -> np.ndarray:
    """Hair shines at its rim before a bright background. Before this photo's darker one, it would not.

    The matting network removes only a narrow spill, and does not see the new background.
    """
    slices, face, outline = (
        target.face.view.get_slices(PARSE_RESOLUTION, view.box),
        target.face,
        target.outline,
    )
    hair, image = outline.hair_probabilities[slices] > 0.5, outline.image[slices]
    behind, face_values = (
        erode_mask(x[slices] == Label.BACKGROUND, 3) for x in (outline.labels, face.labels)
    )
    if not (behind.any() and face_values.any() and hair.any()):
        return colour
    depth = compute_distance(behind) / PARSE_RESOLUTION
    rim = blur_gaussian(fill_push_pull(image, erode_mask(hair, 1)), 2.5) + 0.03
    core = (
        blur_gaussian(
            fill_push_pull(
                image, erode_mask(hair, 3) * (compute_smoothstep(depth, 0.06, GLOW_DEPTH) ** 4 + 1e-5)
            ),
            5,
        )
        + 0.03
    )
    reference_values, backdrop = (
        compute_luma(fill_push_pull(image, behind)),
        compute_luma(fill_push_pull(face.image[slices], face_values)),
    )
    glow = compute_smoothstep(compute_luma(rim) / compute_luma(core), 1.2, 1.8) * compute_smoothstep(
        reference_values / compute_luma(rim), 0.7, 1.1
    )
    glow *= compute_smoothstep(blur_gaussian(reference_values - backdrop, 5), 0, 0.2) * compute_smoothstep(
        depth, GLOW_DEPTH, 0.1
    )
    return colour * resize_image((core / rim) ** (0.75 * glow[..., None]), colour.shape)


def warp_hair(
    reference: WarpedReference, matting: MatteEstimator, view: View, scale: int
) -> tuple[np.ndarray, np.ndarray]:
    """The colour and the matte of the reference's hair, over `view` of the face."""
    origin, *channels = matting.estimate_matte(reference.head, scale)
    layer = reference.warp.crop(view).warp_image(cv2.merge(channels), origin, scale, cv2.INTER_CUBIC)
    return np.ascontiguousarray(layer[..., :3]), layer[..., 3].clip(0, 1)


def _compute_seam_weight(target: Target) -> np.ndarray:
    """0..1: the share of synthesised hair. Strays beyond the outline follow the hair beside them."""
    to_synthesised, to_real = (
        compute_distance(x).clip(max=PARSE_RESOLUTION)
        for x in (target.synthesised, target.hair & ~target.synthesised)
    )
    # The cross-fade is as wide as the photo has pixels for it.
    to_lacking = compute_distance(target.missing_hair | target.outline.smeared).clip(max=PARSE_RESOLUTION)
    width = 3 + (to_lacking - to_synthesised).clip(0, 12)
    return compute_smoothstep(blur_gaussian((to_synthesised - to_real - 2) / width, 1), 1, -1)


def _build_warped_layer(
    target: Target,
    rendering: Rendering,
    matting: MatteEstimator,
    field: np.ndarray,
    view: View,
    scale: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    slices, shape = target.face.view.get_slices(PARSE_RESOLUTION, view.box), view.get_shape(scale)
    outline = target.outline
    colour, matte = warp_hair(outline, matting, view, scale)
    opacity = matte.copy()
    warped_hair, missing_hair, hair, synthesised = (
        x[slices] for x in (target.warped_hair, target.missing_hair, target.hair, target.synthesised)
    )
    opacity *= resize_image(
        compute_smoothstep(
            compute_distance(warped_hair),
            STRAY_RADIUS * PARSE_RESOLUTION,
            STRAY_RADIUS * PARSE_RESOLUTION / 2,
        ),
        shape,
    )
    if outline.head is not target.face:
        colour = _remove_rim_light(target, view, colour)
        excluded = select_labels(outline.labels[slices], (*BARE_SKIN, Label.HAT))
        opacity = add_flyaways(opacity, field, compute_smoothstep(compute_distance(excluded), 6, 12), rng)

    is_large = erode_mask(synthesised, 2).sum() > MIN_SYNTHESISED_AREA
    if is_large:
        filling, edge = synthesise_hair(target, rendering, matting, field, view, colour, rng)
    if target.is_painted:
        repainted = erode_mask(
            hair ^ (outline.hair_probabilities * target.allowed_hair_mask > 0.5)[slices], 1.5
        )
        near = compute_smoothstep(compute_distance(repainted) / PARSE_RESOLUTION, 0.06, 0.03)
        edge = edge if is_large else fray_mask(hair, field, shape, rng)
        opacity += resize_image(near, shape) * (edge - opacity)
    elif missing_hair.any():
        joined = missing_hair | (dilate_mask(missing_hair, 3) & warped_hair)
        filled = resize_image(compute_smoothstep(blur_gaussian(joined, 1), 0.05, 0.45), shape)
        if is_large:  # Against the face its edge is the face's own; elsewhere it ends in strands.
            by_face = compute_distance(select_labels(target.labels[slices], BARE_SKIN))
            loose = edge * resize_image(compute_smoothstep(compute_distance(missing_hair), 7, 3), shape)
            filled += resize_image(compute_smoothstep(by_face, 3, 8), shape) * (loose - filled)
        opacity += filled * (1 - opacity)

    if is_large:
        colour = lerp_images(colour, filling, resize_image(_compute_seam_weight(target)[slices], shape))
    elif synthesised.any():
        known = erode_mask(hair & ~synthesised, 2)
        drawn = compute_smoothstep(rendering.get_probability((Label.HAIR,), view), 0.6, 0.95)
        filling = GAP_SHADE * match_colour(rendering.sample_image(view, scale), drawn, colour, known)
        colour = lerp_images(filling, colour, matte / np.maximum(opacity, matte).clip(1e-6))
    return colour, opacity


def _build_generated_layer(
    target: Target, rendering: Rendering, view: View, scale: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rendering's rim holds its own background, so the colour there comes from further in."""
    assert rendering.strands is not None
    slices, shape = target.face.view.get_slices(PARSE_RESOLUTION, view.box), view.get_shape(scale)
    hair, drawn = target.hair[slices], rendering.sample_image(view, scale)
    inside = compute_smoothstep(compute_distance(~hair), 2, 5)
    colour = lerp_images(
        resize_image(fill_push_pull(resize_image(drawn, hair.shape), inside**2 + 1e-4 * hair), shape),
        drawn,
        resize_image(inside, shape),
    )
    return colour, fray_mask(hair, rendering.strands[slices], shape, rng)


def build_hair_layer(
    target: Target,
    rendering: Rendering,
    matting: MatteEstimator,
    view: View,
    scale: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Colour and opacity over `view`."""
    slices, shape = target.face.view.get_slices(PARSE_RESOLUTION, view.box), view.get_shape(scale)
    field = (compute_target_field(target) if rendering.strands is None else rendering.strands)[slices]
    if rendering.strands is None:
        colour, opacity = _build_warped_layer(target, rendering, matting, field, view, scale, rng)
    else:
        colour, opacity = _build_generated_layer(target, rendering, view, scale, rng)
    opacity *= resize_image(target.allowed_hair_mask[slices], shape)
    distance, hair = target.truncation_distance[slices], target.hair[slices]
    if (distance[hair] < MAX_TAPER_WIDTH).any():
        hangs = compute_smoothstep(view.get_positions(PARSE_RESOLUTION).imag, 0.3, 0.7)
        opacity *= compute_taper(distance, hair, field, hangs, scale, rng)
    return colour.clip(0, 1), opacity

"""Hair that no photo has: the generator's locks and edge, in the real hair's palette."""

import cv2
import numpy as np

from hairstyle.compositing.colouring import measure_palette
from hairstyle.compositing.matte import MatteEstimator
from hairstyle.compositing.rendering import Rendering
from hairstyle.compositing.strand_noise import draw_strand_relief, fray_mask, generate_strand_noise
from hairstyle.fitting.fringe_field import compute_fringe_field
from hairstyle.fitting.target import Target
from hairstyle.imaging.colours import compute_luma
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_signed_distance,
    compute_smoothstep,
    dilate_mask,
    erode_mask,
    fill_push_pull,
    lerp_images,
    resize_image,
)
from hairstyle.imaging.orientation import measure_orientation
from hairstyle.imaging.view import View
from hairstyle.parsing.labels import Label
from hairstyle.parsing.parser import PARSE_RESOLUTION

BLACK_LEVEL = 0.04  # Added before a logarithm, so that the noise in black hair stays bounded.
SEAM_WIDTH = 0.15  # In crop units: how far the real hair's local colour extends into synthesised hair.
EDGE_TOLERANCE = 0.035  # In crop units: the render's own edge is used where it is this near to the target's.
PROCEDURAL_CONTRAST = 0.4  # Relative to the palette's.


def _compute_levels(image: np.ndarray) -> np.ndarray:
    return np.log(compute_luma(image) + BLACK_LEVEL)


def _extrapolate_values(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(H, W) or (H, W, C) `values` at PARSE_RESOLUTION, inpainted from the weight `known` and blurred."""
    return blur_gaussian(fill_push_pull(np.atleast_3d(values), known), 4)


def _draw_procedural_levels(
    field: np.ndarray, region: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Strands and locks along `field`, with a standard deviation of about 1 inside `region`."""
    half = tuple(side // 2 for side in field.shape[:2])
    locks = generate_strand_noise(resize_image(field, half), half, rng)
    strands = draw_strand_relief(field, dilate_mask(region, 16), shape, rng)
    return 0.7 * resize_image(locks, shape, cv2.INTER_CUBIC) + 3 * strands


def _apply_palette(target: Target, view: View, scores: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Colours for standard `scores` of log luma, which match the warped photo `real` at the seam."""
    tones = measure_palette(target.outline.head, target.outline.head).tones.astype(np.float32)
    tone_levels = _compute_levels(tones[None])[0]
    levels = tone_levels.mean() + tone_levels.std() * 2.2 * np.tanh(scores / 2.2)
    chroma = (tones + BLACK_LEVEL) / np.exp(tone_levels)[:, None]
    hair = cv2.merge([np.exp(levels) * np.interp(levels, tone_levels, x).astype("f") for x in chroma.T])
    slices = target.face.view.get_slices(PARSE_RESOLUTION, view.box)
    if (known := erode_mask((target.hair & ~target.synthesised)[slices], 3)).any():
        expected, actual = (resize_image(x, known.shape) for x in (real.clip(0) + BLACK_LEVEL, hair))
        near = compute_smoothstep(compute_distance(known), SEAM_WIDTH * PARSE_RESOLUTION, 0)
        log_gain = _extrapolate_values(np.log(expected / actual), known) * near[..., None]
        hair *= resize_image(np.exp(log_gain), hair.shape)
    return hair - BLACK_LEVEL


def draw_procedural_hair(target: Target, field: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Strands along `field` over the face's view, at PARSE_RESOLUTION, which continue the warped photo."""
    scores = PROCEDURAL_CONTRAST * _draw_procedural_levels(field, target.synthesised, field.shape, rng)
    return _apply_palette(target, target.face.view, scores, target.outline.image).clip(0, 1)


def _compute_edge_weight(rendering: Rendering, view: View, drawn: np.ndarray, hair: np.ndarray) -> np.ndarray:
    """0..1: where the render reaches, and its mask `drawn` has an edge near that of `hair`."""
    tolerance = EDGE_TOLERANCE * PARSE_RESOLUTION
    is_misplaced = (drawn ^ hair) & (abs(compute_signed_distance(hair)) > tolerance)
    is_misplaced |= rendering.get_probability(tuple(Label), view) < 0.5
    return compute_smoothstep(compute_distance(is_misplaced), tolerance, 2 * tolerance)


def synthesise_hair(
    target: Target,
    rendering: Rendering,
    matting: MatteEstimator,
    field: np.ndarray,
    view: View,
    real: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The colour and opacity of `target.hair` over `view`, which continue the warped photo `real`.

    Only the render's luminance is used, so it cannot add a hue. Where it has no hair, as beyond its crop,
    the strands and the edge are procedural, along `field`.
    """
    slices, shape = target.face.view.get_slices(PARSE_RESOLUTION, view.box), real.shape
    hair, fringe = target.hair[slices], compute_fringe_field(target)[1][slices]
    scores = PROCEDURAL_CONTRAST * _draw_procedural_levels(field, target.synthesised[slices], shape, rng)
    opacity = fray_mask(hair, field, shape, rng)
    drawn = rendering.get_probability((Label.HAIR,), view) > 0.5
    if not (solid := erode_mask(drawn & hair, 3)).any():
        return _apply_palette(target, view, scores, real), opacity

    scale, weight = (
        len(real) // len(hair) * PARSE_RESOLUTION,
        compute_smoothstep(compute_distance(~drawn), 0, 8),
    )
    if target.is_painted:
        colour, matte = rendering.matte_hair(matting, view, scale)
        edge_weight = _compute_edge_weight(rendering, view, drawn, hair)
        interior = compute_smoothstep(compute_distance(~hair), 4, EDGE_TOLERANCE * PARSE_RESOLUTION)
        matte = np.maximum(matte, resize_image(interior, shape))
        opacity = lerp_images(opacity, matte, resize_image(edge_weight * (1 - fringe), shape))
        weight = np.maximum(weight, edge_weight)
    else:  # A gap in a reference's hair has too little edge to be worth a matte.
        colour = rendering.sample_image(view, scale)

    # Under a stroke and in a fringe, the render is used only where it follows `field`.
    agreement = blur_gaussian(
        (measure_orientation(resize_image(colour, hair.shape), drawn) * field).sum(-1), 4
    )
    is_aligned = compute_smoothstep(agreement, 0.4, 0.8)
    weight *= 1 - np.maximum(blur_gaussian(target.steered[slices], 2), fringe) * (1 - is_aligned)
    levels = _compute_levels(colour)
    coarse = resize_image(levels, hair.shape)
    mean, deviation = coarse[solid].mean(), coarse[solid].std() + 0.02
    # The render is softer than a photo, so it gets procedural strands too where they run its way.
    rendered = (levels - mean) / deviation + 0.6 * resize_image(is_aligned, shape) * scores
    scores += resize_image((_extrapolate_values(coarse, solid) - mean) / deviation, shape)
    scores = lerp_images(scores, rendered, resize_image(weight, shape))
    return _apply_palette(target, view, scores, real), opacity

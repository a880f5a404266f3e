"""The direction that the target's strands should run in, as (H, W, 2) fields."""

import cv2
import numpy as np

from hairstyle.fitting.fringe_field import compute_fringe_field
from hairstyle.fitting.reference import WarpedReference
from hairstyle.fitting.target import Target
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_smoothstep,
    erode_mask,
    fill_push_pull,
    lerp_images,
)
from hairstyle.imaging.orientation import measure_orientation
from hairstyle.imaging.strokes import STROKE_RADIUS
from hairstyle.parsing.landmark_indices import CHIN_POINT, NASION_POINT
from hairstyle.parsing.parser import PARSE_RESOLUTION


def _normalise_field(field: np.ndarray) -> np.ndarray:
    return field / (np.linalg.norm(field, axis=-1, keepdims=True) + 1e-6)


def _compute_outline_field(hair: np.ndarray, hangs: np.ndarray) -> np.ndarray:
    """With nothing else to go by, hair follows its own edge, and lower down it falls."""
    soft = blur_gaussian(hair, 0.03 * PARSE_RESOLUTION)
    across, down = (cv2.Sobel(soft, -1, *order) for order in ((1, 0), (0, 1)))
    edge = _normalise_field(
        blur_gaussian(np.dstack([2 * across * down, down**2 - across**2]), 0.05 * PARSE_RESOLUTION)
    )
    return _normalise_field(
        edge * (1 - 0.7 * hangs[..., None]) + hangs[..., None] * np.array([0, -1], np.float32)
    )


def _overlay_field(field: np.ndarray, warped: WarpedReference, detail: float) -> np.ndarray:
    # Stretching lays all strands along the stretch.
    known = erode_mask((warped.hair_probabilities > 0.5) & (warped.stretch < 1.8), 0.015 * PARSE_RESOLUTION)
    reference_values = _normalise_field(
        blur_gaussian(
            fill_push_pull(measure_orientation(warped.image, known), known), detail * PARSE_RESOLUTION
        )
    )
    return _normalise_field(
        lerp_images(
            field, reference_values, compute_smoothstep(compute_distance(known), 0.1 * PARSE_RESOLUTION, 0)
        )
    )


def compute_target_field(target: Target) -> np.ndarray:
    """Strokes come first, then a synthesised fringe, then the photo's strands, then the outline."""
    hangs = compute_smoothstep(
        target.face.rows, *target.face.points[[NASION_POINT, CHIN_POINT]].imag
    ) * np.ones(target.hair.shape, np.float32)
    field = _compute_outline_field(target.hair, hangs)
    field = _overlay_field(field, target.outline, 0.015)
    field = _normalise_field(lerp_images(field, *compute_fringe_field(target)))
    along, drawn = target.strokes
    if drawn.any():
        near = compute_smoothstep(
            compute_distance(drawn),
            1.4 * STROKE_RADIUS * PARSE_RESOLUTION,
            0.5 * STROKE_RADIUS * PARSE_RESOLUTION,
        )
        near *= target.style.strength
        field = _normalise_field(lerp_images(field, _normalise_field(fill_push_pull(along, drawn)), near))
    return field

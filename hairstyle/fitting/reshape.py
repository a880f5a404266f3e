"""Fitting one photo's strands to another outline, or to one between two hairstyles."""

import numpy as np

from hairstyle.fitting.anatomy import estimate_face_oval
from hairstyle.fitting.reference import WarpedReference
from hairstyle.fitting.registration import register_masks
from hairstyle.imaging.masks import compute_signed_distance, dilate_mask, erode_mask
from hairstyle.parsing.head import PADDING, Head
from hairstyle.parsing.labels import FACE, select_labels
from hairstyle.parsing.landmark_indices import NOSE_BASE_POINT
from hairstyle.parsing.parser import PARSE_RESOLUTION

CROPPED_LENGTH = 0.08  # In crop units.
TOLERANCE = 0.06  # In crop units: strands keep their own edge where it is this near to the outline.
KEPT_VOLUME = 0.3  # Of the strands' extent beyond the outline, since curls need more room than straight hair.


def _interpolate_masks(start: np.ndarray, end: np.ndarray, weight: float) -> np.ndarray:
    return (1 - weight) * compute_signed_distance(start) + weight * compute_signed_distance(end) < 0


def interpolate_outline(face: Head, outline: np.ndarray, strength: float) -> np.ndarray:
    """Interpolate signed distances from the face's own hair, at a `strength` of 0, to `outline` at 1."""
    if strength == 1:
        return outline
    start, end = face.hair_probabilities > 0.5, outline
    # An empty mask has no distances, so a bald head counts as the other hairstyle cropped to the skull.
    skull = dilate_mask(estimate_face_oval(face), CROPPED_LENGTH * PARSE_RESOLUTION)
    skull &= face.rows < face.points[NOSE_BASE_POINT].imag - 0.1 * PARSE_RESOLUTION
    if not face.has_hair:
        start = end & skull
    if not end.any():
        end = start & skull
    return _interpolate_masks(start, end, strength)


def reshape_hair(
    face: Head, strands: WarpedReference, outline: np.ndarray
) -> tuple[WarpedReference, np.ndarray, np.ndarray]:
    """`strands` warped towards the mask `outline`; the mask of their excess; and of what they still lack."""
    hair = strands.hair_probabilities > 0.5
    fuller = _interpolate_masks(outline, hair, KEPT_VOLUME) & ~select_labels(face.labels, FACE)
    offsets = register_masks(hair, outline | fuller, face.labels != PADDING)
    reshaped = WarpedReference(strands.head, strands.warp.displace(offsets))
    hair, radius = reshaped.hair_probabilities > 0.5, TOLERANCE * PARSE_RESOLUTION
    # Only length is cut. A cut along the sides would leave a step in the outline.
    is_below = face.rows > np.where(outline, face.rows, 0).max() + radius / 2
    excess = is_below & (face.rows > face.points[NOSE_BASE_POINT].imag) & np.ones_like(hair)
    lacking = outline & ~hair
    lacking &= dilate_mask(erode_mask(lacking, radius * 0.7), 1.5 * radius)
    return reshaped, excess, lacking

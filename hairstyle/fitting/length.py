"""Cutting or lengthening hair. Depths are rows in crop units."""

import numpy as np

from hairstyle.core.errors import SettingError
from hairstyle.fitting.length_names import parse_length
from hairstyle.fitting.reference import WarpedReference
from hairstyle.imaging.masks import blur_gaussian, dilate_mask
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import EARS, FACE, select_labels
from hairstyle.parsing.landmark_indices import CHIN_POINT, JAW_POINTS
from hairstyle.parsing.parser import PARSE_RESOLUTION

CROP_WIDTH_CM = 25  # The FFHQ crop is four times the 6.3 cm between the eyes.
ROOT_DEPTH = 0.4  # Hair above this lies on the skull, so it is neither cut nor stretched.
MIN_CUT_DEPTH, MIN_STRETCHED_LENGTH = 0.55, 0.25
MAX_STRETCH = 2.2  # Strands that are stretched further look smeared.
CUT_CURVATURE = 0.35  # A cut rises towards the sides, since hair there starts higher.
STRETCH_ONSET = 0.02  # A sudden stretch would kink the strands.
# Over CURVE_LENGTH above a cut, the hair beyond FACE_HALF_WIDTH narrows to END_WIDTH of its width.
CURVE_LENGTH, FACE_HALF_WIDTH, END_WIDTH, MAX_COMPRESSION = 0.3, 0.28, 0.75, 2
UNEVENNESS, LOCK_FREQUENCIES = 0.007, np.array([31, 59, 97])  # Of the cut; in radians per crop unit.


def _measure_depth(hair: np.ndarray, head: Head) -> float:
    """Where the mask `hair`, over the head's view, ends; stray strands are ignored."""
    rows = head.view.get_positions(PARSE_RESOLUTION).imag[hair]
    return float(np.quantile(rows, 0.99)) if rows.size else 0


def _compute_end_depth(length: str, depth: float, head: Head) -> float:
    centimetres, is_relative = parse_length(length)
    return (depth if is_relative else head.face.landmarks[CHIN_POINT].imag) + centimetres / CROP_WIDTH_CM


def check_length(length: str, head: Head) -> None:
    """Raise a SettingError if the head's hair cannot be brought to `length`."""
    depth = _measure_depth(head.hair_probabilities > 0.5, head)
    end = _compute_end_depth(length, depth, head)
    if end < min(depth, MIN_CUT_DEPTH):
        raise SettingError(
            f"{head.photo.name}: length {length} would end above the ears; use a short reference"
        )
    if end - ROOT_DEPTH > MAX_STRETCH * (depth - ROOT_DEPTH):
        raise SettingError(
            f"{head.photo.name}: the hair is too short for length {length}; use a longer reference"
        )


def _cut_hair(face: Head, outline: WarpedReference, end: float) -> tuple[WarpedReference, np.ndarray]:
    """The outline with its sides curved inwards above `end`, and the mask of what lies below the cut."""
    positions = face.view.get_positions(PARSE_RESOLUTION)
    across, down = positions.real - face.face.landmarks[JAW_POINTS].real.mean(), positions.imag
    hair, shift = outline.hair_probabilities > 0.5, np.zeros_like(down)
    # Long hair flares where it rests on the shoulders, and falls in once it is cut above them.
    progress = ((down - end) / CURVE_LENGTH + 1).clip(0, 1) ** 2
    for side in (-1, 1):
        overhang = (side * across - FACE_HALF_WIDTH).clip(0)
        upper, lower = (
            overhang[hair & (abs(down - y) < 0.04)].max(initial=0) for y in (end - CURVE_LENGTH, end)
        )
        compression = np.clip(lower / max(END_WIDTH * upper, 1e-3), 1, MAX_COMPRESSION)
        shift += side * overhang * (compression - 1) * progress
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, len(LOCK_FREQUENCIES))
    unevenness = UNEVENNESS * np.sin(across[0, :, None] * LOCK_FREQUENCIES + phases).sum(-1)
    trimmed = down > end + 0.05 - CUT_CURVATURE * across**2 + unevenness
    return WarpedReference(outline.head, outline.warp.displace(shift + 0j)), trimmed


def _stretch_hair(face: Head, outline: WarpedReference, depth: float, end: float) -> WarpedReference:
    """Only the lower part stretches, and in each column only below the face, so the hair keeps its fit."""
    down = face.view.get_positions(PARSE_RESOLUTION).imag
    start = max(ROOT_DEPTH, depth - max(MIN_STRETCHED_LENGTH, (end - depth) / (MAX_STRETCH - 1)))
    stretch = min((end - start) / max(depth - start, 1e-3), MAX_STRETCH)
    is_face = dilate_mask(select_labels(face.labels, (*FACE, *EARS)), 0.02 * PARSE_RESOLUTION)
    is_face &= down < face.face.landmarks[CHIN_POINT].imag
    starts = blur_gaussian(np.where(is_face, down, start).max(0, keepdims=True).clip(start), 4)
    shift = STRETCH_ONSET * np.logaddexp(0, (down - starts) / STRETCH_ONSET) * (1 / stretch - 1)
    return WarpedReference(outline.head, outline.warp.displace(1j * shift))


def apply_length(length: str, face: Head, outline: WarpedReference) -> tuple[WarpedReference, np.ndarray]:
    """The outline at the new length, and the mask of what is cut off, which is empty for longer hair."""
    depth = _measure_depth(outline.hair_probabilities > 0.5, face)
    end = _compute_end_depth(length, depth, face)
    if end <= depth:
        return _cut_hair(face, outline, max(end, MIN_CUT_DEPTH))
    return _stretch_hair(face, outline, depth, end), np.zeros(face.labels.shape, bool)

"""The part of a reference's hair that is its fringe. Positions are in crop units."""

import numpy as np

from hairstyle.core.errors import NoHairError
from hairstyle.fitting.reference import WarpedReference
from hairstyle.imaging.masks import compute_smoothstep
from hairstyle.parsing.head import Head
from hairstyle.parsing.landmark_indices import BROW_POINTS, EYE_POINTS
from hairstyle.parsing.parser import PARSE_RESOLUTION

FOREHEAD_HEIGHT, FOREHEAD_HALF_WIDTH = 0.14, 0.2
MIN_COVERAGE = 0.25  # Of the forehead.
SECTION_HEIGHT = 0.44  # From the brows to the apex of the triangle of scalp that a fringe grows from.
EYE_CLEARANCE, MAX_LIFT = 0.03, 0.08


def _get_offsets(head: Head) -> np.ndarray:
    """(H, W) complex: each pixel's position relative to the middle of the brows."""
    return head.view.get_positions(PARSE_RESOLUTION) - np.complex64(head.face.landmarks[BROW_POINTS].mean())


def require_fringe(reference: Head) -> None:
    offsets = _get_offsets(reference)
    forehead = (abs(offsets.real) < FOREHEAD_HALF_WIDTH) & (abs(offsets.imag / FOREHEAD_HEIGHT + 0.5) < 0.5)
    if reference.hair_probabilities[forehead].mean() < MIN_COVERAGE:
        raise NoHairError(f"{reference.photo.name}: has no fringe; the forehead is bare")


def lift_fringe(fringe: WarpedReference, face: Head) -> WarpedReference:
    """The fringe, compressed upwards if it would reach the eyes, where it would be clipped without tips."""
    offsets, eyes = _get_offsets(face), face.face.landmarks[EYE_POINTS]
    limit = (eyes.imag.min() - EYE_CLEARANCE) - face.face.landmarks[BROW_POINTS].imag.mean()
    is_central = (abs(offsets.real) < 0.8 * FOREHEAD_HALF_WIDTH) & (offsets.imag < limit + MAX_LIFT)
    ends = np.where(is_central & (fringe.hair_probabilities > 0.5), offsets.imag, -1).max(0)[
        is_central.any(0)
    ]
    lift = np.clip(np.quantile(ends, 0.7) - limit, 0, MAX_LIFT)
    shift = lift * (1 + offsets.imag / SECTION_HEIGHT).clip(0, 1)
    return WarpedReference(fringe.head, fringe.warp.displace(1j * shift))


def compute_fringe_weight(face: Head) -> np.ndarray:
    """0..1 over the view: a wedge from the crown to the temples, which fades into the hair around it."""
    offsets = _get_offsets(face)
    half_width = np.interp(offsets.imag, (-SECTION_HEIGHT, -0.15, 0), (0.1, 0.27, 0.33))
    return (
        compute_smoothstep(half_width - abs(offsets.real), -0.02, 0.06)
        * compute_smoothstep(offsets.imag, -SECTION_HEIGHT, 0.18 - SECTION_HEIGHT)
        * compute_smoothstep(offsets.imag, 0.2, 0.08)
    )

"""The orientation of synthesised hair on the forehead."""

import numpy as np

from hairstyle.fitting.target import Target
from hairstyle.imaging.masks import blur_gaussian, compute_smoothstep, erode_mask
from hairstyle.parsing.labels import FACE, select_labels
from hairstyle.parsing.landmark_indices import NASION_POINT
from hairstyle.parsing.parser import PARSE_RESOLUTION

ORIGIN_HEIGHT = 0.55  # In crop units above the nasion: the point from which a fringe's strands diverge.


def compute_fringe_field(target: Target) -> tuple[np.ndarray, np.ndarray]:
    """An (H, W, 2) field of strands that fall from the crown, and its (H, W) weight in 0..1.

    The hairline runs across the forehead, so a field extrapolated from it would be horizontal there.
    """
    face = target.face
    origin = face.face.landmarks[NASION_POINT] - 1j * ORIGIN_HEIGHT
    doubled = np.exp(-2j * np.angle(face.view.get_positions(PARSE_RESOLUTION) - origin))
    fringe = erode_mask(target.missing_hair, 2) & select_labels(target.bare, FACE)
    weight = compute_smoothstep(blur_gaussian(fringe, 0.03 * PARSE_RESOLUTION), 0.05, 0.3)
    return np.dstack([doubled.imag, doubled.real]).astype(np.float32), weight

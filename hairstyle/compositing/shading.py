"""The shading of an uncovered body that no photo or render shows."""

import numpy as np

from hairstyle.imaging.masks import blur_gaussian, compute_distance, compute_smoothstep
from hairstyle.parsing.labels import FACE, Label, select_labels
from hairstyle.parsing.parser import PARSE_RESOLUTION

RIM_WIDTH, CHIN_SHADOW_RADIUS = 0.12, 0.16  # In crop units.
RIM_SHADE, TOP_LIGHT, CHIN_SHADE = 0.35, 0.45, 0.5  # As log gains.


def compute_body_shading(labels: np.ndarray) -> np.ndarray:
    """A log gain for the silhouette of `labels`, inflated to a rounded surface and lit from above."""
    depth = blur_gaussian(
        compute_distance((labels == Label.BACKGROUND) | (labels == Label.HAIR)).clip(max=PARSE_RESOLUTION), 3
    )
    tilt = compute_smoothstep(depth / PARSE_RESOLUTION, RIM_WIDTH, -RIM_WIDTH / 3)
    face_distance = compute_distance(select_labels(labels, (*FACE, Label.HAIR))) / PARSE_RESOLUTION
    occlusion = compute_smoothstep(face_distance, CHIN_SHADOW_RADIUS, 0) * blur_gaussian(face_distance > 0, 1)
    return tilt * (TOP_LIGHT * np.gradient(depth, axis=0) - RIM_SHADE) - CHIN_SHADE * occlusion

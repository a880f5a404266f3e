"""The warp from one lower face to another: a thin-plate spline. Points are complex, in crop units."""

import numpy as np

from hairstyle.fitting.lower_face import LowerFace
from hairstyle.fitting.warp import Warp
from hairstyle.imaging.masks import resize_image
from hairstyle.imaging.strands import sample_nearest
from hairstyle.imaging.view import View
from hairstyle.parsing.labels import FACE, select_labels
from hairstyle.parsing.landmark_indices import JAW_POINTS, MOUTH_OUTLINE_POINTS, NOSE_BASE_POINT, NOSE_POINTS
from hairstyle.parsing.parser import PARSE_RESOLUTION

SPLINE_RESOLUTION = 128
SMOOTHING = 2e-4  # The spline's regularisation, since landmarks are noisy.
OUTLINE_SEARCH_RANGE = (-0.025, 0.03)  # Outwards from a jaw landmark.
ANCHOR_POINTS = np.r_[JAW_POINTS, NOSE_POINTS, MOUTH_OUTLINE_POINTS]


def snap_jaw_to_outline(face: LowerFace, margin: float = 0) -> np.ndarray:
    """The (68,) landmarks, with those of the jaw moved to `margin` outside the parsed outline."""
    points = face.head.face.landmarks.copy()
    outward = np.sign(points[JAW_POINTS] - points[NOSE_BASE_POINT])
    rays = points[JAW_POINTS, None] + outward[:, None] * np.linspace(*OUTLINE_SEARCH_RANGE, 24)
    inside = sample_nearest(select_labels(face.labels, FACE), rays * PARSE_RESOLUTION).mean(1)
    offsets = np.interp(inside, (0, 1), OUTLINE_SEARCH_RANGE)
    points[JAW_POINTS] += outward * (
        np.convolve(np.pad(offsets, 1, "edge"), (0.25, 0.5, 0.25), "valid") + margin
    )
    return points


def fit_jaw_warp(view: View, points: np.ndarray, source_points: np.ndarray) -> Warp:
    """The warp over `view` that moves the (68,) `source_points` of the jaw, nose and lips to `points`."""
    anchors, targets = points[ANCHOR_POINTS], source_points[ANCHOR_POINTS]

    def compute_basis(positions: np.ndarray) -> np.ndarray:
        radii = abs(positions[:, None] - anchors)
        affine = np.stack([np.ones(len(positions)), positions.real, positions.imag], -1)
        return np.hstack([radii**2 * np.log(radii + 1e-9), affine])

    basis = compute_basis(anchors)
    system = np.vstack([basis, np.pad(basis[:, -3:].T, ((0, 0), (0, 3)))])
    system[np.diag_indices(len(anchors))] += SMOOTHING
    coefficients = np.linalg.lstsq(system, np.pad(targets - anchors, (0, 3)))[0]
    positions, shape = view.get_positions(SPLINE_RESOLUTION), view.get_shape(PARSE_RESOLUTION)
    flow = (compute_basis(positions.ravel()) @ coefficients).reshape(positions.shape)
    flow = resize_image(flow.real, shape) + 1j * resize_image(flow.imag, shape)
    return Warp(view, flow, np.zeros(shape, np.float32))

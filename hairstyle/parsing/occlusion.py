"""Which landmarks hair hides."""

import numpy as np

from hairstyle.imaging.masks import compute_distance
from hairstyle.parsing.labels import EARS, Label, select_labels
from hairstyle.parsing.landmark_indices import JAW_POINTS, NOSE_TIP_POINT

PROBE_OFFSET, EAR_RADIUS = 0.02, 0.05  # In crop units.


def find_hidden_points(labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(68,) bool, for the labels of a crop and complex `points` in crop units.

    A point of the jaw is hidden if there is hair just outside it and no ear nearby.
    """
    probes, side = points.copy(), len(labels)
    probes[JAW_POINTS] += PROBE_OFFSET * np.sign(points[JAW_POINTS] - points[NOSE_TIP_POINT])
    indices = tuple((side * x).astype(int).clip(0, side - 1) for x in (probes.imag, probes.real))
    ear_distance = compute_distance(select_labels(labels, EARS))[indices] / side
    return select_labels(labels[indices], (Label.HAIR, Label.HAT)) & (ear_distance > EAR_RADIUS)

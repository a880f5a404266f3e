"""Telling a beard from the hair on the head."""

import numpy as np

from hairstyle.imaging.masks import fill_convex_hull
from hairstyle.parsing.labels import Label
from hairstyle.parsing.landmark_indices import CHIN_POINT, NOSE_BASE_POINT

MIN_COVERAGE = 0.4


def detect_beard(labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Hair on the chin and under it: far down if it covers the chin's middle, and less if only its tip."""
    hair, down = labels == Label.HAIR, points[CHIN_POINT] - points[NOSE_BASE_POINT]
    tip = points[CHIN_POINT - 1 : CHIN_POINT + 2]
    for probe, outline in (
        (points[[7, 9, 56, 58]], np.append(points[2:15], points[4:13] + 2 * down)),
        (np.append(tip, tip - 0.25 * down), np.append(points[2:15], points[6:11] + 0.25 * down)),
    ):
        chin = fill_convex_hull(probe, labels.shape)
        if hair[chin].sum() > MIN_COVERAGE * chin.sum():
            return hair & fill_convex_hull(outline, labels.shape)
    return np.zeros_like(hair)

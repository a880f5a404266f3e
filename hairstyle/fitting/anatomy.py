"""Regions of a head that follow from its landmarks and its parse."""

from itertools import pairwise

import numpy as np

from hairstyle.fitting.pose import estimate_head_size
from hairstyle.imaging.masks import (
    dilate_mask,
    erode_mask,
    fill_convex_hull,
)
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import BROWS, EYES, Label, select_labels
from hairstyle.parsing.landmark_indices import (
    CHIN_POINT,
    EYE_POINTS,
    JAW_ANGLE_POINTS,
    JAW_POINTS,
    MOUTH_POINTS,
    NOSE_BASE_POINT,
    NOSE_POINTS,
)
from hairstyle.parsing.parser import PARSE_RESOLUTION


def estimate_face_oval(head: Head) -> np.ndarray:
    """The jaw, and a forehead above it."""
    points = head.points
    middle, half_width = (points[0] + points[16]) / 2, (points[16] - points[0]).real / 2
    arc = np.exp(-1j * np.pi * np.linspace(0.05, 0.95, 15))
    height = middle.imag - points[EYE_POINTS].imag.mean() + 0.62 * estimate_head_size(points)
    forehead = middle + half_width * arc.real + 1j * height * arc.imag
    return fill_convex_hull(np.concatenate([points[JAW_POINTS], forehead]), head.labels.shape)


def estimate_brows(head: Head) -> np.ndarray:
    """Labels with a brow along each line of landmarks, which mark its upper edge."""
    labels = np.zeros_like(head.labels)
    for label, line in zip(BROWS, (head.points[22:27], head.points[17:22]), strict=True):
        for pair in pairwise(line):
            labels[
                fill_convex_hull(
                    np.add.outer(pair, [-0.002j * PARSE_RESOLUTION, 0.014j * PARSE_RESOLUTION]).ravel(),
                    labels.shape,
                )
            ] = label
    return labels


def detect_occluders(head: Head) -> np.ndarray:
    """Raised hands, and what is held before the mouth: new hair passes behind them."""
    points, size, labels = head.points, estimate_head_size(head.points), head.labels
    pixels = head.view.to_pixels(head.view.get_positions(PARSE_RESOLUTION), PARSE_RESOLUTION)
    beyond_neck, jaw = (
        _measure_neck_distance(head, pixels.real),
        fill_convex_hull(points[JAW_POINTS], labels.shape),
    )
    skin = (
        select_labels(labels, (Label.SKIN, Label.NECK))
        & ~dilate_mask(jaw, 0.04 * size)
        & (head.rows > points[NOSE_BASE_POINT].imag)
    )
    raised = skin & (beyond_neck > 0.08 * size) & (head.rows < points[CHIN_POINT].imag - 0.02 * size)
    hands = dilate_mask(erode_mask(raised, 0.045 * size), 0.4 * size) & dilate_mask(
        erode_mask(skin, 0.02 * size), 0.02 * size
    )
    held = select_labels(labels, (Label.BACKGROUND, Label.CLOTH))
    at_mouth = erode_mask(held & jaw, 0.04 * size)
    return (
        hands
        | held & dilate_mask(at_mouth, 0.1 * size)
        | (held | skin) & dilate_mask(at_mouth, 0.5 * size) & (beyond_neck < 0)
    )


def find_plain_skin(head: Head, lid_margin: float = 0.035) -> np.ndarray:
    """The forehead, cheeks and neck, clear of the features and of any beard."""
    points, shape = head.points, head.labels.shape
    skin, features = (
        select_labels(head.labels, (Label.SKIN, Label.NECK)),
        fill_convex_hull(np.append(points[NOSE_POINTS], points[MOUTH_POINTS]), shape),
    )
    jowls = fill_convex_hull(np.append(points[2:15], points[NOSE_BASE_POINT]), shape) & ~features
    cheeks = fill_convex_hull(points[[1, 2, 14, 15, 28]], shape)
    lower, upper = (head.image[skin & part] for part in (jowls, cheeks))
    bearded = lower.size and upper.size and np.median(lower) < 0.7 * np.median(upper)
    lids = fill_convex_hull(points[EYE_POINTS], shape) | select_labels(head.labels, EYES)
    return (
        skin
        & ~dilate_mask(features | jowls if bearded else features, 0.015 * PARSE_RESOLUTION)
        & ~dilate_mask(lids, lid_margin * PARSE_RESOLUTION)
    )


def _measure_neck_distance(head: Head, x: np.ndarray) -> np.ndarray:
    """How far each x lies outside the neck: the visible neck, widened to a slim one if hair hides it."""
    points, size = head.points, estimate_head_size(head.points)
    # The neck hangs from the back of the head, and so stays behind when the face turns.
    nape = points[[1, 2, 14, 15]].mean()
    middle = nape.real + 0.25 * (nape - points[27:31].mean()).real
    rows = slice(max(0, int(points[JAW_ANGLE_POINTS].imag.mean())), max(1, int(points[CHIN_POINT].imag)))
    seen = np.flatnonzero((head.labels[rows] == Label.NECK).any(0)) - middle
    left, right = (np.clip(side.max(initial=0), 0.31 * size, 0.45 * size) for side in (-seen, seen))
    return np.maximum(middle - left - x, x - middle - right)

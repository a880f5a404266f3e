"""Rasterising the user's strokes to an orientation field."""

import cv2
import numpy as np

from hairstyle.imaging.masks import blur_gaussian

STROKE_RADIUS = 25 / 512  # The distance from a stroke within which the field is replaced, in crop units.


def draw_strokes(
    strokes: list[np.ndarray], shape: tuple[int, ...], width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rasterise polylines of complex pixel positions, `width` px wide.

    Returns the (H, W, 2) unit field, which is zero outside the strokes, and their (H, W) bool mask.
    """
    field = np.zeros((*shape[:2], 2), np.float32)
    for points in strokes:
        for start, end in zip(points[:-1].tolist(), points[1:].tolist(), strict=True):
            if start != end:
                double_angle = ((end - start).conjugate() / abs(end - start)) ** 2  # y points down.
                ends = [(int(point.real), int(point.imag)) for point in (start, end)]
                cv2.line(field, *ends, (double_angle.imag, double_angle.real), width)
    stroke_mask = np.abs(field).sum(-1) > 0
    field = blur_gaussian(field, width)  # Removes pointer jitter.
    return field * (stroke_mask / (np.linalg.norm(field, axis=-1) + 1e-6))[..., None], stroke_mask

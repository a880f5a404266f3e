"""Tracing and rasterising of hair strands. Points and directions are complex, in pixels."""

import cv2
import numpy as np

from hairstyle.imaging.masks import resize_image

STEP_COUNT, SUBPIXEL_BITS = 24, 4


def sample_nearest(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """An (H, W) map at `points`, which are clamped to it."""
    rows, columns = values.shape
    return values[points.imag.astype(int).clip(0, rows - 1), points.real.astype(int).clip(0, columns - 1)]


def trace_strands(
    roots: np.ndarray, directions: np.ndarray, angles: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """(N, STEP_COUNT) points, from (N,) `roots` and `lengths`, by Euler steps along (H, W) `directions`.

    Each step is rotated by its entry in the (N, STEP_COUNT) `angles`.
    """
    points, steps = [roots], np.exp(1j * angles) * lengths[:, None] / STEP_COUNT
    for step in steps.T[1:]:
        points.append(points[-1] + step * sample_nearest(directions, points[-1]))
    return np.stack(points, 1)


def rasterise_strands(
    strands: np.ndarray, shape: tuple[int, ...], supersampling: int, thickness: int = 1
) -> np.ndarray:
    """The coverage of `shape[:2]` by (N, STEP_COUNT) `strands`, whose last quarter is thinner.

    `thickness` is in supersampled pixels.
    """
    canvas = np.zeros((shape[0] * supersampling, shape[1] * supersampling), np.uint8)
    points = (np.stack([strands.real, strands.imag], -1) * (supersampling << SUBPIXEL_BITS)).astype(np.int32)
    cv2.polylines(canvas, list(points), False, 130, shift=SUBPIXEL_BITS)
    cv2.polylines(canvas, list(points[:, : 3 * STEP_COUNT // 4]), False, 255, thickness, shift=SUBPIXEL_BITS)
    return resize_image(canvas, shape) / 255

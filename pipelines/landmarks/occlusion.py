"""Amodal landmarks: the jaw's true position where hair hides it.

The teacher follows the visible outline, which hair beside the cheeks displaces.
"""

import cv2
import numpy as np

from hairstyle.imaging.masks import blur_gaussian, compute_distance, compute_smoothstep, fill_convex_hull
from hairstyle.parsing.landmark_indices import EYE_AND_MOUTH_POINTS, MIRRORED
from pipelines.augmentation import Rng

TEACHER_VARIANCE = 0.004**2


def impute_hidden_points(points: np.ndarray, is_hidden: np.ndarray) -> np.ndarray:
    """(N, 68) points, with each hidden one replaced by its conditional mean given that face's visible ones.

    The Gaussian shape model is fitted to the faces that have no hidden point.
    """
    clear = points[~is_hidden.any(1)]
    shapes = np.concatenate([clear, 1 - clear[:, MIRRORED].conj()]).copy("C").view(float)
    mean, covariance = shapes.mean(0), np.cov(shapes.T) + TEACHER_VARIANCE * np.eye(shapes.shape[1])
    imputed = points.copy("C")
    for shape, hidden in zip(imputed.view(float), is_hidden.repeat(2, 1), strict=True):
        weights = np.linalg.solve(covariance[~hidden][:, ~hidden], (shape - mean)[~hidden])
        shape[hidden] = mean[hidden] + covariance[hidden][:, ~hidden] @ weights
    return imputed


def overlay_hair(image: np.ndarray, points: np.ndarray, donor: np.ndarray, rng: Rng) -> np.ndarray:
    """The aligned RGB `image` under the hair of the aligned RGBA `donor`, except on the eyes and mouth."""
    side = len(image)
    scale = np.array([rng.uniform(0.72, 1.1) * rng.choice([-1, 1]), rng.uniform(0.9, 1.2)])
    shift = side * (0.5 * (1 - scale) + rng.normal(0, 0.025, 2))
    hair = cv2.warpAffine(donor, np.c_[np.diag(scale), shift], (side, side), borderMode=cv2.BORDER_REFLECT)
    distance = compute_distance(fill_convex_hull(points[EYE_AND_MOUTH_POINTS], image.shape[:2])) / side
    alpha = blur_gaussian(hair[..., 3] / np.float32(255), rng.uniform(0.3, 1.5))
    alpha *= compute_smoothstep(distance, 0.005, 0.03)
    shadow = 1 - rng.uniform(0, 0.6) * blur_gaussian(alpha, rng.uniform(0.01, 0.03) * side)
    return (image * (shadow * (1 - alpha))[..., None] + hair[..., :3] * alpha[..., None]).astype(np.uint8)

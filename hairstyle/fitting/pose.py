"""A head's size and yaw, from its 68 landmarks as complex numbers."""

import numpy as np
import torch

from hairstyle.fitting.network import estimate_yaws
from hairstyle.imaging.transform import SimilarityTransform
from hairstyle.parsing.head import Head
from hairstyle.parsing.landmark_indices import (
    CHIN_POINT,
    EYE_POINTS,
    JAW_POINTS,
    LEFT_EAR_POINTS,
    RIGHT_EAR_POINTS,
)
from hairstyle.parsing.occlusion import find_hidden_points

SIMILAR_YAW, SLIDING_ITERATIONS = 0.3, 6
MIRROR_THRESHOLD = 0.45  # The yaw that mirroring must save: about 25 degrees.


def estimate_yaw(landmarks: np.ndarray) -> float:
    """About 0.7 at 40 degrees; positive towards the image's right."""
    return float(estimate_yaws(torch.from_numpy(landmarks)))


def estimate_head_size(landmarks: np.ndarray) -> float:
    """About the face's width. Its height is included, since yaw reduces the width."""
    width = np.abs(landmarks[RIGHT_EAR_POINTS][::-1] - landmarks[LEFT_EAR_POINTS]).mean()
    height = abs(landmarks[CHIN_POINT - 1 : CHIN_POINT + 2].mean() - landmarks[EYE_POINTS].mean())
    return float(0.6 * width + 0.5 * height)


def slide_landmarks(face: Head, reference: np.ndarray) -> np.ndarray:
    """The face's landmarks, without the differences from `reference` that the photo does not determine.

    These are a hidden point's position, and a jaw point's position along the outline (a sliding
    semilandmark). Between different poses, such differences are real, and are kept.
    """
    points = slid = face.face.landmarks
    weight = np.exp(-(((estimate_yaw(points) - estimate_yaw(reference)) / SIMILAR_YAW) ** 2))
    is_hidden, tangents = find_hidden_points(face.crop_labels, points), np.zeros_like(points)
    tangents[JAW_POINTS] = np.sign(np.gradient(points[JAW_POINTS]))
    for _ in range(SLIDING_ITERATIONS):
        offsets = SimilarityTransform.fit_points(slid, reference).from_photo(reference) - points
        slid = points + weight * np.where(is_hidden, offsets, tangents * (offsets * tangents.conj()).real)
    return slid


def should_mirror(face: Head, reference: Head) -> bool:
    """A reference that faces the other way is mirrored, which distorts its hair far less than a warp."""
    face_yaw, reference_yaw = estimate_yaw(face.face.landmarks), estimate_yaw(reference.face.landmarks)
    return abs(face_yaw - reference_yaw) - abs(face_yaw + reference_yaw) > MIRROR_THRESHOLD

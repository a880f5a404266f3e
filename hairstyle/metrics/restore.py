"""The restore error of a transfer whose true result is known. It needs no face detector or parser."""

import math

import cv2
import numpy as np

from hairstyle.core.errors import PhotoError
from hairstyle.imaging.io import Photo
from hairstyle.imaging.masks import resize_image

RESOLUTION = 256  # Of the longer side.
TOLERANCE = 3  # The CIELAB distance that is put down to noise and compression.
REFUSAL_ERROR = 1.0  # That of returning the face photo unchanged.


def check_aspect_ratio(photo: Photo, face: Photo) -> None:
    """Raise a PhotoError unless `photo` could be `face` at another size, to within 1%."""
    (width, height), (face_width, face_height) = photo.size, face.size
    if not math.isclose(width / height, face_width / face_height, rel_tol=0.01):
        raise PhotoError(
            f"{photo.name}: is {width}x{height}, but needs the aspect ratio of its face photo, "
            f"{face_width}x{face_height}"
        )


def compute_restore_error(result: Photo, face: Photo, truth: Photo) -> float:
    """d(result, truth) / d(face, truth): 0 is the true photo, and 1 is no better than no edit.

    d sums max(CIELAB distance - TOLERANCE, 0) over the pixels at RESOLUTION. NaN if d(face, truth) is 0.
    """
    shape = tuple(max(1, round(side * RESOLUTION / max(face.size))) for side in face.pixels.shape[:2])
    result_lab, face_lab, truth_lab = (
        cv2.cvtColor(resize_image(photo.to_srgb(photo.pixels), shape) / 255, cv2.COLOR_RGB2Lab)
        for photo in (result, face, truth)
    )
    error, baseline = (
        float((np.linalg.norm(lab - truth_lab, axis=-1) - TOLERANCE).clip(0).sum())
        for lab in (result_lab, face_lab)
    )
    return error / baseline if baseline else math.nan

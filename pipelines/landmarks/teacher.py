"""Model-labelled landmarks, from dlib's 68-point predictor."""

from pathlib import Path

import click
import dlib
import numpy as np

from hairstyle.parsing.landmark_indices import MIRRORED
from hairstyle.parsing.other_landmarks import DEBIAN_MODEL
from pipelines.options import FILE

predictor_option = click.option(
    "--predictor",
    "predictor_path",
    type=FILE,
    default=DEBIAN_MODEL,
    help="dlib's 68-point model, as in Debian's libdlib-data.",
)


class DlibLabeller:
    def __init__(self, predictor_path: Path) -> None:
        self.detector = dlib.get_frontal_face_detector()
        self.predictor = dlib.shape_predictor(str(predictor_path))

    def detect_largest_face(self, pixels: np.ndarray) -> dlib.rectangle | None:
        return max(self.detector(pixels), key=dlib.rectangle.area, default=None)

    def predict_landmarks(self, pixels: np.ndarray, box: dlib.rectangle) -> np.ndarray:
        """(68,) complex pixel positions of the face in `box`. `pixels` is (H, W, 3) uint8 RGB."""
        return np.array([complex(p.x + 0.5, p.y + 0.5) for p in self.predictor(pixels, box).parts()])

    def predict_median_landmarks(self, pixels: np.ndarray, box: dlib.rectangle) -> np.ndarray:
        """The median over three shifted boxes and their mirror images, which reduces jitter."""
        width, mirror = pixels.shape[1], np.ascontiguousarray(pixels[:, ::-1])
        estimates = []
        for dx, dy in np.array([(0, 0), (1, -1), (-1, -1)]) * (box.width() // 30):
            left, top, right, bottom = box.left() + dx, box.top() + dy, box.right() + dx, box.bottom() + dy
            estimates.append(self.predict_landmarks(pixels, dlib.rectangle(left, top, right, bottom)))
            mirrored = self.predict_landmarks(
                mirror, dlib.rectangle(width - right, top, width - left, bottom)
            )
            estimates.append(width - mirrored[MIRRORED].conj())
        return np.median(np.real(estimates), 0) + 1j * np.median(np.imag(estimates), 0)

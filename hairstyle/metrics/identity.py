"""The distance between two faces' dlib descriptors. Above 0.6, they are different people."""

from importlib.metadata import distribution

import dlib
import numpy as np


class IdentityDistance:
    def __init__(self) -> None:
        # Importing the package needs pkg_resources, which setuptools no longer has.
        directory = distribution("face-recognition-models").locate_file("face_recognition_models/models")
        self.shape_predictor = dlib.shape_predictor(f"{directory}/shape_predictor_5_face_landmarks.dat")
        self.network = dlib.face_recognition_model_v1(
            f"{directory}/dlib_face_recognition_resnet_model_v1.dat"
        )

    def __call__(self, first: np.ndarray, second: np.ndarray) -> float:
        """Both are uint8 FFHQ crops, so the face is always in the same box."""
        box = dlib.rectangle(*(round(len(first) * x) for x in (0.22, 0.3, 0.78, 0.86)))
        descriptors = [
            self.network.compute_face_descriptor(x, self.shape_predictor(x, box)) for x in (first, second)
        ]
        return float(np.linalg.norm(np.subtract(*descriptors)))

"""Third-party landmark models, as alternatives to the shipped one."""

from abc import ABC, abstractmethod
from pathlib import Path

import dlib
import numpy as np
import torch

from hairstyle.core.checkpoints import download_checkpoint, load_checkpoint
from hairstyle.core.errors import SettingError, WeightsError
from hairstyle.imaging.conversion import to_tensor
from hairstyle.imaging.transform import SimilarityTransform, crop_square
from hairstyle.parsing.landmark_indices import LEFT_EYE_POINTS, RIGHT_EYE_POINTS
from hairstyle.parsing.landmarks import Landmarks, compute_face_window

DEBIAN_MODEL = Path("/usr/share/dlib/shape_predictor_68_face_landmarks.dat")
INPUT_SIZE = 384
FACE_BOX = tuple(round(INPUT_SIZE * x) for x in (0.24, 0.26, 0.76, 0.78))  # Left, top, right, bottom.


class _BoxLandmarks(ABC):
    """A model whose inputs are an upright image and a face detector's box."""

    @abstractmethod
    def _predict_points(self, image: np.ndarray) -> np.ndarray:
        """Map a uint8 (INPUT_SIZE, INPUT_SIZE, 3) image to (68, 2) pixel indices, as x, y."""

    def locate(self, pixels: np.ndarray, window: SimilarityTransform) -> np.ndarray:
        for _ in range(2):  # In the second pass, the face is upright and centred.
            padded_window = window.get_window(-(1 + 1j) / 6, 4 / 3)
            points = padded_window.to_photo(
                (self._predict_points(crop_square(pixels, padded_window, INPUT_SIZE)) + 0.5)
                @ (1, 1j)
                / INPUT_SIZE
            )
            # Coincident eyes define no window.
            if points[LEFT_EYE_POINTS].mean() == points[RIGHT_EYE_POINTS].mean():
                break
            window = compute_face_window(points)
        return points


class DlibLandmarks(_BoxLandmarks):
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise WeightsError(
                f"{path}: no such file; give the path of dlib's 68-point model, or install libdlib-data"
            )
        try:
            self.predictor = dlib.shape_predictor(str(path))
        except (RuntimeError, MemoryError, ValueError) as error:
            raise WeightsError(f"{path}: damaged, or not a dlib shape predictor") from error
        if len(self._predict_points(np.zeros((INPUT_SIZE, INPUT_SIZE, 3), np.uint8))) != 68:
            raise WeightsError(f"{path}: not the model with 68 points")

    def _predict_points(self, image: np.ndarray) -> np.ndarray:
        return np.array([(p.x, p.y) for p in self.predictor(image, dlib.rectangle(*FACE_BOX)).parts()])


class FanLandmarks(_BoxLandmarks):
    """The 2-D network and the pre- and post-processing of the face-alignment package.

    Its `FaceAlignment` class is not used: that calls torch.load, which rejects pre-1.6 checkpoints.
    """

    def __init__(self, device: torch.device) -> None:
        try:
            from face_alignment import api
        except ImportError as error:
            raise SettingError(
                "--landmarks face-alignment needs more packages: "
                "pip install 'hairstyle[face-alignment]' && pip install --no-deps face-alignment"
            ) from error
        path = download_checkpoint("face-alignment", api.models_urls["2DFAN-4"])
        self.device, self.network = device, api.FAN(4)
        try:
            self.network.load_state_dict(load_checkpoint(path))
        except (RuntimeError, TypeError) as error:
            raise WeightsError(f"{path}: not the 2DFAN-4 model; delete it to download it again") from error
        self.network.to(device).eval().requires_grad_(False)

    def _predict_points(self, image: np.ndarray) -> np.ndarray:
        from face_alignment import utils

        left, top, right, bottom = FACE_BOX
        centre = np.array([(left + right) / 2, (top + bottom) / 2 - (bottom - top) * utils.CENTER_Y_OFFSET])
        scale = (right - left + bottom - top) / utils.REFERENCE_SCALE
        crop = to_tensor(utils.crop(image, centre, scale), self.device) / 255
        direct, mirrored = self.network(torch.cat([crop, utils.flip(crop)]))[-1].split(1)
        heatmaps = direct + utils.flip(mirrored, is_label=True)
        return utils.get_preds_fromhm(heatmaps.contiguous().cpu().numpy(), centre, scale)[1][0]


def load_landmarks(name: str, device: torch.device) -> Landmarks:
    """`name` is face-alignment, dlib, or the path of a dlib model."""
    return (
        FanLandmarks(device)
        if name == "face-alignment"
        else DlibLandmarks(DEBIAN_MODEL if name == "dlib" else Path(name))
    )

"""Inference with the parser network: class probabilities, and face and hair instances."""

import hashlib
import threading
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.models.detection.roi_heads import paste_masks_in_image

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.imaging.conversion import to_tensor
from hairstyle.parsing.labels import MIRRORED, Label
from hairstyle.parsing.network import STRIDE, ParserNetwork, Pyramid

PARSE_RESOLUTION = 256  # The FFHQ crop's side, in pixels, at which heads are parsed.
PADDING_GREY = 0.5  # As in training.


@dataclass(frozen=True, eq=False)
class Instance:
    kind: int  # FACE_INSTANCE or HAIR_INSTANCE
    score: float
    box: np.ndarray  # The top-left and bottom-right corners, as complex pixel positions.
    mask: np.ndarray  # (H, W) probabilities in 0..1


@dataclass(frozen=True, eq=False)
class Parse:
    probabilities: np.ndarray  # (H, W, 19)
    instances: list[Instance]

    @property
    def labels(self) -> np.ndarray:
        return self.probabilities.argmax(-1).astype(np.uint8)


def _fill_padding(image: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    return image if valid is None else np.where(valid[..., None], image, np.float32(PADDING_GREY))


class Parser:
    def __init__(self, network: ParserNetwork) -> None:
        self.network = network
        self.device = next(network.parameters()).device
        # The last parse: for an aligned photo, face detection and parsing have the same input.
        self._last = threading.local()

    @torch.no_grad()
    def _run_dense_branch(self, image: np.ndarray) -> tuple[np.ndarray, Pyramid]:
        rows, columns = image.shape[:2]
        batch = F.pad(
            to_tensor(image, self.device), (0, -columns % STRIDE, 0, -rows % STRIDE), value=PADDING_GREY
        )
        with autocast_bfloat16(self.device):
            pyramid = self.network.backbone(batch)
            logits = self.network.predict_logits(pyramid)
        logits = F.interpolate(logits.float(), scale_factor=2, mode="bilinear")[0, :, :rows, :columns]
        return logits.permute(1, 2, 0).softmax(-1).cpu().numpy(), pyramid

    def predict_probabilities(self, image: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
        """(H, W, 19) class probabilities. The arguments are those of `__call__`."""
        return self._run_dense_branch(_fill_padding(image, valid))[0]

    @torch.no_grad()
    def __call__(self, image: np.ndarray, valid: np.ndarray | None = None) -> Parse:
        """Parse an (H, W, 3) image in 0..1. Pixels outside the (H, W) bool mask `valid` are set to grey."""
        image = _fill_padding(image, valid)
        key = image.shape, hashlib.sha256(image.tobytes()).digest()
        if key != getattr(self._last, "key", None):
            probabilities, pyramid = self._run_dense_branch(image)
            (detections,), _ = self.network.detect_instances(pyramid)
            self._last.parse, self._last.key = (
                Parse(probabilities, _build_instances(detections, probabilities.shape[:2])),
                key,
            )
        return self._last.parse

    def parse_with_flip(self, image: np.ndarray, valid: np.ndarray) -> Parse:
        """Test-time augmentation: average the probabilities with those of the mirror image."""
        direct, mirrored = self(image, valid), self.predict_probabilities(image[:, ::-1], valid[:, ::-1])
        return Parse((direct.probabilities + mirrored[:, ::-1, MIRRORED[: len(Label)]]) / 2, direct.instances)


def _build_instances(detections: dict[str, Tensor], shape: tuple[int, int]) -> list[Instance]:
    """Convert Mask R-CNN's output for one image, pasting each 28 px mask into a map of `shape`."""
    detections = {key: x.cpu() for key, x in detections.items()}
    inside = (detections["boxes"][:, :2] < torch.tensor(shape[::-1]) - 1).all(
        1
    )  # Drops boxes in the padding.
    kinds, scores, boxes, masks = (detections[key][inside] for key in ("labels", "scores", "boxes", "masks"))
    return [
        Instance(int(kind), float(score), box.numpy().view(np.complex64), mask[0].numpy())
        for kind, score, box, mask in zip(
            kinds, scores, boxes, paste_masks_in_image(masks, boxes, shape), strict=True
        )
    ]

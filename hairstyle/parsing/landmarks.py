"""The 68 facial landmarks, in the iBUG order that dlib and FFHQ use."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import resnet18
from torchvision.ops import Conv2dNormActivation

from hairstyle.imaging.transform import SimilarityTransform, crop_square
from hairstyle.parsing.landmark_indices import MIRRORED

INPUT_SIZE = 128
REFINEMENT_PASSES = 3


class Landmarks(Protocol):
    def locate(self, pixels: np.ndarray, window: SimilarityTransform) -> np.ndarray:
        """(68,) complex photo points of the face that roughly fills `window` of (H, W, 3) uint8 pixels."""


def get_face_window(crop_frame: SimilarityTransform) -> SimilarityTransform:
    """The part of the FFHQ crop that is the network's input."""
    return crop_frame.get_window(0.125 + 0.235j, 0.75)


def compute_face_window(landmarks: np.ndarray) -> SimilarityTransform:
    return get_face_window(SimilarityTransform.from_ffhq_landmarks(landmarks))


class LandmarkNetwork(nn.Module):
    """ResNet-18 without its last stage; each point is the expectation of a 16 px heat map."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = resnet18()
        del self.trunk.layer4, self.trunk.fc
        self.narrow = Conv2dNormActivation(256, 128, 1, activation_layer=None)
        self.merge = Conv2dNormActivation(128, 96)
        self.heat = nn.Conv2d(96, 68, 1)

    def forward(self, images: Tensor) -> Tensor:
        """(N, 3, INPUT_SIZE, INPUT_SIZE) in 0..1 to (N, 68, 2) as x, y in 0..1."""
        trunk = self.trunk
        mean, std = images.mean((1, 2, 3), keepdim=True), images.std((1, 2, 3), keepdim=True)
        x = trunk.maxpool(trunk.bn1(trunk.conv1((images - mean) / (std + 0.02))).relu_())
        x = trunk.layer2(trunk.layer1(x))
        context = F.interpolate(self.narrow(trunk.layer3(x)), scale_factor=2, mode="bilinear")
        logits = self.heat(self.merge(x + context)).float()
        heatmaps = logits.flatten(2).softmax(-1).view_as(logits)
        positions = torch.linspace(0, 1, heatmaps.shape[-1], device=heatmaps.device)
        return torch.stack([(heatmaps.sum(axis) * positions).sum(-1) for axis in (2, 3)], -1)

    @torch.no_grad()
    def locate(self, pixels: np.ndarray, window: SimilarityTransform) -> np.ndarray:
        """Each pass averages the window and its mirror image, then centres the window on the result."""
        for _ in range(REFINEMENT_PASSES):
            image = torch.from_numpy(crop_square(pixels, window, INPUT_SIZE)).to(self.heat.weight.device)
            image = image.permute(2, 0, 1) / 255
            direct, mirrored = torch.view_as_complex(self(torch.stack([image, image.flip(2)]))).cpu().numpy()
            points = window.to_photo((direct + 1 - mirrored[MIRRORED].conj()).astype(complex) / 2)
            window = compute_face_window(points)
        return points

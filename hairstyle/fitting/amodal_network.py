"""A small U-Net for amodal completion: the classes of what hair covers."""

from enum import IntEnum
from itertools import pairwise

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from hairstyle.core.blocks import AttentionBlock, ResidualBlock, add_upsampled
from hairstyle.imaging.masks import compute_distance
from hairstyle.parsing.labels import BROWS, EARS, EYES, LIPS, Label

RESOLUTION = 96  # Pixels per crop unit.
STRIDE = 16
WIDTHS = (32, 48, 80, 128)  # At strides 2 to 16.
INPUT_CHANNELS = 16
EYE_ROW = 0.47  # In crop units.


class Part(IntEnum):
    """The network reads the parts up to FEATURE, and predicts those before it."""

    BACKGROUND = 0
    CLOTH = 1
    NECK = 2
    FACE = 3
    EAR = 4
    FEATURE = 5
    HAIR = 6
    OTHER = 7


PREDICTED_LABELS = np.array([Label.BACKGROUND, Label.CLOTH, Label.NECK, Label.SKIN, Label.LEFT_EAR], np.uint8)
LABEL_PARTS = np.full(256, Part.OTHER, np.uint8)
LABEL_PARTS[PREDICTED_LABELS] = range(len(PREDICTED_LABELS))
for _labels, _part in (
    ((Label.NOSE, Label.GLASSES, *EYES, *BROWS, *LIPS), Part.FEATURE),
    ((Label.HAIR, Label.HAT), Part.HAIR),
    ((Label.NECKLACE,), Part.NECK),
    (EARS, Part.EAR),
):
    LABEL_PARTS[list(_labels)] = _part


def build_inputs(
    image: np.ndarray,
    parts: np.ndarray,
    hole: np.ndarray,
    valid: np.ndarray,
    old_hair: np.ndarray,
    new_hair: np.ndarray,
    jaw: np.ndarray,
    positions: np.ndarray,
) -> np.ndarray:
    """(H, W, INPUT_CHANNELS) float32.

    `image` is sRGB in 0..1 and `parts` holds Part ids; both are read only where `valid` and not `hole`.
    `jaw` is the convex hull of the face below the eyes. `positions` are complex, in crop units.
    """
    known = valid & ~hole
    return np.dstack(
        [
            (4 * image - 2) * known[..., None],
            (parts[..., None] == np.arange(Part.HAIR)) & known[..., None],
            hole & valid,
            known,
            np.exp(-compute_distance(old_hair) / (0.05 * RESOLUTION)),
            new_hair & valid,
            (2 * positions.real - 1).clip(-2, 2),
            (2 * positions.imag - 1).clip(-2, 3),
            ((compute_distance(jaw) - compute_distance(~jaw)) / (0.06 * RESOLUTION)).clip(-1, 3) - 1,
        ]
    ).astype(np.float32)


class AmodalNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(INPUT_CHANNELS, WIDTHS[0], 4, stride=2, padding=1)
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(fine, coarse, 3, 2, 1), ResidualBlock(coarse))
            for fine, coarse in pairwise(WIDTHS)
        )
        width = WIDTHS[-1]
        self.middle = nn.Sequential(AttentionBlock(width), ResidualBlock(width), AttentionBlock(width))
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(WIDTHS))
        self.decoder = nn.ModuleList(ResidualBlock(width) for width in WIDTHS[:-1])
        self.to_logits = nn.Conv2d(WIDTHS[0], len(PREDICTED_LABELS), 3, padding=1)
        for parameter in self.to_logits.parameters():
            nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor) -> Tensor:
        """(N, INPUT_CHANNELS, H, W) to a logit for each of PREDICTED_LABELS. STRIDE divides H and W."""
        skips = [self.stem(inputs)]
        for block in self.down:
            skips.append(block(skips[-1]))
        x = self.middle(skips.pop())
        for level in reversed(range(len(skips))):
            x = self.decoder[level](add_upsampled(skips[level], self.up[level](x)))
        return F.interpolate(self.to_logits(x), scale_factor=2, mode="bilinear")

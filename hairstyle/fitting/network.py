"""A small U-Net that predicts how a reference's hair lies on a head of another shape and pose.

Points are complex numbers in the face's crop units. The network works on a fixed canvas around that crop.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hairstyle.parsing.labels import EARS, FACE, Label
from hairstyle.parsing.landmark_indices import (
    JAW_POINTS,
    LEFT_EAR_POINTS,
    NASION_POINT,
    NOSE_TIP_POINT,
    RIGHT_EAR_POINTS,
)

CANVAS_CORNER, CANVAS_SIDE, CANVAS_RESOLUTION = -0.5 - 0.375j, 2, 96
CANVAS_BOX = (-16, -12, 48, 52)  # The same square, in a View's cells.
# The reference's maps hold the probability of each group, then the mask of its photo.
CLASS_GROUPS = ((Label.HAIR, Label.HAT), FACE, EARS, (Label.NECK, Label.NECKLACE, Label.CLOTH))
WIDTHS = (24, 40, 64, 96)  # At strides 2 to 16.


class FitOutputs(NamedTuple):
    flow: Tensor  # (N, H, W) complex: each pixel's source on the reference's canvas, minus its own position.
    warped: Tensor  # (N, 5, H, W): the reference's maps under that flow.
    hair_logits: Tensor  # (N, 1, H, W): the hair on this head, with the parts that the reference hides.


def get_canvas_positions(resolution: int, device: torch.device) -> Tensor:
    steps = (torch.arange(resolution, device=device) + 0.5) * CANVAS_SIDE / resolution
    return CANVAS_CORNER + steps + 1j * steps[:, None]


def sample_canvas(maps: Tensor, positions: Tensor, padding: str = "border") -> Tensor:
    """(N, C, S, S) maps over the canvas, at (N, H, W) positions."""
    grid = torch.view_as_real(positions - CANVAS_CORNER) * (2 / CANVAS_SIDE) - 1
    return F.grid_sample(maps, grid, "bilinear", padding, align_corners=False)


def estimate_yaws(landmarks: Tensor) -> Tensor:
    """For (..., 68) landmarks: the nose's offset from midway between the ears, in half face widths."""
    left, right = (landmarks[..., x].real.mean(-1) for x in (LEFT_EAR_POINTS, RIGHT_EAR_POINTS))
    return (2 * landmarks[..., NASION_POINT:NOSE_TIP_POINT].real.mean(-1) - left - right) / (right - left)


def encode_landmarks(face: Tensor, reference: Tensor, resolution: int) -> Tensor:
    """(N, 11, H, W): heat maps of both (N, 68) landmark sets, their displacement and yaws, and x and y."""
    positions = get_canvas_positions(resolution, face.device)

    def splat(points: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
        """The separable factors, each (N, 68, resolution), of a Gaussian at each point."""
        offsets = (positions[:, 0].imag - points.imag[..., None], positions[0].real - points.real[..., None])
        rows, columns = ((-0.5 * (x / sigma).square()).exp() for x in offsets)
        return rows, columns

    channels = [
        (rows[:, group].mT @ columns[:, group]).clamp(max=1.5)
        for rows, columns in (splat(face, 0.035), splat(reference, 0.035))
        for group in (JAW_POINTS, slice(JAW_POINTS.stop, None))
    ]
    (rows, columns), shift = splat(face, 0.2), 10 * (reference - face)[..., None]
    channels += [rows.mT @ (x * columns) / (rows.mT @ columns + 0.05) for x in (shift.real, shift.imag)]
    yaws = estimate_yaws(face)[:, None, None], estimate_yaws(reference)[:, None, None]
    channels += [*yaws, 2 * (yaws[0] - yaws[1]), 2 * positions.real - 1, 2 * positions.imag - 1]
    return torch.stack(torch.broadcast_tensors(*channels), 1)


def _build_block(input_width: int, width: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(input_width, width, 3, stride, dilation, dilation)
    return nn.Sequential(convolution, nn.GroupNorm(8, width), nn.SiLU())


class FitNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = _build_block(4 * 5 + 11, WIDTHS[0])
        self.down = nn.ModuleList(
            nn.Sequential(_build_block(fine, coarse, 2), _build_block(coarse, coarse))
            for fine, coarse in pairwise(WIDTHS)
        )
        self.context = _build_block(WIDTHS[-1], WIDTHS[-1], dilation=2)
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(WIDTHS))
        self.up = nn.ModuleList(_build_block(width, width) for width in WIDTHS[1:-1])
        self.to_flow = nn.Conv2d(WIDTHS[1], 2, 3, padding=1, padding_mode="replicate")
        self.refine = nn.Sequential(_build_block(WIDTHS[0] + 4 * 5 + 4, 24), _build_block(24, 24, dilation=2))
        self.to_hair = nn.Conv2d(24, 4, 3, padding=1)
        for parameter in (*self.to_flow.parameters(), *self.to_hair.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, maps: Tensor, face: Tensor, reference: Tensor) -> FitOutputs:
        """`maps` (N, 5, H, W) and the landmarks `reference` are already aligned to `face` by a similarity."""
        landmarks = encode_landmarks(face, reference, CANVAS_RESOLUTION // 2)
        x = torch.cat([F.pixel_unshuffle(2 * maps - 1, 2), landmarks], 1)
        skips = [x := self.stem(x.contiguous(memory_format=torch.channels_last))]
        for block in self.down:
            skips.append(x := block(x))
        x = x + self.context(x)
        for level in (2, 1):
            x = F.interpolate(self.narrow[level](x), scale_factor=2, mode="bilinear")
            x = self.up[level - 1](x + skips[level])
        flow = F.interpolate(0.1 * self.to_flow(x), scale_factor=4, mode="bilinear")
        flow = torch.complex(*flow.unbind(1))
        warped = sample_canvas(maps, get_canvas_positions(CANVAS_RESOLUTION, maps.device) + flow)
        x = F.interpolate(self.narrow[0](x), scale_factor=2, mode="bilinear")
        x = torch.cat([x, F.pixel_unshuffle(2 * warped.detach() - 1, 2), landmarks[:, [0, 1, 6, 8]]], 1)
        logits = F.pixel_shuffle(self.to_hair(self.refine(x)), 2) + 6 * warped[:, :1].detach() - 3
        return FitOutputs(flow, warped, logits)

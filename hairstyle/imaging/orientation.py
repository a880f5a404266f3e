"""MichiGAN's differentiable orientation layer (equations 2 to 4), which both backends use.

A strand's angle t is 0 when horizontal and increases anticlockwise as displayed. A *field* is (N, 2, H, W):
(sin 2t, cos 2t), which has no jump between 0 and 180 degrees.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.imaging.conversion import to_array, to_tensor

ANGLE_COUNT = 32


@dataclass(frozen=True, eq=False)
class FilterBank:
    filters: Tensor  # (ANGLE_COUNT, 1, side, side); filter k responds to strands at k * pi / ANGLE_COUNT
    smoothing: float  # The Gaussian sigma for the raw orientation, in pixels.
    grey_weights: tuple[float, float, float] = (0.299, 0.587, 0.114)
    ridges_only: bool = False  # Dark lines give no response.
    steps_per_pi: int = ANGLE_COUNT  # Filter k is decoded as the angle k * pi / steps_per_pi.


def _compute_rotated_coordinates(radius: int) -> tuple[Tensor, Tensor]:
    """Kernel coordinates across and along a strand at each angle, both (ANGLE_COUNT, 1, side, side)."""
    angles = torch.arange(ANGLE_COUNT).view(-1, 1, 1, 1) * math.pi / ANGLE_COUNT
    columns = torch.arange(-radius, radius + 1.0)
    rows = columns[:, None]
    return rows * angles.cos() + columns * angles.sin(), columns * angles.cos() - rows * angles.sin()


def build_gabor_bank(wavelength: float = 4) -> FilterBank:
    """The paper's zero-mean Gabor filters. The default `wavelength`, in pixels, suits a crop of 256 px."""
    across, along = _compute_rotated_coordinates(round(1.25 * wavelength))
    window = torch.exp(-((across / 0.4) ** 2 + (along / 0.6) ** 2) / (2 * wavelength**2))
    wave = torch.cos(2 * math.pi * across / wavelength)
    total = window.sum((2, 3), keepdim=True)
    return FilterBank(
        window * (wave - (window * wave).sum((2, 3), keepdim=True) / total) / total, wavelength / 2
    )


def build_released_bank() -> FilterBank:
    """The difference-of-Gaussians filters, grey weights and divisor of 31 of the authors' 512 px models."""
    across, along = _compute_rotated_coordinates(8)
    filters = 2 * torch.exp(-(across**2 + along**2 / 4) / 2) - torch.exp(-(across**2 + along**2) / 8)
    return FilterBank(filters, 4, (0.299, 0.587, 0.144), ridges_only=True, steps_per_pi=ANGLE_COUNT - 1)


def convert_angles_to_field(angles: Tensor) -> Tensor:
    """(N, 1, H, W) radians to a field."""
    return torch.cat([(2 * angles).sin(), (2 * angles).cos()], 1)


def convert_field_to_angles(field: Tensor) -> Tensor:
    """A field of any magnitude to (N, 1, H, W) radians in 0..pi."""
    return (torch.atan2(field[:, :1], field[:, 1:]) / 2).remainder(math.pi)


def normalise_field(field: Tensor, epsilon: float = 1e-12) -> Tensor:
    return field * (field.square().sum(1, keepdim=True) + epsilon**2).rsqrt()


def smooth_field(x: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of (N, C, H, W), reflected at the edges."""
    radius, channels = min(round(4 * sigma), min(x.shape[2:]) - 1), x.shape[1]
    taps = (
        (-0.5 * (torch.arange(-radius, radius + 1).to(x) / sigma) ** 2).softmax(0).repeat(channels, 1, 1, 1)
    )
    x = F.conv2d(F.pad(x, [radius] * 4, "reflect"), taps, groups=channels)
    return F.conv2d(x, taps.mT, groups=channels)


def compute_responses(images: Tensor, bank: FilterBank) -> Tensor:
    """(N, 3, H, W) images to non-negative (N, H, W, ANGLE_COUNT) filter responses."""
    with torch.autocast(images.device.type, enabled=False):
        # Permuting makes both channels-last, which PyTorch cannot infer for a single channel.
        grey = (
            images.float().permute(0, 2, 3, 1)
            @ torch.tensor(bank.grey_weights, device=images.device)[:, None]
        )
        filters = bank.filters.to(grey)[:, 0, :, :, None].permute(0, 3, 1, 2)
        responses = F.conv2d(grey.permute(0, 3, 1, 2), filters, padding=filters.shape[-1] // 2).permute(
            0, 2, 3, 1
        )
    return responses.relu() if bank.ridges_only else responses.abs()


def estimate_raw_orientation(responses: Tensor, bank: FilterBank) -> tuple[Tensor, Tensor]:
    """The field of the strongest filter at each pixel, and its (N, 1, H, W) response, the confidence."""
    directions = convert_angles_to_field(
        torch.arange(ANGLE_COUNT).to(responses)[:, None] * math.pi / bank.steps_per_pi
    )
    confidence, strongest = responses.max(-1)
    field = directions[strongest]
    if responses.requires_grad:  # A straight-through estimator, since argmax has no gradient.
        weights = (responses / (confidence.detach()[..., None] + 1e-3)) ** 2
        with torch.autocast(responses.device.type, enabled=False):
            soft = weights @ directions / (weights.sum(-1, keepdim=True) + 1e-2)
        field = field + soft - soft.detach()
    return field.permute(0, 3, 1, 2), confidence[:, None]


def estimate_orientation(images: Tensor, mask: Tensor, bank: FilterBank) -> Tensor:
    """The unit field inside an (N, 1, H, W) `mask`: the confidence-weighted blur of the raw field."""
    field, confidence = estimate_raw_orientation(compute_responses(images, bank), bank)
    return normalise_field(smooth_field(field * confidence * mask, bank.smoothing)) * mask


def compute_structural_loss(responses: Tensor, target: Tensor, mask: Tensor, bank: FilterBank) -> Tensor:
    """Equation 10: the confidence-weighted L1 distance to the field `target`, inside `mask`.

    The confidence is detached, so blurring the image does not lower the loss.
    """
    field, confidence = estimate_raw_orientation(responses, bank)
    weight = confidence.detach() * mask
    return ((field - target).abs() * weight).sum() / (2 * weight.sum() + 1e-6)


def convolve_along_field(noise: Tensor, field: Tensor, pass_count: int) -> Tensor:
    """Line integral convolution of (N, C, H, W) noise: unit-variance streaks, 2**pass_count px long."""
    angles, (rows, columns) = convert_field_to_angles(field)[:, 0], noise.shape[2:]
    step = torch.stack([angles.cos() * 2 / columns, -angles.sin() * 2 / rows], -1)
    grid = F.affine_grid(torch.eye(2, 3).to(noise).expand(len(noise), 2, 3), list(noise.shape), False)
    for distance in (2.0 ** (index - 1) for index in range(pass_count)):
        ahead, behind = (
            F.grid_sample(
                noise, grid + sign * distance * step, padding_mode="reflection", align_corners=False
            )
            for sign in (1, -1)
        )
        noise = ahead + behind
    noise = noise - noise.mean((2, 3), keepdim=True)
    return noise / (noise.std((2, 3), keepdim=True) + 1e-8)


def measure_orientation(image: np.ndarray, hair: np.ndarray) -> np.ndarray:
    """The (H, W, 2) field of an (H, W, 3) image, inside the (H, W) mask `hair`."""
    return to_array(estimate_orientation(to_tensor(image), to_tensor(hair), build_gabor_bank()))

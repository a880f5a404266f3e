"""MobileStyleGAN (Belousov, 2021): StyleGAN2 distilled into separable convolutions and wavelets.

Gains and demodulation are folded into the weights. Internally, features are (N, H, W, C).
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hairstyle.core.devices import get_compute_dtype
from hairstyle.generators.protocol import LATENT_DIM, Generator
from stylegan2_ops import fused_leaky_relu

CHANNELS = (512, 512, 512, 512, 512, 256, 128, 64)  # At 4 to 512 px.
LARGE_FEATURE_SIZE = 128  # From this size, saving a convolution's input dominates memory use.


def inverse_haar(x: Tensor) -> Tensor:
    """(N, H, W, 4C) as the bands ll, lh, hl, hh to (N, 2H, 2W, C), without the factor of a half."""
    batch_size, height, width, _ = x.shape
    ll, lh, hl, hh = x.chunk(4, -1)
    top, bottom, top_detail, bottom_detail = ll + lh, ll - lh, hl + hh, hl - hh
    pixels = [top + top_detail, top - top_detail, bottom + bottom_detail, bottom - bottom_detail]
    cells = torch.cat(pixels, -1).view(batch_size, height, width, 2, -1)
    return cells.transpose(2, 3).reshape(batch_size, 2 * height, 2 * width, -1)


class FullPrecisionLinear(nn.Linear):
    """For a single vector, converting the weights to half precision costs more than it saves."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x.to(self.weight.dtype))


class Modulation(FullPrecisionLinear):
    def __init__(self, channels: int) -> None:
        super().__init__(LATENT_DIM, channels)

    def scale(self, x: Tensor, w: Tensor) -> Tensor:
        dtype = get_compute_dtype(w)
        return x.to(dtype) * self(w).to(dtype)[:, None, None]


class FrozenDepthwise(torch.autograd.Function):
    """PyTorch's convolution saves its input for the weight gradient, even when the weight is frozen."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.weight = weight.to(x.dtype)
        return F.conv2d(x, ctx.weight, padding=1, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return F.conv2d(gradient, ctx.weight.flip(2, 3), padding=1, groups=len(ctx.weight)), None


class Layer(nn.Module):
    """Style, a depthwise 3x3 and a pointwise convolution, noise, bias and activation."""

    def __init__(self, in_channels: int, out_channels: int, size: int) -> None:
        super().__init__()
        self.style = Modulation(in_channels)
        self.spatial = nn.Conv2d(in_channels, in_channels, 3, padding=1, groups=in_channels, bias=False)
        self.pointwise = nn.Linear(in_channels, out_channels, bias=False)
        self.noise = nn.Buffer(torch.zeros(1, 1, size, size))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        x, weight = self.style.scale(x, w).permute(0, 3, 1, 2), self.spatial.weight
        skips_saving_input = x.shape[-1] >= LARGE_FEATURE_SIZE and not weight.requires_grad
        x = FrozenDepthwise.apply(x, weight) if skips_saving_input else self.spatial(x)
        x = self.pointwise(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return fused_leaky_relu(x, self.bias, scale=1, noise=self.noise).permute(0, 2, 3, 1)


class SynthesisBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, size: int) -> None:
        super().__init__()
        self.up = Modulation(in_channels)
        self.first = Layer(in_channels // 4, out_channels, size)
        self.second = Layer(out_channels, out_channels, size)

    def forward(self, x: Tensor, first_w: Tensor, second_w: Tensor) -> Tensor:
        return self.second(self.first(inverse_haar(self.up.scale(x, first_w)), first_w), second_w)


class MobileStyleGAN(Generator):
    """W+ has 16 rows: the stem, two for each block, and the image."""

    rows, resolution = 16, 1024

    def __init__(self) -> None:
        super().__init__()
        self.mapping = nn.ModuleList(nn.Linear(LATENT_DIM, LATENT_DIM) for _ in range(8))
        # The stem convolves a styled constant, which is linear in w.
        self.stem = FullPrecisionLinear(LATENT_DIM, 4 * 4 * CHANNELS[0])
        self.blocks = nn.ModuleList(SynthesisBlock(CHANNELS[i], CHANNELS[i + 1], 8 << i) for i in range(7))
        self.image_style, self.image = Modulation(CHANNELS[-1]), nn.Linear(CHANNELS[-1], 12)

    def map(self, z: Tensor) -> Tensor:
        x = F.rms_norm(z, [LATENT_DIM], eps=1e-8)
        for layer in self.mapping:
            x = math.sqrt(2) * F.leaky_relu(layer(x), 0.2)
        return x

    def channels(self, size: int) -> int:
        return CHANNELS[int(math.log2(size)) - 2]

    def features(self, w_plus: Tensor, size: int, start: Tensor | None = None) -> Tensor:
        if start is None:
            x = F.leaky_relu(self.stem(w_plus[:, 0]), 0.2).unflatten(1, (4, 4, -1))
        else:
            x = start.permute(0, 2, 3, 1)
        while x.shape[1] < size:
            row = self.rows_before(x.shape[1])
            x = self.blocks[row // 2](x, w_plus[:, row], w_plus[:, row + 1])
        return x.permute(0, 3, 1, 2)

    def render(self, w_plus: Tensor, start: Tensor | None) -> Tensor:
        x = self.features(w_plus, self.resolution // 2, start).permute(0, 2, 3, 1)
        bands = self.image(self.image_style.scale(x, w_plus[:, -1]))
        return inverse_haar(bands.float()).permute(0, 3, 1, 2)

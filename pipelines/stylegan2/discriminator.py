"""StyleGAN2's residual discriminator, and the differentiable augmentation of its inputs."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hairstyle.generators.stylegan2 import EqualisedLinear, create_blur_kernel
from stylegan2_ops import fused_leaky_relu, upfirdn2d


class EqualisedConvolution(nn.Module):
    """A convolution with an equalised learning rate. `downsample` adds a blur and a stride of 2."""

    def __init__(
        self,
        input_width: int,
        output_width: int,
        kernel_size: int,
        downsample: bool = False,
        activate: bool = True,
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(output_width, input_width, kernel_size, kernel_size))
        self.bias = nn.Parameter(torch.zeros(output_width)) if activate else None
        self.blur = nn.Buffer(create_blur_kernel()) if downsample else None

    def forward(self, x: Tensor) -> Tensor:
        weight, padding = self.weight / math.sqrt(self.weight[0].numel()), self.weight.shape[-1] // 2
        if self.blur is None:
            x = F.conv2d(x, weight, padding=padding)
        else:
            x = F.conv2d(upfirdn2d(x, self.blur, pad=(padding + 1, padding + 1)), weight, stride=2)
        return x if self.bias is None else fused_leaky_relu(x, self.bias)


class DownsamplingBlock(nn.Module):
    def __init__(self, input_width: int, output_width: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            EqualisedConvolution(input_width, input_width, 3),
            EqualisedConvolution(input_width, output_width, 3, downsample=True),
        )
        self.skip = EqualisedConvolution(input_width, output_width, 1, downsample=True, activate=False)

    def forward(self, x: Tensor) -> Tensor:
        return (self.main(x) + self.skip(x)) / math.sqrt(2)


class ResidualDiscriminator(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        blocks = (
            DownsamplingBlock(widths[level], widths[level - 1]) for level in range(len(widths) - 1, 0, -1)
        )
        self.blocks = nn.Sequential(EqualisedConvolution(3, widths[-1], 1), *blocks)
        self.last = EqualisedConvolution(widths[0] + 1, widths[0], 3)
        self.hidden, self.score = EqualisedLinear(16 * widths[0], widths[0]), EqualisedLinear(widths[0], 1)

    def forward(self, images: Tensor) -> Tensor:
        """(N, 3, S, S) in -1..1 to logits (N,)."""
        x = self.blocks(images.contiguous(memory_format=torch.channels_last)).float()
        # The minibatch standard deviation, over groups of up to four, exposes mode collapse.
        group_size = math.gcd(len(x), 4)
        deviation = (x.unflatten(0, (group_size, -1)).var(0, correction=0) + 1e-8).sqrt().mean((1, 2, 3))
        x = self.last(torch.cat([x, deviation.repeat(group_size).view(-1, 1, 1, 1).expand(-1, 1, 4, 4)], 1))
        return self.score(fused_leaky_relu(self.hidden(x.flatten(1))))[:, 0]


def augment_images(images: Tensor, probability: float) -> Tensor:
    """Colour jitter, translation and cut-out of (N, 3, S, S) images, each with `probability`.

    It is twice differentiable, as the R1 penalty requires.
    """
    count, _, size, _ = images.shape

    def sample_amount() -> Tensor:
        """(N, 1, 1, 1): uniform in -1..1 with `probability`, and otherwise 0."""
        amount, uniform = torch.rand(2, count, 1, 1, 1, device=images.device)
        return (2 * amount - 1) * (uniform < probability)

    x = images + 0.4 * sample_amount()
    x = x + (x - x.mean(1, keepdim=True)) * sample_amount()
    x = x + (x - x.mean((1, 2, 3), keepdim=True)) * 0.5 * sample_amount()
    indices = torch.arange(size, device=images.device)
    for axis, positions in ((2, indices[:, None]), (3, indices)):
        sources = positions + (sample_amount() * size / 8).round().long()
        x = x.gather(axis, sources.clamp(0, size - 1).expand_as(x)) * ((sources >= 0) & (sources < size))
    row, column = size * torch.rand(2, count, 1, 1, 1, device=images.device)
    is_cut_out = (
        ((indices[:, None] - row).abs() < size / 4)
        & ((indices - column).abs() < size / 4)
        & (sample_amount() != 0)
    )
    return x * ~is_cut_out

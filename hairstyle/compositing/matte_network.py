"""The matting network. It predicts a local linear model of the matte, which applies at any resolution."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.resnet import BasicBlock

INPUT_RESOLUTION = 512  # Pixels per crop unit. The coefficients have half of it.
STRIDE = 16  # The input's sides must be multiples of this.
WIDTHS = (24, 48, 64, 96)  # At strides 2, 4, 8 and 16.
# The channels of the coefficients: opacity, its slope in RGB, a colour shift, and a gain of the detail.
COEFFICIENT_SIZES = (1, 3, 3, 1)


def _resize(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, like.shape[2:], mode="bilinear")


def _build_convolution(input_width: int, output_width: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(input_width, output_width, 3, stride, 1, bias=False),
        nn.BatchNorm2d(output_width),
        nn.ReLU(inplace=True),
    )


def _compute_local_mean(image: Tensor, weight: Tensor) -> Tensor:
    """The weighted mean of nearby pixels, by normalised convolution at three scales; finer ones dominate."""
    level = torch.cat([image * weight, weight], 1)
    levels = [level := F.avg_pool2d(level, 2)]
    levels += [level := F.avg_pool2d(level, 2), F.avg_pool2d(level, 2)]
    total = F.avg_pool2d(levels[2], 5, 1, 2)
    for level in levels[::-1]:
        total = F.avg_pool2d(level, 3, 1, 1) + 0.1 * _resize(total, level)
    total = _resize(total, image)
    return (total[:, :3] + 1e-6 * image) / (total[:, 3:] + 1e-6)


def apply_coefficients(coefficients: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
    """The hair's (N, 3, H, W) colour and (N, 1, H, W) opacity, unclamped, at the size of `image`.

    Both are linear in the detail of `image` that is finer than the (N, 8, h, w) `coefficients`.
    """
    detail = image - _resize(F.interpolate(image, coefficients.shape[2:], mode="area"), image)
    opacity, slope, shift, gain = _resize(coefficients, image).split(COEFFICIENT_SIZES, 1)
    return image + shift + gain * detail, opacity + (slope * detail).sum(1, keepdim=True)


class Trunk(nn.Module):
    """ResNet-18's stem and first block, under torchvision's parameter names."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(BasicBlock(64, 64))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        stem = self.bn1(self.conv1((image - 0.45) / 0.225)).relu_()
        return stem, self.layer1(F.max_pool2d(stem, 3, 2, 1))


class MatteNetwork(nn.Module):
    """A U-Net on the trunk's features and on each pixel's difference from the hair and background near it."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk()
        self.from_trunk = nn.ModuleList(
            nn.Sequential(nn.Conv2d(64, width, 1, bias=False), nn.BatchNorm2d(width)) for width in WIDTHS[:2]
        )
        self.encoder = nn.ModuleList(
            [
                _build_convolution(24, WIDTHS[0]),
                _build_convolution(WIDTHS[0], WIDTHS[1], 2),
                *(
                    nn.Sequential(_build_convolution(fine, coarse, 2), _build_convolution(coarse, coarse))
                    for fine, coarse in pairwise(WIDTHS[1:])
                ),
            ]
        )
        self.projections = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(WIDTHS))
        self.decoder = nn.ModuleList(_build_convolution(width, width) for width in WIDTHS[:-1])
        self.refinement = _build_convolution(WIDTHS[0], WIDTHS[0])
        self.to_outputs = nn.Conv2d(WIDTHS[0], 12, 1)

    def forward(self, image: Tensor, probabilities: Tensor) -> Tensor:
        """The (N, 8, H/2, W/2) coefficients for `apply_coefficients`.

        `image` is (N, 3, H, W) sRGB in 0..1, and `probabilities` is the parser's (N, 1, H/2, W/2) hair.
        """
        small, prior = F.avg_pool2d(image, 2), F.avg_pool2d(probabilities, 7, 1, 3, count_include_pad=False)
        hair, background = (_compute_local_mean(small, x**6) for x in (prior, 1 - prior))
        contrast = hair - background
        colour_line = contrast / (contrast.square().sum(1, keepdim=True) + 0.01)
        projection = ((small - (hair + background) / 2) * colour_line).sum(1, keepdim=True).clamp(-1, 1)
        detail = F.pixel_unshuffle(image - _resize(small, image), 2)
        # The square root keeps faint strands in range beside strong edges.
        detail = 5 * detail * (detail.abs() + 0.01).rsqrt()
        differences = [4 * (small - x) for x in (hair, background, 0.45)]
        x = torch.cat([detail, *differences, 3 * projection, 3 * probabilities - 1.5, 3 * prior - 1.5], 1)
        x = x.contiguous(memory_format=torch.channels_last)

        features, skips = self.trunk(image), []
        for index, block in enumerate(self.encoder):
            x = block(x)
            if index < len(features):
                x = x + self.from_trunk[index](features[index])
            skips.append(x)
        for index in reversed(range(len(self.decoder))):
            x = self.decoder[index](skips[index] + _resize(self.projections[index](x), skips[index]))
        outputs = self.to_outputs(x + self.refinement(x)).contiguous()

        logit, slope, line_gain, shift, to_hair, unmixing, gain, projection_gain = outputs.split(
            (1, 3, 1, 3, 1, 1, 1, 1), 1
        )
        opacity = (2 * logit + 4 * prior - 2 + 2 * projection_gain * projection).sigmoid()
        # The slope vanishes where the opacity is 0 or 1, so that texture there stays out of the matte.
        slope = (2 * slope + (1 + line_gain) * colour_line) * 2 * (opacity * (1 - opacity) + 1e-6).sqrt()
        transparency = 1 - opacity.detach()
        shift = 0.05 * shift + (transparency + 0.5 * to_hair) * (hair - small)
        shift = shift + 0.3 * unmixing * (small - background)
        return torch.cat([opacity, slope, shift, 0.5 * gain - transparency], 1)

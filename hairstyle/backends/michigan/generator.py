"""MichiGAN's generator: a SPADE backbone with its appearance and background modules."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hairstyle.core.devices import get_compute_dtype
from hairstyle.imaging.orientation import convolve_along_field

STRIDE = 64  # Image dimensions are multiples of this.


@dataclass(frozen=True)
class GeneratorConfig:
    """The defaults are the authors' release."""

    size: int = 512  # The training resolution.
    width: int = 64
    hidden: int = 128  # SPADE's hidden channel count.
    # For short training in tiny batches: no normalisation, whose statistics would be noise; smooth
    # resizing; pointwise modulation; and noise filtered along the orientation field as two more conditions.
    slim: bool = False
    partial: bool = True  # False is the paper's ablation NCGA: plain convolutions and pooling.
    guided: bool = True  # False is its ablation FB: background features are blended in everywhere.

    def downsample(self, x: Tensor, target: Tensor) -> Tensor:
        step = x.shape[-1] // target.shape[-1]
        return F.avg_pool2d(x, step) if self.slim and step > 1 else x[..., ::step, ::step]


class Spade(nn.Module):
    def __init__(self, channels: int, design: GeneratorConfig) -> None:
        super().__init__()
        self.norm = nn.Identity() if design.slim else nn.BatchNorm2d(channels, affine=False)
        self.shared = nn.Conv2d(6 if design.slim else 4, design.hidden, 3, padding=1)
        self.gamma, self.beta = (
            nn.Conv2d(design.hidden, channels, 1 if design.slim else 3, padding="same") for _ in range(2)
        )

    def forward(self, x: Tensor, conditions: Tensor) -> Tensor:
        hidden = self.shared(conditions).relu_()
        return self.beta(hidden).add_(self.norm(x) * self.gamma(hidden).add_(1))


class SpadeBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, design: GeneratorConfig) -> None:
        super().__init__()
        self.norm_0 = Spade(in_channels, design)
        self.conv_0 = nn.Conv2d(in_channels, out_channels, 3, padding=1)
        self.norm_1 = Spade(out_channels, design)
        self.conv_1 = nn.Conv2d(out_channels, out_channels, 3, padding=1)
        self.norm_s = Spade(in_channels, design) if in_channels != out_channels and not design.slim else None
        self.conv_s = (
            nn.Conv2d(in_channels, out_channels, 1, bias=False)
            if in_channels != out_channels
            else nn.Identity()
        )

    def forward(self, x: Tensor, conditions: Tensor) -> Tensor:
        shortcut = self.conv_s(self.norm_s(x, conditions) if self.norm_s else x)
        x = self.conv_0(F.leaky_relu_(self.norm_0(x, conditions), 0.2))
        return self.conv_1(F.leaky_relu_(self.norm_1(x, conditions), 0.2)).add_(shortcut)


class Appearance(nn.Module):
    """Partial convolutions and instance pooling (equation 6)."""

    def __init__(self, design: GeneratorConfig) -> None:
        super().__init__()
        self.design = design
        widths = pairwise([3, *(design.width << level for level in range(5))])
        self.layers = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels, 3, 2, 1) for in_channels, out_channels in widths
        )

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        """(N, 16 * width, 1, 1)."""
        if not self.design.partial:
            mask = torch.ones_like(mask)
        x, valid = image, mask
        for layer in self.layers:
            weight, bias = layer.parameters()
            valid_fraction = F.avg_pool2d(valid, 3, 2, 1)
            x = F.conv2d(x * valid, weight, None, 2, 1)
            valid = (valid_fraction > 0).to(mask)
            x = (x / valid_fraction.clamp(min=0.1) + bias[:, None, None]) * valid
            x = F.leaky_relu(x if self.design.slim else F.instance_norm(x), 0.2)
        mask = self.design.downsample(mask, x)
        return (x * mask).sum((2, 3), keepdim=True) / mask.sum((2, 3), keepdim=True).clamp(min=1e-3)


def dilate(mask: Tensor, radius: int) -> Tensor:
    """Dilate with a square element; a negative radius erodes."""
    if radius < 0:
        return 1 - dilate(1 - mask, -radius)
    side = 2 * radius + 1
    return F.max_pool2d(F.max_pool2d(mask, (side, 1), 1, (radius, 0)), (1, side), 1, (0, radius))


def sample_pyramid_noise(batch_size: int, size: int, rng: torch.Generator | None = None) -> Tensor:
    """Noise for a masked region: normal samples with mean 0.5, averaged over every scale down to 8 px."""
    level_sizes = [size >> level for level in range(size.bit_length() - 3)]
    levels = (0.5 + 0.25 * torch.randn(batch_size, 3, side, side, generator=rng) for side in level_sizes)
    return torch.stack([F.interpolate(x, (size, size), mode="bilinear") for x in levels]).mean(0)


def _expand_channels(mask: Tensor, target: Tensor) -> Tensor:
    """Broadcasting over a few channels-last channels is slower than this copy."""
    return mask.expand_as(target).contiguous(memory_format=torch.channels_last)


class MichiGAN(nn.Module):
    def __init__(self, design: GeneratorConfig) -> None:
        super().__init__()
        self.design, width = design, design.width
        self.appearance = Appearance(design)
        self.background = nn.ModuleList(
            [nn.Conv2d(3, width, 7, padding=3, padding_mode="reflect")]
            + [nn.Conv2d(width << i, 2 * width << i, 4, 2, 1, padding_mode="reflect") for i in range(3)]
        )
        widths = pairwise(width * factor for factor in (16, 16, 16, 16, 8, 4, 2, 1))
        self.blocks = nn.ModuleList(
            SpadeBlock(in_channels, out_channels, design) for in_channels, out_channels in widths
        )
        self.image = nn.Conv2d(width, 3, 3, padding=1)

    def forward(
        self,
        image: Tensor,
        hair: Tensor,
        field: Tensor,
        reference: Tensor,
        reference_hair: Tensor,
        noise: Tensor,
        margin: int = 2,
        border: int = 0,
    ) -> Tensor:
        """Render `image` with the mask `hair`, the orientation `field` and the reference's hair colours.

        Images are (N, 3, H, W) in -1..1 and masks (N, 1, H, W). The photo is masked for `margin` pixels
        around the hair. The authors' weights expect a `border` of 32 zeros.
        """
        design, dilated_hair, conditions = self.design, dilate(hair, margin), [1 - hair, hair, field]
        if design.slim:
            fine = noise[:, :1] - F.avg_pool2d(noise[:, :1], 5, 1, 2, count_include_pad=False)
            coarse = F.avg_pool2d(noise[:, 1:2], 3, 1, 1, count_include_pad=False)
            coarse = coarse - F.avg_pool2d(coarse, 9, 1, 4, count_include_pad=False)
            conditions.append(convolve_along_field(torch.cat([fine, coarse], 1), field, 5) * hair)
        image, hair, dilated_hair, reference, reference_hair, noise, stacked = (
            F.pad(x, [border] * 4).contiguous(memory_format=torch.channels_last)
            for x in (image, hair, dilated_hair, reference, reference_hair, noise, torch.cat(conditions, 1))
        )
        background_features = [torch.lerp(image, noise, dilated_hair)]
        for layer in self.background:
            background_features.append(layer(background_features[-1]).relu_())

        cells = hair[..., :: STRIDE // 2, :: STRIDE // 2]
        cells = F.avg_pool2d(torch.ones_like(cells) if design.slim else cells, 2)
        x = (self.appearance(reference, reference_hair) * cells).to(get_compute_dtype(image))
        x = x.contiguous(memory_format=torch.channels_last)
        hair, dilated_hair, stacked = (y.to(x.dtype) for y in (hair, dilated_hair, stacked))
        for index, block in enumerate(self.blocks):
            if index:  # Block artefacts from the first upsampling steps would reach the output.
                x = F.interpolate(
                    x, scale_factor=2, mode="bilinear" if design.slim and index < 5 else "nearest"
                )
            x = block(x, design.downsample(stacked, x))
            if index >= 3 and design.guided:
                x = (x * _expand_channels(design.downsample(dilated_hair, x), x)).add_(
                    background_features.pop() * _expand_channels(1 - design.downsample(hair, x), x)
                )
            elif index >= 3:
                x = (x + background_features.pop()) / 2
        result = self.image(F.leaky_relu(x, 0.2)).float().tanh()
        return result[..., border : result.shape[2] - border, border : result.shape[3] - border]

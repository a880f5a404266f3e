"""A U-Net that predicts the hair's matte, and the palette tone that each of its pixels takes."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WIDTHS = (32, 48, 64, 128, 160)  # At strides 2 to 32.
STRIDE, CONDITION_WIDTH = 32, 64
TONE_COUNT = 16
LEVEL_LIMIT = 4.0  # A level is a standard score of lightness; a tone curve spans this much to each side.
CURVE_LENGTH = 65
BLACK_LEVEL = 0.04  # Added before a logarithm, so that the noise in black hair stays bounded.


def compute_luma(image: Tensor) -> Tensor:
    """(N, 3, ...) sRGB to (N, 1, ...)."""
    return 0.3 * image[:, :1] + 0.59 * image[:, 1:2] + 0.11 * image[:, 2:3]


def compute_log(image: Tensor) -> Tensor:
    return (image + BLACK_LEVEL).log()


def resize_like(x: Tensor, other: Tensor) -> Tensor:
    return x if x.shape[2:] == other.shape[2:] else F.interpolate(x, other.shape[2:], mode="bilinear")


def compute_mean(x: Tensor, weight: Tensor) -> Tensor:
    """The weighted mean of (N, C, H, W), as (N, C, 1, 1)."""
    return (x * weight).sum((2, 3), keepdim=True) / (weight.sum((2, 3), keepdim=True) + 1e-6)


def compute_moments(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The weighted mean and standard deviation; the latter is at least 0.05."""
    mean = compute_mean(x, weight)
    return mean, (compute_mean((x - mean).square(), weight) + 0.05**2).sqrt()


def compute_local_mean(x: Tensor, weight: Tensor, cell_size: int) -> Tensor:
    """The weighted mean over 3x3 cells, which falls back to the global mean where `weight` is 0."""
    sums = F.avg_pool2d(F.avg_pool2d(torch.cat([x * weight, weight], 1), cell_size), 3, 1, 1)
    return resize_like((sums[:, :-1] + 0.01 * compute_mean(x, weight)) / (sums[:, -1:] + 0.01), x)


def _interpolate_rows(table: Tensor, position: Tensor) -> Tensor:
    """Linear interpolation of (N, 3, K) `table` at (N, 1, P) fractional indices."""
    index = position.detach().nan_to_num().long().clamp(0, table.shape[2] - 2)
    lower, upper = (table.gather(2, (index + step).expand(-1, 3, -1)) for step in (0, 1))
    return lower + (upper - lower) * (position - index)


def apply_tone_curve(tones: Tensor, levels: Tensor) -> Tensor:
    """Map (N, 1, H, W) standard normal `levels` to colours distributed as the (N, 3, TONE_COUNT) `tones`."""
    grid = torch.linspace(-LEVEL_LIMIT, LEVEL_LIMIT, CURVE_LENGTH, device=tones.device)
    ranks = (TONE_COUNT * torch.special.ndtr(grid) - 0.5).clamp(0, TONE_COUNT - 1)
    curve = _interpolate_rows(tones, ranks.expand(len(tones), 1, -1))
    # Beyond the outer tones, the curve approaches black and white without clipping.
    tail = (grid.abs() - 1.86).clamp(min=0)
    highlight = 1 - (1 - curve) * (-0.5 * tail * (curve.mean(1, keepdim=True) + 0.15)).exp()
    curve = torch.where(grid < 0, curve * (-0.7 * tail).exp(), highlight)
    position = (levels.flatten(2) / LEVEL_LIMIT + 1).clamp(0, 2) * ((CURVE_LENGTH - 1) / 2)
    return _interpolate_rows(curve, position).unflatten(2, levels.shape[2:])


class ModulatedBlock(nn.Module):
    """A residual block with feature-wise linear modulation (FiLM)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.modulation = nn.Linear(CONDITION_WIDTH, 2 * width)
        self.conv2.weight.data *= 0.3

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.modulation(condition)[..., None, None].chunk(2, 1)
        return x + self.conv2(F.silu(torch.addcmul(shift, self.conv1(F.silu(x)), 1 + scale)))


class DyeNetwork(nn.Module):
    """Predicts coefficients that are applied to the pixels, so the result keeps a larger image's detail."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Sequential(
            nn.Linear(16, CONDITION_WIDTH), nn.SiLU(), nn.Linear(CONDITION_WIDTH, CONDITION_WIDTH), nn.SiLU()
        )
        self.stem = nn.Conv2d(12, WIDTHS[0], 4, stride=2, padding=1)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(WIDTHS))
        self.encoder = nn.ModuleList(ModulatedBlock(width) for width in WIDTHS[1:])
        self.middle = ModulatedBlock(WIDTHS[-1])
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(WIDTHS))
        self.decoder = nn.ModuleList(ModulatedBlock(width) for width in WIDTHS[:-1])
        # Two maps for each of 2x2 pixels, then 10 smooth ones; `forward` names them.
        self.head = nn.Conv2d(WIDTHS[0], 18, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def predict_coefficients(self, x: Tensor, statistics: Tensor) -> Tensor:
        condition = self.embedding(statistics)
        x, skips = self.stem(x.contiguous(memory_format=torch.channels_last)), []
        for down, block in zip(self.down, self.encoder, strict=True):
            skips.append(x)
            x = block(down(x), condition)
        x = self.middle(x, condition)
        for level in (3, 2, 1, 0):
            coarse = F.interpolate(self.up[level](x), scale_factor=2, mode="nearest").to(x.dtype)
            x = self.decoder[level](skips[level] + coarse, condition)
        return self.head(x).float().contiguous()

    def forward(
        self,
        image: Tensor,
        mask: Tensor,
        tones: Tensor,
        full_image: Tensor | None = None,
        is_layer: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Return the dyed image, not clamped, and its matte, at the size of `full_image` if that is given.

        `image` (N, 3, H, W) and the coarse hair `mask` (N, 1, H, W) are in 0..1. H and W are multiples of
        STRIDE, and the FFHQ crop is 300 to 540 px wide. `tones` (N, 3, TONE_COUNT) is sRGB, darkest first.
        With `is_layer`, the image is hair without a background, so every pixel is dyed.
        """
        weight, log_luma = mask**4, compute_log(compute_luma(image))
        mean, deviation = compute_moments(log_luma, weight)
        hair_colour = compute_local_mean(image, weight, 16)

        def compute_levels(pixels: Tensor) -> Tensor:
            return 5 * ((compute_log(compute_luma(pixels)) - mean) / (5 * deviation)).tanh()

        levels = compute_levels(image)
        coarse_levels = F.avg_pool2d(levels, 2)
        channels = [
            4 * image - 2,
            1.5 * (compute_log(image) - compute_log(hair_colour)),
            levels,
            4 * (levels - resize_like(coarse_levels, image)),
            log_luma + 1.3,
            2 * mask - 1,
            *(2 * compute_local_mean(mask, torch.ones_like(mask), size) - 1 for size in (8, STRIDE)),
        ]
        colours = torch.cat([tones[..., ::5].flatten(1), compute_mean(image, weight).flatten(1)], 1)
        statistics = torch.cat([compute_log(colours) + 1.3, 3 * deviation.flatten(1) - 1.5], 1)
        with torch.autocast(image.device.type, torch.bfloat16, enabled=self.training and image.is_cuda):
            coefficients = self.predict_coefficients(torch.cat(channels, 1), statistics)

        if full_image is not None:
            image, levels = full_image, compute_levels(full_image)
        level_offset, logit = resize_like(F.pixel_shuffle(coefficients[:, :8], 2), image).split(1, 1)
        smooth = resize_like(torch.cat([coefficients[:, 8:], coarse_levels], 1), image)
        level_gain, detail_gain, matte_gain, purity, tint, residual, base = smooth.split(
            [1, 1, 1, 1, 3, 3, 1], 1
        )
        detail = levels - base
        levels = level_offset + 1.4 * level_gain.sigmoid() * base + (0.8 + detail_gain) * detail
        logit = 4 * (logit + matte_gain * detail) + 10 * resize_like(mask, image) - 5
        matte = logit.sigmoid()
        new_colour = apply_tone_curve(tones, levels)
        if is_layer:  # Without the tint, which would copy the reference's own changes of hue.
            return new_colour, torch.ones_like(matte)
        new_colour = new_colour * (1 + 0.2 * (tint - compute_luma(tint)).tanh())
        # A translucent pixel also shows the background, so the old colour there is the nearby hair's.
        old_colour = torch.lerp(resize_like(hair_colour, image), image, (logit + 4 * purity).sigmoid())
        return image + matte * (new_colour - old_colour + 0.5 * (1 - matte) * residual), matte

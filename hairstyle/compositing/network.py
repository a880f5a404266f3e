"""A U-Net that merges a hair layer into a photo and inpaints what the old hair covered."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hairstyle.core.blocks import AttentionBlock, ResidualBlock, add_upsampled, normalize_channels

WIDTHS = (48, 96, 160, 256, 384)  # At strides 2 to 32.
ENCODER_DEPTHS, DECODER_DEPTHS, ATTENTION_DEPTH = (0, 1, 2, 1), (1, 2, 2, 2), 5
STRIDE = 32
SUPPORT_RADIUS = 14  # In pixels: the network reads the layer up to this far from its hair.
OLD_HAIR_FALLOFF = 16  # In pixels.
BACKGROUND, SKIN, FEATURES, EAR, HAIR, HAT, NECK, CLOTH = CLASSES = range(8)


class Inputs(NamedTuple):
    """All (N, C, H, W) in 0..1, with H and W multiples of STRIDE and the FFHQ crop 310 to 540 px wide."""

    photo: Tensor  # sRGB; read only where `known` is 1.
    known: Tensor
    hole: Tensor  # Pixels to synthesise. Padding is neither known nor hole.
    old_hair: Tensor  # exp(-distance to the old hair / OLD_HAIR_FALLOFF), to locate its wisps and shadow.
    layer: Tensor  # sRGB of the new hair on its own background; read only where `support` is 1.
    support: Tensor  # Within SUPPORT_RADIUS of the layer's hair.
    layer_hair: Tensor  # The layer's coarse hair mask.
    occluded: Tensor  # Near the layer's hair, where the reference's face, body or border may hide more.
    missing_hair: Tensor  # Where hair is required, but the layer has none.


class Outputs(NamedTuple):
    image: Tensor  # (N, 3, H, W)
    matte: Tensor  # (N, 1, H, W): the new hair's alpha.
    layer_gain: Tensor  # (N, 3, H, W): the weight of the layer's finest detail in `image`.
    photo_gain: Tensor  # (N, 3, H, W): likewise for the photo.
    logits: Tensor  # (N, len(CLASSES), H / 4, W / 4): the parse of `image`.
    features: Tensor  # (N, WIDTHS[3], H / 16, W / 16), for the recipe's representation loss.


def fill_push_pull(image: Tensor, weight: Tensor) -> Tensor:
    """Keep (N, C, H, W) `image` where (N, 1, H, W) `weight` is 1, and interpolate it smoothly elsewhere."""
    pyramid = [torch.cat([image * weight, weight], 1)]
    while max(pyramid[-1].shape[2:]) > 1:
        pyramid.append(F.avg_pool2d(pyramid[-1], 2, ceil_mode=True))
    filled = pyramid[-1][:, :-1] / pyramid[-1][:, -1:].clamp(min=1e-6)
    for index in range(len(pyramid) - 2, -1, -1):
        total, coverage = pyramid[index][:, :-1], pyramid[index][:, -1:]
        coarse = F.interpolate(filled, total.shape[2:], mode="bilinear")
        confidence = (coverage * (2 if index else 1)).clamp(max=1)
        filled = torch.lerp(coarse, total / coverage.clamp(min=1e-6), confidence)
    return filled


def _build_levels(depths: tuple[int, ...]) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Sequential(*(ResidualBlock(width) for _ in range(depth)))
        for width, depth in zip(WIDTHS[:-1], depths, strict=True)
    )


class CompositorNetwork(nn.Module):
    """Predicts gains for the layer and the photo, an alpha between them, and a residual."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(24, WIDTHS[0], 4, stride=2, padding=1)
        self.encoder = _build_levels(ENCODER_DEPTHS)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(WIDTHS))
        self.middle = nn.Sequential(*(AttentionBlock(WIDTHS[-1]) for _ in range(ATTENTION_DEPTH)))
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(WIDTHS))
        self.decoder = _build_levels(DECODER_DEPTHS)
        self.to_logits = nn.Conv2d(WIDTHS[1], len(CLASSES), 1)
        # Log gains: the layer's (3), the photo's (3), the layer's sharpness, and one for alignment to 8.
        self.to_gains = nn.Conv2d(WIDTHS[2], 8, 1)
        # For 2x2 pixels: a residual (3), and logits of the layer's alpha, the photo's detail and the matte.
        self.to_pixels = nn.Conv2d(WIDTHS[0], 24, 3, padding=1)
        for parameter in (*self.to_gains.parameters(), *self.to_pixels.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, inputs: Inputs, noise: Tensor) -> Outputs:
        """`noise` is (N, 1, H, W), standard normal; it seeds the texture of the fill."""
        coarse = F.avg_pool2d(torch.cat([inputs.photo * inputs.known, inputs.known], 1), 4)
        fill = fill_push_pull(coarse[:, :3] / coarse[:, 3:].clamp(min=1e-3), coarse[:, 3:])
        fill, x = stack_inputs(inputs, fill, noise)
        x, skips = self.stem(x), []
        for blocks, down in zip(self.encoder, self.down, strict=True):
            skips.append(x := blocks(x))
            x = down(x)
        x = self.middle(x)
        for level in (3, 2, 1, 0):
            x = skips[level] = self.decoder[level](add_upsampled(skips[level], self.up[level](x)))
        gains = self.to_gains(normalize_channels(skips[2]))
        mixed = mix_outputs(inputs, fill, self.to_pixels(x), gains)
        return Outputs(*mixed, self.to_logits(skips[1]), skips[3])


def stack_inputs(inputs: Inputs, fill: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """`fill` at the inputs' size, and the stem's 24 channels."""
    fill = F.interpolate(fill, scale_factor=4, mode="bilinear")
    photo_detail = (inputs.photo - fill) * inputs.known
    channels = [
        4 * (fill + photo_detail) - 2,
        8 * photo_detail,
        (4 * inputs.layer - 2) * inputs.support,
        ((inputs.layer + 0.04).log() + 1.3) * inputs.support,  # Keeps the strands of dark hair visible.
        16 * (inputs.layer - _blur_box(inputs.layer)) * inputs.support,
        inputs.known,
        inputs.hole,
        inputs.old_hair,
        inputs.support,
        inputs.layer_hair,
        inputs.occluded,
        inputs.missing_hair,
        0.3 * noise * inputs.hole,
        inputs.known + inputs.hole,
    ]
    return fill, torch.cat(channels, 1).contiguous(memory_format=torch.channels_last)


def _blur_box(image: Tensor) -> Tensor:
    return F.avg_pool2d(image, 3, 1, 1, count_include_pad=False)


def mix_outputs(
    inputs: Inputs, fill: Tensor, pixels: Tensor, gains: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The first four fields of `Outputs`, from the heads' activations."""
    residual, alpha, detail, matte = F.pixel_shuffle(pixels.float(), 2).split([3, 1, 1, 1], 1)
    prior = 6 * inputs.layer_hair - 3
    alpha, detail = torch.sigmoid(alpha + prior) * inputs.support, torch.sigmoid(detail + 4) * inputs.known
    gains = (1.5 * (0.25 * gains[:, :7].float()).tanh()).exp()
    layer_gain, photo_gain, sharpness = F.interpolate(gains, scale_factor=8, mode="bilinear").split(3, 1)
    layer_gain, photo_gain = alpha * layer_gain, (1 - alpha) * photo_gain
    layer = torch.lerp(_blur_box(inputs.layer), inputs.layer, sharpness)
    image = layer_gain * layer + photo_gain * torch.lerp(fill, inputs.photo, detail) + 0.1 * residual
    return image, torch.sigmoid(matte + prior), layer_gain * sharpness, photo_gain * detail

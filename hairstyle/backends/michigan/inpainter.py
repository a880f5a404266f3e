"""Inpainting an orientation field: where the hair mask was extended, and around strokes (equation 13)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass(frozen=True)
class InpainterConfig:
    """The defaults are the authors' release."""

    strokes: bool = False
    size: int = 256  # Inputs are resized to this.
    width: int = 64
    blocks: int = 12


def to_colours(field: Tensor, mask: Tensor) -> Tensor:
    """Encode an (N, 2, H, W) field as the inpainters' (N, 3, H, W) RGB input, in 0..1."""
    sine, cosine = field.chunk(2, 1)
    return (127.5 * (torch.cat([cosine, sine, 0 * sine], 1) + 1) * mask).floor() / 255


def from_colours(colours: Tensor, mask: Tensor) -> Tensor:
    return (2 * colours[:, [1, 0]] - 1) * mask


def _create_reflect_conv(
    in_channels: int, out_channels: int, kernel_size: int, dilation: int = 1
) -> nn.Conv2d:
    padding = kernel_size // 2 * dilation
    return nn.Conv2d(in_channels, out_channels, kernel_size, 1, padding, dilation, padding_mode="reflect")


def _normalise_instances(x: Tensor) -> Tensor:
    return F.instance_norm(x).contiguous(memory_format=torch.channels_last)


class Inpainter(nn.Module):
    def __init__(self, design: InpainterConfig) -> None:
        super().__init__()
        self.design, width, bottleneck_width = design, design.width, 4 * design.width
        self.encoder = nn.ModuleList(
            [_create_reflect_conv(5 if design.strokes else 4, width, 7)]
            + [nn.Conv2d(width << level, 2 * width << level, 4, 2, 1) for level in range(2)]
        )
        self.dilated = nn.ModuleList(
            _create_reflect_conv(bottleneck_width, bottleneck_width, 3, 2) for _ in range(design.blocks)
        )
        self.plain = nn.ModuleList(
            _create_reflect_conv(bottleneck_width, bottleneck_width, 3) for _ in range(design.blocks)
        )
        self.query, self.key, self.value = (
            nn.Conv2d(bottleneck_width, out_channels, 1) for out_channels in (width, width, bottleneck_width)
        )
        self.decoder = nn.ModuleList(
            [
                nn.ConvTranspose2d(2 * bottleneck_width, 2 * width, 4, 2, 1),
                nn.ConvTranspose2d(2 * width, width, 4, 2, 1),
            ]
        )
        self.colours = _create_reflect_conv(width, 3, 7)

    def forward(self, x: Tensor) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
        for layer in self.encoder:
            x = F.leaky_relu(_normalise_instances(layer(x)), 0.2)
        for dilated, plain in zip(self.dilated, self.plain, strict=True):
            x = x + _normalise_instances(plain(_normalise_instances(dilated(x)).relu()))
        query, key, value = (
            projection(x).flatten(2).mT[:, None] for projection in (self.query, self.key, self.value)
        )
        attended = F.scaled_dot_product_attention(query, key, value, scale=1)[:, 0].mT.reshape(x.shape)
        x = torch.cat([x, attended], 1).contiguous(memory_format=torch.channels_last)
        for layer in self.decoder:
            x = _normalise_instances(layer(x)).relu()
        return (self.colours(x).float().tanh() + 1) / 2

    def predict(self, colours: Tensor, hole: Tensor, noise: Tensor, strokes: Tensor | None = None) -> Tensor:
        """The network's raw output. `strokes` is (N, 4, H, W): their colours and their mask."""
        masked, masks = torch.lerp(colours, noise, hole), [hole]
        if strokes is not None:
            masked, masks = masked + (strokes[:, :3] - noise) * strokes[:, 3:], [hole, strokes[:, 3:]]
        return self(F.interpolate(torch.cat([masked, *masks], 1), self.design.size))

    def fill(self, colours: Tensor, hole: Tensor, noise: Tensor, strokes: Tensor | None = None) -> Tensor:
        return torch.lerp(
            colours, F.interpolate(self.predict(colours, hole, noise, strokes), hole.shape[2:]), hole
        )

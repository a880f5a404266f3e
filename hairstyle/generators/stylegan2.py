"""StyleGAN2 (Karras et al., 2020) at any resolution and width.

Parameters are stored as in the published checkpoints: unit scale, with the gain applied on use.
"""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hairstyle.core.devices import get_compute_dtype
from hairstyle.generators.protocol import LATENT_DIM, Generator
from stylegan2_ops import fused_leaky_relu, upfirdn2d

CONFIG_F = (512, 512, 512, 512, 512, 256, 128, 64, 32)  # Channels at 4 to 1024 px.


def create_blur_kernel(gain: float = 1) -> Tensor:
    taps = torch.tensor([1.0, 3, 3, 1]) / 8
    return gain * taps.outer(taps)


class EqualisedLinear(nn.Module):
    """A linear layer with an equalised learning rate, multiplied by `pace`."""

    def __init__(self, in_channels: int, out_channels: int, bias: float = 0, pace: float = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(out_channels, in_channels) / pace)
        self.bias = nn.Parameter(torch.full((out_channels,), float(bias)))
        self.gain, self.pace = pace / math.sqrt(in_channels), pace

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # Cheap, and its error affects every pixel.
            return F.linear(x.to(self.weight.dtype) * self.gain, self.weight, self.bias * self.pace)


class StyledLayer(nn.Module):
    """A modulated 3x3 convolution, with noise, bias and activation."""

    def __init__(self, in_channels: int, out_channels: int, size: int, upsample: bool) -> None:
        super().__init__()
        self.style = EqualisedLinear(LATENT_DIM, in_channels, bias=1)
        self.weight = nn.Parameter(torch.randn(out_channels, in_channels, 3, 3))
        self.bias, self.noise_gain = nn.Parameter(torch.zeros(out_channels)), nn.Parameter(torch.zeros(1))
        self.noise = nn.Buffer(torch.randn(1, 1, size, size))
        self.blur = nn.Buffer(create_blur_kernel(4)) if upsample else None
        self._cached_filters: tuple[tuple[torch.dtype, int], Tensor, Tensor] | None = None
        self.register_load_state_dict_post_hook(StyledLayer._clear_cached_filters)

    def _clear_cached_filters(self, *_: object) -> None:
        self._cached_filters = None

    def train(self, mode: bool = True) -> Self:
        self._clear_cached_filters()
        return super().train(mode)

    def _get_filters(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Return the convolution's weight and each filter's squared norm.

        They are cached while the layer is frozen and in eval mode. After an in-place edit, call `eval()`.
        """
        key, is_frozen = (dtype, self.weight.data_ptr()), not (self.training or self.weight.requires_grad)
        if is_frozen and self._cached_filters and self._cached_filters[0] == key:
            return self._cached_filters[1:]
        weight = self.weight / math.sqrt(self.weight[0].numel())
        arranged = weight if self.blur is None else weight.transpose(0, 1)
        filters = arranged.to(dtype, memory_format=torch.channels_last), weight.square().sum((2, 3))
        is_cacheable = is_frozen and not torch.is_inference_mode_enabled()
        self._cached_filters = (key, *filters) if is_cacheable else None
        return filters

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        # Scaling the activations instead of the filters needs no weight gradient to reach w.
        style, (weight, energy) = self.style(w), self._get_filters(x.dtype)
        demodulation = ((style.square()[:, None] * energy).sum(-1) + 1e-8).rsqrt()
        x = x * style.to(x.dtype)[..., None, None]
        if self.blur is None:
            x = F.conv2d(x, weight, padding=1)
        else:
            x = upfirdn2d(F.conv_transpose2d(x, weight, stride=2), self.blur, pad=(1, 1))
        noise = torch.randn_like(self.noise.expand(len(x), -1, -1, -1)) if self.training else self.noise
        x = x * demodulation.to(x.dtype)[..., None, None]
        return fused_leaky_relu(x, self.bias, noise=noise * self.noise_gain)


class ToRGB(nn.Module):
    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.style = EqualisedLinear(LATENT_DIM, in_channels, bias=1)
        self.weight, self.bias = nn.Parameter(torch.randn(3, in_channels)), nn.Parameter(torch.zeros(3))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        filters = self.style(w)[..., None] * self.weight.T / math.sqrt(x.shape[1])  # (N, C, 3)
        rgb = torch.bmm(x.permute(0, 2, 3, 1).flatten(1, 2), filters.to(x.dtype)) + self.bias
        return rgb.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)


class StyleGAN2(Generator):
    """`widths` are the channels at 4, 8, 16... px. In training mode the noise is resampled on every call.

    Its features end in three more channels, the RGB skip, so that rendering from F loses no colour.
    """

    def __init__(self, widths: Sequence[int] = CONFIG_F, mapping_layers: int = 8) -> None:
        super().__init__()
        self.widths, self.rows, self.resolution = tuple(widths), 2 * len(widths), 2 << len(widths)
        self.mapping = nn.ModuleList(
            EqualisedLinear(LATENT_DIM, LATENT_DIM, pace=0.01) for _ in range(mapping_layers)
        )
        self.constant = nn.Parameter(torch.randn(1, widths[0], 4, 4))
        self.layers = nn.ModuleList([StyledLayer(widths[0], widths[0], 4, upsample=False)])
        for level in range(1, len(widths)):
            self.layers.append(StyledLayer(widths[level - 1], widths[level], 4 << level, upsample=True))
            self.layers.append(StyledLayer(widths[level], widths[level], 4 << level, upsample=False))
        self.to_rgb = nn.ModuleList(ToRGB(width) for width in widths)
        self.blur = nn.Buffer(create_blur_kernel(4))

    def map(self, z: Tensor) -> Tensor:
        x = F.rms_norm(z, [LATENT_DIM], eps=1e-8)
        for layer in self.mapping:
            x = fused_leaky_relu(layer(x))
        return x

    def channels(self, size: int) -> int:
        return self.widths[int(math.log2(size)) - 2] + 3

    def _run_layers(self, w_plus: Tensor, size: int, start: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the activations and the RGB skip at `size` px."""
        dtype = get_compute_dtype(w_plus)
        if start is None:
            x = self.constant.expand(len(w_plus), -1, -1, -1).to(dtype, memory_format=torch.channels_last)
            x = self.layers[0](x, w_plus[:, 0])
            rgb = self.to_rgb[0](x, w_plus[:, 1])
        else:
            x, rgb = start[:, :-3].to(dtype, memory_format=torch.channels_last), start[:, -3:]
        while x.shape[-1] < size:
            row = self.rows_before(x.shape[-1])
            x = self.layers[row + 1](self.layers[row](x, w_plus[:, row]), w_plus[:, row + 1])
            # The skip connection sums nine layers, so it stays in float32.
            with torch.autocast(x.device.type, enabled=False):
                rgb = upfirdn2d(rgb, self.blur, up=2, pad=(2, 1))
            rgb = rgb + self.to_rgb[row // 2 + 1](x, w_plus[:, row + 2])
        return x, rgb

    def features(self, w_plus: Tensor, size: int, start: Tensor | None = None) -> Tensor:
        x, rgb = self._run_layers(w_plus, size, start)
        return torch.cat([x, rgb.to(x.dtype, memory_format=torch.channels_last)], 1)

    def render(self, w_plus: Tensor, start: Tensor | None) -> Tensor:
        return self._run_layers(w_plus, self.resolution, start)[1]

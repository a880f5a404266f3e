"""Both ops in plain PyTorch. They define the results, and run wherever the kernels cannot."""

from torch import Tensor
from torch.nn import functional as F


def fused_leaky_relu(
    x: Tensor, bias: Tensor | None, noise: Tensor | None, slope: float, scale: float
) -> Tensor:
    if noise is not None:
        x = x + noise.to(x.dtype)
    if bias is not None:
        x = x + bias.to(x.dtype).view(-1, *[1] * (x.ndim - 2))
    x = F.leaky_relu(x, slope)
    return x if scale == 1 else x * scale


def upfirdn2d(x: Tensor, kernel: Tensor, up: list[int], down: list[int], pad: list[int]) -> Tensor:
    """`up` and `down` are (x, y); `pad` is (left, right, top, bottom)."""
    batch_size, channels, height, width = x.shape
    if up != [1, 1]:
        x = F.pad(x.reshape(batch_size, channels, height, 1, width, 1), (0, up[0] - 1, 0, 0, 0, up[1] - 1))
        x = x.view(batch_size, channels, height * up[1], width * up[0])
    # Cropping comes second, since it may extend past the image into the opposite padding.
    x = F.pad(x, [max(side, 0) for side in pad])
    left, right, top, bottom = (max(-side, 0) for side in pad)
    x = x[..., top : x.shape[2] - bottom, left : x.shape[3] - right]
    weight = kernel.flip(0, 1).to(x.dtype).expand(channels, 1, -1, -1)
    return F.conv2d(x, weight, stride=down[::-1], groups=channels)

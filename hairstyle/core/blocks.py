"""Layers that several U-Nets share. None depends on the image size."""

from torch import Tensor, nn
from torch.nn import functional as F


def normalize_channels(x: Tensor, dim: int = 1) -> Tensor:
    """RMS normalisation per pixel, so that the result does not depend on the image size."""
    return x * (x.float().square().mean(dim, keepdim=True) + 1e-5).rsqrt().to(x.dtype)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, 3, padding=1)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1)
        self.conv2.weight.data *= 0.2

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(F.silu(self.conv1(F.silu(normalize_channels(x)))))


class AttentionBlock(nn.Module):
    """Global self-attention; a depthwise convolution supplies relative position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.position = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.reduce = nn.Linear(width, 3 * width), nn.Linear(3 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.position(normalize_channels(x))
        tokens = x.flatten(2).transpose(1, 2)  # (N, H * W, C)
        q, k, v = self.qkv(normalize_channels(tokens, 2)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        q, k = normalize_channels(q, 3), normalize_channels(k, 3)
        attended = F.scaled_dot_product_attention(q, k, v, scale=0.25)
        tokens = tokens + self.projection(attended.transpose(1, 2).flatten(2))
        tokens = tokens + self.reduce(F.silu(self.expand(normalize_channels(tokens, 2))))
        return tokens.transpose(1, 2).unflatten(2, x.shape[2:])


def add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    return fine + F.interpolate(coarse, scale_factor=2, mode="nearest").to(fine.dtype)

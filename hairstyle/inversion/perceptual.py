"""A network distilled from LPIPS-VGG that is fast enough to run at every optimiser step."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WIDTHS = (16, 32, 64, 128, 128)  # One stage for each of LPIPS's five layers.
VGG_BLOCKS = ((3, 64, 64), (64, 128, 128), (128, 256, 256, 256))
LPIPS_SHIFT, LPIPS_SCALE = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)


class EarlyLpips(nn.Module):
    """The first three layers of LPIPS-VGG, which resolve fine detail better than the distilled stages."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.ModuleList(nn.Conv2d(*pair, 3, padding=1) for pair in pairwise(widths))
            for widths in VGG_BLOCKS
        )
        self.gains = nn.ParameterList(torch.ones(widths[-1]) for widths in VGG_BLOCKS)

    def forward(self, images: Tensor) -> list[Tensor]:
        """(N, 3, H, W) in -1..1 to unit-normalised, weighted (N, h, w, width) features for each layer."""
        shift, scale = images.new_tensor([LPIPS_SHIFT, LPIPS_SCALE])[..., None, None]
        x = ((images - shift) / scale).contiguous(memory_format=torch.channels_last)
        features: list[Tensor] = []
        for block, gain in zip(self.blocks, self.gains, strict=True):
            x = F.max_pool2d(x, 2) if features else x
            for conv in block.children():
                x = conv(x).relu_()
            features.append(F.normalize(x.permute(0, 2, 3, 1), dim=-1) * gain)
        return features


class PerceptualNetwork(nn.Module):
    """Features for which `compute_perceptual_distance` approximates LPIPS."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(inputs, width, 4 if index else 3, 2 if index else 1, 1),
                nn.ReLU(inplace=True),
                nn.Conv2d(width, width, 3, padding=1),
                nn.ReLU(inplace=True),
            )
            for index, (inputs, width) in enumerate(zip((3, *WIDTHS), WIDTHS, strict=False))
        )
        self.heads = nn.ModuleList(nn.Linear(width, width) for width in WIDTHS)
        self.early = EarlyLpips()

    def forward(self, images: Tensor) -> list[Tensor]:
        """(N, 3, H, W) in -1..1 to (N, h, w, width) for each stage."""
        x, features = images, []
        for stage, head in zip(self.stages, self.heads, strict=True):
            x = stage(x)
            channels_last = x.permute(0, 2, 3, 1)
            features.append(head(F.rms_norm(channels_last, channels_last.shape[-1:], eps=1e-4)))
        return features

    def extract_accurate_features(self, images: Tensor) -> list[Tensor]:
        """`forward` with LPIPS's own first three layers: closer to LPIPS, and much slower."""
        return self.early(images) + self(images)[len(VGG_BLOCKS) :]


def compute_perceptual_distance(actual: list[Tensor], expected: list[Tensor]) -> Tensor:
    """The squared distance between (N, h, w, width) features, averaged over pixels and summed over stages."""
    return torch.stack([x.shape[-1] * F.mse_loss(x, y) for x, y in zip(actual, expected, strict=True)]).sum()

"""Perceptual losses on frozen VGG16 and DINOv2 features, and discriminators on those same features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.vgg import cfgs, make_layers

from hairstyle.compositing.network import normalize_channels

VGG_TAPS, DINO_TAPS = (3, 8, 15, 22), (2, 5, 8, 11)


class DinoBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(384, 1e-6), nn.LayerNorm(384, 1e-6)
        self.qkv, self.proj = nn.Linear(384, 1152), nn.Linear(384, 384)  # Layer scales are folded in.
        self.fc1, self.fc2 = nn.Linear(384, 1536), nn.Linear(1536, 384)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (3, 6, 64)).permute(2, 0, 3, 1, 4)
        x = x + self.proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.fc2(F.gelu(self.fc1(self.norm2(x))))


class FeatureExtractor(nn.Module):
    """VGG16 up to relu4_3 with LPIPS's weights, and DINOv2-small; `features.py` exports their weights."""

    def __init__(self) -> None:
        super().__init__()
        self.vgg = make_layers(cfgs["D"])[: VGG_TAPS[-1] + 1]
        self.lpips = nn.ParameterList(torch.zeros(1, width, 1, 1) for width in (64, 128, 256, 512))
        self.patches, self.blocks = nn.Conv2d(3, 384, 14, 14), nn.ModuleList(DinoBlock() for _ in range(12))
        self.cls, self.positions = nn.Buffer(torch.zeros(1, 1, 384)), nn.Buffer(torch.zeros(1, 18 * 18, 384))
        self.mean = nn.Buffer(torch.tensor([0.485, 0.456, 0.406])[:, None, None])
        self.std = nn.Buffer(torch.tensor([0.229, 0.224, 0.225])[:, None, None])

    def extract_vgg(self, x: Tensor) -> list[Tensor]:
        features = []
        for index, layer in enumerate(self.vgg):
            x = layer(x)
            if index in VGG_TAPS:
                features.append(normalize_channels(x))
        return features

    def forward(self, images: Tensor) -> list[Tensor]:
        """`images` is (2N, 3, 256, 256): N whole images, which DINOv2 also sees, then N crops."""
        pixels = ((images - self.mean) / self.std).to(self.cls.dtype, memory_format=torch.channels_last)
        features = [pixels, *self.extract_vgg(pixels)]
        x = (
            self.patches(pixels[: len(pixels) // 2, :, 2:-2, 2:-2]).flatten(2).transpose(1, 2)
            + self.positions
        )
        x = torch.cat([self.cls.expand(len(x), 1, -1), x], 1)
        for index, block in enumerate(self.blocks):
            x = block(x)
            if index in DINO_TAPS:
                features.append(normalize_channels(x[:, 1:].transpose(1, 2).unflatten(2, (18, 18))))
        return features


def compute_perceptual_losses(
    fake: list[Tensor], real: list[Tensor], weights: list[Tensor]
) -> tuple[Tensor, Tensor]:
    """LPIPS over the VGG taps, and the mean squared error over the DINOv2 taps."""
    errors = [(a.float() - b.float()).square() for a, b in zip(fake[1:], real[1:], strict=True)]
    lpips = torch.stack([(error * weight).mean() for error, weight in zip(errors[:4], weights, strict=True)])
    return lpips.sum(), torch.stack([error.mean() for error in errors[4:]]).mean()


class NormalizedConv(nn.Conv2d):
    """Unit-norm filters bound the discriminator's gain without a gradient penalty."""

    def forward(self, x: Tensor) -> Tensor:
        weight = 1.4 * F.normalize(self.weight.flatten(1)).view_as(self.weight)
        assert self.bias is not None
        return F.conv2d(x, weight.to(x.dtype), self.bias.to(x.dtype), self.stride, self.padding)


def build_head(*layers: tuple[int, int, int, int]) -> nn.Sequential:
    """Each layer is its input width, output width, kernel size and stride."""
    modules: list[nn.Module] = []
    for inputs, outputs, kernel, stride in layers:
        modules += [NormalizedConv(inputs, outputs, kernel, stride, (kernel - 1) // 2), nn.LeakyReLU(0.2)]
    return nn.Sequential(*modules, NormalizedConv(layers[-1][1], 8, 1))


class Discriminator(nn.Module):
    """Relativistic patch discriminators: each compares the result with its target at each position."""

    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.ModuleList([
            build_head((48, 96, 3, 1), (96, 128, 4, 2), (128, 128, 3, 1)),
            build_head((128, 64, 4, 2), (64, 128, 4, 2), (128, 128, 3, 1)),
            build_head((256, 96, 4, 2), (96, 160, 4, 2), (160, 160, 3, 1)),
            build_head((512, 128, 4, 2), (128, 192, 3, 1), (192, 192, 4, 2)),
            *(build_head((384, 192, 1, 1), (192, 192, 3, 1), (192, 192, 3, 1)) for _ in DINO_TAPS),
        ])  # fmt: skip

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        inputs = [
            F.pixel_unshuffle(features[0], 4).contiguous(memory_format=torch.channels_last),
            *features[2:],
        ]
        return [head(x).float().mean(1) for head, x in zip(self.heads, inputs, strict=True)]


def compute_adversarial_losses(higher: list[Tensor], lower: list[Tensor], hole: Tensor) -> Tensor:
    """The mean loss inside `hole` (2N, 256, 256) of the texture heads and of the DINOv2 heads."""
    masks = [F.adaptive_avg_pool2d(hole[: len(x)], (x.shape[1], x.shape[2])) for x in higher]
    terms = [
        (F.softplus(b - a) * mask).sum() / (mask.sum() + 1)
        for a, b, mask in zip(higher, lower, masks, strict=True)
    ]
    return torch.stack(terms).view(2, 4).mean(1)

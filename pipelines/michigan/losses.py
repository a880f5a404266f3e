"""The chromatic, perceptual, adversarial and feature-matching losses of the MichiGAN paper, section 5.2."""

from collections.abc import Callable
from itertools import pairwise

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F
from torchvision import models

from hairstyle.inversion.perceptual import compute_perceptual_distance
from hairstyle.models import Models
from hairstyle.parsing.network import IMAGENET_MEAN, IMAGENET_STD
from pipelines.michigan.samples import apply_spectral_norm

# Linear sRGB to XYZ, divided by the white point.
TO_XYZ = torch.tensor([[0.4340, 0.3762, 0.1898], [0.2127, 0.7152, 0.0722], [0.0178, 0.1095, 0.8728]])
MEAN, STD = torch.tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]


def compute_chroma(images: Tensor) -> Tensor:
    """CIELAB's a and b (N, H, W, 2) of sRGB `images` (N, 3, H, W) in -1..1."""
    x = images.permute(0, 2, 3, 1) / 2 + 0.5
    linear = torch.where(x > 0.04045, ((x.clamp(min=0.04) + 0.055) / 1.055) ** 2.4, x / 12.92)
    xyz = linear @ TO_XYZ.to(x).T
    x, y, z = torch.where(xyz > 0.008856, xyz.clamp(min=0.008) ** (1 / 3), 7.787 * xyz + 4 / 29).unbind(-1)
    return torch.stack([500 * (x - y), 200 * (y - z)], -1)


def build_perceptual_loss(trunk: str, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
    """A function of two (N, 3, H, W) batches in -1..1. `trunk` is "vgg19", "vgg16" or "distilled"."""
    if trunk == "distilled":
        network = Models(device=device).perceptual
        return lambda fake, real: compute_perceptual_distance(network(fake), network(real))
    if trunk == "vgg19":
        layers = models.vgg19(weights=models.VGG19_Weights.IMAGENET1K_V1).features
    else:
        layers = models.vgg.make_layers(models.vgg.cfgs["D"])
        state = load_file(Models().store.get("vgg16"))
        layers.load_state_dict({key: state[f"features.{key}"] for key in layers.state_dict()})
    layers.to(device, memory_format=torch.channels_last).requires_grad_(False)
    # The first activation at each scale.
    boundaries = [
        0,
        2,
        *(index + 3 for index, layer in enumerate(layers[:-1]) if isinstance(layer, nn.MaxPool2d)),
    ]

    def compute_loss(fake: Tensor, real: Tensor) -> Tensor:
        pair = [(x / 2 + 0.5 - MEAN.to(x)) / STD.to(x) for x in (fake, real)]
        total = fake.new_zeros(())
        for (start, end), weight in zip(pairwise(boundaries), (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1), strict=True):
            pair = [layers[start:end](x) for x in pair]
            total = total + weight * F.l1_loss(pair[0], pair[1])
        return total

    return compute_loss


class PatchDiscriminator(nn.Module):
    """Two PatchGANs, at full and half size, on an image with its mask and field."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = (6, width, 2 * width, 4 * width, 4 * width, 1)
        self.scales = nn.ModuleList(
            nn.ModuleList(
                nn.Conv2d(input_width, output_width, *((4, 2, 1) if index < 3 else (3, 1, 1)))
                for index, (input_width, output_width) in enumerate(pairwise(widths))
            )
            for _ in range(2)
        )
        apply_spectral_norm(list(self.modules()))

    def forward(self, x: Tensor) -> list[list[Tensor]]:
        """For `x` (N, 6, H, W), each scale's feature maps, of which the last holds the logits."""
        outputs = []
        for level, layers in enumerate(self.scales):
            features = [F.avg_pool2d(x, 2) if level else x]
            for index, layer in enumerate(layers.children()):
                features.append(layer(F.leaky_relu(features[-1], 0.2) if index else features[-1]))
            outputs.append(features[1:])
        return outputs

    def compute_losses(self, fake: Tensor, real: Tensor) -> dict[str, Tensor]:
        """Hinge and feature-matching losses. Only "discriminator" has gradients for this network."""
        outputs = self(torch.cat([fake.detach(), real]).contiguous(memory_format=torch.channels_last))
        frozen_parameters = {name: weight.detach() for name, weight in self.named_parameters()}
        fake_outputs = functional_call(
            self.eval(), frozen_parameters, fake.contiguous(memory_format=torch.channels_last)
        )
        self.train()
        logits = [scale[-1].float().chunk(2) for scale in outputs]
        matching = [
            F.l1_loss(fake_features, features[len(fake) :].detach())
            for scales in zip(fake_outputs, outputs, strict=True)
            for fake_features, features in zip(*(scale[:-1] for scale in scales), strict=True)
        ]
        return {
            "discriminator": torch.stack(
                [
                    (1 + fake_logits).relu().mean() + (1 - real_logits).relu().mean()
                    for fake_logits, real_logits in logits
                ]
            ).mean(),
            "adversarial": -torch.stack([scale[-1].float().mean() for scale in fake_outputs]).mean(),
            "matching": torch.stack(matching).sum() / 2,
        }

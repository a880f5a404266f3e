"""Inversion by the encoder: W+ in one pass, then corrections of F."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.generators.probes import Probes
from hairstyle.generators.protocol import F_SIZE, Generator
from hairstyle.inversion.encoder import CROP_SIZE, Encoder


def enlarge_probe_images(images: Tensor) -> Tensor:
    return F.interpolate(images.float(), CROP_SIZE, mode="bilinear")


def render_crops(generator: Generator, w_plus: Tensor, features: Tensor) -> Tensor:
    """The generator's images, reduced to (N, 3, 256, 256)."""
    with autocast_bfloat16(w_plus.device):
        images = generator.render(w_plus, features)
    return F.avg_pool2d(images, generator.resolution // CROP_SIZE)


@torch.no_grad()
def predict_w_plus(encoder: Encoder, probes: Probes, crops: Tensor) -> Tensor:
    """(N, 3, 256, 256) `crops` in -1..1 to (N, rows, 512)."""
    with autocast_bfloat16(crops.device):
        p = encoder.predictor(crops)
    return probes.whitening.to_w(p)


@torch.no_grad()
def predict_features(
    encoder: Encoder,
    generator: Generator,
    probes: Probes,
    crops: Tensor,
    w_plus: Tensor,
    pass_count: int,
    weights: Tensor | float = 1,
    on_pass: Callable[[Tensor], None] = lambda images: None,
) -> Tensor:
    """The generator's own F for `w_plus`, after `pass_count` corrections towards `crops`.

    The first pass corrects the error of the coarse probe's image, and each later one that of a render.
    `weights`, (N, 1, 256, 256) in 0..1, scale the errors. `on_pass` receives the images that each pass read.
    """
    p = probes.whitening.to_p(w_plus)
    with autocast_bfloat16(crops.device):
        features = generator.features(w_plus, F_SIZE).float()
        for index in range(pass_count):
            if index:
                images = render_crops(generator, w_plus, features)
            else:
                images = enlarge_probe_images(probes(features, w_plus, parse=False)[0])
            features = encoder.refiner(features, p, crops, weights * (crops - images))
            on_pass(images)
    return features


def encode_crops(
    encoder: Encoder, generator: Generator, probes: Probes, crops: Tensor, pass_count: int
) -> tuple[Tensor, Tensor]:
    """W+ and F from the encoder alone, without any optimisation."""
    w_plus = predict_w_plus(encoder, probes, crops)
    return w_plus, predict_features(encoder, generator, probes, crops, w_plus, pass_count)

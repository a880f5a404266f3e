"""Real and generated crops with their hair masks, sampled on the device."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.generators.probes import FEATURE_SIZE, Probes
from hairstyle.generators.protocol import F_SIZE, LATENT_DIM, Generator
from hairstyle.inversion.encoder import CROP_SIZE
from hairstyle.inversion.encoding import enlarge_probe_images
from hairstyle.parsing.labels import Label
from pipelines.datasets import (
    get_label_path,
    read_labels,
    read_rgb,
    require_images,
    resize_pixels,
    stack_arrays,
)


def _read_example(path: Path) -> np.ndarray:
    """(256, 256, 5) uint8: RGB, the hair's mask, and 255 if the image has labels."""
    example = np.zeros((CROP_SIZE, CROP_SIZE, 5), np.uint8)
    example[..., :3] = resize_pixels(read_rgb(path), CROP_SIZE, CROP_SIZE)
    if (label_path := get_label_path(path)).exists():
        hair = (read_labels(label_path) == Label.HAIR).astype(np.uint8) * 255
        example[..., 3] = resize_pixels(hair, CROP_SIZE, CROP_SIZE)
        example[..., 4] = 255
    return example


def load_examples(directories: list[Path], device: torch.device, limit: int | None = None) -> Tensor:
    """(N, 5, 256, 256) uint8, from the first `limit` files of `images/` in each of `directories`."""
    paths = [path for x in directories for path in require_images(x / "images")[:limit]]
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return stack_arrays(list(pool.map(_read_example, paths)), device)


def sample_real_crops(examples: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Augmented crops in -1..1, and at 64 px their hair masks and those masks' weights."""
    device = examples.device

    def sample_normal(std: float, *shape: int) -> Tensor:
        return std * torch.randn(count, *shape, device=device)

    x = examples[torch.randint(len(examples), (count,), device=device)] / 255
    x = torch.where(sample_normal(1, 1, 1, 1) > 0, x, x.flip(3))
    affine = torch.eye(2, 3, device=device) * (1 + sample_normal(0.025, 1, 1)) + sample_normal(0.012, 2, 3)
    grid = F.affine_grid(affine, list(x.shape), align_corners=False)
    x = F.grid_sample(x, grid, "bicubic", "reflection", align_corners=False).clamp(0, 1)
    images, masks = x[:, :3], F.avg_pool2d(x[:, 3:], CROP_SIZE // FEATURE_SIZE)
    images = torch.lerp(images.mean(1, keepdim=True), images, 1 + sample_normal(0.2, 1, 1, 1))
    gains = (sample_normal(0.05, 3, 1, 1) + sample_normal(0.1, 1, 1, 1)).exp()
    images = (gains * images.clamp(1e-4, 1) ** sample_normal(0.15, 1, 1, 1).exp()).clamp(0, 1)
    return 2 * images - 1, masks[:, 0], masks[:, 1]


@torch.no_grad()
def sample_generated_crops(
    generator: Generator, probes: Probes, count: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The fine probe's crops and hair masks, with their whitened W+ and their F.

    Half of them take their later rows from a second code, which decorrelates colour from shape.
    """
    z = torch.randn(2 * count, LATENT_DIM, device=probes.whitening.mean.device)
    first, second = (0.9 * probes.whitening.to_p(generator.map(z))).chunk(2)
    p = first[:, None].repeat(1, generator.rows, 1)
    p[::2, generator.rows_before(FEATURE_SIZE) :] = second[::2, None]
    w_plus = probes.whitening.to_w(p)
    with autocast_bfloat16(z.device):
        features = generator.features(w_plus, F_SIZE)
        images, logits = probes(generator.features(w_plus, FEATURE_SIZE, features), w_plus)
    hair = logits.float().softmax(1)[:, Label.HAIR]
    return enlarge_probe_images(images).clamp(-1, 1), hair, p, features.float()

"""Distil the optimiser's perceptual network from LPIPS-VGG: `python -m pipelines.perceptual DATA`.

Each stage learns the leading principal components of one layer of LPIPS's weighted features.
"""

from pathlib import Path

import click
import cv2
import lpips
import numpy as np
import torch
from torch import Tensor, nn

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.core.weights import WeightsStore
from hairstyle.inversion.perceptual import WIDTHS, EarlyLpips, PerceptualNetwork
from hairstyle.metrics.lpips_vgg import load_lpips
from pipelines.augmentation import Rng, augment_camera
from pipelines.datasets import LabelledDataset, stack_arrays
from pipelines.options import DIRECTORY, define_recipe
from pipelines.saving import save_float16
from pipelines.training import train_model

PATCH_SIZE, BATCH_SIZE = 80, 8


def sample_patches(dataset: LabelledDataset, rng: Rng, count: int, device: torch.device) -> Tensor:
    """Sample (count, 3, 80, 80) patches in -1..1 of faces 96 to 256 px wide, two from each photo."""
    patch_list = []
    for _ in range(count // 2):
        photo = dataset.sample_example(rng)[0]
        for side in rng.integers(96, 257, 2).tolist():
            top, left = rng.integers(0, side - PATCH_SIZE + 1, 2)
            image = cv2.resize(photo, (side, side), interpolation=cv2.INTER_AREA)
            patch = image[top : top + PATCH_SIZE, left : left + PATCH_SIZE].astype(np.float32) / 255
            patch_list.append(augment_camera(patch, rng))
    return stack_arrays(patch_list, device) * 2 - 1


@torch.no_grad()
def compute_weighted_features(teacher: lpips.LPIPS, images: Tensor) -> list[Tensor]:
    """(N, h, w, C) for each layer, scaled so that LPIPS is a plain squared distance."""
    with autocast_bfloat16(images.device):
        layers = teacher.net(teacher.scaling_layer(images))
    return [
        (lpips.normalize_tensor(x.float()) * linear.model[-1].weight.sqrt()).permute(0, 2, 3, 1)
        for x, linear in zip(layers, teacher.lins, strict=True)
    ]


@torch.no_grad()
def copy_early_layers(teacher: lpips.LPIPS, early: EarlyLpips) -> None:
    student_convs, teacher_convs = (
        [x for x in network.modules() if isinstance(x, nn.Conv2d)] for network in (early, teacher.net)
    )
    for copy, conv in zip(student_convs, teacher_convs, strict=False):
        copy.load_state_dict(conv.state_dict())
    for gain, linear in zip(early.gains, teacher.lins, strict=False):
        gain.copy_(linear.model[-1].weight.flatten().sqrt())


@define_recipe("perceptual", step_count=1500)
@click.argument("data_directory", metavar="DATA", type=DIRECTORY)
def main(data_directory: Path, output_directory: Path, step_count: int, device: torch.device) -> None:
    """DATA contains celebamask/train."""
    dataset = LabelledDataset(data_directory / "celebamask" / "train")
    teacher = load_lpips(WeightsStore()).to(device).to(memory_format=torch.channels_last)
    sample = sample_patches(dataset, np.random.default_rng(0), 128, device)
    components = []
    for x, width in zip(compute_weighted_features(teacher, sample), WIDTHS, strict=True):
        x = x.flatten(0, 2)
        variances, axes = torch.linalg.eigh(x.T.cov())
        std = variances[-width:].mean().sqrt()
        components.append((x.mean(0), axes[:, -width:] / std, std))

    torch.manual_seed(0)
    student = PerceptualNetwork()
    for conv in student.modules():
        if isinstance(conv, nn.Conv2d):
            nn.init.kaiming_normal_(conv.weight)
    student.to(device).to(memory_format=torch.channels_last)

    def compute_losses(step: int, rng: Rng) -> dict[str, Tensor]:
        images = sample_patches(dataset, rng, BATCH_SIZE, device)
        with autocast_bfloat16(device):
            predictions = student(images)
        layers = zip(predictions, compute_weighted_features(teacher, images), components, strict=True)
        return {
            f"layer{index}": (predicted - (target - mean) @ axes).square().mean()
            for index, (predicted, target, (mean, axes, _)) in enumerate(layers, 1)
        }

    train_model(
        student,
        torch.optim.AdamW(student.parameters(), 2e-3, fused=True),
        compute_losses,
        step_count,
        output_directory,
    )
    copy_early_layers(teacher, student.early)
    state = student.state_dict()
    for index, (*_, std) in enumerate(components):
        state |= {key: state[key] * std for key in (f"heads.{index}.weight", f"heads.{index}.bias")}
    save_float16(state, output_directory / "perceptual.safetensors")


if __name__ == "__main__":
    main()

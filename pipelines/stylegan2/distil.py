"""Distil a generator into a StyleGAN2 with the same W: `python -m pipelines.stylegan2.distil`."""

from functools import lru_cache
from pathlib import Path

import click
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.generators.protocol import F_SIZE, LATENT_DIM, Generator
from hairstyle.generators.stylegan2 import EqualisedLinear, StyleGAN2
from hairstyle.generators.stylegan2_weights import to_checkpoint
from hairstyle.inversion.perceptual import compute_perceptual_distance
from hairstyle.models import Models
from pipelines.augmentation import Rng
from pipelines.options import define_recipe, parse_integers
from pipelines.saving import save_float16
from pipelines.training import train_model

BATCH_SIZE, FEATURE_BATCH_SIZE = 4, 6
CACHE_SIZE = 4000  # Rendering costs more than a step, so each step adds one face and reuses recent ones.


@torch.no_grad()
def copy_mapping(teacher: Generator, student: StyleGAN2) -> None:
    """Recover each affine layer from its outputs on 0 and the identity, whatever its parametrisation."""
    for teacher_layer, layer in zip(teacher.mapping, student.mapping, strict=True):
        assert isinstance(layer, EqualisedLinear)
        bias = teacher_layer(torch.zeros_like(layer.bias))
        layer.weight.copy_((teacher_layer(torch.eye(LATENT_DIM, device=bias.device)) - bias).T / layer.gain)
        layer.bias.copy_(bias / layer.pace)
    student.mapping.requires_grad_(False)


@torch.no_grad()
def fold_standardisation(student: StyleGAN2, mean: Tensor, std: Tensor) -> None:
    """Convert style layers trained on (w - mean) / std, in place, to take w."""
    for name, style in student.named_modules():
        if name.endswith(".style") and isinstance(style, EqualisedLinear):
            style.weight.div_(std)
            style.bias.sub_(style.gain * style.weight @ mean)


@define_recipe("distil", step_count=2400)
@click.option("--teacher", "teacher_source", default="mobile", help="As for --generator.")
@click.option(
    "--widths", default="256,256,192,128,64,32,16", callback=parse_integers, help="Channels at 4, 8... px."
)
def main(
    teacher_source: str, widths: list[int], output_directory: Path, step_count: int, device: torch.device
) -> None:
    """Fit the teacher's images, and its features up to 32 px, which are cheap enough for new codes."""
    models = Models(teacher_source, device)
    teacher, perceptual = models.generator, models.perceptual
    torch.manual_seed(0)
    student = StyleGAN2(widths, len(teacher.mapping)).to(device)
    copy_mapping(teacher, student)
    for layer in student.to_rgb:
        layer.get_parameter("weight").data *= 0.1
    # W's standard deviation is small relative to its mean, so the styles train on standardised codes.
    sample = teacher.map(torch.randn(10_000, LATENT_DIM).to(device))
    mean, std = sample.mean(0), sample.std(0)
    sizes = (F_SIZE // 4, F_SIZE // 2, F_SIZE)
    adapters = nn.ModuleList(
        EqualisedLinear(student.channels(size), teacher.channels(size)) for size in sizes
    ).to(device)

    def broadcast_codes(generator: Generator, w: Tensor) -> Tensor:
        return ((w - mean) / std if generator is student else w)[:, None].expand(-1, generator.rows, -1)

    @lru_cache(CACHE_SIZE)
    def render_teacher_face(index: int) -> tuple[Tensor, Tensor]:
        w = teacher.map(torch.randn(1, LATENT_DIM, generator=torch.Generator().manual_seed(index)).to(device))
        with autocast_bfloat16(device):
            return w, F.adaptive_avg_pool2d(teacher.synthesize(w), student.resolution).half()

    def compute_losses(step: int, rng: Rng) -> dict[str, Tensor]:
        indices = [step, *rng.integers(max(0, step - CACHE_SIZE // 2), step + 1, BATCH_SIZE - 1).tolist()]
        w, expected = (
            torch.cat(parts).float() for parts in zip(*map(render_teacher_face, indices), strict=True)
        )
        feature_codes = teacher.map(torch.randn(FEATURE_BATCH_SIZE, LATENT_DIM, device=device))
        with autocast_bfloat16(device):
            image = student.render(broadcast_codes(student, w), None)
            distance = compute_perceptual_distance(
                *(perceptual(F.avg_pool2d(x, 2)) for x in (image, expected))
            )
            terms = {"pixels": F.l1_loss(image, expected), "perceptual": distance}
            student_output = teacher_output = None
            for size, adapter in zip(sizes, adapters, strict=True):
                student_output = student.features(
                    broadcast_codes(student, feature_codes), size, student_output
                )
                teacher_output = teacher.features(
                    broadcast_codes(teacher, feature_codes), size, teacher_output
                )
                target = teacher_output.permute(0, 2, 3, 1).float()
                terms[f"features{size}"] = 0.5 * F.mse_loss(
                    adapter(student_output.permute(0, 2, 3, 1)), target / target.std()
                )
        return terms

    networks = nn.ModuleList([student, adapters])
    parameters = [(name, p) for name, p in networks.named_parameters() if p.requires_grad]
    # Styles and biases affect every pixel, and diverge at the filters' rate.
    groups = [
        {"params": [p for name, p in parameters if p.ndim > 1 and "style" not in name], "lr": 0.02},
        {"params": [p for name, p in parameters if p.ndim == 1 or "style" in name], "lr": 0.003},
    ]
    train_model(
        networks,
        torch.optim.Adam(groups, betas=(0.9, 0.95), fused=True),
        compute_losses,
        step_count,
        output_directory,
    )
    fold_standardisation(student, mean, std)
    save_float16(to_checkpoint(student), output_directory / "stylegan2.safetensors")


if __name__ == "__main__":
    main()

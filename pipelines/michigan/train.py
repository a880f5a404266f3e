"""Train MichiGAN's generator: `python -m pipelines.michigan.train DIRECTORY...`, or through torchrun."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import click
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from hairstyle.backends.michigan.generator import (
    GeneratorConfig,
    MichiGAN,
    SpadeBlock,
    dilate,
    sample_pyramid_noise,
)
from hairstyle.core.devices import autocast_bfloat16
from hairstyle.imaging.orientation import (
    build_gabor_bank,
    compute_responses,
    compute_structural_loss,
    estimate_orientation,
)
from pipelines.augmentation import Rng
from pipelines.distributed import initialise_process_group
from pipelines.michigan.losses import PatchDiscriminator, build_perceptual_loss, compute_chroma
from pipelines.michigan.samples import HairSampler, apply_spectral_norm
from pipelines.options import DIRECTORY, FILE, define_recipe
from pipelines.saving import fold_parametrisations, save_float16
from pipelines.training import train_model


@dataclass(frozen=True)
class TrainingConfig:
    generator: GeneratorConfig
    batch_size: int
    learning_rates: tuple[float, float]  # The generator's and the discriminator's.
    betas: tuple[float, float]
    loss_weights: dict[str, float]
    margin_range: tuple[float, float]  # Of the background mask's dilation, as fractions of the side.
    patch_size: int  # The texture losses use one patch of each image.
    trunk: str
    discriminator_width: int


PAPER_CONFIG = TrainingConfig(
    GeneratorConfig(),
    batch_size=8,
    learning_rates=(1e-4, 4e-4),
    betas=(0.0, 0.9),
    loss_weights={"chromatic": 1, "structural": 10, "perceptual": 1, "adversarial": 1, "matching": 1},
    margin_range=(0.015, 0.035),  # On each side: 0.03 to 0.07 in all.
    patch_size=512,
    trunk="vgg19",
    discriminator_width=64,
)
# For a few hours on one core. Two additional losses converge faster than the discriminator:
# "pixel" for the shading, and "contrast" for the strands' amplitude.
SLIM_CONFIG = TrainingConfig(
    GeneratorConfig(size=256, width=16, hidden=16, slim=True),
    batch_size=2,
    learning_rates=(6e-4, 6e-4),
    betas=(0.7, 0.99),
    loss_weights={
        "chromatic": 0.05,
        "structural": 0.4,
        "perceptual": 0.6,
        "adversarial": 0.04,
        "matching": 0.3,
        "pixel": 10,
        "contrast": 1.5,
    },
    margin_range=(0.002, 0.014),
    patch_size=96,
    trunk="distilled",
    discriminator_width=32,
)
ABLATIONS = {
    "ncga": lambda training: replace(training, generator=replace(training.generator, partial=False)),
    "nos": lambda training: replace(training, loss_weights=training.loss_weights | {"structural": 0}),
    "fb": lambda training: replace(training, generator=replace(training.generator, guided=False)),
}


def sample_hair_patches(stacked: Tensor, hair: Tensor, side: int, rng: Rng) -> Tensor:
    """(N, C, side, side) crops of `stacked` (N, C, S, S), each around a random pixel of `hair`."""
    corners = (rng.choice(np.argwhere(mask[0].cpu().numpy())) - side // 2 for mask in hair)
    corners = (corner.clip(0, stacked.shape[-1] - side).tolist() for corner in corners)
    return torch.stack(
        [x[:, top : top + side, left : left + side] for x, (top, left) in zip(stacked, corners, strict=True)]
    )


def compute_contrast_loss(fake_responses: Tensor, real_responses: Tensor, hair: Tensor) -> Tensor:
    """Relative L1 error of Gabor responses (N, H, W, K), pooled so that it ignores strand positions."""
    fake_responses, real_responses = (
        F.avg_pool2d(x.permute(0, 3, 1, 2) * hair, 12, 6) for x in (fake_responses, real_responses)
    )
    return (fake_responses - real_responses).abs().mean() / (real_responses.mean() + 1e-3)


def build_networks(
    training: TrainingConfig, device: torch.device, world_size: int
) -> tuple[MichiGAN, PatchDiscriminator]:
    torch.manual_seed(0)
    generator, discriminator = MichiGAN(training.generator), PatchDiscriminator(training.discriminator_width)
    blocks = [module for module in generator.modules() if isinstance(module, SpadeBlock)]
    if training.generator.slim:  # Without normalisation, the initialisation must preserve the variance.
        for layer in (*generator.appearance.layers, *generator.background):
            nn.init.kaiming_normal_(layer.get_parameter("weight"), 0.5)
        for block in blocks:
            if isinstance(block.conv_s, nn.Conv2d):
                nn.init.orthogonal_(block.conv_s.weight)
    else:
        apply_spectral_norm(
            [layer for block in blocks for layer in (block.conv_0, block.conv_1, block.conv_s)]
        )
    if world_size > 1 and device.type == "cuda":
        nn.SyncBatchNorm.convert_sync_batchnorm(generator)
    nn.ModuleList([generator, discriminator]).to(device).to(memory_format=torch.channels_last)
    return generator, discriminator


@define_recipe("michigan", step_count=350_000)
@click.argument("directories", type=DIRECTORY, nargs=-1, required=True)
@click.option("--slim", "is_slim", is_flag=True, help="The shipped configuration instead of the paper's.")
@click.option("--trunk", type=click.Choice(["vgg19", "vgg16", "distilled"]), help="For the perceptual loss.")
@click.option("--ablation", "ablations", type=click.Choice(list(ABLATIONS)), multiple=True)
@click.option("--size", type=int, help="Overrides the image size; a multiple of 64.")
@click.option("--width", type=int, help="Overrides the generator's base width.")
@click.option("--start", "start_path", type=FILE, help="Slim weights to initialise from.")
def main(
    directories: tuple[Path, ...],
    is_slim: bool,
    trunk: str | None,
    ablations: tuple[str, ...],
    size: int | None,
    width: int | None,
    start_path: Path | None,
    output_directory: Path,
    step_count: int,
    device: torch.device,
) -> None:
    """Each DIRECTORY contains images/ and labels/. The default steps are 50 epochs of 56,000 images."""
    training = SLIM_CONFIG if is_slim else PAPER_CONFIG
    device, rank, world_size = initialise_process_group(device)
    for name in ablations:
        training = ABLATIONS[name](training)
    config = replace(
        training.generator, size=size or training.generator.size, width=width or training.generator.width
    )
    generator, discriminator = build_networks(replace(training, generator=config), device, world_size)
    if start_path:
        generator.load_state_dict(load_file(start_path))
    sampler, bank = HairSampler(directories, config.size, device), build_gabor_bank(max(4, config.size / 64))
    perceptual = build_perceptual_loss(trunk or training.trunk, device)
    batch_size = max(1, training.batch_size // world_size)

    def compute_losses(step: int, rng: Rng) -> dict[str, Tensor]:
        real, hair = sampler.sample_batch(rng, batch_size)
        # Random dilation stops the generator from copying the exact outline.
        jittered_mask = dilate(hair, round(rng.normal(0, 0.003) * config.size))
        field = estimate_orientation(real, jittered_mask, bank)
        noise = sample_pyramid_noise(batch_size, config.size).to(device)
        margin = round(rng.uniform(*training.margin_range) * config.size)
        with autocast_bfloat16(device):
            fake = generator(real, jittered_mask, field, real, hair, noise, margin)
        terms = {
            "pixel": ((fake - real).square().mean((1, 2, 3)) + 1e-4).sqrt().mean(),
            "chromatic": F.l1_loss(
                compute_chroma(F.avg_pool2d(fake, 2)), compute_chroma(F.avg_pool2d(real, 2))
            ),
        }
        stacked = sample_hair_patches(
            torch.cat([fake, real, jittered_mask, field], 1), hair, min(training.patch_size, config.size), rng
        )
        fake, (real, hair, field) = stacked[:, :3], stacked[:, 3:].detach().split([3, 1, 2], 1)
        responses = compute_responses(fake, bank)
        terms["structural"] = compute_structural_loss(responses, field, hair, bank)
        terms["contrast"] = compute_contrast_loss(responses, compute_responses(real, bank), hair)
        with autocast_bfloat16(device):
            terms["perceptual"] = perceptual(fake, real)
            terms |= discriminator.compute_losses(*(torch.cat([x, hair, field], 1) for x in (fake, real)))
        weights = training.loss_weights | {"discriminator": 1}
        return {name: weight * terms[name].float() for name, weight in weights.items() if weight}

    networks = nn.ModuleList([generator, discriminator])
    groups = [
        {"params": x.parameters(), "lr": rate}
        for x, rate in zip(networks, training.learning_rates, strict=True)
    ]
    optimiser = torch.optim.Adam(groups, betas=training.betas, fused=True)
    train_model(
        networks,
        optimiser,
        compute_losses,
        step_count,
        output_directory,
        has_decay=is_slim,
        max_gradient_norm=5 if is_slim else None,
    )
    if rank == 0:
        metadata = {"design": json.dumps(asdict(config))}
        save_float16(
            fold_parametrisations(generator), output_directory / "michigan-generator.safetensors", metadata
        )


if __name__ == "__main__":
    main()

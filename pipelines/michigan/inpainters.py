"""Train an orientation inpainter: `python -m pipelines.michigan.inpainters DIRECTORY... [--strokes]`."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import click
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.backends.michigan.generator import sample_pyramid_noise
from hairstyle.backends.michigan.inpainter import Inpainter, InpainterConfig, from_colours, to_colours
from hairstyle.core.devices import autocast_bfloat16
from hairstyle.imaging.masks import dilate_mask, erode_mask
from hairstyle.imaging.orientation import build_gabor_bank, convert_field_to_angles, estimate_orientation
from hairstyle.imaging.strokes import STROKE_RADIUS, draw_strokes
from pipelines.augmentation import Rng
from pipelines.datasets import stack_arrays
from pipelines.distributed import initialise_process_group
from pipelines.michigan.samples import HairSampler, apply_spectral_norm, trace_strokes
from pipelines.options import DIRECTORY, define_recipe
from pipelines.saving import fold_parametrisations, save_float16
from pipelines.training import train_model

SLIM_CONFIG = InpainterConfig(size=64, width=16, blocks=4)
BATCH_SIZE = 8


def sample_shape_hole(hair: np.ndarray, rng: Rng) -> np.ndarray:
    """A random (S, S) subset of `hair`, such as a shape edit adds: a disc, the lower rows or the rim."""
    rows, columns = np.indices(hair.shape)
    row, column = rng.choice(np.argwhere(hair))
    disc = np.pi * ((rows - row) ** 2 + (columns - column) ** 2) < rng.uniform(0.5, 1.2) * hair.sum()
    rim = ~erode_mask(hair, rng.uniform(0.02, 0.08) * len(hair))
    return hair & (disc, disc, rows > rng.uniform(0.2, 0.6) * len(hair), rim)[rng.integers(4)]


@define_recipe("michigan-inpainter", step_count=100_000)
@click.argument("directories", type=DIRECTORY, nargs=-1, required=True)
@click.option("--strokes", "uses_strokes", is_flag=True, help="Train the stroke inpainter.")
@click.option("--slim", "is_slim", is_flag=True, help="The shipped size instead of the authors'.")
@click.option("--fields", "field_count", default=50_000, help="Orientation fields to cache in memory.")
def main(
    directories: tuple[Path, ...],
    uses_strokes: bool,
    is_slim: bool,
    field_count: int,
    output_directory: Path,
    step_count: int,
    device: torch.device,
) -> None:
    """Each DIRECTORY contains images/ and labels/. The default is the shape inpainter."""
    device, rank, _ = initialise_process_group(device)
    config = replace(SLIM_CONFIG if is_slim else InpainterConfig(), strokes=uses_strokes)
    sampler, size = HairSampler(directories, 256 if is_slim else 512, device), config.size
    bank, field_cache = build_gabor_bank(sampler.size / 64), {}

    def get_example(index: int) -> Tensor:
        """(1, 3, S, S): the orientation field and the hair coverage."""
        if index not in field_cache:
            image, hair = sampler.sample_batch(np.random.default_rng(index), 1)
            stacked = F.adaptive_avg_pool2d(
                torch.cat([estimate_orientation(image, hair, bank), hair], 1), size
            )
            field_cache[index] = stacked.half()
        return field_cache[index].float()

    torch.manual_seed(0)
    network = Inpainter(config)
    if not is_slim:
        apply_spectral_norm([*network.encoder, *network.dilated, *network.plain, *network.decoder])
    network.to(device).to(memory_format=torch.channels_last)

    def compute_losses(step: int, rng: Rng) -> dict[str, Tensor]:
        field, hair = torch.cat(
            [get_example(index) for index in rng.integers(field_count, size=BATCH_SIZE).tolist()]
        ).split(2, 1)
        if rng.random() < 0.5:  # A horizontal flip negates every angle.
            field, hair = field.flip(3) * field.new_tensor([-1, 1])[:, None, None], hair.flip(3)
        hair, guides = (hair >= 0.5 * hair.amax((2, 3), keepdim=True)).float(), None
        masks, angles = hair[:, 0].bool().cpu().numpy(), convert_field_to_angles(field)[:, 0].cpu().numpy()
        if uses_strokes:
            polylines = (trace_strokes(*pair, rng) for pair in zip(angles, masks, strict=True))
            stroke_maps = [
                draw_strokes([size * x for x in lines], (size, size), max(1, size // 100))
                for lines in polylines
            ]
            holes = [
                dilate_mask(line, STROKE_RADIUS * size * rng.uniform(0.8, 1.3)) for _, line in stroke_maps
            ]
            guide, line = (stack_arrays([np.dstack(pair) for pair in stroke_maps], device) * hair).split(2, 1)
            guides = torch.cat([to_colours(guide, line), line], 1)
        else:
            holes = [sample_shape_hole(mask, rng) for mask in masks]
        hole = stack_arrays([mask[..., None] for mask in holes], device) * hair
        with autocast_bfloat16(device):
            predicted = network.predict(
                to_colours(field, hair), hole, sample_pyramid_noise(BATCH_SIZE, size).to(device), guides
            )
        weight = hole + 0.1 * hair
        return {"field": ((from_colours(predicted, hair) - field).abs() * weight).sum() / (2 * weight.sum())}

    train_model(
        network,
        torch.optim.Adam(network.parameters(), 2e-3 if is_slim else 1e-4, fused=True),
        compute_losses,
        step_count,
        output_directory,
    )
    if rank == 0:
        path = output_directory / f"michigan-{'strokes' if uses_strokes else 'shapes'}.safetensors"
        save_float16(fold_parametrisations(network), path, {"design": json.dumps(asdict(config))})


if __name__ == "__main__":
    main()

"""The encoder's PSNR on validation crops, and a sheet of its reconstructions."""

from pathlib import Path

import click
import torch
from torch import Tensor
from torchvision.utils import save_image

from hairstyle.generators.probes import Probes
from hairstyle.generators.protocol import Generator
from hairstyle.inversion.encoder import Encoder
from hairstyle.inversion.encoding import encode_crops, render_crops

PASS_COUNTS = range(4)
SHEET_COLUMNS = 8


def evaluate_encoder(
    encoder: Encoder, generator: Generator, probes: Probes, examples: Tensor, sheet_path: Path
) -> None:
    """Print the mean PSNR for each number of passes. The sheet has the crops, then a row for each number."""
    crops = examples[:, :3] / 127.5 - 1
    rows = [crops[:SHEET_COLUMNS]]
    for pass_count in PASS_COUNTS:
        codes = (encode_crops(encoder, generator, probes, x, pass_count) for x in crops.split(4))
        images = torch.cat([render_crops(generator, *x) for x in codes]).clamp(-1, 1)
        psnr = 10 * (4 / (images - crops).square().mean((1, 2, 3))).log10()
        click.echo(f"validation PSNR after {pass_count} passes: {psnr.mean().item():.2f} dB")
        rows.append(images[:SHEET_COLUMNS])
    save_image(torch.cat(rows) / 2 + 0.5, sheet_path, nrow=len(rows[0]))

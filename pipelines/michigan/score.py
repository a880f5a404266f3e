"""Score MichiGAN's uncomposited reconstructions: `python -m pipelines.michigan.score DIRECTORY`."""

from pathlib import Path

import click
import numpy as np
import torch

from hairstyle.backends.michigan.generator import sample_pyramid_noise
from hairstyle.cli import options
from hairstyle.core.devices import autocast_bfloat16
from hairstyle.imaging.conversion import to_image_array, to_pil_image, to_tensor
from hairstyle.imaging.io import write_image
from hairstyle.imaging.masks import resize_image
from hairstyle.imaging.orientation import estimate_orientation
from hairstyle.imaging.sheet import build_contact_sheet
from hairstyle.models import Models
from hairstyle.parsing.labels import Label
from pipelines.datasets import LabelledDataset
from pipelines.options import DIRECTORY

SHEET_IMAGE_COUNT = 12


@click.command()
@click.argument("directory", type=DIRECTORY)
@options.michigan
@click.option("--sheet", type=options.PATH, help="Write a contact sheet of the first 12 results here.")
def main(directory: Path, michigan: Path | None, sheet: Path | None) -> None:
    """DIRECTORY contains images/ and labels/. Each image is generated from its own conditions."""
    models, dataset = Models(michigan=michigan), LabelledDataset(directory)
    networks, scores, tiles = models.michigan, [], []
    size, rng = networks.generator.design.size, torch.Generator().manual_seed(0)
    for index in range(len(dataset)):
        photo, labels = dataset[index]
        real, hair = (
            to_tensor(resize_image(x, (size, size)), models.device)
            for x in (photo / 127.5 - 1, labels == Label.HAIR)
        )
        field, noise = (
            estimate_orientation(real, hair := hair.round(), networks.bank),
            sample_pyramid_noise(1, size, rng).to(real),
        )
        with autocast_bfloat16(models.device):
            fake = networks.generator(real, hair, field, real, hair, noise, networks.margin, networks.border)
        squared_error, inside = (fake - real).square().mean(1, keepdim=True) / 4, hair.bool()
        cosine = (
            (estimate_orientation(fake, hair, networks.bank) * field)
            .sum(1, keepdim=True)[inside]
            .clamp(-1, 1)
        )
        errors = (
            -10 * squared_error.mean().log10(),
            -10 * squared_error[inside].mean().log10(),
            cosine.acos().rad2deg().mean() / 2,
        )
        scores.append([float(x) for x in errors])
        if index < SHEET_IMAGE_COUNT:
            tiles += [
                (name, to_pil_image(to_image_array(x))) for name, x in (("photo", real), ("generated", fake))
            ]
    psnr, hair_psnr, degrees = np.nanmean(scores, 0)
    click.echo(f"{psnr:.2f} dB, {hair_psnr:.2f} dB in the hair, orientation error {degrees:.1f} degrees")
    if sheet:
        write_image(build_contact_sheet(tiles, 6, size), sheet)


if __name__ == "__main__":
    main()

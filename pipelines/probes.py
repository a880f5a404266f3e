"""Fit the probes that ship for the mobile generator: `python -m pipelines.probes`."""

from pathlib import Path

import click
import torch

from hairstyle.generators.probe_fitting import fit_probes
from hairstyle.models import Models
from pipelines.options import define_recipe
from pipelines.saving import save_float16


@define_recipe("probes", step_count=2000)
@click.option("--faces", "face_count", default=800)
def main(face_count: int, output_directory: Path, step_count: int, device: torch.device) -> None:
    """Fit the probes on generated faces. No checkpoint is written."""
    models = Models("mobile", device)
    probes, scores = fit_probes(models.generator, models.parser, face_count, step_count)
    save_float16(probes.state_dict(), output_directory / "mobile-probes.safetensors")
    for name, score in scores.items():
        click.echo(f"{name}, held out: {score['psnr']:.1f} dB, hair IoU {score['hair_iou']:.3f}")


if __name__ == "__main__":
    main()

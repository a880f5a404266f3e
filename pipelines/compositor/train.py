"""Train the compositor: `python -m pipelines.compositor.train --aligned DIR --wide DIR --scenes DIR`."""

import math
import time
from collections.abc import Iterable
from pathlib import Path

import click
import torch
from safetensors.torch import load_file
from torch import Tensor
from torchvision.utils import save_image

from hairstyle.compositing.network import CompositorNetwork
from pipelines.compositor.dataset import load_portraits, load_scenes
from pipelines.compositor.losses import FeatureExtractor
from pipelines.compositor.samples import Batch, Sampler
from pipelines.compositor.trainer import TERMS, Trainer, compile_regions
from pipelines.datasets import require_images
from pipelines.options import DIRECTORY, FILE, define_recipe
from pipelines.saving import save_float16

REPORT_INTERVAL = 30  # In seconds.


def list_portraits(directories: Iterable[Path]) -> list[Path]:
    return [path for directory in directories for path in require_images(directory / "images")]


def save_outputs(trainer: Trainer, batch: Batch, images: Tensor, directory: Path) -> None:
    """The averaged weights, the training state, and a sheet of photo, layer, result and target."""
    state = {k: x for k, x in trainer.state_dict().items() if k.startswith(("discriminator", "projection"))}
    for name, tensors in (("compositor", trainer.average.module.state_dict()), ("critics", state)):
        save_float16(tensors, directory / f"{name}.safetensors")
    inputs = batch.inputs
    markers = 0.2 + 0.3 * inputs.occluded + 0.4 * inputs.missing_hair
    layer = torch.lerp(markers.expand_as(inputs.layer), inputs.layer, inputs.support)
    rows = torch.stack([inputs.photo * inputs.known, layer, images, batch.image])[:, :6]
    save_image(rows.flatten(0, 1), directory / "samples.jpg", nrow=rows.shape[1])


def run_training(
    trainer: Trainer,
    sampler: Sampler,
    directory: Path,
    step_count: int,
    seconds: float,
    learning_rate: float,
    adversarial_start: float,
) -> None:
    """Stop after `step_count` steps or `seconds`. The learning rate decays linearly over the last 70%."""
    start_time = report_time = time.monotonic()
    step, progress, history = 0, 0.0, []
    while progress < 1:
        rate = learning_rate * min(1, (step + 1) / 100, 0.03 + (1 - progress) / 0.7)
        batch = sampler.draw_batch()
        images, values = trainer.run_step(batch, rate, progress >= adversarial_start)
        history.append(values)
        step, now = step + 1, time.monotonic()
        progress = max(step / step_count, (now - start_time) / seconds)
        if now > report_time + REPORT_INTERVAL or progress >= 1:
            means = zip(TERMS, torch.stack(history).mean(0).tolist(), strict=True)
            click.echo(
                f"{now - start_time:.0f} s  step {step}  " + "  ".join(f"{k} {x:.4f}" for k, x in means)
            )
            save_outputs(trainer, batch, images, directory)
            history, report_time = [], now


def build_trainer(
    features_path: Path,
    start_path: Path | None,
    adversarial_ratios: tuple[float, float],
    device: torch.device,
) -> Trainer:
    """Initialise from `start_path`, if given, and from any `critics.safetensors` beside it."""
    model, extractor = CompositorNetwork(), FeatureExtractor()
    extractor.load_state_dict(load_file(features_path))
    if start_path:
        model.load_state_dict(load_file(start_path))
    trainer = Trainer(model, extractor, adversarial_ratios, device)
    if start_path and (critics := start_path.with_name("critics.safetensors")).exists():
        trainer.load_state_dict(load_file(critics), strict=False)
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
        compile_regions()
    return trainer


@define_recipe("compositor", step_count=12_000)
@click.option(
    "--aligned", type=DIRECTORY, multiple=True, required=True, help="FFHQ crops: images/ and labels/."
)
@click.option("--wide", type=DIRECTORY, multiple=True, help="Head-and-shoulders squares, likewise.")
@click.option("--street", type=DIRECTORY, multiple=True, help="Upper bodies with small heads, likewise.")
@click.option("--scenes", type=DIRECTORY, required=True, help="Background photos.")
@click.option(
    "--features",
    "features_path",
    type=FILE,
    required=True,
    help="The output of pipelines.compositor.features.",
)
@click.option("--start", "start_path", type=FILE, help="Weights to continue from, such as the shipped ones.")
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    default=math.inf,
    help="A time limit, which the schedule is fitted to.",
)
@click.option("--batch-size", type=click.IntRange(1), default=48)
@click.option("--learning-rate", default=1.3e-3)
@click.option("--adversarial-start", default=0.25, help="As a fraction of the run.")
@click.option(
    "--adversarial-ratios",
    default=(1.5, 2.0),
    type=(float, float),
    help="Gradient ratios of the texture and DINOv2 discriminators to the other losses.",
)
def main(
    aligned: tuple[Path, ...],
    wide: tuple[Path, ...],
    street: tuple[Path, ...],
    scenes: Path,
    features_path: Path,
    start_path: Path | None,
    seconds: float,
    batch_size: int,
    learning_rate: float,
    adversarial_start: float,
    adversarial_ratios: tuple[float, float],
    output_directory: Path,
    step_count: int,
    device: torch.device,
) -> None:
    """Write compositor.safetensors, critics.safetensors and samples.jpg every 30 seconds."""
    paths = {
        "aligned": list_portraits(aligned),
        "wide": list_portraits(wide),
        "street": list_portraits(street),
    }
    sampler = Sampler(load_portraits(paths, device), load_scenes(require_images(scenes), device), batch_size)
    trainer = build_trainer(features_path, start_path, adversarial_ratios, device)
    run_training(trainer, sampler, output_directory, step_count, seconds, learning_rate, adversarial_start)


if __name__ == "__main__":
    main()

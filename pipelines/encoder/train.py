"""Train the mobile generator's encoder: `python -m pipelines.encoder.train DATA`."""

from functools import partial
from pathlib import Path
from typing import cast

import click
import torch
from safetensors.torch import load_file
from torch import nn

from hairstyle.generators.mobile import MobileStyleGAN
from hairstyle.generators.probes import Probes
from hairstyle.inversion.encoder import Encoder
from hairstyle.models import Models
from pipelines.encoder.datasets import load_examples
from pipelines.encoder.evaluation import evaluate_encoder
from pipelines.encoder.losses import EncoderLoss
from pipelines.options import DIRECTORY, FILE, define_recipe
from pipelines.saving import save_float16
from pipelines.timed_training import train_for_duration

EXTRA_DIRECTORIES = ("extra/celeba", "extra/ffhq")


def initialise_encoder(encoder: Encoder, probes: Probes, landmarks_path: Path) -> None:
    """Start at the mean face with an unchanged F, and with the landmark network's trunk."""
    trunk, state = encoder.predictor.trunk, load_file(landmarks_path)
    trunk.load_state_dict({key: state[f"trunk.{key}"] for key in trunk.state_dict()})
    encoder.refiner.channel_rms.copy_(1 / probes.coarse.gain[:, None, None])
    for layer in (encoder.predictor.output, encoder.refiner.output, encoder.refiner.read_styles):
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)


@define_recipe("encoder")
@click.argument("data_directory", metavar="DATA", type=DIRECTORY)
@click.option("--start", "start_path", type=FILE, help="Weights to resume from.")
@click.option("--seconds", default=120.0, help="The training time, which sets the learning-rate schedule.")
@click.option("--real", "real_count", default=20, help="The number of real crops in a batch.")
@click.option("--generated", "generated_count", default=12, help="The number of generated crops in a batch.")
@click.option("--rate", "learning_rate", default=1.2e-3)
@click.option("--validation", "validation_count", default=64, help="The number of validation crops.")
def main(
    data_directory: Path,
    start_path: Path | None,
    seconds: float,
    real_count: int,
    generated_count: int,
    learning_rate: float,
    validation_count: int,
    output_directory: Path,
    device: torch.device,
) -> None:
    """DATA contains celebamask/train and celebamask/val, and optionally extra/celeba and extra/ffhq."""
    models = Models("mobile", device)
    generator, probes, perceptual = cast("MobileStyleGAN", models.generator), models.probes, models.perceptual
    encoder = Encoder(generator).to(device).to(memory_format=torch.channels_last)
    if start_path:
        encoder.load_state_dict(load_file(start_path))
    else:
        initialise_encoder(encoder, probes, models.store.get("landmarks"))

    extra_directories = [path for name in EXTRA_DIRECTORIES if (path := data_directory / name).is_dir()]
    examples = load_examples([data_directory / "celebamask/train", *extra_directories], device)
    loss, predictor = EncoderLoss(encoder, generator, probes, perceptual), encoder.predictor
    rate_factors = {predictor.trunk: 1, predictor.head: 0.4, predictor.output: 1, encoder.refiner: 1}
    output_directory.mkdir(parents=True, exist_ok=True)
    state = train_for_duration(
        encoder,
        [
            {"params": list(x.parameters()), "lr": factor * learning_rate}
            for x, factor in rate_factors.items()
        ],
        lambda step: loss(examples, real_count, generated_count),
        seconds,
        partial(save_float16, path=output_directory / "mobile-encoder.safetensors"),
    )
    encoder.load_state_dict(state)
    validation = load_examples([data_directory / "celebamask/val"], device, validation_count)
    evaluate_encoder(encoder.eval(), generator, probes, validation, output_directory / "validation.jpg")


if __name__ == "__main__":
    main()

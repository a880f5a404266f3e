"""Train the dye network: `python -m pipelines.dye.train --aligned DIRECTORY`."""

import time
from pathlib import Path

import click
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torchvision.utils import save_image

from hairstyle.compositing.dye_network import DyeNetwork
from pipelines.compositor.dataset import load_portraits
from pipelines.compositor.losses import FeatureExtractor
from pipelines.datasets import require_images
from pipelines.dye.losses import VIEW_SIZE, FeatureLoss, compute_pixel_losses
from pipelines.dye.samples import Batch, Sampler
from pipelines.muon import Muon
from pipelines.options import DIRECTORY, FILE, define_recipe
from pipelines.saving import save_float16

REPORT_COUNT = 10
AVERAGE_INTERVAL = 4  # In steps; the update synchronises with the device.


def save_samples(batch: Batch, image: Tensor, matte: Tensor, path: Path) -> None:
    """Rows of the input, the result, the target and the predicted matte."""
    rows = torch.stack([batch.image, image, batch.target, matte.expand_as(image)])[:, :8].detach()
    save_image(rows.flatten(0, 1), path, nrow=rows.shape[1])


def run_training(
    network: DyeNetwork,
    sampler: Sampler,
    feature_loss: FeatureLoss | None,
    seconds: float,
    learning_rate: float,
    directory: Path,
) -> None:
    """Muon for the hidden convolutions and Adam for the rest, with a schedule that follows the wall clock."""
    matrices = {
        name: x for name, x in network.named_parameters() if x.ndim == 4 and name[:4] not in ("stem", "head")
    }
    others = [x for name, x in network.named_parameters() if name not in matrices]
    muon, adam = Muon(matrices.values()), torch.optim.Adam(others, betas=(0.8, 0.98))
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.9))
    step, progress, report_count, history, start_time = 0, 0.0, 0, [], time.monotonic()
    while progress < 1:
        batch = sampler.draw_batch()
        image, matte = network(batch.image, batch.mask, batch.tones)
        losses = compute_pixel_losses(image, matte, batch)
        if feature_loss:
            losses |= feature_loss(image, batch)
        terms = torch.stack(list(losses.values()))
        network.zero_grad()
        terms.sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        rate = adam.param_groups[0]["lr"] = learning_rate * min(1, (step + 1) / 30, 1.5 * (1.02 - progress))
        muon.step(rate)
        adam.step()
        if step % AVERAGE_INTERVAL == 0:
            average.update_parameters(network)
        if step == 0:  # The first step loads kernels.
            start_time = time.monotonic()
        history.append(terms.detach())
        step, progress = step + 1, (time.monotonic() - start_time) / seconds
        if progress * REPORT_COUNT >= report_count + 1 or progress >= 1:
            means = zip(losses, torch.stack(history).mean(0).tolist(), strict=True)
            click.echo(f"step {step}  " + "  ".join(f"{name} {value:.4f}" for name, value in means))
            if not terms.isfinite().all():
                raise click.ClickException("the loss is not finite; lower --learning-rate")
            save_float16(average.module.state_dict(), directory / "dye.safetensors")
            save_samples(batch, image, matte, directory / "samples.jpg")
            report_count, history = report_count + 1, []


@define_recipe("dye")
@click.option(
    "--aligned", type=DIRECTORY, multiple=True, required=True, help="FFHQ crops: images/ and labels/."
)
@click.option("--wide", type=DIRECTORY, multiple=True, help="Head-and-shoulders squares, likewise.")
@click.option("--limit", type=click.IntRange(1), help="The most portraits to load from each directory.")
@click.option("--start", "start_path", type=FILE, help="Weights to continue from, such as the shipped ones.")
@click.option("--features", "features_path", type=FILE, help="The output of pipelines.compositor.features.")
@click.option("--seconds", type=click.FloatRange(0), default=1500, help="The time with pixel losses alone.")
@click.option(
    "--feature-seconds", type=click.FloatRange(0), default=70, help="Then the time with --features."
)
@click.option("--batch-size", type=click.IntRange(2), default=6, help="An even number.")
@click.option("--size", type=click.IntRange(96), default=160, help="In px; a multiple of 32.")
@click.option("--learning-rate", default=2e-3)
@click.option("--adversarial-ratio", default=1.0, help="The discriminators' gradient norm over LPIPS's.")
def main(
    aligned: tuple[Path, ...],
    wide: tuple[Path, ...],
    limit: int | None,
    start_path: Path | None,
    features_path: Path | None,
    seconds: float,
    feature_seconds: float,
    batch_size: int,
    size: int,
    learning_rate: float,
    adversarial_ratio: float,
    output_directory: Path,
    device: torch.device,
) -> None:
    """Write dye.safetensors and samples.jpg; those of the stage with --features go in adversarial/."""
    paths = {
        kind: [path for directory in directories for path in require_images(directory / "images")[:limit]]
        for kind, directories in (("aligned", aligned), ("wide", wide))
    }
    portraits, network = load_portraits(paths, device), DyeNetwork()
    if start_path:
        network.load_state_dict(load_file(start_path))
    network.to(device).to(memory_format=torch.channels_last)
    if seconds:
        run_training(
            network, Sampler(portraits, batch_size, size), None, seconds, learning_rate, output_directory
        )
    if features_path and feature_seconds:
        extractor = FeatureExtractor()
        extractor.load_state_dict(load_file(features_path))
        feature_loss = FeatureLoss(extractor, adversarial_ratio, device)
        sampler = Sampler(portraits, batch_size, max(size, VIEW_SIZE), has_reversed=True)
        directory = output_directory / "adversarial"
        run_training(network, sampler, feature_loss, feature_seconds, learning_rate / 2, directory)


if __name__ == "__main__":
    main()

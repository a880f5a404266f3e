"""Fine-tune the parser on upper bodies: `python -m pipelines.parser.body.finetune DATA`."""

import time
from collections.abc import Mapping
from pathlib import Path

import click
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from hairstyle.core.weights import SHIPPED_DIRECTORY
from hairstyle.parsing.network import ParserNetwork
from pipelines.options import DIRECTORY, FILE, define_recipe
from pipelines.parser.body import evaluation, frozen, unfrozen
from pipelines.parser.body.datasets import (
    SOURCES,
    DeviceDataset,
    ExampleSource,
    load_datasets,
    open_datasets,
    stack_images,
)
from pipelines.parser.body.synthesis import SceneSampler
from pipelines.saving import save_float16
from pipelines.timed_training import train_with_clock

SHIPPED_WEIGHTS = SHIPPED_DIRECTORY / "parser.safetensors"


def load_network(path: Path, device: torch.device) -> ParserNetwork:
    network = ParserNetwork()
    network.load_state_dict(load_file(path))
    return network.to(device).to(memory_format=torch.channels_last).eval()


def _get_dense_model(network: ParserNetwork) -> evaluation.DenseModel:
    return lambda images: network.predict_logits(network.backbone(images))


def report_scores(title: str, network: ParserNetwork, faces: DeviceDataset, bodies: DeviceDataset) -> None:
    model, row_count = _get_dense_model(network), evaluation.STREET_ROW_COUNT
    for name, dataset, shapes, rows in (
        ("celebamask/val, 256 px", faces, [(256, 256)], None),
        ("celebamask/val, 3 scales", faces, [(224, 224), (256, 256), (320, 320)], None),
        ("street/val", bodies, [(448, 416)], row_count),
    ):
        click.echo(f"{title}  {name}: {evaluation.score_segmentation(model, dataset, shapes, rows)}")
    click.echo(f"{title}  instances: {evaluation.score_instances(network, faces)}")


def save_prediction_sheet(networks: list[ParserNetwork], batches: list[Tensor], path: Path) -> None:
    """For each batch of images, one row for each network."""
    tiles = []
    for images in batches:
        for network in networks:
            shape = images.shape[2], images.shape[3]
            probabilities = evaluation.predict_probabilities(_get_dense_model(network), images, shape)
            tiles.append(evaluation.overlay_labels(images, probabilities.argmax(1)))
    evaluation.save_contact_sheet(tiles, path)


def _get_datasets(
    data_directory: Path, device: torch.device, use_teacher: bool
) -> Mapping[str, ExampleSource]:
    names = tuple(SOURCES) if use_teacher else frozen.SOURCE_NAMES
    if device.type == "cpu":
        return open_datasets(data_directory, names, use_teacher)
    return load_datasets(data_directory, names, device, use_teacher)


def _read_cpu_clock() -> float:
    """CPU seconds for each thread, so that other processes do not shorten the run."""
    return time.process_time() / torch.get_num_threads()


@define_recipe("parser-body")
@click.argument("data_directory", metavar="DATA", type=DIRECTORY)
@click.option("--start", "start_path", type=FILE, default=SHIPPED_WEIGHTS, help="The initial weights.")
@click.option(
    "--teacher",
    "use_teacher",
    is_flag=True,
    help="Train the backbone too, on the labels that pipelines.parser.body.label wrote.",
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    show_default=f"{frozen.DEFAULT_SECONDS}, or {unfrozen.DEFAULT_SECONDS} with --teacher",
    help="Training time; on a CPU, the CPU time of each thread.",
)
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    show_default=f"{frozen.DEFAULT_BATCH_SIZE}, or {unfrozen.DEFAULT_BATCH_SIZE} with --teacher",
    help="The number of new upper-body scenes in a step.",
)
def main(
    data_directory: Path,
    output_directory: Path,
    device: torch.device,
    start_path: Path,
    use_teacher: bool,
    seconds: float | None,
    batch_size: int | None,
) -> None:
    """parser.safetensors is rewritten at each progress report."""
    torch.manual_seed(0)
    output_directory.mkdir(parents=True, exist_ok=True)
    weights_path = output_directory / "parser.safetensors"
    faces, bodies = (
        evaluation.load_validation_set(data_directory / name / "val", device)
        for name in ("celebamask", "street")
    )
    datasets = _get_datasets(data_directory, device, use_teacher)
    network, reference = load_network(start_path, device), load_network(start_path, device)
    if use_teacher:
        seconds, batch_size = seconds or unfrozen.DEFAULT_SECONDS, batch_size or unfrozen.DEFAULT_BATCH_SIZE
        groups = unfrozen.prepare_parameters(network)
        compute_losses = unfrozen.build_loss_function(network, reference, datasets, batch_size)
    else:
        seconds, batch_size = seconds or frozen.DEFAULT_SECONDS, batch_size or frozen.DEFAULT_BATCH_SIZE
        groups = frozen.prepare_parameters(network)
        compute_losses = frozen.build_loss_function(network, datasets, batch_size)
    train_with_clock(
        _read_cpu_clock if device.type == "cpu" else time.monotonic,
        network,
        groups,
        compute_losses,
        seconds,
        lambda state: save_float16(unfrozen.fold_filter_scales(state), weights_path),
    )
    sheet_count = min(8, batch_size)
    sampler = SceneSampler(datasets, frozen.BODY_SCENES, np.random.default_rng(2))
    batches = [sampler.sample_scenes(sheet_count).images for _ in range(2)]
    batches.append(stack_images(bodies.images[:sheet_count]))
    del datasets, sampler, compute_losses
    network = load_network(weights_path, device)  # The scores are those of the float16 file.
    report_scores("after ", network, faces, bodies)
    report_scores("before", reference, faces, bodies)
    save_prediction_sheet([reference, network], batches, output_directory / "student-predictions.jpg")
    if device.type == "cuda":
        click.echo(f"peak reserved memory {torch.cuda.max_memory_reserved(device) / 2**30:.1f} GiB")


if __name__ == "__main__":
    main()

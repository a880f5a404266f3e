"""Train the teacher and write model labels into DATA: `python -m pipelines.parser.body.label DATA`."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor

from hairstyle.core.devices import autocast_bfloat16
from pipelines.options import DIRECTORY, FILE, define_recipe
from pipelines.parser.body import evaluation
from pipelines.parser.body.datasets import SOURCES, THREAD_COUNT, DeviceDataset, load_datasets, stack_images
from pipelines.parser.body.losses import compute_segmentation_losses
from pipelines.parser.body.partial_labels import PartialLabel, complete_labels
from pipelines.parser.body.synthesis import SceneSampler, SceneSettings
from pipelines.parser.body.teacher import Teacher
from pipelines.saving import save_float16
from pipelines.timed_training import train_for_duration

SOURCE_WEIGHTS = {"celebamask": 0.28, "celeba": 0.19, "street": 0.25, "figaro": 0.13, "eg": 0.15}
PORTRAIT_SOURCES = ("fpxl", "eg", "ffhq", "london")  # Other recipes read these labels, so they come first.
COMPLETED_SOURCES = ("celebamask", "celeba", "figaro")
SHEET_COUNTS = {"fpxl": 32, "eg": 8, "ffhq": 8, "london": 8, "celebamask": 8, "figaro": 8}


def train_teacher(
    teacher: Teacher, datasets: dict[str, DeviceDataset], size: int, batch_size: int, seconds: float
) -> None:
    rng = np.random.default_rng(0)
    # Pasting a person requires complete labels, which do not exist yet.
    settings = SceneSettings(
        size,
        SOURCE_WEIGHTS,
        zoom=size / 320,
        plain_probability=0.2,
        small_probability=0.04,
        hair_probability=0.08,
        bystander_probability=0,
        background_probability=0,
    )
    sampler = SceneSampler({name: x for name, x in datasets.items() if name in SOURCE_WEIGHTS}, settings, rng)

    def compute_losses(step: int) -> dict[str, Tensor]:
        scenes = sampler.sample_scenes(batch_size)
        with autocast_bfloat16(scenes.images.device):
            logits = teacher(scenes.images)
        return compute_segmentation_losses(logits, scenes.labels, rng)

    teacher.load_state_dict(train_for_duration(teacher, teacher.group_parameters(), compute_losses, seconds))


def write_model_labels(teacher: Teacher, dataset: DeviceDataset, data_directory: Path, size: int) -> None:
    """Complete `dataset.labels` in place, and write them as 512 px PNGs. PADDING is preserved."""
    directory = data_directory / str(dataset.source.model_label_directory)
    directory.mkdir(parents=True, exist_ok=True)

    def write_png(stem: str, labels: np.ndarray) -> None:
        (directory / f"{stem}.png").write_bytes(cv2.imencode(".png", labels)[1].tobytes())

    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        futures = []
        for start in range(0, len(dataset.stems), 32):
            batch = slice(start, start + 32)
            images, annotations = stack_images(dataset.images[batch]), torch.stack(dataset.labels[batch])
            probabilities = evaluation.predict_probabilities(teacher, images, (size, size))
            labels = complete_labels(probabilities, annotations)
            labels = torch.where(annotations == PartialLabel.PADDING, annotations, labels).contiguous()
            dataset.labels[batch] = labels.unbind()
            for stem, array in zip(dataset.stems[batch], labels.cpu().numpy(), strict=True):
                futures.append(executor.submit(write_png, stem, array))
        for future in futures:
            future.result()


def save_label_sheet(datasets: dict[str, DeviceDataset], path: Path) -> None:
    tiles = []
    for name, count in SHEET_COUNTS.items():
        if dataset := datasets.get(name):
            stride = max(1, len(dataset.stems) // count)
            images, labels = dataset.images[::stride][:count], dataset.labels[::stride][:count]
            tiles.append(evaluation.overlay_labels(stack_images(images), torch.stack(labels)))
    evaluation.save_contact_sheet(tiles, path)


@define_recipe("parser-body", device="cuda")
@click.argument("data_directory", metavar="DATA", type=DIRECTORY)
@click.option(
    "--encoder",
    "encoder_path",
    type=FILE,
    help="DINOv2 safetensors; by default facebook/dinov2-base is downloaded.",
)
@click.option(
    "--checkpoint",
    "checkpoint_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The teacher's weights: loaded if the file exists, and written after labelling.",
)
@click.option("--seconds", type=click.FloatRange(0), default=70, help="Training time; 0 skips training.")
@click.option("--size", default=448, help="The teacher's input side, a multiple of 56.")
@click.option("--batch-size", type=click.IntRange(1), default=16)
def main(
    data_directory: Path,
    output_directory: Path,
    device: torch.device,
    encoder_path: Path | None,
    checkpoint_path: Path | None,
    seconds: float,
    size: int,
    batch_size: int,
) -> None:
    """The file labels.done appears in the output directory once the portraits' labels are written."""
    if size <= 0 or size % 56:
        raise click.BadParameter(f"{size} is not a positive multiple of 56", param_hint="--size")
    start_time = time.monotonic()
    torch.manual_seed(0)
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "labels.done").unlink(missing_ok=True)
    teacher = Teacher(
        load_file(encoder_path or hf_hub_download("facebook/dinov2-base", "model.safetensors")), size
    )
    if checkpoint_path and checkpoint_path.exists():
        teacher.load_state_dict(load_file(checkpoint_path))
    elif not seconds:
        raise click.BadParameter("0 requires an existing --checkpoint", param_hint="--seconds")
    teacher.to(device).to(memory_format=torch.channels_last)
    datasets = load_datasets(data_directory, (name for name in SOURCES if name != "scenes"), device)
    if "celebamask" not in datasets:
        raise click.ClickException(f"{data_directory}: celebamask/train/images has no images")
    click.echo(f"loaded after {time.monotonic() - start_time:.0f} s")
    if seconds:
        train_teacher(teacher, datasets, size, batch_size, seconds)
    teacher.eval()
    for names in (PORTRAIT_SOURCES, COMPLETED_SOURCES):
        for name in filter(datasets.__contains__, names):
            write_model_labels(teacher, datasets[name], data_directory, size)
        (output_directory / "labels.done").touch()
        click.echo(f"labelled {', '.join(names)} after {time.monotonic() - start_time:.0f} s")
    if checkpoint_path:
        save_float16(teacher.state_dict(), checkpoint_path)
    save_label_sheet(datasets, output_directory / "teacher-labels.jpg")
    for name, row_count in (("celebamask", None), ("street", evaluation.STREET_ROW_COUNT)):
        dataset = evaluation.load_validation_set(data_directory / name / "val", device)
        scores = evaluation.score_segmentation(teacher, dataset, [(size, size)], row_count)
        click.echo(f"teacher  {name}/val: {scores}")


if __name__ == "__main__":
    main()

"""The data sets, as uint8: decoded on access, or in threads and kept on the device."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np
import torch
from torch import Tensor

from pipelines.datasets import list_images, read_labels, read_rgb, resize_pixels
from pipelines.parser.body import partial_labels
from pipelines.parser.body.partial_labels import PartialLabel

STORED_SIZE = 512
THREAD_COUNT = min(16, os.cpu_count() or 1)


@dataclass(frozen=True)
class DatasetSpec:
    """A data set's directories, relative to DATA, and the typical framing of its heads."""

    image_directory: str
    annotation_directory: str | None = None
    convert_annotation: Callable[[np.ndarray], np.ndarray] = np.asarray
    model_label_directory: str | None = None  # Written by `label`, read by `finetune --teacher`.
    head_row: float = 0.5  # The FFHQ crop's centre, as a fraction of the stored image's side.
    crop_fraction: float = 1.0  # The FFHQ crop's side, in the same unit.
    crop_size_range: tuple[float, float] = (205, 345)  # The FFHQ crop's side in a scene, in pixels.


def _define_celebamask(root: str) -> DatasetSpec:
    return DatasetSpec(
        f"{root}/images", f"{root}/labels", partial_labels.convert_celebamask, f"{root}/completed"
    )


SOURCES = {
    "celebamask": _define_celebamask("celebamask/train"),
    "celeba": _define_celebamask("extra/celeba"),
    "figaro": DatasetSpec(
        "figaro/images", "figaro/labels", partial_labels.convert_hair_mask, "figaro/completed", 0.45, 0.8
    ),
    # The faces are too small for the teacher to complete, so these labels stay partial.
    "street": DatasetSpec(
        "street/train/images",
        "street/train/labels",
        partial_labels.convert_street,
        None,
        0.2,
        0.25,
        (110, 280),
    ),
    "eg": DatasetSpec(
        "extra-wide/eg/images",
        "extra-wide/eg/mattes",
        partial_labels.convert_person_matte,
        "extra-wide/eg/labels",
        head_row=0.43,
        crop_fraction=0.75,
    ),
    "fpxl": DatasetSpec(
        "extra-wide/fpxl/images",
        model_label_directory="extra-wide/fpxl/labels",
        head_row=0.42,
        crop_fraction=0.7,
        crop_size_range=(170, 330),
    ),
    "ffhq": DatasetSpec("extra/ffhq/images", model_label_directory="extra/ffhq/labels"),
    "london": DatasetSpec("london/train", model_label_directory="london/labels", crop_fraction=0.65),
    "scenes": DatasetSpec("scenes"),
}


@dataclass(frozen=True)
class DeviceDataset:
    source: DatasetSpec
    stems: list[str]
    images: list[Tensor]  # Each (512, 512, 3) uint8 RGB.
    labels: list[Tensor]  # Each (512, 512) uint8: Label and PartialLabel ids.

    def __len__(self) -> int:
        return len(self.stems)

    def get_example(self, index: int) -> tuple[Tensor, Tensor]:
        return self.images[index], self.labels[index]


@dataclass(frozen=True)
class LazyDataset:
    """Decodes each example on access, on the CPU, where a run samples an image about once."""

    source: DatasetSpec
    paths: list[Path]
    read_example: Callable[[Path], tuple[np.ndarray, np.ndarray]]

    def __len__(self) -> int:
        return len(self.paths)

    def get_example(self, index: int) -> tuple[Tensor, Tensor]:
        image, labels = self.read_example(self.paths[index])
        return torch.from_numpy(image), torch.from_numpy(labels)


type ExampleSource = DeviceDataset | LazyDataset


def _pad_to_square(array: np.ndarray, value: int) -> np.ndarray:
    if array.shape[0] == array.shape[1]:
        return array
    margins = [(x // 2, x - x // 2) for x in (STORED_SIZE - side for side in array.shape[:2])]
    return np.pad(array, margins + [(0, 0)] * (array.ndim - 2), constant_values=value)


def _read_example(
    data_directory: Path, source: DatasetSpec, use_model_labels: bool, path: Path
) -> tuple[np.ndarray, np.ndarray]:
    image = read_rgb(path)
    scale = STORED_SIZE / max(image.shape[:2])
    size = round(image.shape[1] * scale), round(image.shape[0] * scale)
    image = resize_pixels(image, *size)
    filename = f"{path.stem}.png"
    if use_model_labels and source.model_label_directory:
        labels = read_labels(data_directory / source.model_label_directory / filename)
    elif (
        source.annotation_directory
        and (x := data_directory / source.annotation_directory / filename).exists()
    ):
        annotation = cv2.resize(read_labels(x), size, interpolation=cv2.INTER_NEAREST_EXACT)
        labels = source.convert_annotation(annotation)
    else:
        labels = np.full(image.shape[:2], PartialLabel.UNKNOWN, np.uint8)
    if labels.max() >= partial_labels.ID_COUNT:  # On CUDA this would be a device-side assertion.
        raise click.ClickException(f"{path}: label id {labels.max()} is out of range")
    return _pad_to_square(image, 128), _pad_to_square(labels, PartialLabel.PADDING)


def _require_model_labels(directory: Path, image_paths: list[Path]) -> None:
    for path in (directory / f"{x.stem}.png" for x in image_paths):
        if not path.exists():
            raise click.ClickException(f"{path}: not found; run pipelines.parser.body.label")


def open_datasets(
    data_directory: Path, names: Iterable[str], use_model_labels: bool = False
) -> dict[str, LazyDataset]:
    """List the named SOURCES. A source without images is reported and skipped."""
    datasets = {}
    for name in names:
        source = SOURCES[name]
        paths = list_images(data_directory / source.image_directory)
        click.echo(f"{name}: {len(paths)} images")
        if not paths:
            continue
        if use_model_labels and source.model_label_directory:
            _require_model_labels(data_directory / source.model_label_directory, paths)
        read_example = partial(_read_example, data_directory, source, use_model_labels)
        datasets[name] = LazyDataset(source, paths, read_example)
    return datasets


def load_datasets(
    data_directory: Path, names: Iterable[str], device: torch.device, use_model_labels: bool = False
) -> dict[str, DeviceDataset]:
    """`open_datasets`, with every example decoded to `device`, at 1 MiB each."""
    datasets = {}
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        for name, lazy in open_datasets(data_directory, names, use_model_labels).items():
            paths = lazy.paths
            dataset = datasets[name] = DeviceDataset(lazy.source, [path.stem for path in paths], [], [])
            examples = executor.map(lazy.read_example, paths)
            for start in range(0, len(paths), 64):
                images, labels = zip(*(next(examples) for _ in paths[start : start + 64]), strict=True)
                dataset.images.extend(torch.from_numpy(np.stack(images)).to(device).unbind())
                dataset.labels.extend(torch.from_numpy(np.stack(labels)).to(device).unbind())
    return datasets


def stack_images(images: list[Tensor]) -> Tensor:
    """(H, W, 3) uint8 images as (N, 3, H, W) float32 in 0..1."""
    return torch.stack(images).permute(0, 3, 1, 2) / 255

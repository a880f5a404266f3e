"""Listing and reading of training images and their label maps."""

from pathlib import Path

import click
import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hairstyle.imaging.io import is_photo_name
from pipelines.augmentation import Rng


def list_images(directory: Path) -> list[Path]:
    """The image files directly in `directory`, sorted; empty if it does not exist."""
    return sorted(filter(is_photo_name, directory.glob("*")))


def require_images(directory: Path) -> list[Path]:
    """`list_images`, with an error instead of an empty list."""
    if not (paths := list_images(directory)):
        raise click.ClickException(f"{directory}: no images found")
    return paths


def get_label_path(image_path: Path) -> Path:
    """`labels/STEM.png` for `images/STEM.*`."""
    return image_path.parents[1] / "labels" / f"{image_path.stem}.png"


def read_rgb(path: Path) -> np.ndarray:
    """(H, W, 3) uint8. The EXIF orientation is ignored, as it is for label maps."""
    image = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise click.ClickException(f"{path}: cannot be decoded")
    return image


def read_labels(path: Path) -> np.ndarray:
    """(H, W) uint8 pixel values; for a palette image, the indices."""
    with Image.open(path) as image:
        labels = np.array(image, np.uint8)
    return labels if labels.ndim == 2 else labels[..., 0].copy()


def resize_pixels(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize by area averaging if the height decreases, and bicubically otherwise."""
    interpolation = cv2.INTER_AREA if len(image) > height else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=interpolation)


def stack_arrays(images: list[np.ndarray], device: torch.device) -> Tensor:
    """(H, W, C) arrays as one channels-last (N, C, H, W) tensor of the same dtype."""
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).to(device)


class LabelledDataset:
    """A directory with `images/STEM.*` and `labels/STEM.png`, decoded on access."""

    def __init__(self, directory: Path) -> None:
        self.paths = require_images(directory / "images")

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The (H, W, 3) uint8 RGB image and its (H, W) uint8 labels."""
        return read_rgb(self.paths[index]), self.read_labels(index)

    def read_labels(self, index: int) -> np.ndarray:
        return read_labels(get_label_path(self.paths[index]))

    def sample_example(self, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        return self[int(rng.integers(len(self)))]

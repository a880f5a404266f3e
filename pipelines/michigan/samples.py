"""Pseudo-supervised examples: every condition is derived from the target image."""

import math
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parametrizations

from hairstyle.imaging.masks import blur_gaussian, lerp_images
from hairstyle.imaging.transform import SimilarityTransform, crop_square
from hairstyle.parsing.labels import Label
from pipelines.augmentation import Rng, augment_camera, sample_log_uniform
from pipelines.datasets import LabelledDataset, stack_arrays

MIN_HAIR_FRACTION = 0.02


def _dye_hair(image: np.ndarray, hair: np.ndarray, rng: Rng) -> np.ndarray:
    """Shift the CIELAB chroma inside `hair`, since the data has few saturated colours. RGB in 0..1."""
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
    lab[..., 1:] += rng.normal(0, 22, 2).astype(np.float32) * (lab[..., :1] / 40).clip(0, 1)
    return lerp_images(image, cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), blur_gaussian(hair, 1.5))


class HairSampler:
    """Random square crops with their hair masks. The labels are class ids or a binary mask."""

    def __init__(self, directories: tuple[Path, ...], size: int, device: torch.device) -> None:
        self.datasets = [LabelledDataset(directory) for directory in directories]
        self.size, self.device = size, device

    def _sample_example(self, rng: Rng) -> np.ndarray:
        """(S, S, 4): RGB in -1..1, and the binary hair mask."""
        counts = np.array([len(dataset) for dataset in self.datasets])
        photo, labels = self.datasets[rng.choice(len(counts), p=counts / counts.sum())].sample_example(rng)
        hair = labels == (Label.HAIR if labels.max() > 1 else 1)
        side = min(hair.shape) * rng.uniform(0.9, 1)
        corner = complex(*rng.random(2) * (np.array(hair.shape[::-1]) - side))
        stacked = crop_square(
            np.dstack([photo, hair * np.uint8(255)]), SimilarityTransform(corner, complex(side)), self.size
        )
        stacked = stacked[:, :: rng.choice((1, -1))].astype(np.float32) / 255
        image, hair = stacked[..., :3].copy(), stacked[..., 3] > 0.5
        if hair.mean() < MIN_HAIR_FRACTION:
            return self._sample_example(rng)
        if rng.random() < 0.08:
            image = _dye_hair(image, hair, rng)
        image = (
            augment_camera(image, rng) if rng.random() < 0.1 else image ** sample_log_uniform(rng, 0.9, 1.1)
        )
        return np.dstack([2 * image - 1, hair])

    def sample_batch(self, rng: Rng, batch_size: int) -> tuple[Tensor, Tensor]:
        """Images (N, 3, S, S) in -1..1, and binary hair masks (N, 1, S, S)."""
        stacked = stack_arrays([self._sample_example(rng) for _ in range(batch_size)], self.device)
        return stacked[:, :3], stacked[:, 3:]


def trace_strokes(angles: np.ndarray, hair: np.ndarray, rng: Rng) -> list[np.ndarray]:
    """One to four streamlines of `angles` (S, S) inside `hair`, as complex points in units of S."""
    size, strokes = len(hair), []
    for row, column in rng.choice(np.argwhere(hair), rng.integers(1, 5)).tolist():
        points, direction = [complex(column + 0.5, row + 0.5)], np.exp(2j * math.pi * rng.random())
        for _ in range(round(rng.uniform(0.08, 0.4) * size / 2)):
            tangent = np.exp(-1j * angles[row, column])
            direction = tangent if (tangent / direction).real > 0 else -tangent
            points.append(points[-1] + 2 * direction)
            row, column = int(points[-1].imag), int(points[-1].real)
            if not (0 <= row < size and 0 <= column < size and hair[row, column]):
                break
        strokes.append(np.array(points) / size)
    return strokes


def apply_spectral_norm(layers: list[torch.nn.Module]) -> None:
    for layer in layers:
        if isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
            parametrizations.spectral_norm(layer)

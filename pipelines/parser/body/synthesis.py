"""Training scenes, composited on the device: people at many scales, added hair, bystanders, backgrounds."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.parsing.labels import Label
from hairstyle.parsing.parser import PADDING_GREY
from pipelines.augmentation import Rng
from pipelines.parser.body.augmentation import (
    compute_masked_mean,
    feather_mask,
    jitter_camera,
    recolour_people,
    sample_log_uniform_array,
    upload_array,
)
from pipelines.parser.body.datasets import STORED_SIZE, ExampleSource, stack_images
from pipelines.parser.body.partial_labels import PartialLabel, get_mirrored_ids

HAIR_WEIGHTS = {"figaro": 0.7, "fpxl": 0.2, "celebamask": 0.1}
BYSTANDER_WEIGHTS = {"fpxl": 0.5, "celebamask": 0.35, "eg": 0.1, "london": 0.05}
Examples = list[tuple[ExampleSource, int]]


@dataclass(frozen=True)
class SceneSettings:
    size: int  # The side of a scene, in pixels.
    source_weights: dict[str, float]
    zoom: float = 1.0  # Multiplies each source's `crop_size_range`.
    plain_probability: float = 0.25  # Of a scene with only a small geometric augmentation.
    # The remaining probabilities apply to scenes that are not plain.
    small_probability: float = 0.12
    hair_probability: float = 0.2
    bystander_probability: float = 0.22
    background_probability: float = 0.08


@dataclass(frozen=True)
class SceneBatch:
    images: Tensor  # (N, 3, S, S) float32 in 0..1
    labels: Tensor  # (N, S, S) int64: Label and PartialLabel ids
    person_ids: Tensor  # (N, S, S) int64: 0 for the subject, and from 1 for bystanders


def warp_examples(
    examples: Examples, size: int, centres: np.ndarray, crop_sizes: np.ndarray, angles: np.ndarray, rng: Rng
) -> tuple[Tensor, Tensor]:
    """Images and labels under an affine warp with a random flip, filtered trilinearly from a mipmap.

    Each FFHQ crop is mapped to `centres` (N, 2) with `crop_sizes` (N, 2), both as x and y in pixels,
    and rotated by `angles` (N,) in degrees. Pixels outside the image are labelled PADDING.
    """
    pairs = [dataset.get_example(index) for dataset, index in examples]
    images, labels = stack_images([x for x, _ in pairs]).contiguous(), torch.stack([x for _, x in pairs])
    count, device = len(examples), images.device
    sides = crop_sizes / np.array([[dataset.source.crop_fraction] for dataset, _ in examples])
    is_flipped = rng.random(count) < 0.5
    cosine, sine = np.cos(np.radians(angles)), np.sin(np.radians(angles))
    linear = np.stack([cosine, sine, -sine, cosine], 1).reshape(count, 2, 2) * (size / sides)[..., None]
    linear[is_flipped, 0] *= -1
    offsets = -(linear @ (2 * centres / size - 1)[..., None])[..., 0]
    offsets[:, 1] += [2 * dataset.source.head_row - 1 for dataset, _ in examples]
    # Bilinear sampling blurs too, so the level is biased towards the sharper one.
    levels = (np.log2(STORED_SIZE / sides.min(1)) - 0.35).clip(0, 2)
    values = np.column_stack([linear[..., 0], linear[..., 1], offsets, levels, is_flipped])
    x_axis, y_axis, origin, level, flip = upload_array(values, device)[:, None, None].split(
        [2, 2, 2, 1, 1], 3
    )
    # Not `affine_grid`: its matrix product would round the coordinates under TF32.
    positions = (2 * torch.arange(size, device=device) + 1) / size - 1
    grid = origin + x_axis * positions[:, None] + y_axis * positions[:, None, None]  # (N, S, S, 2)
    warped = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    for index in range(2):
        images = F.avg_pool2d(images, 2)
        coarse = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
        warped = warped.lerp(coarse, (level - index).clamp(0, 1))
    padding = int(PartialLabel.PADDING)
    labels = F.grid_sample(labels[:, None].float() - padding, grid, "nearest", align_corners=False)
    labels = labels[:, 0].long() + padding
    return warped, torch.where(flip[:, 0] > 0, get_mirrored_ids(device)[labels], labels)


def _is_empty(labels: Tensor) -> Tensor:
    is_background = (labels == Label.BACKGROUND) | (labels == PartialLabel.BACKGROUND_OR_BODY)
    return is_background | (labels == PartialLabel.PADDING)


def _paste_layer(
    scenes: SceneBatch, indices: Tensor, images: Tensor, labels: Tensor, mask: Tensor, person_id: int = 0
) -> None:
    scenes.images.index_copy_(0, indices, scenes.images[indices].lerp(images, feather_mask(mask)))
    scenes.labels.index_copy_(0, indices, torch.where(mask, labels, scenes.labels[indices]))
    scenes.person_ids.index_copy_(0, indices, scenes.person_ids[indices].masked_fill(mask, person_id))


class SceneSampler:
    def __init__(self, datasets: Mapping[str, ExampleSource], settings: SceneSettings, rng: Rng) -> None:
        self.datasets, self.settings, self.rng = datasets, settings, rng

    def sample_scenes(self, count: int) -> SceneBatch:
        settings, rng, size = self.settings, self.rng, self.settings.size
        examples = self._sample_examples(settings.source_weights, count)
        is_augmented = rng.random(count) >= settings.plain_probability

        def sample_flags(probability: float | np.ndarray) -> np.ndarray:
            return is_augmented & (rng.random(count) < probability)

        low, high = np.array([dataset.source.crop_size_range for dataset, _ in examples]).T * settings.zoom
        crop_sizes = sample_log_uniform_array(rng, low, high, count)
        is_small = sample_flags(settings.small_probability)
        crop_sizes[is_small] = sample_log_uniform_array(rng, 45, 200, count)[is_small] * settings.zoom
        # A head near the top of its image moves up, so that the chest is in the scene.
        rise = (
            np.array([(0.5 - x.source.head_row) / x.source.crop_fraction for x, _ in examples]) * crop_sizes
        )
        min_rows = rng.uniform(-0.3, 0.35, count) * crop_sizes
        centres = np.full((count, 2), size / 2)
        centres[:, 1] = np.maximum(size / 2 - rise * rng.uniform(0.3, 1.2, count), min_rows)
        deviation = np.select([is_small, is_augmented], [0.18, 0.07], 0.02)
        centres += rng.normal(0, size, (count, 2)) * deviation[:, None]
        angles = rng.normal(0, np.select([sample_flags(0.15), is_augmented], [22, 6], 3))
        images, labels = warp_examples(examples, size, centres, crop_sizes[:, None].repeat(2, 1), angles, rng)
        scenes = SceneBatch(images, labels, torch.zeros_like(labels))

        selected = np.flatnonzero(sample_flags(np.where(is_small, 5, 1) * settings.background_probability))
        if len(selected) and "scenes" in self.datasets:
            self._replace_backgrounds(scenes, selected)
        if len(selected := np.flatnonzero(sample_flags(settings.hair_probability) & ~is_small)):
            self._add_hair(scenes, selected, centres[selected], crop_sizes[selected])
        has_bystander = sample_flags(np.where(is_small, 3, 1) * settings.bystander_probability)
        for person_id, flags in enumerate((has_bystander, has_bystander & (is_small | sample_flags(0.2))), 1):
            if len(selected := np.flatnonzero(flags)):
                self._add_bystander(scenes, selected, centres[selected], crop_sizes[selected], person_id)
        recolour_people(images, labels, is_augmented, rng)
        images = jitter_camera(images, is_augmented, rng)
        is_padding = (labels == PartialLabel.PADDING)[:, None]
        return SceneBatch(images.masked_fill(is_padding, PADDING_GREY), labels, scenes.person_ids)

    def _sample_examples(self, weights: dict[str, float], count: int) -> Examples:
        names = [name for name in weights if name in self.datasets]
        probabilities = np.array([weights[name] for name in names])
        choices = self.rng.choice(len(names), count, p=probabilities / probabilities.sum())
        datasets = [self.datasets[names[choice]] for choice in choices]
        return [(dataset, int(self.rng.integers(len(dataset)))) for dataset in datasets]

    def _replace_backgrounds(self, scenes: SceneBatch, selected: np.ndarray) -> None:
        rng, count, size = self.rng, len(selected), self.settings.size
        examples = self._sample_examples({"scenes": 1}, count)
        sides = size * rng.uniform(1.55, 2.5, (count, 1)).repeat(2, 1)  # A 3:2 image covers the scene.
        images, labels = warp_examples(
            examples, size, np.full((count, 2), size / 2), sides, np.zeros(count), rng
        )
        indices = upload_array(selected, images.device)
        _paste_layer(scenes, indices, images, torch.zeros_like(labels), _is_empty(scenes.labels[indices]))

    def _add_hair(
        self, scenes: SceneBatch, selected: np.ndarray, centres: np.ndarray, sizes: np.ndarray
    ) -> None:
        """Stretch another person's hair over the shoulders and chest, behind the subject's face."""
        rng, count = self.rng, len(selected)
        centres = centres + rng.uniform((-0.38, 0.25), (0.38, 0.75), (count, 2)) * sizes[:, None]
        crop_sizes = rng.uniform((0.5, 0.9), (1.0, 1.5), (count, 2)) * sizes[:, None]
        examples = self._sample_examples(HAIR_WEIGHTS, count)
        angles = rng.normal(0, 8, count)
        images, labels = warp_examples(examples, self.settings.size, centres, crop_sizes, angles, rng)
        indices = upload_array(selected, images.device)
        under, is_hair = scenes.labels[indices], labels == Label.HAIR
        own_colour = compute_masked_mean(scenes.images[indices], (under == Label.HAIR)[:, None].float())
        gain = (own_colour + 0.02) / (compute_masked_mean(images, is_hair[:, None].float()) + 0.02)
        is_head = ((under >= Label.SKIN) & (under <= Label.HAT)) | (under == PartialLabel.FACE_OR_NECK)
        mask = is_hair & ~is_head & (under != PartialLabel.PADDING)
        _paste_layer(scenes, indices, (images * gain.clamp(0.25, 2.5)).clamp(0, 1), labels, mask)

    def _add_bystander(
        self, scenes: SceneBatch, selected: np.ndarray, centres: np.ndarray, sizes: np.ndarray, person_id: int
    ) -> None:
        """Paste another person beside the subject, either in front or behind."""
        rng, count = self.rng, len(selected)
        distances = rng.uniform(0.42, 0.8, count) * np.maximum(sizes, 150) * rng.choice([-1, 1], count)
        centres = centres + np.stack([distances, rng.normal(0, 0.14, count) * sizes], 1)
        crop_sizes = (sizes * rng.uniform(0.7, 1.15, count))[:, None].repeat(2, 1)
        examples = self._sample_examples(BYSTANDER_WEIGHTS, count)
        angles = rng.normal(0, 9, count)
        images, labels = warp_examples(examples, self.settings.size, centres, crop_sizes, angles, rng)
        indices = upload_array(selected, images.device)
        is_in_front = upload_array(rng.random((count, 1, 1)), images.device) < 0.5
        mask = ~_is_empty(labels) & (is_in_front | _is_empty(scenes.labels[indices]))
        _paste_layer(scenes, indices, images, labels, mask, person_id)


def alternate_scenes(
    datasets: Mapping[str, ExampleSource], settings: Sequence[SceneSettings], batch_size: int, rng: Rng
) -> Iterator[SceneBatch]:
    """Cycle through `settings`, with about the pixel count of `batch_size` scenes of the first in each batch.

    The FFHQ crop alone and a wider view both need training, since the convolutions' padding differs.
    """
    for sampler in itertools.cycle([SceneSampler(datasets, x, rng) for x in settings]):
        yield sampler.sample_scenes(round(batch_size * (settings[0].size / sampler.settings.size) ** 2))

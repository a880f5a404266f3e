"""Portraits held in device memory, each with the matte and distance maps that sampling needs."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.compositing.network import CLOTH, EAR, FEATURES, HAIR, HAT, NECK, SKIN, fill_push_pull
from pipelines.datasets import get_label_path, read_labels, read_rgb, resize_pixels, stack_arrays

SIZE, MAP_SIZE = 512, 128
FROM_CELEBAMASK = np.array([0, 1, 2, 2, 2, 2, 2, 2, 3, 3, 2, 2, 2, 4, 5, 3, 6, 6, 7], np.uint8)
KINDS = ("aligned", "wide", "street")


class Portraits(NamedTuple):
    pixels: Tensor  # (N, 4, SIZE, SIZE) uint8: RGB and the hair matte.
    # (N, 13, MAP_SIZE, MAP_SIZE) float16: the hair's colour (3); the colour behind it (3); signed distances
    # in px to the hair, the skin below the eyes, the clothes, the features and the face; the skin's
    # coverage; the class id.
    maps: Tensor
    frames: Tensor  # (N, 3): x and y of the eyes' midpoint, and the FFHQ crop's width, in px.
    kinds: Tensor  # (N,): indices into KINDS.
    hair_areas: Tensor  # (N,): fractions of the FFHQ crop.
    hat_areas: Tensor
    ear_areas: Tensor


def compute_distance(mask: Tensor) -> Tensor:
    """The exact Euclidean distance transform of square (N, 1, H, W) masks, by a separable minimum."""
    offsets = torch.arange(mask.shape[-1], device=mask.device, dtype=torch.float32)
    squares, cost = (offsets[:, None] - offsets).square(), torch.where(mask, 0.0, 4e3)
    for _ in range(2):
        cost = (cost[..., None, :] + squares).amin(-1).transpose(2, 3)
    return cost.sqrt()


def compute_signed_distance(mask: Tensor) -> Tensor:
    """(N, 1, SIZE, SIZE) to (N, 1, MAP_SIZE, MAP_SIZE), in pixels of the input; negative inside."""
    coverage = F.avg_pool2d(mask.float(), 4)
    inside = coverage > 0.5
    distance = torch.where(inside, 1 - compute_distance(~inside), compute_distance(inside) - 1)
    return 4 * (distance + 0.5 - coverage)


def upsample(x: Tensor) -> Tensor:
    return F.interpolate(x, (SIZE, SIZE), mode="bilinear")


def estimate_matte(
    image: Tensor, labels: Tensor, distance: Tensor, foreground: Tensor, background: Tensor
) -> Tensor:
    """Project each pixel near the hair's edge on the line between the local colours, where those differ."""
    hair, axis, distance = labels == HAIR, upsample(foreground - background), upsample(distance)
    contrast = axis.square().sum(1, keepdim=True)
    projected = ((image - upsample(background)) * axis).sum(1, keepdim=True) / (contrast + 1e-4)
    smooth = F.avg_pool2d(hair.float(), 5, 1, 2, count_include_pad=False)
    matte = torch.lerp(smooth, (1.25 * projected - 0.08).clamp(0, 1), contrast / (contrast + 0.03))
    matte = torch.lerp(matte, torch.ones_like(matte), ((-3 - distance) / 12).clamp(0, 1))
    return matte * ((16 - distance) / 10).clamp(0, 1) * (labels != FEATURES)


def compute_maps(images: Tensor, labels: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
    """`Portraits.pixels` and `Portraits.maps` of uint8 `images`."""
    image, (_, eye_row, width) = images.float() / 255, frames.T[..., None, None, None]
    below_eyes = (torch.arange(SIZE, device=image.device)[:, None] - eye_row) / width
    face = (labels == SKIN) | (labels == FEATURES)
    skin = face | (labels == EAR) | (labels == NECK)
    features = (labels == FEATURES) & (below_eyes > -0.025)
    masks = (labels == HAIR, skin & (below_eyes > 0), labels == CLOTH, features, face)
    distances = [compute_signed_distance(mask) for mask in masks]
    small, distance = F.avg_pool2d(image, 4), distances[0]
    foreground = fill_push_pull(small, (distance < -5).float() + 1e-3 * (distance < 0)).clamp(0, 1)
    background = fill_push_pull(small, (distance > 7).float())
    matte = estimate_matte(image, labels, distance, foreground, background)
    maps = [foreground, background, *distances, F.avg_pool2d(skin.float(), 4), labels[..., 2::4, 2::4]]
    return torch.cat([images, (255 * matte).round().byte()], 1), torch.cat(maps, 1).half()


def read_square(path: Path) -> np.ndarray:
    """(SIZE, SIZE, 3) uint8 RGB."""
    return resize_pixels(read_rgb(path), SIZE, SIZE)


def read_portrait(path: Path) -> np.ndarray:
    """(SIZE, SIZE, 4) uint8: RGB, and the class ids from the file of the same stem in `../labels`."""
    labels = FROM_CELEBAMASK[read_labels(get_label_path(path))]
    labels = cv2.resize(labels, (SIZE, SIZE), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.dstack([read_square(path), labels])


def locate_frames(labels: Tensor, kind: str) -> Tensor:
    """`Portraits.frames`: fixed if aligned, else from the features' extent or, for "street", the hair's."""
    if kind == "aligned":
        return torch.tensor([256.0, 242.0, 512.0], device=labels.device).expand(len(labels), 3)
    positions = torch.arange(SIZE, device=labels.device)
    mask = (labels[:, 0] == (FEATURES if kind == "wide" else HAIR)).float()
    rows = (mask.sum(2) > 6).float()
    top, bottom = rows.argmax(1), SIZE - rows.flip(1).argmax(1)
    mask = mask * (positions < top[:, None] + 60)[..., None]
    x = ((mask.sum(1) * positions).sum(1) + SIZE / 2) / (mask.sum((1, 2)) + 1)
    # From the brows to the lips is about 0.39 of an FFHQ crop.
    width = ((bottom - top) / 0.39).clamp(270, 540) if kind == "wide" else torch.full_like(x, 220)
    return torch.stack([x, top + width * (0.08 if kind == "wide" else 0.36), width], 1)


def load_portraits(paths: Mapping[str, Sequence[Path]], device: torch.device) -> Portraits:
    """`paths` lists the images of each of KINDS."""
    pixels = torch.empty(sum(map(len, paths.values())), 4, SIZE, SIZE, dtype=torch.uint8, device=device)
    parts, offset = [], 0
    with ThreadPoolExecutor() as pool:
        for kind, files in paths.items():
            for chunk in batched(
                pool.map(read_portrait, files), 64 if device.type == "cuda" else 4, strict=False
            ):
                stacked = stack_arrays(list(chunk), device)
                images, labels = stacked.split(3, 1)
                frames = locate_frames(labels, kind)
                pixels[offset : offset + len(chunk)], maps = compute_maps(images, labels, frames)
                areas = [(labels == label).sum((1, 2, 3)) / frames[:, 2] ** 2 for label in (HAIR, HAT, EAR)]
                kinds = torch.full((len(chunk),), KINDS.index(kind), device=device)
                parts.append((maps, frames, kinds, *areas))
                offset += len(chunk)
    return Portraits(pixels, *(torch.cat(column) for column in zip(*parts, strict=True)))


def load_scenes(paths: Sequence[Path], device: torch.device) -> Tensor:
    """Backgrounds, as (N, 3, SIZE, SIZE) uint8."""
    with ThreadPoolExecutor() as pool:
        scenes = torch.from_numpy(np.stack(list(pool.map(read_square, paths))))
    return scenes.to(device).permute(0, 3, 1, 2).contiguous()

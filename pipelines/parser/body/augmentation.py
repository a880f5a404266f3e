"""Batched colour augmentation of float32 (N, 3, H, W) images in 0..1, without host synchronisation."""

import colorsys

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.compositing.dye_network import compute_luma
from hairstyle.parsing.labels import Label
from pipelines.augmentation import Rng
from pipelines.parser.body.partial_labels import PartialLabel


def upload_array(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy through pinned memory, since a pageable copy synchronises. Non-integers become float32."""
    tensor = torch.from_numpy(array.astype(np.int64 if array.dtype.kind == "i" else np.float32))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def sample_log_uniform_array(
    rng: Rng, low: float | np.ndarray, high: float | np.ndarray, count: int
) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def compute_masked_mean(images: Tensor, alpha: Tensor) -> Tensor:
    """(N, C, 1, 1); 0.3 where `alpha` (N, 1, H, W) is empty."""
    return ((images * alpha).sum((2, 3), keepdim=True) + 0.3) / (alpha.sum((2, 3), keepdim=True) + 1)


def blur_images(images: Tensor) -> Tensor:
    """A 3x3 box filter."""
    return F.avg_pool2d(images.contiguous(), 3, 1, 1, count_include_pad=False)


def feather_mask(mask: Tensor) -> Tensor:
    """(N, H, W) bool to an (N, 1, H, W) alpha."""
    return blur_images(mask[:, None].float())


def _sample_tint(rng: Rng) -> tuple[float, float, float]:
    saturation = rng.uniform(0, 0.1) if rng.random() < 0.25 else rng.uniform(0.15, 0.85)
    return colorsys.hsv_to_rgb(rng.random(), saturation, 1)


def dye_region(images: Tensor, mask: Tensor, rng: Rng) -> Tensor:
    """Recolour `mask` with a random brightness and tint, or a vertical gradient between two tints."""
    count, _, height, _ = images.shape
    tints = np.array([[_sample_tint(rng), _sample_tint(rng)] for _ in range(count)])
    tints[:, 1] = np.where(rng.random((count, 1)) < 0.3, tints[:, 1], tints[:, 0])
    scalars = np.stack([rng.uniform(0.25, 0.8, count), rng.uniform(0.3, 0.8, count), rng.random(count)], 1)
    parameters = upload_array(np.hstack([tints.reshape(count, 6), scalars]), images.device)[..., None, None]
    top_tint, bottom_tint, brightness, transition_row, root_weight = parameters.split([3, 3, 1, 1, 1], 1)
    alpha, luma = blur_images(feather_mask(mask)), compute_luma(images).clamp(0.01, 1)
    gamma = (brightness.log() / compute_masked_mean(luma, alpha).clamp(0.02, 0.9).log()).clamp(0.3, 1.5)
    gradient = ((torch.linspace(0, 1, height, device=images.device)[:, None] - transition_row) * 14).sigmoid()
    alpha = alpha * torch.where(root_weight < 0.2, gradient, 1.0)  # Undyed roots.
    return images.lerp(luma**gamma * (top_tint + (bottom_tint - top_tint) * gradient), alpha)


def darken_region(images: Tensor, mask: Tensor, rng: Rng) -> Tensor:
    parameters = rng.uniform((1.2, 0.4), (1.8, 0.8), (len(images), 2))
    gamma, gain = upload_array(parameters, images.device)[..., None, None].split(1, 1)
    return images.lerp(images.clamp(1e-4, 1) ** gamma * gain, feather_mask(mask))


def recolour_people(images: Tensor, labels: Tensor, is_enabled: np.ndarray, rng: Rng) -> None:
    """In place, add dyed hair and dark skin. Clothes and backgrounds are dyed too, so colour is no cue."""
    is_skin = ((labels >= Label.SKIN) & (labels <= Label.HAIR)) | (labels == Label.NECK)
    is_clothing = (labels == Label.CLOTH) | (labels == Label.HAT)
    for probability, transform, mask in (
        (0.15, darken_region, is_skin | (labels == PartialLabel.FACE_OR_NECK)),
        (0.3, dye_region, labels == Label.HAIR),
        (0.15, dye_region, is_clothing),
        (0.08, dye_region, labels == Label.BACKGROUND),
    ):
        if len(selected := np.flatnonzero(is_enabled & (rng.random(len(images)) < probability))):
            indices = upload_array(selected, images.device)
            images.index_copy_(0, indices, transform(images[indices], mask[indices], rng))


def jitter_camera(images: Tensor, is_enabled: np.ndarray, rng: Rng) -> Tensor:
    """Monochrome, colour casts, low light, haze, blur and noise, for the images with `is_enabled` (N,)."""
    count = len(images)

    def sample_or_default(probability: float, low: float, high: float, default: float) -> np.ndarray:
        return np.where(rng.random(count) < probability, rng.uniform(low, high, count), default)

    cast = rng.normal(0, 1, (3, count)) * sample_or_default(0.12, 0.1, 0.3, 0.04)
    columns = [
        *np.exp(cast + rng.normal(0, 0.12, count)) * sample_or_default(0.12, 0.25, 0.7, 1),
        rng.uniform(0.6, 1.3, count) * (rng.random(count) > 0.08),
        sample_log_uniform_array(rng, 0.72, 1.45, count),
        sample_or_default(0.15, 0, 0.3, 0),
        sample_or_default(0.25, -0.4, 1, 0),
        sample_or_default(0.2, 0, 0.03, 0),
    ]
    values = np.where(is_enabled[:, None], np.stack(columns, 1), (1, 1, 1, 1, 1, 0, 0, 0))
    parameters = upload_array(values, images.device)[..., None, None]
    gain, saturation, gamma, haze, blur, noise = parameters.split([3, 1, 1, 1, 1, 1], 1)
    luma = compute_luma(images)
    images = (luma + (images - luma) * saturation).clamp(1e-4, 1) ** gamma * gain
    images = (images + (0.7 - images) * haze).lerp(blur_images(blur_images(images)), blur)
    return (images + torch.randn_like(images) * noise).clamp(0, 1)

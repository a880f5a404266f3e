"""The optimiser's losses. Each is built for a batch of crops, and returns the mean over the batch."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.generators.probes import FEATURE_SIZE
from hairstyle.imaging.conversion import to_tensor
from hairstyle.imaging.masks import fill_push_pull, lerp_images, resize_image
from hairstyle.imaging.orientation import build_gabor_bank, compute_responses, compute_structural_loss
from hairstyle.inversion.perceptual import PerceptualNetwork, compute_perceptual_distance

STRUCTURE_WEIGHT = 0.4


def stack_images(images: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """(H, W) or (H, W, C) arrays to one channels-last (N, C, H, W) tensor."""
    return torch.cat([to_tensor(image, device) for image in images]).contiguous(
        memory_format=torch.channels_last
    )


def _apply_box_filter(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 5, 1, 2, count_include_pad=False)


def _apply_high_pass(x: Tensor) -> Tensor:
    return x - _apply_box_filter(x)


class ImageLoss:
    """Perceptual distance plus squared error to (H, W, 3) `targets` in 0..1, with (H, W) `weights`."""

    def __init__(
        self, network: PerceptualNetwork, targets: Sequence[np.ndarray], weights: Sequence[np.ndarray]
    ) -> None:
        device = next(network.parameters()).device
        self.network = network
        # Inpainting keeps zero-weight pixels from affecting the features of their neighbours.
        smoothed = [
            lerp_images(fill_push_pull(x, weight), x, weight > 0)
            for x, weight in zip(targets, weights, strict=True)
        ]
        self.targets, self.weights = stack_images(smoothed, device) * 2 - 1, stack_images(weights, device)
        self._targets_by_size: dict[int, tuple[Tensor, Tensor, list[Tensor]]] = {}

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def _contrast_weights(self) -> Tensor:
        """The inverse local contrast, as in SSIM: high-frequency errors show most in smooth regions."""
        return (2 * _apply_box_filter(_apply_high_pass(self.targets).square()) + 0.0036).rsqrt()

    def __call__(self, images: Tensor) -> Tensor:
        """`images` is (N, 3, size, size) in -1..1. The comparison is at the smaller of the two sizes."""
        size = min(images.shape[-1], self.targets.shape[-1])
        is_full_size = size == self.targets.shape[-1]  # False for a probe's image.
        network = self.network.extract_accurate_features if is_full_size else self.network
        if size not in self._targets_by_size:
            targets, weights = (F.adaptive_avg_pool2d(x, size) for x in (self.targets, self.weights))
            self._targets_by_size[size] = targets, weights, network(targets)
        targets, weights, target_features = self._targets_by_size[size]
        if images.shape[-1] > size:
            images = F.avg_pool2d(images.float(), images.shape[-1] // size)
        error = (images - targets) * weights
        loss = (
            compute_perceptual_distance(network(targets + error), target_features) + 2 * error.square().mean()
        )
        if not is_full_size:
            return loss
        return loss + 0.5 * (_apply_high_pass(error) * self._contrast_weights).square().mean()


class LayoutLoss:
    """Cross-entropy against (H, W, 19) masks of the allowed classes, with (H, W) weights."""

    def __init__(
        self, allowed: Sequence[np.ndarray], weights: Sequence[np.ndarray], device: torch.device
    ) -> None:
        self.allowed, self.weights = (
            torch.from_numpy(np.stack([resize_image(x, (FEATURE_SIZE, FEATURE_SIZE)) for x in maps])).to(
                device
            )
            for maps in (allowed, weights)
        )

    def __call__(self, logits: Tensor | None) -> Tensor:
        """`logits` is (N, 19, 64, 64), from the probes."""
        assert logits is not None
        probabilities = logits.permute(0, 2, 3, 1).float().softmax(-1)
        return -(torch.log((probabilities * self.allowed).sum(-1) + 1e-4) * self.weights).mean()


class StrandLoss:
    """MichiGAN's structural loss to `field`, for one crop's hair that has no corresponding pixels in a photo.

    `field` is (H, W, 2) and `mask` (H, W), at the size of the (1, 3, H, W) images that it is called with.
    """

    def __init__(self, field: np.ndarray, mask: np.ndarray, device: torch.device) -> None:
        self.bank, self.field, self.mask = (
            build_gabor_bank(),
            to_tensor(field, device),
            to_tensor(mask, device),
        )
        self.weight = STRUCTURE_WEIGHT * float(mask.mean())

    def __call__(self, image: Tensor) -> Tensor:
        responses = compute_responses(image, self.bank)
        return self.weight * compute_structural_loss(responses, self.field, self.mask, self.bank)

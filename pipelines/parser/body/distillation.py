"""Distillation of the instance heads from a frozen parser, while the backbone under them changes.

The wide portraits have no instance annotations, and torchvision's losses synchronise with the host for
each image. Here every shape is static.
"""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import MultiScaleRoIAlign, roi_align

from hairstyle.parsing.network import ParserNetwork, Pyramid

LEVELS = (3, 4, 5)
BOX_COUNT = 24  # For each image, once of likely objects and once of mostly background.
MASK_COUNT = 12


def select_features(pyramid: Pyramid, image_count: int) -> list[Tensor]:
    """The float32 levels that the instance heads read, for the first `image_count` images."""
    return [pyramid.levels[f"p{level}"][:image_count].float().contiguous() for level in LEVELS]


def pool_boxes(pooler: MultiScaleRoIAlign, features: list[Tensor], boxes: Tensor) -> Tensor:
    """`pooler`'s output for `boxes` (N, K, 4): each box is pooled on every level, and one is selected."""
    image_indices = torch.arange(len(boxes), device=boxes.device, dtype=boxes.dtype)[:, None, None]
    rois = torch.cat([image_indices.expand(-1, boxes.shape[1], 1), boxes], 2).flatten(0, 1)
    sides = (rois[:, 3:] - rois[:, 1:3]).clamp(min=1e-3).prod(1).sqrt()
    levels = (pooler.canonical_level + (sides / pooler.canonical_scale).log2() + 1e-6).floor()
    levels = levels.clamp(LEVELS[0], LEVELS[-1])[:, None, None, None]
    pooled = [
        roi_align(x, rois, pooler.output_size, 0.5**level, pooler.sampling_ratio) * (levels == level)
        for level, x in zip(LEVELS, features, strict=True)
    ]
    return torch.stack(pooled).sum(0)


def _predict_proposals(network: ParserNetwork, features: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Objectness logits (N, A) and box deltas (N, A, 4)."""
    logits, deltas = concat_box_prediction_layers(*network.rpn.head(features))
    return logits.view(len(features[0]), -1), deltas.view(len(features[0]), -1, 4)


def _predict_regions(network: ParserNetwork, features: list[Tensor], boxes: Tensor) -> tuple[Tensor, ...]:
    """Class logits (N, K, 3), deltas (N, K, 3, 4) and mask logits (N, MASK_COUNT, 3, 784)."""
    heads, count = network.roi_heads, len(boxes)
    logits, deltas = heads.box_predictor(heads.box_head(pool_boxes(heads.box_roi_pool, features, boxes)))
    masks = heads.mask_predictor(
        heads.mask_head(pool_boxes(heads.mask_roi_pool, features, boxes[:, :MASK_COUNT]))
    )
    return logits.view(count, -1, 3), deltas.view(count, -1, 3, 4), masks.reshape(count, MASK_COUNT, 3, -1)


def _sample_boxes(anchors: Tensor, logits: Tensor, deltas: Tensor, size: int) -> Tensor:
    """(N, 2 * BOX_COUNT, 4) proposals, by Gumbel top-k sampling at a low and a high temperature."""
    noise = -torch.empty_like(logits).exponential_().clamp(min=1e-9).log()
    indices = torch.cat([(logits + x * noise).topk(BOX_COUNT).indices for x in (1, 4)], 1)
    anchors, deltas = anchors[indices], deltas.gather(1, indices[..., None].expand(-1, -1, 4))
    sides = anchors[..., 2:] - anchors[..., :2]
    centres = anchors[..., :2] + sides * (0.5 + deltas[..., :2])
    radii = sides * deltas[..., 2:].clamp(max=4).exp() / 2
    return torch.cat([centres - radii, centres + radii], 2).clamp(0, size)


def _compute_binary_divergence(logits: Tensor, reference_logits: Tensor) -> Tensor:
    expected = reference_logits.sigmoid()
    entropy = F.binary_cross_entropy_with_logits(reference_logits, expected, reduction="none")
    return F.binary_cross_entropy_with_logits(logits, expected, reduction="none") - entropy


def _compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1)


def compute_instance_losses(
    network: ParserNetwork, features: list[Tensor], reference: ParserNetwork, reference_features: list[Tensor]
) -> dict[str, Tensor]:
    """Divergences of the RPN, box and mask outputs from `reference`'s, on square images, without autocast."""
    size = features[0].shape[2] * 2 ** LEVELS[0]
    with torch.no_grad():
        expected_objectness, expected_offsets = _predict_proposals(reference, reference_features)
        image_list = ImageList(torch.empty(1, 0, size, size), [(size, size)])
        (anchors,) = reference.rpn.anchor_generator(image_list, reference_features)
        boxes = _sample_boxes(anchors, expected_objectness, expected_offsets, size)
        expected_logits, expected_deltas, expected_masks = _predict_regions(
            reference, reference_features, boxes
        )
    objectness, offsets = _predict_proposals(network, features)
    logits, deltas, masks = _predict_regions(network, features, boxes)
    anchor_weights, probabilities = expected_objectness.sigmoid(), expected_logits.softmax(2)
    objectness_error = _compute_binary_divergence(objectness, expected_objectness)
    offset_error = F.smooth_l1_loss(offsets, expected_offsets, reduction="none", beta=1 / 9).sum(2)
    delta_error = F.smooth_l1_loss(deltas, expected_deltas, reduction="none").sum(3)
    mask_error = _compute_binary_divergence(masks, expected_masks).mean(3)
    return {
        "objectness": objectness_error.sum() / (anchor_weights.sum() + 64 * len(boxes)),
        "proposals": 0.5 * _compute_weighted_mean(offset_error, anchor_weights**2),
        "box_classes": F.kl_div(logits.log_softmax(2), probabilities, reduction="none").sum(2).mean(),
        "boxes": 0.25 * _compute_weighted_mean(delta_error[..., 1:], probabilities[..., 1:]),
        "masks": _compute_weighted_mean(mask_error[..., 1:], probabilities[:, :MASK_COUNT, 1:]),
    }

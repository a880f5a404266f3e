"""Segmentation losses for partial labels."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.parsing.labels import Label
from pipelines.augmentation import Rng
from pipelines.parser.body.partial_labels import PartialLabel, get_allowed_classes

EXCLUDED_LOGIT = -1e4


def compute_segmentation_losses(logits: Tensor, labels: Tensor, rng: Rng) -> dict[str, Tensor]:
    """For `logits` (N, 19, H/2, W/2) and int64 `labels` (N, H, W), in float32.

    The cross-entropy is that of the summed probability of the allowed classes. A Dice loss over exactly
    labelled pixels weights the small classes. The hair losses are at the labels' resolution.
    """
    allowed_classes = get_allowed_classes(labels.device)
    log_probabilities = logits.permute(0, 2, 3, 1).float().log_softmax(-1)
    # A logit covers 2x2 pixels; sampling which one labels it avoids a half-pixel bias.
    row, column = rng.integers(2, size=2).tolist()
    coarse = labels[:, row::2, column::2]
    allowed = allowed_classes[coarse]
    log_likelihood = log_probabilities.masked_fill(~allowed, EXCLUDED_LOGIT).logsumexp(-1)
    cross_entropy = -log_likelihood.sum() / (coarse < PartialLabel.UNKNOWN).sum().clamp(min=1)

    is_exact = (coarse < len(Label))[..., None]
    predicted, expected = log_probabilities.exp() * is_exact, allowed & is_exact
    overlap, total = (predicted * expected).sum((0, 1, 2)), (predicted + expected).sum((0, 1, 2))
    dice = 1 - (2 * overlap + 100) / (total + 100)

    log_others = log_probabilities.masked_fill(allowed_classes[int(Label.HAIR)], EXCLUDED_LOGIT).logsumexp(-1)
    hair_logits = (log_probabilities[..., int(Label.HAIR)] - log_others)[:, None].contiguous()
    hair_logits = F.interpolate(hair_logits, scale_factor=2, mode="bilinear")[:, 0]
    is_hair = (labels == Label.HAIR).float()
    is_known = torch.maximum(is_hair, (~allowed_classes[:, int(Label.HAIR)]).float()[labels])
    hair_entropy = F.binary_cross_entropy_with_logits(hair_logits, is_hair, is_known, reduction="sum")
    hair = hair_logits.sigmoid() * is_known
    intersection = (hair * is_hair).sum((1, 2))
    union = (hair + is_hair).sum((1, 2)) - intersection
    return {
        "cross_entropy": cross_entropy,
        "dice": 0.4 * dice.mean(),
        "hair_entropy": hair_entropy / is_known.sum().clamp(min=1),
        "hair_iou": 0.6 * (1 - (intersection + 200) / (union + 200)).mean(),
    }

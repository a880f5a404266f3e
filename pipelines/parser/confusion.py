"""The confusion matrix of label maps, and the IoU of each class."""

import torch
from torch import Tensor

from hairstyle.parsing.labels import Label


class ConfusionMatrix:
    """Pixel counts, pooled over images. Rows are expected classes, and columns are predicted classes."""

    def __init__(self) -> None:
        self.counts = torch.zeros(len(Label), len(Label), dtype=torch.long)

    def add_labels(self, expected: Tensor, predicted: Tensor) -> None:
        """Both hold integer class ids, and have the same shape."""
        pairs = expected.long() * len(Label) + predicted
        self.counts += pairs.flatten().bincount(minlength=len(Label) ** 2).view_as(self.counts).cpu()

    def compute_accuracy(self) -> float:
        return int(self.counts.trace()) / int(self.counts.sum())

    def compute_iou(self) -> Tensor:
        """(19,) float64 in 0..1; 0 for a class that is neither expected nor predicted."""
        intersection = self.counts.diagonal().double()
        return intersection / (self.counts.sum(0) + self.counts.sum(1) - intersection).clamp(min=1)

"""Amodal completion of a head: the face, ears, neck, clothes and background that its hair covers."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from torch.nn import functional as F

from hairstyle.fitting.amodal_network import (
    EYE_ROW,
    LABEL_PARTS,
    PREDICTED_LABELS,
    RESOLUTION,
    STRIDE,
    AmodalNetwork,
    Part,
    build_inputs,
)
from hairstyle.fitting.anatomy import estimate_brows
from hairstyle.imaging.conversion import to_array, to_tensor
from hairstyle.imaging.masks import (
    dilate_mask,
    fill_convex_hull,
    resize_image,
)
from hairstyle.parsing.head import ALLOWED_CLASSES, PADDING, Head
from hairstyle.parsing.labels import BROWS, Label, select_labels
from hairstyle.parsing.landmark_indices import CHIN_POINT

MIN_PLAUSIBLE_RATIO = 0.4  # Of the highest probability at a pixel.


@dataclass(frozen=True, eq=False)
class Completion:
    """Maps are over the head's view, at PARSE_RESOLUTION."""

    head: Head
    removed: np.ndarray = field(repr=False)
    probabilities: np.ndarray = field(repr=False)  # (H, W, len(PREDICTED_LABELS)); valid only in `removed`.

    @cached_property
    def labels(self) -> np.ndarray:
        """The head's labels, with the most likely class in place of what is removed."""
        labels, brows = PREDICTED_LABELS[self.probabilities.argmax(-1)], estimate_brows(self.head)
        is_right = np.arange(labels.shape[1]) < self.head.points[CHIN_POINT].real  # The person's right.
        labels[(labels == Label.LEFT_EAR) & is_right] = Label.RIGHT_EAR
        labels = np.where((labels == Label.SKIN) & (brows > 0), brows, labels)
        return np.where(self.removed, labels, self.head.labels)

    @cached_property
    def plausible_classes(self) -> np.ndarray:
        """(H, W, len(Label)): 1 for each class that a generator may draw at that pixel."""
        plausible = ALLOWED_CLASSES[self.labels]
        is_likely = self.probabilities > MIN_PLAUSIBLE_RATIO * self.probabilities.max(-1, keepdims=True)
        is_likely &= (self.removed & ~select_labels(self.labels, BROWS))[..., None]
        for label, part in (*zip(PREDICTED_LABELS, Part, strict=False), (Label.RIGHT_EAR, Part.EAR)):
            plausible[is_likely[..., part], label] = 1
        return plausible


def complete_head(
    head: Head, removed: np.ndarray, new_hair: np.ndarray, network: AmodalNetwork
) -> Completion:
    """Predict the `removed` region around the `new_hair`. Both masks are at PARSE_RESOLUTION."""
    rows, columns = shape = head.view.get_shape(RESOLUTION)
    labels = cv2.resize(head.labels, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT)
    new_hair, old_hair = (resize_image(x, shape) > 0.5 for x in (new_hair, head.hair_probabilities))
    hole, valid = (resize_image(removed, shape) > 0.2) | dilate_mask(new_hair, 1), labels != PADDING
    image, positions = resize_image(head.image, shape), head.view.get_positions(RESOLUTION)
    jaw = fill_convex_hull(head.view.to_pixels(head.face.landmarks, RESOLUTION), shape) & (
        positions.imag > EYE_ROW
    )
    inputs = build_inputs(image, LABEL_PARTS[labels], hole, valid, old_hair, new_hair, jaw, positions)
    padded = F.pad(
        to_tensor(inputs, network.stem.weight.device), (0, -columns % STRIDE, 0, -rows % STRIDE), "replicate"
    )
    logits = F.interpolate(network(padded)[..., :rows, :columns], head.labels.shape, mode="bicubic")
    return Completion(head, removed, to_array(logits.softmax(1)))

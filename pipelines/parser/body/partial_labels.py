"""Partial labels: ids from 19 on, each of which denotes a set of the parser's classes."""

from enum import IntEnum
from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor

from hairstyle.parsing.labels import BARE_SKIN, MIRRORED, Label, select_labels


class PartialLabel(IntEnum):
    NOT_HAIR = len(Label)
    PERSON = len(Label) + 1
    FACE_OR_NECK = len(Label) + 2
    BACKGROUND_OR_BODY = len(Label) + 3
    UNKNOWN = len(Label) + 4
    PADDING = len(Label) + 5


ID_COUNT = len(Label) + len(PartialLabel)
CLASS_SETS: dict[int, set[Label]] = {label: {label} for label in Label} | {
    PartialLabel.NOT_HAIR: set(Label) - {Label.HAIR},
    PartialLabel.PERSON: set(Label) - {Label.BACKGROUND},
    PartialLabel.FACE_OR_NECK: {*BARE_SKIN, Label.EARRING, Label.NECKLACE},
    PartialLabel.BACKGROUND_OR_BODY: {Label.BACKGROUND, Label.NECK, Label.CLOTH},
    PartialLabel.UNKNOWN: set(Label),
    PartialLabel.PADDING: set(Label),
}


@cache
def get_allowed_classes(device: torch.device) -> Tensor:
    """(ID_COUNT, 19) bool: the classes that each id allows."""
    return torch.tensor([[x in CLASS_SETS[i] for x in Label] for i in range(ID_COUNT)], device=device)


@cache
def get_mirrored_ids(device: torch.device) -> Tensor:
    """(ID_COUNT,) int64: each id after a horizontal flip."""
    return torch.tensor(MIRRORED[:ID_COUNT].tolist(), device=device)


def complete_labels(probabilities: Tensor, labels: Tensor) -> Tensor:
    """The most probable class that `labels` (N, H, W) allows, as uint8. `probabilities` is (N, 19, H, W)."""
    allowed = get_allowed_classes(labels.device)[labels.long()]
    return probabilities.permute(0, 2, 3, 1).masked_fill(~allowed, -1).argmax(-1).to(torch.uint8)


def erase_boundaries(labels: np.ndarray, kernel_size: int) -> np.ndarray:
    """Set the band around each boundary to UNKNOWN, for annotations with coarse outlines."""
    gradient = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((kernel_size, kernel_size), np.uint8))
    return np.where(gradient > 0, np.uint8(PartialLabel.UNKNOWN), labels)


def convert_celebamask(labels: np.ndarray) -> np.ndarray:
    """CelebAMask-HQ labels hands, shoulders and some clothes as background, so its lower half is partial."""
    lower_half = labels[len(labels) // 2 :]
    lower_half[lower_half == Label.BACKGROUND] = np.uint8(PartialLabel.BACKGROUND_OR_BODY)
    return labels


def convert_street(labels: np.ndarray) -> np.ndarray:
    """Split the merged skin class: FACE_OR_NECK in a box around the face, and NECK outside it."""
    height = len(labels)
    face_candidates = select_labels(labels[: height // 3], (Label.SKIN, Label.GLASSES))
    count, _, statistics, centroids = cv2.connectedComponentsWithStats(face_candidates.astype(np.uint8))
    labels = erase_boundaries(labels, 5)
    is_skin = labels == Label.SKIN
    labels[is_skin] = Label.NECK
    if count > 1:
        index = 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
        bottom = statistics[index, cv2.CC_STAT_TOP] + round(0.19 * height)
        left, right = (max(0, round(centroids[index, 0] + x * height)) for x in (-0.12, 0.12))
        labels[:bottom, left:right][is_skin[:bottom, left:right]] = PartialLabel.FACE_OR_NECK
    return labels


def convert_hair_mask(mask: np.ndarray) -> np.ndarray:
    return erase_boundaries(np.where(mask > 0, np.uint8(Label.HAIR), np.uint8(PartialLabel.NOT_HAIR)), 5)


def convert_person_matte(matte: np.ndarray) -> np.ndarray:
    """`matte` is in 0..255."""
    labels = np.where(matte > 127, np.uint8(PartialLabel.PERSON), np.uint8(Label.BACKGROUND))
    return erase_boundaries(labels, 9)

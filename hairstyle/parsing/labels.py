"""CelebAMask-HQ's 19 classes, which every label map here uses."""

import colorsys
from collections.abc import Iterable
from enum import IntEnum

import numpy as np
from PIL import Image


class Label(IntEnum):
    BACKGROUND = 0
    SKIN = 1
    NOSE = 2
    GLASSES = 3
    LEFT_EYE = 4
    RIGHT_EYE = 5
    LEFT_BROW = 6
    RIGHT_BROW = 7
    LEFT_EAR = 8
    RIGHT_EAR = 9
    MOUTH = 10
    UPPER_LIP = 11
    LOWER_LIP = 12
    HAIR = 13
    HAT = 14
    EARRING = 15
    NECKLACE = 16
    NECK = 17
    CLOTH = 18


EYES = (Label.LEFT_EYE, Label.RIGHT_EYE)
BROWS = (Label.LEFT_BROW, Label.RIGHT_BROW)
EARS = (Label.LEFT_EAR, Label.RIGHT_EAR)
LIPS = (Label.MOUTH, Label.UPPER_LIP, Label.LOWER_LIP)
FACE = (Label.SKIN, Label.NOSE, Label.GLASSES, *EYES, *BROWS, *LIPS)
BARE_SKIN = (*FACE, *EARS, Label.NECK)

# The id that each id has in the mirror image.
MIRRORED = np.arange(256, dtype=np.uint8)
MIRRORED[[*EYES, *BROWS, *EARS]] = [*EYES[::-1], *BROWS[::-1], *EARS[::-1]]

DEFAULT_LABEL_ORDER = "celebamask"
# For each parser's order, the CelebAMask-HQ id at the index of that parser's id.
LABEL_ORDERS = {
    DEFAULT_LABEL_ORDER: tuple(range(len(Label))),
    "bisenet": (0, 1, 6, 7, 4, 5, 3, 8, 9, 15, 2, 10, 11, 12, 17, 16, 18, 13, 14),  # face-parsing.PyTorch
    # One id for both eyes, both brows and both ears; each maps to the left one.
    "barbershop": (0, 1, 2, 3, 4, 6, 8, 10, 11, 12, 13, 14, 15, 16, 17, 18),
}

_GOLDEN_RATIO = 0.618  # Steps the hue so that consecutive ids have distinct colours.
PALETTE = np.array(
    [(0, 0, 0)] + [colorsys.hsv_to_rgb(i * _GOLDEN_RATIO % 1, 0.7, 255) for i in range(1, len(Label))],
    dtype=np.uint8,
)


def select_labels(labels: np.ndarray, classes: Iterable[int]) -> np.ndarray:
    """A bool mask: true where the uint8 label map `labels` has any of `classes`."""
    table = np.zeros(256, bool)
    table[list(classes)] = True
    return table[labels]


def convert_label_order(ids: np.ndarray, order: str) -> np.ndarray:
    """Convert integer `ids` of a key of LABEL_ORDERS to uint8 CelebAMask-HQ ids of the same shape."""
    return np.array(LABEL_ORDERS[order], np.uint8)[ids]


def to_label_image(labels: np.ndarray) -> Image.Image:
    """A palette image whose pixel values are the class ids. Any other value shows grey."""
    image = Image.fromarray(labels)
    image.putpalette(PALETTE.tobytes().ljust(3 * 256, b"\x80"))
    return image

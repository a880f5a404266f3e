"""What a transfer returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from hairstyle.imaging.transform import SimilarityTransform, project_to_photo
from hairstyle.inversion.codes import Codes
from hairstyle.inversion.embedding import Embedding
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import to_label_image

type LocalMap = tuple[np.ndarray, SimilarityTransform]  # (H, W) uint8, and its pixel grid in the photo.


@dataclass(frozen=True, eq=False)
class Result:
    image: Image.Image  # The whole face photo, at its own size.
    seconds: dict[str, float]  # By stage.
    stages: dict[str, Image.Image] = field(repr=False)  # Empty unless requested.
    embeddings: Mapping[Head, Embedding] = field(repr=False)  # Those that the transfer used, for reuse.
    _matte: LocalMap = field(repr=False)
    _labels: LocalMap = field(repr=False)
    _shape: tuple[int, ...] = field(repr=False)  # The photo's; a caller may resize `image` in place.
    codes: Codes | None = field(default=None, repr=False)  # Those that the latent backend rendered.

    @cached_property
    def matte(self) -> Image.Image:
        """The new hair's alpha, as a greyscale image of the photo's size."""
        return Image.fromarray(project_to_photo(*self._matte, self._shape, cv2.INTER_LINEAR))

    @cached_property
    def labels(self) -> Image.Image:
        """The target mask, as a palette image of CelebAMask-HQ ids of the photo's size."""
        return to_label_image(project_to_photo(*self._labels, self._shape, cv2.INTER_NEAREST))

"""One head's hair, laid on another's."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from hairstyle.fitting.warp import Warp
from hairstyle.imaging.masks import blur_gaussian, dilate_mask, erode_mask, select_components
from hairstyle.imaging.view import View
from hairstyle.parsing.head import PADDING, Head
from hairstyle.parsing.labels import EARS, Label, select_labels
from hairstyle.parsing.parser import PARSE_RESOLUTION

MAX_STRETCH = 3.2  # Past this, carried strands are a smear.


@dataclass(frozen=True, eq=False)
class WarpedReference:
    """Maps are over the face's view, at PARSE_RESOLUTION."""

    head: Head
    warp: Warp

    def warp_image(self, image: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        return self.warp.warp_image(image, self.head.view, PARSE_RESOLUTION, interpolation)

    def sample_image(self, view: View, scale: int) -> np.ndarray:
        """The image over a part of the face's view, at any scale."""
        image = (
            self.head.image
            if scale == PARSE_RESOLUTION
            else self.head.view.sample_image(self.head.photo, scale)
        )
        return self.warp.crop(view).warp_image(image, self.head.view, scale, cv2.INTER_CUBIC)

    @cached_property
    def image(self) -> np.ndarray:
        return self.warp_image(self.head.image)

    @cached_property
    def labels(self) -> np.ndarray:
        labels = self.warp_image(self.head.labels, cv2.INTER_NEAREST)
        sources = self.head.view.to_pixels(self.warp.get_source_positions(PARSE_RESOLUTION), PARSE_RESOLUTION)
        rows, columns = self.head.labels.shape
        beyond = np.maximum(
            abs(sources.real - columns / 2) - columns / 2, abs(sources.imag - rows / 2) - rows / 2
        )
        labels[beyond > 1] = PADDING
        # An ear that does not touch the face is something worn in the hair.
        ears = select_labels(labels, EARS)
        labels[ears & ~select_components(ears, dilate_mask(labels == Label.SKIN, 3))] = Label.EARRING
        return labels

    @cached_property
    def hair_probabilities(self) -> np.ndarray:
        return self.warp_image(self.head.hair_probabilities) * (self.labels != PADDING)

    @cached_property
    def stretch(self) -> np.ndarray:
        """How many times larger each part has become."""
        down, across = np.gradient(self.warp.get_source_positions(PARSE_RESOLUTION) * PARSE_RESOLUTION)
        return 1 / blur_gaussian(abs((across.conj() * down).imag), 2).clip(1e-3)

    @cached_property
    def smeared(self) -> np.ndarray:
        """Where a turn has brought into view what the photo saw only edge-on."""
        return dilate_mask(erode_mask(self.stretch > MAX_STRETCH, 2), 3)

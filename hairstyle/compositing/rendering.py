"""The generator's image of the result, and using parts of it beside real pixels."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from hairstyle.compositing.matte import MatteEstimator
from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.io import Photo
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_smoothstep,
    dilate_mask,
    fill_push_pull,
    lerp_images,
    resize_image,
)
from hairstyle.imaging.transform import SimilarityTransform
from hairstyle.imaging.view import View
from hairstyle.parsing.faces import Face
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import Label
from hairstyle.parsing.parser import PARSE_RESOLUTION


@dataclass(frozen=True, eq=False)
class Rendering:
    """A generator's image of the result, over a view that has at least the crop."""

    view: View
    image: np.ndarray = field(repr=False)  # At the generator's own scale.
    probabilities: np.ndarray = field(repr=False)  # Its parse, at PARSE_RESOLUTION.
    # If the generator's hair is to be used and not a photo's: its field, over the face's view.
    strands: np.ndarray | None = field(default=None, repr=False)

    def _place_on_view(self, view: View, scale: int, image: np.ndarray) -> np.ndarray:
        """Zero where the rendering does not reach."""
        own, other = self.view.box, view.box
        left, top, right, bottom = (
            *map(max, own[:2], other[:2], strict=True),
            *map(min, own[2:], other[2:], strict=True),
        )
        box = (left, top, right, bottom)
        warped = np.zeros((*view.get_shape(scale), *image.shape[2:]), np.float32)
        warped[view.get_slices(scale, box)] = resize_image(
            image, self.view.get_shape(scale), cv2.INTER_CUBIC
        )[self.view.get_slices(scale, box)]
        return warped

    def sample_image(self, view: View, scale: int) -> np.ndarray:
        return self._place_on_view(view, scale, self.image)

    def get_probability(self, classes: tuple[int, ...], view: View) -> np.ndarray:
        return self._place_on_view(view, PARSE_RESOLUTION, self.probabilities[..., classes].sum(-1))

    @cached_property
    def _head(self) -> Head:
        """The image as a parsed photo. It has no landmarks, which matting does not read."""
        scale = len(self.image) * PARSE_RESOLUTION / len(self.probabilities)
        frame = SimilarityTransform(-self.view.corner * scale, complex(scale))
        face = Face(Photo("render", to_uint8(self.image)), frame, np.zeros(68, complex))
        labels = self.probabilities.argmax(-1).astype(np.uint8)
        return Head(face, labels, self.probabilities[..., Label.HAIR], self.view.box)

    def matte_hair(self, matting: MatteEstimator, view: View, scale: int) -> tuple[np.ndarray, np.ndarray]:
        """The colour and the opacity of the image's hair, over `view`."""
        _, colour, opacity = matting.estimate_matte(self._head, scale, self._head.view)
        return self._place_on_view(view, scale, colour), self._place_on_view(view, scale, opacity)


def _estimate_gain(ratio: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A smooth gain from ratios of colours. Outliers, as where only one image has a brow, count little."""
    if not weight.any():
        return np.ones_like(ratio)
    usual = np.median(ratio[weight > 0], 0)
    brighter = np.log(ratio / usual).mean(-1)
    weight = weight * (
        0.02 + compute_smoothstep(brighter, 0.4, 0.15) * compute_smoothstep(brighter, -1.1, -0.7)
    )  # Shade is no outlier.
    fraction = blur_gaussian(weight, 2)
    local = blur_gaussian(ratio * weight[..., None], 2) / (fraction[..., None] + 1e-6)
    # The small term keeps even a thin sample in play, where it is the only one.
    gain = blur_gaussian(
        fill_push_pull(local, compute_smoothstep(fraction, 0.05, 0.6) + 1e-6 * (fraction > 1e-3)), 2
    )
    # The nearest sample lay beside the old hair, and has its tint.
    return (
        gain
        + (usual - gain)
        * compute_smoothstep(compute_distance(fraction > 0.1), 0, 0.16 * PARSE_RESOLUTION)[..., None]
        * 0.8
    )


def match_colour(drawn: np.ndarray, usable: np.ndarray, real: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A drawn material in the colours of the real one, and smooth where it is not `usable`.

    The images are at any size; the weights are at PARSE_RESOLUTION.
    """
    own, other = resize_image(drawn, known.shape), resize_image(real, known.shape)
    # A ratio keeps the drawn shading, and carries a change of tone into light and dark alike.
    gain = _estimate_gain((other.clip(0) + 0.05) / (own.clip(0) + 0.05), known * usable)
    smooth = fill_push_pull(lerp_images((own + 0.05) * gain - 0.05, other, known), np.maximum(usable, known))
    corrected = (drawn + 0.05) * resize_image(gain, drawn.shape) - 0.05
    joined = lerp_images(resize_image(smooth, drawn.shape), corrected, resize_image(usable, drawn.shape))
    # Shade that reaches the seam dies away beyond it; cut off there, it would read as a scar.
    shade = fill_push_pull(
        np.minimum(other - resize_image(joined, known.shape), 0), known & dilate_mask(~known, 1.5)
    )
    fading = (
        blur_gaussian(shade, 1)
        * compute_smoothstep(compute_distance(known), 0.09 * PARSE_RESOLUTION, 0)[..., None]
    )
    return joined + resize_image(fading, drawn.shape)

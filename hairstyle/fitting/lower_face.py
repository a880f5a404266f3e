"""The lower face: where a beard can grow, and how dense it is there. Lengths are in crop units."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from hairstyle.core.errors import NoHairError
from hairstyle.imaging.colours import compute_luma
from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_smoothstep,
    dilate_mask,
    erode_mask,
    fill_convex_hull,
    fill_push_pull,
    resize_image,
)
from hairstyle.imaging.view import CELLS, View
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import LIPS, Label, select_labels
from hairstyle.parsing.landmark_indices import (
    JAW_POINTS,
    MOUTH_OUTLINE_POINTS,
    NOSE_BASE_POINT,
    NOSE_POINTS,
)
from hairstyle.parsing.parser import PARSE_RESOLUTION

VIEW_DEPTH = 40  # In cells: a long beard ends below the crop.
TEXTURE_RESOLUTION = 512
# The median band-pass contrast of log luma. Skin measures 0.004 to 0.014, and beards 0.018 to 0.09.
SKIN_CONTRAST = 0.013
MIN_CHEEK_AREA = 0.006  # In square crop units.
BEARD_REGIONS = ([31, 33, 35, 49, 53], [7, 9, 56, 58])  # The landmarks around the upper lip and the chin.
MIN_BEARD_DENSITY = 0.8  # In either region. Bare skin measures up to 0.7.


@dataclass(frozen=True, eq=False)
class LowerFace:
    """Maps are (H, W) over `view`, at PARSE_RESOLUTION. The view's corner is the crop's."""

    head: Head

    @cached_property
    def view(self) -> View:
        return View(self.head.face.frame, (0, 0, CELLS, min(VIEW_DEPTH, self.head.view.box[3])))

    @cached_property
    def labels(self) -> np.ndarray:
        return self.head.labels[self.head.view.get_slices(PARSE_RESOLUTION, self.view.box)]

    @cached_property
    def image(self) -> np.ndarray:
        return self.head.image[self.head.view.get_slices(PARSE_RESOLUTION, self.view.box)]

    @cached_property
    def points(self) -> np.ndarray:
        """The (68,) complex landmarks, in the maps' pixels."""
        return self.view.to_pixels(self.head.face.landmarks, PARSE_RESOLUTION)

    @cached_property
    def rows(self) -> np.ndarray:
        """(H, 1) row indices."""
        return np.arange(len(self.labels))[:, None]

    @cached_property
    def lips(self) -> np.ndarray:
        """The lips and the open mouth. The parser can miss a part of a lip that lies in a beard."""
        outline = self.points[MOUTH_OUTLINE_POINTS]
        return select_labels(self.labels, LIPS) | erode_mask(fill_convex_hull(outline, self.labels.shape), 3)

    @cached_property
    def skin(self) -> np.ndarray:
        """The skin of the face and neck, which for the parser includes a beard."""
        return select_labels(self.labels, (Label.SKIN, Label.NECK)) & ~self.lips

    @cached_property
    def zone(self) -> np.ndarray:
        """0..1: the region below the line from each ear, over the cheek, to the base of the nose."""
        points = self.head.face.landmarks
        left, right = (
            [points[ear] - 0.1 * side, points[ear] + 0.03 * side, (points[jaw] + points[wing]) / 2 - 0.012j]
            for ear, jaw, wing, side in ((0, 2, 31, 1), (16, 14, 35, -1))
        )
        nose = points[31:36] + np.array([-0.03, 0, 0, 0, 0.03]) - 0.012j
        jaw = points[JAW_POINTS][3:-3]
        throat = jaw + 0.1 * np.sign(jaw - points[NOSE_BASE_POINT]) + 0.12j
        outline = np.concatenate([left, nose, right[::-1], throat[::-1]]) * PARSE_RESOLUTION
        corners = np.stack([outline.real, outline.imag], -1).astype(np.int32)
        zone = cv2.fillPoly(np.zeros(self.labels.shape, np.uint8), [corners], (1,))
        return compute_smoothstep(blur_gaussian(zone, 3), 0.1, 0.9)

    @cached_property
    def cheeks(self) -> np.ndarray:
        """Skin between the eyes and `zone`; if glasses hide that, also the nose and the forehead."""
        is_above_zone = (self.zone < 0.1) & (self.rows < self.points[NOSE_BASE_POINT].imag)
        is_below_eyes = self.rows > self.points[NOSE_POINTS][1].imag + 4
        cheeks = erode_mask((self.labels == Label.SKIN) & is_above_zone & is_below_eyes, 3)
        if cheeks.sum() > MIN_CHEEK_AREA * PARSE_RESOLUTION**2:
            return cheeks
        return erode_mask(select_labels(self.labels, (Label.SKIN, Label.NOSE)) & is_above_zone, 3)

    @cached_property
    def skin_colour(self) -> np.ndarray:
        """(H, W, 3): the colour of the cheeks, extrapolated smoothly."""
        return blur_gaussian(fill_push_pull(self.image, self.cheeks), 6)

    @cached_property
    def density(self) -> np.ndarray:
        """0..1: skin in `zone` that is rougher and darker than the cheeks."""
        if not self.cheeks.any():
            return np.zeros_like(self.zone)
        level = np.log(compute_luma(self.view.sample_image(self.head.photo, TEXTURE_RESOLUTION)) + 0.08)
        contrast = resize_image(abs(blur_gaussian(level, 0.5) - blur_gaussian(level, 1.5)), self.zone.shape)
        # Unlike a mean, the median ignores single edges such as a wrinkle or the jaw's outline.
        contrast = cv2.medianBlur(to_uint8(8 * contrast), 9) / np.float32(8 * 255)
        roughness = contrast / (SKIN_CONTRAST + 0.5 * np.median(contrast[self.cheeks]))
        darkness = blur_gaussian(np.log((self.skin_colour + 0.03) / (self.image + 0.03)).mean(-1), 1)
        # A product, because a shadow is dark but smooth. The neck's shadow is also noisy.
        evidence = roughness * (1 + np.where(self.labels == Label.NECK, 0.2, 0.7) * darkness.clip(0, 2))
        is_candidate = self.skin & ~dilate_mask(self.labels == Label.GLASSES, 8)  # Frames cast sharp shadows.
        return compute_smoothstep(evidence, 0.8, 1.8) * self.zone * is_candidate

    @cached_property
    def beard(self) -> np.ndarray:
        """The dense part of `density`, without specks and lines."""
        return dilate_mask(erode_mask(self.density > 0.5, 2.5), 3.5) & self.skin

    @property
    def has_beard(self) -> bool:
        """Whether the upper lip or the chin is dense. Elsewhere, creases and loose hair are rough too."""
        is_inside = erode_mask(self.skin, 2) & (self.labels == Label.SKIN)
        regions = (fill_convex_hull(self.points[x], is_inside.shape) & is_inside for x in BEARD_REGIONS)
        return any((self.density * self.beard)[x].sum() > MIN_BEARD_DENSITY * x.sum() for x in regions)


def require_beard(reference: Head) -> None:
    if not LowerFace(reference).has_beard:
        raise NoHairError(f"{reference.photo.name}: has no beard; for no beard, use --beard none")

"""The region of a photo that a hairstyle can cover: the FFHQ crop and its surroundings.

Positions are in crop units, so the crop is the unit square. A `scale` is pixels per unit.
"""

import math
from dataclasses import dataclass

import numpy as np

from hairstyle.imaging.io import Photo
from hairstyle.imaging.masks import fill_push_pull, lerp_images
from hairstyle.imaging.transform import (
    CORNERS,
    SimilarityTransform,
    compute_valid_mask,
    crop_square,
    resample_image,
)

CELLS = 32  # A view's edges lie on this grid, so any scale that is a multiple gives whole pixels.
type Box = tuple[int, int, int, int]  # Left, top, right and bottom in cells.
DEFAULT_VIEW_LIMIT: Box = (-12, -10, 44, 58)  # A wide afro, or hair to the chest.
MAX_VIEW_LIMIT: Box = (-28, -20, 60, 96)  # A ponytail on a turned head, or hair to the waist.
# The indices of a map's borders, in the order of a Box.
SIDES: tuple[tuple[slice | int, slice | int], ...] = (np.s_[:, 0], np.s_[0, :], np.s_[:, -1], np.s_[-1, :])
CROP = (0, 0, CELLS, CELLS)
ALIGNMENT_TOLERANCE = 0.02
# FFHQ and CelebA-HQ were aligned with other landmark models, so their sizes get a larger tolerance.
DATASET_SIDES, DATASET_TOLERANCE = (256, 512, 1024), 0.08


def compute_crop_frame(photo: Photo, landmarks: np.ndarray) -> SimilarityTransform:
    """The FFHQ crop; a photo that already is one is used whole."""
    frame, (rows, columns) = SimilarityTransform.from_ffhq_landmarks(landmarks), photo.pixels.shape[:2]
    whole = SimilarityTransform(0j, complex(columns))
    tolerance = DATASET_TOLERANCE if rows in DATASET_SIDES else ALIGNMENT_TOLERANCE
    return whole if rows == columns and frame.compute_distance(whole) < tolerance else frame


@dataclass(frozen=True)
class View:
    frame: SimilarityTransform
    box: Box = CROP

    @classmethod
    def from_points(
        cls, frame: SimilarityTransform, points: np.ndarray, limit: Box = DEFAULT_VIEW_LIMIT
    ) -> View:
        """The smallest view that contains the crop and `points`, up to `limit`."""
        x, y = np.round(points.real * CELLS, 6), np.round(points.imag * CELLS, 6)
        bounds = (math.floor(x.min()), math.floor(y.min()), math.ceil(x.max()), math.ceil(y.max()))
        left, top, right, bottom = np.clip(bounds, (*limit[:2], *CROP[2:]), (*CROP[:2], *limit[2:])).tolist()
        return cls(frame, (left, top, right, bottom))

    @classmethod
    def from_photo(cls, photo: Photo, frame: SimilarityTransform, limit: Box = DEFAULT_VIEW_LIMIT) -> View:
        """The view that contains as much of the photo as `limit` allows."""
        rows, columns = photo.pixels.shape[:2]
        return cls.from_points(
            frame, frame.from_photo(CORNERS.real * columns + 1j * CORNERS.imag * rows), limit
        )

    def list_open_sides(self, photo: Photo) -> list[bool]:
        """For the left, top, right and bottom: whether the photo continues beyond this view."""
        unlimited = View.from_photo(photo, self.frame, (-(2**30), -(2**30), 2**30, 2**30))
        return [edge != outer for edge, outer in zip(self.box, unlimited.box, strict=True)]

    @property
    def corner(self) -> complex:
        return complex(*self.box[:2]) / CELLS

    def get_shape(self, scale: int) -> tuple[int, int]:
        left, top, right, bottom = self.box
        return (bottom - top) * scale // CELLS, (right - left) * scale // CELLS

    def get_grid(self, scale: int) -> SimilarityTransform:
        """The frame whose unit is one of the view's pixels."""
        return self.frame.get_window(self.corner, 1 / scale)

    def get_slices(self, scale: int, box: Box = CROP) -> tuple[slice, slice]:
        """The rows and columns of a box inside this view; by default, of the crop."""
        left, top, right, bottom = (np.subtract(box, self.box[:2] * 2) * scale // CELLS).tolist()
        return slice(top, bottom), slice(left, right)

    def get_positions(self, scale: int) -> np.ndarray:
        """(H, W) complex: each pixel's centre in crop units."""
        rows, columns = ((np.arange(side, dtype=np.float32) + 0.5) / scale for side in self.get_shape(scale))
        return self.corner + columns + 1j * rows[:, None]

    def to_pixels(self, points: np.ndarray, scale: int) -> np.ndarray:
        return (points - self.corner) * scale

    def sample_image(self, photo: Photo, scale: int) -> np.ndarray:
        """(H, W, 3) float32 sRGB in 0..1. The padding replicates the photo's border."""
        pixels = resample_image(photo.pixels, self.get_grid(scale), self.get_shape(scale))
        return photo.to_srgb(pixels).astype(np.float32) / 255

    def sample_alpha(self, photo: Photo, scale: int) -> np.ndarray | None:
        """(H, W) float32 in 0..1; None for an opaque photo."""
        if photo.alpha is None:
            return None
        return (
            resample_image(photo.alpha, self.get_grid(scale), self.get_shape(scale)).astype(np.float32) / 255
        )

    def compute_valid_mask(self, photo: Photo, scale: int) -> np.ndarray:
        """(H, W) bool: true inside the photo, false in the padding."""
        return compute_valid_mask(photo.pixels.shape, self.get_grid(scale), self.get_shape(scale))


def extract_aligned_crop(photo: Photo, frame: SimilarityTransform, size: int) -> np.ndarray:
    """The unit square as (size, size, 3) sRGB in 0..1, composited over white. Padding is a push-pull fill."""
    view = View(frame)
    image, valid = view.sample_image(photo, size), view.compute_valid_mask(photo, size)
    if photo.alpha is not None:
        image = lerp_images(np.ones_like(image), image, crop_square(photo.alpha, frame, size) / 255)
    return image if valid.all() else fill_push_pull(image, valid)

"""Similarity transforms between a photo and square regions of it, and resampling through them.

Points are complex numbers, x + iy, and a pixel's centre lies at half-integers.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

CORNERS = np.array([0, 1, 1 + 1j, 1j])


@dataclass(frozen=True)
class SimilarityTransform:
    """A similarity transform: the point u of the frame is at `origin + axis * u` in the photo."""

    origin: complex
    axis: complex

    @classmethod
    def from_centre(cls, centre: complex, axis: complex) -> SimilarityTransform:
        """The frame whose unit square is centred on `centre`."""
        return cls(complex(centre - axis * (0.5 + 0.5j)), complex(axis))

    @classmethod
    def from_ffhq_landmarks(cls, landmarks: np.ndarray) -> SimilarityTransform:
        """The frame whose unit square is FFHQ's crop, from (68,) complex landmarks."""
        left_eye, right_eye = landmarks[36:42].mean(), landmarks[42:48].mean()
        eye_centre, eye_to_eye = (left_eye + right_eye) / 2, right_eye - left_eye
        eye_to_mouth = landmarks[[48, 54]].mean() - eye_centre
        direction = eye_to_eye - 1j * eye_to_mouth
        side = max(4 * abs(eye_to_eye), 3.6 * abs(eye_to_mouth))
        return cls.from_centre(eye_centre + 0.1 * eye_to_mouth, side * direction / abs(direction))

    @classmethod
    def fit_points(cls, source: np.ndarray, target: np.ndarray) -> SimilarityTransform:
        """The least-squares similarity transform from the (N,) points `source` to `target`."""
        centred = source - source.mean()
        axis = complex(np.vdot(centred, target) / np.vdot(centred, centred))
        return cls(target.mean() - axis * source.mean(), axis)

    def to_photo(self, points: np.ndarray) -> np.ndarray:
        return self.origin + self.axis * points

    def from_photo(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) / self.axis

    def get_window(self, corner: complex, side: complex) -> SimilarityTransform:
        """The frame whose unit square has this corner and top edge in this frame's coordinates."""
        return SimilarityTransform(self.origin + self.axis * corner, self.axis * side)

    def scale(self, zoom: float) -> SimilarityTransform:
        """The same frame on a copy of the photo that is `zoom` times as large."""
        return SimilarityTransform(self.origin * zoom, self.axis * zoom)

    def invert(self) -> SimilarityTransform:
        return SimilarityTransform(-self.origin / self.axis, 1 / self.axis)

    def compute_distance(self, other: SimilarityTransform) -> float:
        """The mean distance between the unit squares' corners, as a fraction of this frame's side."""
        return float(np.abs(self.from_photo(other.to_photo(CORNERS)) - CORNERS).mean())

    def compute_footprint(
        self, shape: tuple[int, ...], within: tuple[int, ...], margin: float = 0
    ) -> tuple[slice, slice]:
        """The rows and columns of an image of shape `within` that a grid of `shape` covers."""
        corners = self.to_photo(CORNERS.real * shape[1] + 1j * CORNERS.imag * shape[0])
        rows, columns = (
            slice(*np.clip([math.floor(x.min() - margin), math.ceil(x.max() + margin)], 0, limit).tolist())
            for x, limit in ((corners.imag, within[0]), (corners.real, within[1]))
        )
        return rows, columns


def _to_opencv_matrix(grid: SimilarityTransform) -> np.ndarray:
    """The (2, 3) affine matrix of `grid` in OpenCV's convention, with pixel centres at integers."""
    axis, origin = grid.axis, grid.origin + (grid.axis - 1) * (0.5 + 0.5j)
    return np.array([[axis.real, -axis.imag, origin.real], [axis.imag, axis.real, origin.imag]])


def resample_image(
    image: np.ndarray, grid: SimilarityTransform, shape: tuple[int, ...], interpolation: int = cv2.INTER_CUBIC
) -> np.ndarray:
    """`image` on a grid of `shape` whose unit is one output pixel. Borders are replicated."""
    step = abs(grid.axis)
    if step > 1.25 and interpolation != cv2.INTER_NEAREST:  # Warping alone would alias.
        rows, columns = grid.compute_footprint(shape, image.shape, margin=2 * step)
        if min((region := image[rows, columns]).shape[:2]) >= step:
            image = cv2.resize(region, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
            grid = SimilarityTransform(
                (grid.origin - complex(columns.start, rows.start)) / step, grid.axis / step
            )
    return cv2.warpAffine(
        image,
        _to_opencv_matrix(grid),
        (shape[1], shape[0]),
        flags=interpolation | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def compute_valid_mask(
    image_shape: tuple[int, ...], grid: SimilarityTransform, shape: tuple[int, ...]
) -> np.ndarray:
    """A bool mask of `shape`: true where the grid lies inside the image, false in the padding."""
    return cv2.warpAffine(
        np.ones(image_shape[:2], np.uint8),
        _to_opencv_matrix(grid),
        (shape[1], shape[0]),
        flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
    ).astype(bool)


def crop_square(image: np.ndarray, frame: SimilarityTransform, size: int) -> np.ndarray:
    """The frame's unit square at `size` px."""
    return resample_image(image, frame.get_window(0, 1 / size), (size, size))


def project_to_photo(
    image: np.ndarray, grid: SimilarityTransform, shape: tuple[int, ...], interpolation: int
) -> np.ndarray:
    """The inverse of `resample_image`: `image` on a photo of `shape`, with zeros outside its `grid`."""
    border = math.ceil(2 / min(1, abs(grid.axis)))
    padded = cv2.copyMakeBorder(image, *[border] * 4, cv2.BORDER_CONSTANT)
    return resample_image(padded, grid.get_window(-border * (1 + 1j), 1).invert(), shape, interpolation)

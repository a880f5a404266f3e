"""Training pairs: a portrait's own hair stands for the new hair, and another person's for the old."""

import cv2
import numpy as np

from hairstyle.fitting.amodal_network import (
    EYE_ROW,
    RESOLUTION,
    Part,
    build_inputs,
)
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    dilate_mask,
    erode_mask,
    fill_convex_hull,
    resize_image,
    select_components,
)
from hairstyle.imaging.view import CELLS
from pipelines.amodal.portraits import BOX, PADDING, SCALE
from pipelines.augmentation import Rng, augment_camera

IGNORE_INDEX = 255
SHORT_HAIR_AREA, BALD_HAIR_AREA = 0.13, 0.02  # In square crop units.


def _read_portrait(portrait: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The image in 0..1 and the parts at complex `positions` in crop units."""
    points = ((positions - complex(*BOX[:2]) / CELLS) * SCALE - (0.5 + 0.5j)).astype(np.complex64)
    indices = points[..., None].view(np.float32)
    image = cv2.remap(portrait, indices, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    parts = cv2.remap(portrait, indices, None, cv2.INTER_NEAREST, borderValue=(0, 0, 0, PADDING))
    return image[..., :3] / np.float32(255), parts[..., 3].copy()


def _draw_field(rng: Rng, shape: tuple[int, ...], cell_size: int) -> np.ndarray:
    """Smooth normal noise with features of about `cell_size` px."""
    noise = rng.standard_normal([side // cell_size + 2 for side in shape], np.float32)
    return resize_image(noise, shape, cv2.INTER_CUBIC)


def _extend_parts(parts: np.ndarray, known: np.ndarray, radius: float) -> np.ndarray:
    """The nearest `known` part within `radius` px, and IGNORE_INDEX beyond."""
    distance, nearest = cv2.distanceTransformWithLabels(
        (~known).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.where(distance <= radius, np.r_[IGNORE_INDEX, parts[known]][nearest], IGNORE_INDEX)


def _draw_jaw(rng: Rng, parts: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The face below the eyes, with about the error of the landmarks."""
    face = erode_mask((parts == Part.FACE) | (parts == Part.FEATURE), 2)
    rows, columns = np.nonzero(select_components(face, abs(positions - (0.5 + 0.6j)) < 0.06))
    hull = fill_convex_hull(np.append(columns + 1j * rows, complex(*parts.shape) / 2), parts.shape)
    return (compute_distance(hull) + 0.8 * _draw_field(rng, parts.shape, 20) < 2.5) & (
        positions.imag > EYE_ROW
    )


def _add_parser_errors(
    rng: Rng, parts: np.ndarray, old_hair: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """Swap background, clothes and neck in patches beside the hair, where the parser confuses them."""
    distance = compute_distance(old_hair) / RESOLUTION
    last_part = Part.NECK if rng.random() < 0.3 else Part.BACKGROUND  # Most errors are in the background.
    is_body = (parts <= last_part) & (positions.imag > rng.uniform(0.6, 0.9))
    for part in rng.choice([Part.CLOTH, Part.NECK, Part.BACKGROUND], rng.integers(3), p=[0.55, 0.3, 0.15]):
        field = _draw_field(rng, parts.shape, int(rng.integers(8, 24)))
        is_wrong = is_body & (field > rng.uniform(-0.3, 0.8) + distance / rng.uniform(0.04, 0.14))
        parts = np.where(is_wrong, np.uint8(part), parts)
    return parts


class Sampler:
    """`portraits` are the arrays that `pipelines.amodal.portraits` writes."""

    def __init__(self, portraits: list[np.ndarray]) -> None:
        self.portraits = portraits
        self.hair_areas = [(x[..., 3] == Part.HAIR).sum((1, 2)) / SCALE**2 for x in portraits]
        # Short hair shows what has to be predicted, and long hair makes the hardest holes.
        self.weights = [0.6 + (x < 0.25) + 2 * (x < BALD_HAIR_AREA) for x in self.hair_areas]
        self.donor_weights = [x.clip(1e-3, 0.6) ** 2 for x in self.hair_areas]

    def _draw_old_hair(self, rng: Rng, positions: np.ndarray, parts: np.ndarray) -> np.ndarray:
        source = rng.integers(len(self.portraits))
        index = rng.choice(len(weights := self.donor_weights[source]), p=weights / weights.sum())
        x, y = (positions.real - 0.5) * rng.choice([-1, 1]), positions.imag - EYE_ROW
        y = y / np.where(y > 0, rng.uniform(1, 2.4), rng.uniform(0.9, 1.4))
        donor = _read_portrait(
            self.portraits[source][index], 0.5 + x / rng.uniform(0.85, 1.35) + 1j * (y + EYE_ROW)
        )
        hair, face = donor[1] == Part.HAIR, (parts == Part.FACE) | (parts == Part.FEATURE)
        if rng.random() < 0.5:  # Hair that frames the face hides the ears and the sides of the neck.
            radius = np.hypot(x / rng.uniform(0.35, 0.7), y / rng.uniform(0.35, 0.6))
            throat = (
                abs(x - rng.normal(0, 0.05)) < rng.uniform(0.03, 0.17) + 0.03 * _draw_field(rng, x.shape, 24)
            ) & (y > 0)
            hair |= (
                (radius + 0.1 * _draw_field(rng, x.shape, 20) < 1)
                & ~throat
                & ~erode_mask(face, rng.uniform(0, 4))
            )
        if rng.random() < 0.75:
            hair &= ~erode_mask(face, rng.uniform(0, 3)) | (positions.imag < rng.uniform(0.25, 0.45))
        features = (parts == Part.FEATURE) | (abs(x + 1j * (y - 0.12)) < 0.14)  # Street labels have none.
        return hair & (~dilate_mask(features, 1 + 3 * rng.random()) | (y < -0.06))

    def draw_sample(self, rng: Rng, source: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and the target parts of a square of `size` px from the `source`-th array."""
        index = rng.choice(len(weights := self.weights[source]), p=weights / weights.sum())
        portrait, side = self.portraits[source][index], size / RESOLUTION
        bottom = np.flatnonzero((portrait[..., 3] != PADDING).any(1))[-1] / SCALE + BOX[1] / CELLS
        top = np.clip(bottom - side + rng.uniform(-0.2, 0.08), -0.15, 0.3)
        steps = (np.arange(size, dtype=np.float32) + 0.5) / RESOLUTION
        positions = complex(rng.normal(0.5 - side / 2, 0.05), top) + steps + 1j * steps[:, None]
        offsets = (positions - (0.5 + 0.5j)) * np.exp(complex(*rng.normal(0, 0.04, 2)))
        image, parts = _read_portrait(
            portrait, 0.5 + 0.5j + (offsets if rng.random() < 0.5 else -offsets.conj())
        )
        image, valid, hair = augment_camera(image, rng), parts != PADDING, parts == Part.HAIR

        # The fitted outline of real new hair does not trace the jaw and the shoulders exactly.
        distance = compute_distance(hair).clip(max=size) - compute_distance(~hair)
        new_hair = (
            distance + rng.uniform(0, 1.8) * _draw_field(rng, hair.shape, 10) * (positions.imag > 0.4) < 0
        )
        old_hair = self._draw_old_hair(rng, positions, parts) & valid
        hole = dilate_mask(old_hair, rng.uniform(1, 3.5)) | dilate_mask(hair | new_hair, 1)
        targets = np.where(parts == Part.FEATURE, np.uint8(Part.FACE), parts)
        area = self.hair_areas[source][index]
        if area < SHORT_HAIR_AREA and rng.random() < (0.8 if area < BALD_HAIR_AREA else 0.3):
            # Short hair follows the skull, so it gives the outline of a shaved head.
            head = blur_gaussian(hair | (targets == Part.FACE), 5) > 0.5 + 2 * area
            targets[hair] = np.where(head[hair], Part.FACE, Part.BACKGROUND)
            old_hair, new_hair = old_hair | hair, np.zeros_like(hair)
        targets = _extend_parts(targets, targets < Part.FEATURE, 3)
        targets[~valid | ~dilate_mask(hole, 1)] = IGNORE_INDEX

        jaw = _draw_jaw(rng, parts, positions)
        parts = _add_parser_errors(rng, parts, old_hair, positions)
        return build_inputs(image, parts, hole, valid, old_hair, new_hair, jaw, positions), targets.astype(
            np.int64
        )

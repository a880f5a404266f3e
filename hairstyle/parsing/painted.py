"""Reading the `mask` control: a hair outline painted over the face photo, or a label map."""

from itertools import combinations

import cv2
import numpy as np

from hairstyle.core.errors import PhotoError
from hairstyle.imaging.io import Photo, PhotoSource, read_photo
from hairstyle.imaging.masks import fill_convex_hull
from hairstyle.imaging.transform import SimilarityTransform, resample_image
from hairstyle.parsing.head import PADDING, Head
from hairstyle.parsing.label_check import (
    INNER_FACE_LANDMARKS,
    LIP_LANDMARKS,
    MAX_CONFLICT,
    NOSE_LANDMARKS,
    measure_label_conflict,
)
from hairstyle.parsing.labels import LABEL_ORDERS, PALETTE, Label, convert_label_order
from hairstyle.parsing.parser import PARSE_RESOLUTION

CROWN_CORNERS = np.array([0.3 + 0.1j, 0.7 + 0.1j, 0.7 + 0.22j, 0.3 + 0.22j])  # In FFHQ crop units.
CORNER_SIDE = PARSE_RESOLUTION // 16
MIN_CLASS_COUNT = 4  # Distinct values from which an image can be a label map.
MAX_NOISE = 8  # Of 255: colours that differ by no more are equal.


def _extract_class_ids(mask: Photo) -> np.ndarray | None:
    """(H, W) uint8 ids if `mask` is a label map, as grey ids or in the colours that `segment` writes."""
    if mask.pixels.max() < len(Label):
        ids = mask.pixels[..., 0]
        return ids if np.count_nonzero(np.bincount(ids.ravel())) >= MIN_CLASS_COUNT else None
    if not all(cv2.inRange(mask.pixels, PALETTE[x], PALETTE[x]).any() for x in (Label.SKIN, Label.NOSE)):
        return None
    ids = np.zeros(mask.pixels.shape[:2], np.uint8)
    for label in Label:
        ids[cv2.inRange(mask.pixels, PALETTE[label], PALETTE[label]) > 0] = label
    return ids


def _select_hair_class(ids: np.ndarray, name: str, grid: SimilarityTransform, face: Head) -> np.ndarray:
    """The hair of a label map, in the first order of LABEL_ORDERS that agrees with the landmarks."""
    sampled = resample_image(ids, grid, face.labels.shape, cv2.INTER_NEAREST)
    for order, table in LABEL_ORDERS.items():
        if ids.max() < len(table):
            conflict = measure_label_conflict(convert_label_order(sampled, order), face.points)
            if conflict <= MAX_CONFLICT:
                return ids == table.index(Label.HAIR)
    raise PhotoError(
        f"{name}: the label map contradicts the face's landmarks in every known order "
        f"({', '.join(LABEL_ORDERS)}); give the hair alone, white on black"
    )


def _reject_unknown_palette(mask: Photo, grid: SimilarityTransform, face: Head) -> None:
    """An outline never gives the skin, the nose and the lips three different colours."""
    pixels = resample_image(mask.pixels, grid, face.labels.shape, cv2.INTER_NEAREST)
    colours = [
        np.median(pixels[fill_convex_hull(face.points[indices], face.labels.shape)], axis=0)
        for indices in (INNER_FACE_LANDMARKS, NOSE_LANDMARKS, LIP_LANDMARKS)
    ]
    if all(np.abs(first - second).max() > MAX_NOISE for first, second in combinations(colours, 2)):
        raise PhotoError(
            f"{mask.name}: is a photo, or a label map in unknown colours; give the hair alone, white on black"
        )


def _threshold_outline(mask: Photo, grid: SimilarityTransform, face: Head) -> np.ndarray:
    """The painted pixels of a two-tone image, whether they are the light or the dark ones."""
    # The channel maximum separates any colour from black, and the minimum separates it from white.
    levels = max(mask.pixels.max(-1), mask.pixels.min(-1), key=np.ptp)
    darkest, lightest = int(levels.min()), int(levels.max())
    if darkest > MAX_NOISE >= lightest - darkest:
        raise PhotoError(f"{mask.name}: has one colour, so it shows no outline; for no hair, use --bald")
    is_light = levels > (darkest + lightest) // 2
    sampled = resample_image(is_light.view(np.uint8), grid, face.labels.shape, cv2.INTER_NEAREST)
    # No cue suffices alone: an outline can cover the face, leave the crown bare or reach the top corners.
    light_background_cues = (
        sampled[fill_convex_hull(face.points[INNER_FACE_LANDMARKS], sampled.shape)].mean() > 0.5,
        sampled[fill_convex_hull(face.view.to_pixels(CROWN_CORNERS, PARSE_RESOLUTION), sampled.shape)].mean()
        < 0.5,
        sampled[:CORNER_SIDE, np.r_[:CORNER_SIDE, -CORNER_SIDE:0]].mean() > 0.5,
    )
    return ~is_light if sum(light_background_cues) >= 2 else is_light


def read_mask(source: PhotoSource, face: Head) -> np.ndarray:
    """The hair outline as a bool array like `face.labels`. `source` has the photo's aspect ratio."""
    mask = read_photo(source, default_name="mask")
    (rows, columns), (height, width) = mask.pixels.shape[:2], face.photo.pixels.shape[:2]
    zoom = columns / width
    if abs(rows - height * zoom) > 2:
        raise PhotoError(
            f"{mask.name}: is {columns}x{rows}, but a mask needs the aspect ratio of the face photo, "
            f"{width}x{height}"
        )
    grid = face.view.get_grid(PARSE_RESOLUTION).scale(zoom)
    if mask.alpha is not None and mask.alpha.min() < 128:  # Any colour on a transparent layer.
        hair = mask.alpha >= 128
    elif (ids := _extract_class_ids(mask)) is not None:
        hair = _select_hair_class(ids, mask.name, grid, face)
    else:
        _reject_unknown_palette(mask, grid, face)
        hair = _threshold_outline(mask, grid, face)
    return (resample_image(hair * np.uint8(255), grid, face.labels.shape) > 127) & (face.labels != PADDING)

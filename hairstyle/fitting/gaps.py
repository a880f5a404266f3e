"""What a reference's hair leaves open around another face: temples, and gaps that need hair."""

import numpy as np

from hairstyle.fitting.anatomy import estimate_face_oval
from hairstyle.imaging.masks import close_mask, dilate_mask, erode_mask, select_components
from hairstyle.parsing.head import PADDING, Head
from hairstyle.parsing.labels import BARE_SKIN, Label, select_labels
from hairstyle.parsing.landmark_indices import CHIN_POINT
from hairstyle.parsing.parser import PARSE_RESOLUTION

WORN = (Label.CLOTH, Label.EARRING, Label.NECKLACE)
DRAPE = 0.12  # In crop units.


def find_temples(face: Head, reference_labels: np.ndarray) -> np.ndarray:
    """The reference's forehead and temples, which stay skin right up to its hair."""
    on_head = dilate_mask(estimate_face_oval(face), 0.07 * PARSE_RESOLUTION) | face.above_brows
    return (reference_labels == Label.SKIN) & on_head & (face.rows < face.points[[1, 15]].imag.mean())


def _find_flanked(warped_hair: np.ndarray, face: Head) -> np.ndarray:
    """What has hair both above it and further out from the face."""
    from_left, from_right = (np.maximum.accumulate(warped_hair[:, ::way], 1)[:, ::way] for way in (1, -1))
    is_left = np.arange(warped_hair.shape[1]) < face.points[CHIN_POINT].real
    return np.where(is_left, from_left, from_right) & np.maximum.accumulate(warped_hair, 0)


def _extend_downwards(mask: np.ndarray, radius: float) -> np.ndarray:
    rows = np.arange(len(mask))[:, None]
    return rows - np.maximum.accumulate(np.where(mask, rows, -np.inf), 0) <= radius


def _find_draped_hair(
    face: Head, reference_labels: np.ndarray, warped_hair: np.ndarray, bare: np.ndarray
) -> np.ndarray:
    """Hair that fell behind the reference's shoulders falls on to these, if they are a little lower."""
    hidden = select_labels(reference_labels, (Label.CLOTH, Label.NECK))
    body = select_labels(bare, (Label.CLOTH, *BARE_SKIN))
    body[-1] = True
    landing = _extend_downwards((body | (face.labels == PADDING))[::-1], DRAPE * PARSE_RESOLUTION)[::-1]
    falling = (
        _extend_downwards(
            erode_mask(warped_hair, 0.02 * PARSE_RESOLUTION) & landing, 1.5 * DRAPE * PARSE_RESOLUTION
        )
        & ~body
    )
    draped = dilate_mask(erode_mask(falling & hidden | warped_hair, 3), 3) & hidden & ~warped_hair
    return select_components(
        draped, erode_mask(draped, 0.025 * PARSE_RESOLUTION)
    )  # A scrap of it would only be a blot.


def _find_holes(covered: np.ndarray, face_labels: np.ndarray, reference_labels: np.ndarray) -> np.ndarray:
    """Small openings, other than those through which the reference's own background showed."""
    small = ~covered & ~select_components(~covered, erode_mask(~covered, 0.03 * PARSE_RESOLUTION))
    return (
        small
        & (reference_labels != Label.BACKGROUND)
        & select_labels(face_labels, (Label.BACKGROUND, Label.CLOTH, Label.HAIR))
    )


def find_occluded_hair(
    face: Head, reference_labels: np.ndarray, warped_hair: np.ndarray, removed: np.ndarray, bare: np.ndarray
) -> np.ndarray:
    """Hair that the reference's cheek, neck, shoulder or earring hid, and that shows around this face.

    `bare` holds the face's labels without the `removed` hair.
    """
    face_labels, rim = face.labels, dilate_mask(warped_hair, 1.5)
    skin = select_labels(bare, BARE_SKIN)
    covered, hidden = warped_hair | skin, select_labels(reference_labels, BARE_SKIN)
    gaps = (
        close_mask(covered, 0.035 * PARSE_RESOLUTION)
        & dilate_mask(warped_hair, 0.05 * PARSE_RESOLUTION)
        & hidden
    )
    behind = (
        _find_flanked(erode_mask(warped_hair, 2), face)
        & close_mask(covered, 0.12 * PARSE_RESOLUTION)
        & (bare != Label.CLOTH)
    )
    gaps |= behind & (hidden | select_labels(reference_labels, WORN)) | _find_draped_hair(
        face, reference_labels, warped_hair, bare
    )
    gaps |= dilate_mask(reference_labels == Label.EARRING, 2) & close_mask(
        dilate_mask(erode_mask(warped_hair, 4), 4), 0.08 * PARSE_RESOLUTION
    )
    covered |= dilate_mask(
        find_temples(face, reference_labels), 2
    )  # The hairline is no gap, though its two sides differ a little.
    gaps = select_components(gaps & (removed | (face_labels == Label.BACKGROUND)) & ~covered, rim)
    return gaps | select_components(_find_holes(covered | gaps, face_labels, reference_labels), rim)

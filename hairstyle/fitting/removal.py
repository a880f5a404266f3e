"""How much of the photo goes with the old hair."""

import numpy as np

from hairstyle.fitting.anatomy import find_plain_skin
from hairstyle.imaging.colours import compute_colour_posterior
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_smoothstep,
    dilate_mask,
    erode_mask,
    fill_push_pull,
    select_components,
)
from hairstyle.parsing.head import BYSTANDER, PADDING, Head
from hairstyle.parsing.labels import BROWS, EARS, EYES, FACE, LIPS, Label, select_labels
from hairstyle.parsing.parser import PARSE_RESOLUTION

HAZE_RADIUS = 0.08  # In crop units.


def _find_haze(face: Head, background: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Strands too fine to see, which tint a calm background towards the hair's colour."""
    clear = background & (distance > HAZE_RADIUS)
    beyond = clear & (distance < 2 * HAZE_RADIUS)
    if beyond.sum() < 0.02 * PARSE_RESOLUTION**2:
        return np.zeros_like(clear)
    expected = blur_gaussian(fill_push_pull(face.image, clear), 0.03 * PARSE_RESOLUTION)
    towards = face.image[face.hair_probabilities > 0.7].mean(0) - expected
    tint = ((face.image - expected) * towards).sum(-1) / (np.square(towards).sum(-1) + 0.01)
    judged = background & ~clear & dilate_mask(erode_mask(clear, 2), 1.2 * HAZE_RADIUS * PARSE_RESOLUTION)
    return judged & (tint > max(0.04, 1.5 * np.quantile(abs(tint[beyond]), 0.97)))


def _find_frizz(face: Head, new_hair: np.ndarray) -> np.ndarray:
    """The background that holds some of the old hair, judged by distance and by colour."""
    hair, background = face.hair_probabilities > 0.45, face.labels == Label.BACKGROUND
    distance = compute_distance(hair) / PARSE_RESOLUTION
    backdrop, near = background & (distance > 0.06), background & (distance <= 0.034)
    if backdrop.sum() < 0.02 * PARSE_RESOLUTION**2 or not face.has_hair:
        return near
    alike = blur_gaussian(compute_colour_posterior(face.image, face.hair_probabilities > 0.7, backdrop), 0.8)
    # The parser must have some doubt too, unless nothing further out is anything like the hair.
    far = background & (distance > 0.09)
    doubted = (face.hair_probabilities > 0.04) | (
        far.sum() > 0.3 * PARSE_RESOLUTION**2 and (alike[far] > 0.3).mean() < 0.002
    ) & (distance < 0.09)
    missed = select_components(background & (alike > 0.35) & doubted, dilate_mask(hair, 3))
    haze = _find_haze(face, background, distance) & ~dilate_mask(
        new_hair, 1.5 * HAZE_RADIUS * PARSE_RESOLUTION
    )
    missed |= select_components(dilate_mask(haze, 2), dilate_mask(hair, 3)) & haze
    # In the open even a faint tint would outline the old hair. Beside the new hair it does not show.
    clean = ~dilate_mask(alike > 0.15, 1.5) & dilate_mask(new_hair, 0.035 * PARSE_RESOLUTION)
    return (near & ~clean) | (dilate_mask(missed, 0.014 * PARSE_RESOLUTION) & background)


def _find_clear_background(face: Head) -> np.ndarray:
    """Background that neither the parser nor its colour takes for hair."""
    background = (face.labels == Label.BACKGROUND) & (face.hair_probabilities < 0.2)
    alike, hair = (
        blur_gaussian(compute_colour_posterior(face.image, face.hair_probabilities > 0.7, background), 0.8),
        face.hair_probabilities > 0.45,
    )
    # A colour that the far background has too is no sign of hair.
    far = alike[background & ~dilate_mask(hair, 0.06 * PARSE_RESOLUTION)]
    usual = np.quantile(far, 0.97) if far.size > 0.01 * PARSE_RESOLUTION**2 else 0
    return background & ~dilate_mask(alike > max(0.25, usual), 1) & ~dilate_mask(hair, 1.5)


def find_removed_region(face: Head, new_hair: np.ndarray, new_head: np.ndarray) -> np.ndarray:
    """With a margin: wider over the background for its wisps, and on skin for a shadow that would show."""
    labels, in_the_open = (
        face.labels,
        compute_smoothstep(compute_distance(new_hair), 0.01 * PARSE_RESOLUTION, 0.06 * PARSE_RESOLUTION),
    )
    margin = 0.014 + 0.02 * np.maximum(in_the_open, face.above_brows) * find_plain_skin(face)
    sure = face.hair_probabilities > 0.45
    doubtful = dilate_mask(select_components(dilate_mask(face.hair_probabilities > 0.3, 2), sure), 1) & (
        labels != Label.CLOTH
    )
    removed = (compute_distance(sure) <= margin * PARSE_RESOLUTION) | doubtful | _find_frizz(face, new_hair)
    # A bare scalp must not stick out above a lower hairstyle.
    scalp = face.above_brows & (labels == Label.SKIN) & ~new_head
    removed |= dilate_mask(scalp, 0.014 * PARSE_RESOLUTION) & ~erode_mask(new_head, 0.02 * PARSE_RESOLUTION)
    # What showed through the old hair is too little to build on.
    islands = ~select_components(~removed, erode_mask(~removed, 0.015 * PARSE_RESOLUTION))
    removed |= (
        islands
        & select_labels(labels, (Label.BACKGROUND, Label.CLOTH))
        & dilate_mask(sure, 0.035 * PARSE_RESOLUTION)
    )
    # Nor can an earring hang in the air, once the hair has taken its top away.
    earrings = (labels == Label.EARRING) & ~removed
    hung = select_components(
        dilate_mask(earrings, 2), select_labels(labels, (*EARS, Label.SKIN, Label.NECK)) & ~removed
    )
    removed |= dilate_mask(select_components(earrings & ~hung, dilate_mask(removed, 2)), 3) & ~select_labels(
        labels, FACE
    )
    spared = dilate_mask(select_labels(labels, (*EYES, *LIPS, Label.NOSE)), 0.008 * PARSE_RESOLUTION)
    # Beside the new hair a margin hides nothing, and would wipe out what the photo has there.
    spared |= (
        _find_clear_background(face)
        & dilate_mask(new_hair, 0.035 * PARSE_RESOLUTION)
        & ~dilate_mask(scalp, 0.014 * PARSE_RESOLUTION)
    )
    # Where a brow meets the old hair, the parser's outline includes some of that hair or its shadow.
    spared |= select_labels(labels, BROWS) & (
        ~dilate_mask(sure, 0.02 * PARSE_RESOLUTION) | (in_the_open < 0.5)
    )
    return removed & ~spared & ~select_labels(labels, (Label.GLASSES, BYSTANDER, PADDING))

"""Coarse skin and hair groups, estimated from the pixels, so that a mean cannot hide a failing group."""

import numpy as np

from hairstyle.imaging.masks import blur_gaussian, erode_mask
from hairstyle.imaging.orientation import measure_orientation
from hairstyle.metrics.guards import PairHeads, compute_mean_colour
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import Label
from hairstyle.parsing.parser import PARSE_RESOLUTION


def _classify_colour(head: Head) -> str:
    lightness, red, yellow = compute_mean_colour(head, Label.HAIR)
    if red > max(0.9 * yellow, 8) or yellow < -8:
        return "red or dyed"
    if lightness < 18:
        return "black"
    return "grey" if np.hypot(red, yellow) < 8 else "brown" if lightness < 42 else "fair"


def _classify_texture(head: Head) -> str:
    """By the local coherence, in 0..1, of the strands' orientation."""
    hair = head.crop_labels == Label.HAIR
    if (interior := erode_mask(hair, 0.02 * PARSE_RESOLUTION)).mean() < 0.02:
        return "cropped"
    coherence = np.linalg.norm(
        blur_gaussian(measure_orientation(head.crop, hair), 4)[interior], axis=-1
    ).mean()
    return "straight" if coherence > 0.78 else "wavy" if coherence > 0.62 else "curly or coily"


def assign_groups(pair: PairHeads) -> dict[str, str]:
    """The groups describe the photos, lighting included, and not the people."""
    lightness = compute_mean_colour(pair.face, Label.SKIN)[0]
    return {
        "skin": "deep" if lightness < 45 else "medium" if lightness < 60 else "light",
        "old hair": "little or none" if (pair.face.crop_labels == Label.HAIR).mean() < 0.07 else "full",
        "new colour": _classify_colour(pair.appearance),
        "new texture": _classify_texture(pair.structure),
    }

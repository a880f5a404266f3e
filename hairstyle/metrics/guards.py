"""The guard metrics of one transfer, at 256 px on the face's aligned crop. See docs/measurements.md."""

from dataclasses import dataclass

import cv2
import numpy as np

from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.masks import dilate_mask
from hairstyle.imaging.transform import SimilarityTransform, resample_image
from hairstyle.metrics.identity import IdentityDistance
from hairstyle.parsing.head import PADDING, Head
from hairstyle.parsing.labels import Label
from hairstyle.parsing.parser import PARSE_RESOLUTION

MAX_PSNR = 60


@dataclass(frozen=True, eq=False)
class PairHeads:
    """The face, and the source of each attribute of its new hair."""

    face: Head
    shape: Head | np.ndarray  # Or a bool mask like `face.labels`.
    structure: Head
    appearance: Head

    @classmethod
    def from_roles(cls, heads: dict[str, Head]) -> PairHeads:
        """An attribute with no reference of its own comes from "hair", or else from "face"."""
        default = heads.get("hair", heads["face"])
        return cls(heads["face"], *(heads.get(x, default) for x in ("shape", "structure", "appearance")))


def _compute_mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else float("nan")


def _convert_to_lab(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2Lab)


def compute_mean_colour(head: Head, label: int) -> np.ndarray:
    """(3,) CIELAB, over the crop's pixels of class `label`; NaN if there are none."""
    pixels = _convert_to_lab(head.crop)[head.crop_labels == label]
    return pixels.mean(0) if len(pixels) else np.full(3, np.nan)


def _align_reference(face: Head, reference: Head) -> tuple[np.ndarray, np.ndarray]:
    """The reference's image and hair mask over the face's crop, by a similarity fit of the landmarks."""
    # The offset is for the 1 px border, which marks everything outside the reference's view as padding.
    grid, shape = (
        SimilarityTransform.fit_points(face.face.landmarks * PARSE_RESOLUTION, reference.points + (1 + 1j)),
        (PARSE_RESOLUTION, PARSE_RESOLUTION),
    )
    labels = resample_image(
        np.pad(reference.labels, 1, constant_values=PADDING), grid, shape, cv2.INTER_NEAREST
    )
    image = resample_image(np.pad(reference.image, ((1, 1), (1, 1), (0, 0)), "edge"), grid, shape).clip(0, 1)
    return image, (labels == Label.HAIR) & (face.crop_labels != PADDING)


def paste_reference_hair(face: Head, reference: Head) -> np.ndarray:
    """The cut-and-paste baseline of realism, as (PARSE_RESOLUTION, PARSE_RESOLUTION, 3) in 0..1."""
    image, hair = _align_reference(face, reference)
    return np.where(hair[..., None], image, face.crop)


def compute_guard_metrics(pair: PairHeads, after: Head, identity: IdentityDistance) -> dict[str, float]:
    """`after` is the result, parsed in the face's frame. A metric with no pixels to measure is NaN."""
    before = pair.face
    old, new = (head.crop_labels == Label.HAIR for head in (before, after))
    if isinstance(pair.shape, Head):
        expected = _align_reference(before, pair.shape)[1]
    else:
        expected = pair.shape[before.view.get_slices(PARSE_RESOLUTION)]
    background = (before.crop_labels != PADDING) & ~dilate_mask(old | new, 10)
    squared_error = _compute_mean((before.crop - after.crop)[background] ** 2)
    halo_band = dilate_mask(new, 6) & ~dilate_mask(new, 1) & (before.crop_labels == Label.BACKGROUND)
    colour_change = np.linalg.norm(_convert_to_lab(after.crop) - _convert_to_lab(before.crop), axis=-1)
    colour_error = compute_mean_colour(after, Label.HAIR) - compute_mean_colour(pair.appearance, Label.HAIR)
    return {
        "shape": _compute_mean((new & expected)[new | expected]),
        "colour": float(np.linalg.norm(colour_error)),
        "identity": identity(to_uint8(before.crop), to_uint8(after.crop)),
        "kept": float(-10 * np.log10(max(squared_error, 10 ** (-MAX_PSNR / 10)))),
        "leftover": _compute_mean(new[old & ~dilate_mask(expected, 6)]),
        "halo": _compute_mean(colour_change[halo_band]),
    }

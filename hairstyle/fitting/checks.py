"""Rejecting heads that a hairstyle cannot be fitted from or to."""

import numpy as np

from hairstyle.core.errors import NoFaceError, NoHairError
from hairstyle.fitting.fringe import require_fringe
from hairstyle.fitting.length import check_length
from hairstyle.fitting.lower_face import require_beard
from hairstyle.fitting.pose import estimate_head_size, estimate_yaw
from hairstyle.fitting.style import Style
from hairstyle.imaging.masks import compute_distance, erode_mask, fill_convex_hull
from hairstyle.parsing.faces import Visibility, create_no_face_error
from hairstyle.parsing.head import PADDING, Head
from hairstyle.parsing.labels import FACE, Label, select_labels
from hairstyle.parsing.landmark_indices import EYE_POINTS
from hairstyle.parsing.parser import PARSE_RESOLUTION

MIN_PROFILE_YAW = 0.4  # In units of `turn`. Below it, a protruding nose means that the face is occluded.
# In crop units. Views at 40 degrees measure up to 0.01, and profiles 0.02 to 0.07.
MAX_NOSE_PROTRUSION = 0.018
SKIN_RIM = 4  # Pixels. The parser can label a thin rim around the nose's tip as skin.


def require_crown(reference: Head) -> None:
    """Raise a NoHairError if the photo ends below the crown, which would leave the new hair without a top."""
    crown = reference.points[EYE_POINTS].mean() - 0.55j * estimate_head_size(reference.points)
    row, column = np.clip((crown.imag, crown.real), 0, np.subtract(reference.labels.shape, 1)).astype(int)
    if reference.labels[row, column] == PADDING:
        raise NoHairError(f"{reference.photo.name}: the top of the head is cut off")


def _measure_nose_protrusion(labels: np.ndarray) -> float:
    """How far, in crop units, the nose extends beyond the convex hull of the rest of the face."""
    nose = labels == Label.NOSE
    rows, columns = np.nonzero(erode_mask(select_labels(labels, FACE) & ~nose, SKIN_RIM))
    if not (rows.size and nose.any()):
        return 0
    return (
        float(compute_distance(fill_convex_hull(columns + 1j * rows, labels.shape))[nose].max() - SKIN_RIM)
        / PARSE_RESOLUTION
    )


def reject_profile(head: Head) -> None:
    """The landmarks' yaw saturates at a three-quarter view, so the parsed outline decides."""
    is_turned = abs(estimate_yaw(head.points)) > MIN_PROFILE_YAW
    if is_turned and _measure_nose_protrusion(head.crop_labels) > MAX_NOSE_PROTRUSION:
        raise NoFaceError(f"{head.photo.name}: the face is in profile; use a photo that shows both eyes")


def require_clear_face(head: Head) -> None:
    if head.face.visibility != Visibility.CLEAR:
        raise create_no_face_error(head.photo)


def check_heads(style: Style) -> None:
    """A change of colour alone needs no fit, so it accepts any pose."""
    require_clear_face(style.face)
    for head in (style.shape, style.structure, style.fringe, style.beard):
        if isinstance(head, Head) and head.face.visibility == Visibility.ABSENT:
            raise NoFaceError(
                f"{head.photo.name}: no face found, so it can give only its colour, as appearance"
            )
    if style.fringe:
        reject_profile(style.face)
        reject_profile(style.fringe)
        require_fringe(style.fringe)
    if style.beard:
        reject_profile(style.face)
        reject_profile(style.beard)
        require_beard(style.beard)
    if style.length and isinstance(style.shape, Head):
        check_length(style.length, style.shape)
    if style.is_colour_only:
        return
    reject_profile(style.face)
    if isinstance(style.shape, Head) and style.shape is not style.face:
        reject_profile(style.shape)
        require_crown(style.shape)

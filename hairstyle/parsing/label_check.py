"""Comparing a user's label map with the face's landmarks, which reveals ids in another order."""

import numpy as np

from hairstyle.core.errors import PhotoError
from hairstyle.imaging.masks import fill_convex_hull
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import BROWS, EARS, EYES, LABEL_ORDERS, LIPS, Label, select_labels

# Indices into the 68 landmarks.
NOSE_LANDMARKS, LIP_LANDMARKS, INNER_FACE_LANDMARKS = slice(28, 36), slice(48, 60), slice(17, 68)
# Hair, glasses, clothes and hands (background) can occlude a feature, so they contradict nothing.
_CONFLICTS = (
    (NOSE_LANDMARKS, (*EYES, *BROWS, *EARS, *LIPS)),
    (LIP_LANDMARKS, (*EYES, *BROWS, *EARS, Label.NOSE, Label.HAT, Label.EARRING, Label.NECKLACE)),
    (INNER_FACE_LANDMARKS, (Label.BACKGROUND,)),
)
MAX_CONFLICT = 0.4  # On 60 CelebAMask-HQ faces, the right order gave 0 and a wrong one at least 0.56.


def measure_label_conflict(labels: np.ndarray, landmarks: np.ndarray) -> float:
    """The largest fraction (0..1) of the nose, lips or inner face that has an impossible label.

    `labels` is (H, W) uint8 CelebAMask-HQ ids, and `landmarks` is (68,) complex pixel positions.
    """
    regions = (
        (labels[fill_convex_hull(landmarks[indices], labels.shape)], ids) for indices, ids in _CONFLICTS
    )
    return max(
        (float(select_labels(region, ids).mean()) for region, ids in regions if region.size), default=0
    )


def check_label_map(head: Head) -> Head:
    """Return `head`, which was parsed from a user's label map, unless the map contradicts its landmarks."""
    if measure_label_conflict(head.labels, head.points) > MAX_CONFLICT:
        raise PhotoError(
            f"{head.photo.name}: the label map contradicts the face's landmarks; "
            f"if another parser made it, set --label-order ({', '.join(LABEL_ORDERS)})"
        )
    return head

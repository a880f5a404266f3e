"""A guess at the result, made without a generator: plain shapes in the photo's colours."""

import numpy as np

from hairstyle.compositing.rendering import Rendering
from hairstyle.fitting.anatomy import estimate_face_oval, find_plain_skin
from hairstyle.fitting.target import Target
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    compute_smoothstep,
    dilate_mask,
    erode_mask,
    fill_push_pull,
    lerp_images,
    resize_image,
)
from hairstyle.parsing.labels import BARE_SKIN, BROWS, EARS, FACE, Label, select_labels
from hairstyle.parsing.parser import PARSE_RESOLUTION


def compute_target_labels(target: Target) -> np.ndarray:
    """The target mask over the face's view, as CelebAMask-HQ ids. Bystanders and padding are background."""
    labels = np.where(target.labels < len(Label), target.labels, np.uint8(Label.BACKGROUND))
    if target.fringe:
        labels[target.fringe.hair_probabilities * target.fringe_weight > 0.5] = Label.HAIR
    return labels


def render_sketch(target: Target) -> Rendering:
    """The face's whole view without its old hair, at PARSE_RESOLUTION.

    Each material is continued from itself alone, so no hair can come back.
    """
    face, labels, removed = target.face, target.bare, target.removed
    photo, half = face.image, tuple(side // 2 for side in labels.shape)
    small = resize_image(photo, half)

    def continued(known: np.ndarray) -> np.ndarray:
        known = erode_mask(known & ~removed, 1)
        return resize_image(
            fill_push_pull(small, resize_image(known if known.any() else ~removed, half) > 0.99), photo.shape
        )

    # The skin beside the old hair lay in its shadow, so it is repainted too, and not continued.
    plain, beside = find_plain_skin(face), compute_distance(removed & ~target.hair) / PARSE_RESOLUTION
    unshaded = plain & (beside > 0.025)
    repainted = np.maximum(
        removed, compute_smoothstep(beside, 0.05, 0.015) * blur_gaussian(plain | removed, 1)
    )
    skin, head = select_labels(labels, BARE_SKIN), select_labels(labels, FACE) | estimate_face_oval(face)
    # The head is round, so it darkens towards its outline, and it shades the neck.
    shading = 1 - 0.22 * compute_smoothstep(
        compute_distance(~skin), 0.09 * PARSE_RESOLUTION, -0.02 * PARSE_RESOLUTION
    ) * compute_smoothstep(compute_distance(~removed), 0, 8)
    shading *= 1 - 0.5 * blur_gaussian(select_labels(labels, BROWS) & removed, 1.2)
    shading *= 1 - 0.15 * blur_gaussian(dilate_mask(head, 0.05 * PARSE_RESOLUTION) & ~head, 1.5)
    shading *= 1 - 0.25 * blur_gaussian(
        erode_mask(select_labels(labels, EARS) & removed, 2), 1.5
    )  # An ear is hollow.
    image = lerp_images(
        continued(face.labels == Label.BACKGROUND),
        continued(unshaded if erode_mask(unshaded, 4).any() else plain) * shading[..., None],
        blur_gaussian(skin, 0.7),
    )
    if (cloth := labels == Label.CLOTH).any():
        image = lerp_images(image, continued(face.labels == Label.CLOTH), blur_gaussian(cloth, 0.7))
    return Rendering(
        face.view, lerp_images(photo, image, repainted), np.eye(256, len(Label), dtype=np.float32)[labels]
    )

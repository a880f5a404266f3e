"""The target mask: where the new hair goes, what it uncovers and what stays."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hairstyle.fitting.amodal import Completion, complete_head
from hairstyle.fitting.amodal_network import AmodalNetwork
from hairstyle.fitting.anatomy import (
    detect_occluders,
    estimate_face_oval,
)
from hairstyle.fitting.fringe import compute_fringe_weight, lift_fringe
from hairstyle.fitting.gaps import find_occluded_hair, find_temples
from hairstyle.fitting.length import apply_length
from hairstyle.fitting.network import FitNetwork
from hairstyle.fitting.reference import WarpedReference
from hairstyle.fitting.removal import find_removed_region
from hairstyle.fitting.reshape import interpolate_outline, reshape_hair
from hairstyle.fitting.style import Style
from hairstyle.fitting.warp import fit_warp
from hairstyle.imaging.masks import (
    blur_gaussian,
    close_mask,
    compute_distance,
    compute_smoothstep,
    dilate_mask,
    erode_mask,
    fill_convex_hull,
    select_components,
)
from hairstyle.imaging.strokes import STROKE_RADIUS, draw_strokes
from hairstyle.imaging.view import SIDES
from hairstyle.parsing.head import BYSTANDER, PADDING, Head
from hairstyle.parsing.labels import EARS, EYES, FACE, Label, select_labels
from hairstyle.parsing.landmark_indices import EYE_AND_MOUTH_POINTS, NOSE_BASE_POINT
from hairstyle.parsing.parser import PARSE_RESOLUTION


@dataclass(frozen=True, eq=False)
class Target:
    """Maps are over the face's view, at PARSE_RESOLUTION."""

    style: Style
    outline: WarpedReference  # The source of the strands, fitted to the requested shape.
    allowed_hair_mask: np.ndarray = field(repr=False)  # 0..1: where hair may lie; not on the eyes or mouth.
    truncation_distance: np.ndarray = field(repr=False)  # In crop units, to where the outline's photo ends.
    warped_hair: np.ndarray = field(repr=False)  # Hair within that outline.
    missing_hair: np.ndarray = field(repr=False)  # Hair beyond it: painted, or hidden in the reference.
    removed: np.ndarray = field(repr=False)  # The old hair with its wisps and shadow.
    completion: Completion  # What lies under it.
    fringe: WarpedReference | None

    @property
    def face(self) -> Head:
        return self.style.face

    @property
    def is_painted(self) -> bool:
        return isinstance(self.style.shape, np.ndarray)

    @property
    def bare(self) -> np.ndarray:
        """The face's labels without any hair."""
        return self.completion.labels

    @cached_property
    def hair(self) -> np.ndarray:
        return self.warped_hair | self.missing_hair

    @cached_property
    def fringe_weight(self) -> np.ndarray:
        """0..1: where the hair of `fringe` is drawn."""
        return compute_fringe_weight(self.face) * _compute_allowed_hair_mask(self.face)

    @cached_property
    def drawn_hair(self) -> np.ndarray:
        """The generator's hair stops short of uncovered skin, to leave skin behind the real strands."""
        uncovered = self.removed & ~self.hair & (self.bare != Label.BACKGROUND)
        return self.missing_hair | (
            self.warped_hair & ~(dilate_mask(uncovered, 0.03 * PARSE_RESOLUTION) & (self.bare == Label.SKIN))
        )

    @cached_property
    def strokes(self) -> tuple[np.ndarray, np.ndarray]:
        """The field along the strokes, and where they are."""
        return draw_strokes(self.style.strokes, self.hair.shape, 3)

    @cached_property
    def steered(self) -> np.ndarray:
        return dilate_mask(self.strokes[1], STROKE_RADIUS * PARSE_RESOLUTION) & self.hair

    @cached_property
    def synthesised(self) -> np.ndarray:
        """Hair for which no photo has pixels. A broad part also replaces its surround, where it is rooted."""
        rooted = dilate_mask(erode_mask(self.missing_hair, 0.04 * PARSE_RESOLUTION), 0.11 * PARSE_RESOLUTION)
        return self.hair & (self.missing_hair | rooted | self.steered | self.outline.smeared)

    @property
    def labels(self) -> np.ndarray:
        return np.where(self.hair, np.uint8(Label.HAIR), self.bare)

    @cached_property
    def preserved(self) -> np.ndarray:
        return ~self.hair & ~self.removed & (self.face.labels != PADDING)


def _compute_allowed_hair_mask(face: Head) -> np.ndarray:
    labels, points = face.labels, face.points
    middle = points[NOSE_BASE_POINT]
    features = fill_convex_hull(
        np.concatenate([points[EYE_AND_MOUTH_POINTS], middle + 0.9 * (points[4:13] - middle)]), labels.shape
    )
    throat = fill_convex_hull(
        np.concatenate([points[[5, 11]], points[[6, 10]] + 0.25j * PARSE_RESOLUTION]), labels.shape
    )
    eyes = select_labels(labels, (Label.GLASSES, *EYES)) & dilate_mask(features, 0.05 * PARSE_RESOLUTION)
    throat &= select_labels(labels, (Label.NECK, Label.SKIN))
    allowed = compute_smoothstep(compute_distance(features | eyes | throat), 0, 0.02 * PARSE_RESOLUTION)
    allowed = np.maximum(
        allowed,
        blur_gaussian((labels == Label.BACKGROUND) & ~erode_mask(features, 0.02 * PARSE_RESOLUTION), 0.7),
    )
    allowed *= compute_smoothstep(compute_distance(detect_occluders(face)), 0, 0.008 * PARSE_RESOLUTION)
    return allowed * compute_smoothstep(
        compute_distance(labels != BYSTANDER), 0.016 * PARSE_RESOLUTION, 0.004 * PARSE_RESOLUTION
    )


def _compute_truncation_distance(
    face: Head, reference_labels: np.ndarray, background_mask: np.ndarray, trimmed: np.ndarray
) -> np.ndarray:
    """Hair is cut where the face photo goes on but the reference, or the view, does not.

    So is hair that fell behind the reference's shoulder, where this photo has only background, and
    hair in `trimmed`.
    """
    cut = (
        trimmed
        | (reference_labels == PADDING)
        | dilate_mask(
            erode_mask((reference_labels == Label.CLOTH) & background_mask, 0.04 * PARSE_RESOLUTION),
            0.035 * PARSE_RESOLUTION,
        )
    )
    for side, is_open in zip(SIDES, face.view.list_open_sides(face.photo), strict=True):
        cut[side] |= is_open
    return compute_distance(cut & (face.labels != PADDING)) / PARSE_RESOLUTION


def _select_main_components(hair: np.ndarray, face: Head) -> np.ndarray:
    """Without islands and threads, which are most often jewellery or a pattern that was taken for hair."""
    mass = erode_mask(hair, 0.01 * PARSE_RESOLUTION)
    roots = erode_mask(hair, 0.025 * PARSE_RESOLUTION) | (mass & face.above_brows)
    return dilate_mask(
        select_components(dilate_mask(mass, 0.015 * PARSE_RESOLUTION), roots), 0.02 * PARSE_RESOLUTION
    )


def _find_hair_behind_face(face: Head, outline: WarpedReference) -> np.ndarray:
    """0..1: the warped hair that the fit network expects this face to hide."""
    excess = (outline.hair_probabilities > 0.3) & (outline.warp.hair_probabilities < 0.3)
    # The network's mask is coarser than the parse, so only broad differences between the two count.
    excess &= dilate_mask(erode_mask(excess, 0.014 * PARSE_RESOLUTION), 0.03 * PARSE_RESOLUTION)
    return blur_gaussian(
        dilate_mask(excess, 3) & select_labels(face.labels, FACE) & estimate_face_oval(face), 1
    )


def _find_replaced_region(face: Head, reference_labels: np.ndarray, warped_hair: np.ndarray) -> np.ndarray:
    """The old hair, a scalp above the new head, and background between the forehead and a wider hairline."""
    new_head = warped_hair | select_labels(reference_labels, (*FACE, *EARS))
    new_head = close_mask(new_head, 0.03 * PARSE_RESOLUTION)
    closed = close_mask(warped_hair | select_labels(face.labels, FACE), 0.02 * PARSE_RESOLUTION)
    forehead = find_temples(face, reference_labels) & (closed | face.above_brows)
    sliver = dilate_mask(forehead, 0.015 * PARSE_RESOLUTION) & new_head & (face.labels == Label.BACKGROUND)
    return find_removed_region(face, warped_hair, new_head) | sliver


def fit_target(style: Style, fit_network: FitNetwork, amodal_network: AmodalNetwork) -> Target:
    """The fit stage: warp the references to the face, and predict what the old hair covered."""
    face, shape = style.face, style.shape
    source = shape if isinstance(shape, Head) else style.structure
    references = dict.fromkeys(filter(None, (source, style.structure, style.fringe)))
    warped = {head: WarpedReference(head, fit_warp(face, head, fit_network)) for head in references}
    fringe = lift_fringe(warped[style.fringe], face) if style.fringe else None
    trimmed = np.zeros(face.labels.shape, bool)
    if style.length:
        warped[source], trimmed = apply_length(style.length, face, warped[source])
    outline, allowed = warped[source], _compute_allowed_hair_mask(face)
    lacking = np.zeros_like(trimmed)
    if not isinstance(shape, Head):
        # Painting on one's own hair is a local edit, so the rest of that hair does not move.
        is_local = source is face and shape.any()
        if (shape := interpolate_outline(face, shape, style.strength)).any() and not is_local:
            outline = reshape_hair(face, outline, shape)[0]
    elif not style.is_colour_only and (shape is not style.structure or style.strength < 1):
        mask = interpolate_outline(face, (outline.hair_probabilities > 0.5) & ~trimmed, style.strength)
        outline, trimmed, lacking = reshape_hair(face, warped[style.structure], mask)
    if isinstance(shape, Head) and outline.head is not face:
        allowed *= 1 - _find_hair_behind_face(face, outline)
    warped_hair = (outline.hair_probabilities * allowed > 0.5) & ~trimmed
    if not isinstance(shape, Head):
        painted = shape & (allowed > 0.5)
        warped_hair &= painted & ~dilate_mask(painted & ~warped_hair, 0.015 * PARSE_RESOLUTION)
        removed, missing_hair = (
            find_removed_region(face, painted, np.ones_like(painted)),
            painted & ~warped_hair,
        )
    else:
        warped_hair &= face.above_brows | _select_main_components(warped_hair, face)
        removed = _find_replaced_region(face, outline.labels, warped_hair)
        missing_hair = lacking & (allowed > 0.5)
        if style.length and shape is style.structure is face and not trimmed.any():
            removed = np.zeros_like(removed)  # One's own hair grows over the photo, and uncovers nothing.
        elif outline.warp.flow.any() and outline.head is not face:
            bare = complete_head(face, removed, warped_hair, amodal_network).labels
            missing_hair |= find_occluded_hair(face, outline.labels, warped_hair, removed, bare) & (
                allowed > 0.5
            )
    missing_hair &= ~trimmed
    # The shoulders show between the locks above a cut, so that hair must not hide them from the network.
    solid_hair = (warped_hair | missing_hair) & ~dilate_mask(trimmed, 0.15 * PARSE_RESOLUTION)
    completion = complete_head(face, removed, solid_hair, amodal_network)
    background = (completion.labels == Label.BACKGROUND) & ~missing_hair
    reference_labels = outline.labels if isinstance(shape, Head) else np.zeros_like(face.labels)
    return Target(
        style,
        outline,
        allowed,
        _compute_truncation_distance(face, reference_labels, background, trimmed),
        warped_hair,
        missing_hair,
        removed,
        completion,
        fringe,
    )

"""The parse stage: one person's label map, with bystanders separated."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from hairstyle.core.errors import NoHairError
from hairstyle.imaging.io import Photo
from hairstyle.imaging.masks import (
    blur_gaussian,
    compute_distance,
    dilate_mask,
    fill_convex_hull,
    resize_image,
    select_components,
)
from hairstyle.imaging.transform import project_to_photo, resample_image
from hairstyle.imaging.view import DEFAULT_VIEW_LIMIT, MAX_VIEW_LIMIT, SIDES, Box, View
from hairstyle.parsing.beard import detect_beard
from hairstyle.parsing.faces import Face
from hairstyle.parsing.labels import BROWS, EARS, FACE, Label, select_labels
from hairstyle.parsing.landmark_indices import BROW_POINTS, CHIN_POINT
from hairstyle.parsing.network import FACE_INSTANCE, HAIR_INSTANCE
from hairstyle.parsing.parser import PARSE_RESOLUTION, Instance, Parse, Parser

BYSTANDER, PADDING = len(Label), len(Label) + 1  # Ids after the parser's classes.
# (256, 19): the classes that satisfy each label; any does for a bystander or padding.
ALLOWED_CLASSES = np.vstack([np.eye(len(Label)), np.ones((256 - len(Label), len(Label)))]).astype(np.float32)
ALLOWED_CLASSES[Label.SKIN, list(BROWS)] = 1
MIN_CUT_LENGTH = 0.03  # In crop units: less hair than this on a view's border does not extend the view.
MIN_FACE_OVERLAP = 0.5  # The fraction of a face instance's mask that must have FACE labels.
MIN_HAIR_FRACTION = 0.004  # Of the crop's area.
# Crop sides in pixels; `label_photo` averages over them. The first reuses the parser's last parse.
SEGMENT_SCALES = (PARSE_RESOLUTION, 224, 320)
HEAD_CLASSES = (*FACE, *EARS, Label.HAIR, Label.HAT, Label.EARRING)


@dataclass(frozen=True, eq=False)
class Head:
    """One parsed face. Its maps are (H, W) over `view`, where the crop is PARSE_RESOLUTION px wide."""

    face: Face
    labels: np.ndarray = field(repr=False)  # uint8; other people's heads are BYSTANDER
    hair_probabilities: np.ndarray = field(repr=False)  # float32 in 0..1; this person's hair or headwear
    view_limit: Box = DEFAULT_VIEW_LIMIT

    @classmethod
    def from_arrays(cls, face: Face, arrays: Mapping[str, np.ndarray]) -> Head:
        limit = tuple(arrays["view_limit"].clip(min(MAX_VIEW_LIMIT), max(MAX_VIEW_LIMIT)).tolist())
        return cls(face, arrays["labels"], arrays["hair"], limit)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "labels": self.labels,
            "hair": self.hair_probabilities,
            "view_limit": np.array(self.view_limit),
        }

    @property
    def photo(self) -> Photo:
        return self.face.photo

    @cached_property
    def view(self) -> View:
        return View.from_photo(self.photo, self.face.frame, self.view_limit)

    @cached_property
    def points(self) -> np.ndarray:
        """The (68,) complex landmarks, in the maps' pixels."""
        return self.view.to_pixels(self.face.landmarks, PARSE_RESOLUTION)

    @cached_property
    def image(self) -> np.ndarray:
        """The view as (H, W, 3) float32 sRGB in 0..1."""
        return self.view.sample_image(self.photo, PARSE_RESOLUTION)

    @property
    def crop(self) -> np.ndarray:
        return self.image[self.view.get_slices(PARSE_RESOLUTION)]

    @property
    def crop_labels(self) -> np.ndarray:
        return self.labels[self.view.get_slices(PARSE_RESOLUTION)]

    @cached_property
    def rows(self) -> np.ndarray:
        """(H, 1) row indices."""
        return np.arange(len(self.labels))[:, None]

    @cached_property
    def above_brows(self) -> np.ndarray:
        """(H, 1) bool: true for the rows above the highest brow landmark."""
        return self.rows < self.points[BROW_POINTS].imag.min() - 0.01 * PARSE_RESOLUTION

    @cached_property
    def key(self) -> str:
        """A SHA-256 digest of the photo, the landmarks and the labels."""
        parts = (self.photo.digest.encode(), self.face.landmarks.tobytes(), self.labels.tobytes())
        return hashlib.sha256(b"".join(parts)).hexdigest()

    @property
    def has_hair(self) -> bool:
        return bool((self.labels == Label.HAIR).sum() >= MIN_HAIR_FRACTION * PARSE_RESOLUTION**2)

    def require_hair(self) -> Head:
        if not self.has_hair:
            raise NoHairError(f"{self.photo.name}: no hair is visible; for no hair, use --bald")
        return self


def _find_nearest_face(hair: Instance, faces: list[Instance]) -> Instance:
    """The face instance whose top edge is nearest to the crown of the `hair` instance's box."""
    (left, right), (top, _) = hair.box.real, hair.box.imag
    crown = complex((left + right) / 2, top + (right - left) / 4)
    return min(faces, key=lambda face: abs(complex(face.box.real.mean(), face.box[0].imag) - crown))


def _compute_bystander_mask(parse: Parse, labels: np.ndarray, face_mask: np.ndarray) -> np.ndarray:
    """(H, W) bool: true where another person's instance masks score higher than the subject's."""
    # A bare chest framed by long hair can be detected as a face, but is not labelled as one.
    is_face = select_labels(labels, FACE)
    faces = [
        x
        for x in parse.instances
        if x.kind == FACE_INSTANCE and x.mask[is_face].sum() > MIN_FACE_OVERLAP * x.mask.sum()
    ]
    subject_faces = [face for face in faces if face.mask[face_mask].sum() > 0.3 * face_mask.sum()]
    if not subject_faces or len(subject_faces) == len(faces):
        return np.zeros_like(face_mask)
    masks = {True: face_mask.astype(np.float32), False: np.zeros(labels.shape, np.float32)}
    for instance in parse.instances:
        owner = _find_nearest_face(instance, faces) if instance.kind == HAIR_INSTANCE else instance
        is_subject = owner in subject_faces
        masks[is_subject] = np.maximum(masks[is_subject], instance.mask)
    # The distance term assigns pixels outside every instance mask to the nearer person.
    subject_score, bystander_score = (
        blur_gaussian(masks[key], 2) - compute_distance(masks[key] > 0.5) / 50 for key in (True, False)
    )
    return bystander_score > subject_score


def _convert_label_map(labels: np.ndarray, face: Face, view: View) -> Parse:
    """Resample a label map of the whole photo, at any size, to smoothed one-hot probabilities over `view`."""
    grid = view.get_grid(2 * PARSE_RESOLUTION).scale(labels.shape[1] / face.photo.pixels.shape[1])
    resampled = resample_image(labels, grid, view.get_shape(2 * PARSE_RESOLUTION), cv2.INTER_NEAREST)
    return Parse(
        np.dstack(
            [
                blur_gaussian(resize_image(resampled == label, view.get_shape(PARSE_RESOLUTION)), 0.8)
                for label in Label
            ]
        ),
        [],
    )


def _parse_view(face: Face, parser: Parser | np.ndarray, view_limit: Box) -> Head:
    """Label the view around `face`, and keep only the head regions that are connected to that face."""
    view = View.from_photo(face.photo, face.frame, view_limit)
    image = view.sample_image(face.photo, PARSE_RESOLUTION)
    valid = view.compute_valid_mask(face.photo, PARSE_RESOLUTION)
    points = view.to_pixels(face.landmarks, PARSE_RESOLUTION)
    parse = _convert_label_map(parser, face, view) if isinstance(parser, np.ndarray) else parser(image, valid)
    parsed = np.where(valid, parse.labels, np.uint8(PADDING))
    labels = parsed.copy()
    face_mask = fill_convex_hull(points, parsed.shape)
    labels[detect_beard(labels, points)] = Label.SKIN
    head_mask = select_labels(labels, HEAD_CLASSES)
    labels[head_mask & _compute_bystander_mask(parse, labels, face_mask)] = BYSTANDER
    # Hair that is not connected to the face is another person's, or a false positive.
    head_mask &= labels != BYSTANDER
    hair_mask = select_labels(labels, (Label.HAIR, Label.HAT))
    above_chin = (np.arange(len(labels)) < points[CHIN_POINT].imag)[:, None]
    candidates = head_mask & (hair_mask | above_chin)  # Excludes the skin of a bare chest.
    connected = candidates & select_components(dilate_mask(candidates, 0.015 * PARSE_RESOLUTION), face_mask)
    labels[candidates & ~connected] = Label.BACKGROUND
    hair = parse.probabilities[..., [Label.HAIR, Label.HAT]].sum(-1) * (
        dilate_mask(connected, 0.03 * PARSE_RESOLUTION) & (labels < BYSTANDER)
    )
    return Head(face, labels, hair * ((parsed != Label.HAIR) | (labels == Label.HAIR)), view_limit)


def parse_head(face: Face, parser: Parser | np.ndarray) -> Head:
    """Parse the default view, and again with a larger one on each side where the hair leaves it.

    `parser` may instead be a label map of the whole photo.
    """
    head = _parse_view(face, parser, DEFAULT_VIEW_LIMIT)
    is_cut = [
        is_open and (head.labels[side] == Label.HAIR).sum() > MIN_CUT_LENGTH * PARSE_RESOLUTION
        for side, is_open in zip(SIDES, head.view.list_open_sides(face.photo), strict=True)
    ]
    if not any(is_cut):
        return head
    return _parse_view(face, parser, tuple(np.where(is_cut, MAX_VIEW_LIMIT, DEFAULT_VIEW_LIMIT).tolist()))


def label_photo(faces: list[Face], parser: Parser) -> np.ndarray:
    """(H, W) uint8 class ids at the photo's size. Each pixel is labelled from the nearest face's view."""
    photo = faces[0].photo
    labels = np.zeros(photo.pixels.shape[:2], np.uint8)
    for face in faces:
        view = parse_head(face, parser).view
        # Upsampling the probabilities, not the labels, keeps edges smooth.
        scale = PARSE_RESOLUTION * int(np.clip(1 + abs(face.frame.axis) // PARSE_RESOLUTION, 2, 4))
        parses = (
            parser.parse_with_flip(view.sample_image(photo, x), view.compute_valid_mask(photo, x))
            for x in SEGMENT_SCALES
        )
        probabilities = np.mean(
            [resize_image(parse.probabilities, view.get_shape(max(SEGMENT_SCALES))) for parse in parses], 0
        )
        view_labels = resize_image(probabilities, view.get_shape(scale)).argmax(-1).astype(np.uint8)
        positions = face.frame.to_photo(view.get_positions(PARSE_RESOLUTION))
        distances = [np.abs(positions - other.centre) / abs(other.frame.axis) for other in faces]
        view_labels[resize_image(np.argmin(distances, 0) != faces.index(face), view_labels.shape) > 0.5] = (
            Label.BACKGROUND
        )
        projected = project_to_photo(view_labels, view.get_grid(scale), labels.shape, cv2.INTER_NEAREST)
        np.copyto(labels, projected, where=projected != Label.BACKGROUND)
    return labels

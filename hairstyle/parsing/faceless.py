"""References without a clear face: a blurred face, a head seen from behind, or a swatch of hair."""

import numpy as np

from hairstyle.imaging.io import Photo
from hairstyle.imaging.masks import fill_convex_hull
from hairstyle.imaging.transform import SimilarityTransform
from hairstyle.imaging.view import View
from hairstyle.parsing.faces import Face, Visibility
from hairstyle.parsing.head import PADDING, Head, parse_head
from hairstyle.parsing.labels import FACE, Label, select_labels
from hairstyle.parsing.landmark_indices import CHIN_POINT
from hairstyle.parsing.network import FACE_INSTANCE, HAIR_INSTANCE
from hairstyle.parsing.parser import PARSE_RESOLUTION, Parser

MIN_HAIR_SCORE = 0.9
# In crop units, for an average head.
FACE_WIDTH, CROWN_TO_CHIN = 0.53, 0.92
# The mean of several generated frontal faces, in crop units.
MEAN_LANDMARKS = 0.01 * (
    np.array([
        22, 22, 23, 24, 26, 31, 36, 43, 50, 57, 64, 69, 74, 76, 77, 78, 78, 27, 30, 35, 40, 45, 55,
        60, 65, 70, 73, 50, 50, 50, 50, 44, 47, 50, 53, 56, 33, 36, 39, 43, 39, 35, 57, 61, 64, 67,
        65, 61, 37, 42, 47, 50, 53, 58, 63, 58, 54, 50, 46, 42, 39, 47, 50, 53, 61, 53, 50, 47,
    ]) + 1j * np.array([
        48, 56, 63, 70, 77, 83, 88, 92, 93, 92, 88, 83, 77, 70, 63, 56, 48, 43, 40, 39, 40, 42, 42,
        40, 39, 40, 43, 47, 52, 57, 62, 65, 66, 67, 66, 65, 48, 46, 46, 49, 49, 49, 49, 46, 46, 48,
        49, 49, 73, 71, 71, 72, 71, 71, 73, 77, 80, 80, 80, 77, 73, 73, 74, 73, 73, 76, 76, 76,
    ])
)  # fmt: skip


def _estimate_frame(face: np.ndarray, hair: np.ndarray, grid: SimilarityTransform) -> SimilarityTransform:
    """The FFHQ crop of an upright, frontal head, from its masks on `grid`."""
    rows, columns = np.nonzero(face)
    crown = np.flatnonzero((hair | face)[:, columns.min() : columns.max() + 1].any(1))[0]
    side = (face.sum(1).max() / FACE_WIDTH + (rows.max() - crown) / CROWN_TO_CHIN) / 2
    chin = complex(columns.mean() + 0.5, rows.max() + 1)
    return grid.get_window(complex(chin - side * MEAN_LANDMARKS[CHIN_POINT]), complex(side))


def parse_faceless(photo: Photo, parser: Parser) -> Head | None:
    """The hair of a photo in which no face was confirmed; None if it has no hair either."""
    side = max(photo.size)
    view = View(SimilarityTransform.from_centre(complex(*photo.size) / 2, complex(side)))
    valid = view.compute_valid_mask(photo, PARSE_RESOLUTION)
    parse = parser(view.sample_image(photo, PARSE_RESOLUTION), valid)
    labels = np.where(valid, parse.labels, np.uint8(PADDING))
    hair = labels == Label.HAIR
    if not any(x.kind == HAIR_INSTANCE and x.score > MIN_HAIR_SCORE for x in parse.instances):
        return None
    for instance in parse.instances:
        # Without features, a face can be labelled as bare body.
        face = select_labels(labels, (*FACE, Label.NECK)) & (instance.mask > 0.5)
        # A face with a visible nose would have been confirmed, unless it is in profile.
        if instance.kind == FACE_INSTANCE and face.any() and (labels[face] == Label.NOSE).mean() < 0.02:
            frame = _estimate_frame(face, hair, view.get_grid(PARSE_RESOLUTION))
            head = parse_head(Face(photo, frame, MEAN_LANDMARKS, Visibility.OBSCURED), parser)
            is_face = fill_convex_hull(head.points, head.labels.shape) | (head.rows < head.points[0].imag)
            head.labels[is_face & (head.labels == Label.NECK)] = Label.SKIN
            return head
    return Head(Face(photo, view.frame, MEAN_LANDMARKS, Visibility.ABSENT), labels, hair.astype(np.float32))

"""Face detection in any of a photo's four orientations, and selection by index."""

import cmath
import logging
import threading
from dataclasses import dataclass, field, replace
from enum import IntEnum

import dlib
import numpy as np

from hairstyle.core.arguments import check_integer
from hairstyle.core.errors import NoFaceError
from hairstyle.imaging.io import Photo
from hairstyle.imaging.masks import fill_convex_hull
from hairstyle.imaging.transform import SimilarityTransform, resample_image
from hairstyle.imaging.view import View, compute_crop_frame
from hairstyle.parsing.labels import FACE, LIPS, Label, select_labels
from hairstyle.parsing.landmark_indices import EYE_AND_MOUTH_POINTS, MOUTH_OUTLINE_POINTS, NOSE_POINTS
from hairstyle.parsing.landmarks import Landmarks, get_face_window
from hairstyle.parsing.network import FACE_INSTANCE
from hairstyle.parsing.parser import Parser

log = logging.getLogger(__name__)
# The longer side for dlib's detector, which finds faces of 80 px or more, and for Mask R-CNN.
# The second pair is used when the first finds no face.
SEARCH_SIDES = ((900, 256), (2400, 640))
MAX_UPSCALE = 3
MIN_INSTANCE_SCORE = 0.7
VERIFICATION_RESOLUTION = 160
# Both detectors also fire on upside-down faces, but dlib's score then stays below 0.4,
# and the landmarks put the mouth on the forehead.
MIN_UPRIGHT_SCORE, MIN_LIP_OVERLAP = 0.6, 0.5


class Visibility(IntEnum):
    ABSENT = 0  # The landmarks mean nothing, so the photo serves only for its colours.
    OBSCURED = 1  # The landmarks are those of an average face within the visible outline.
    CLEAR = 2


def create_no_face_error(photo: Photo) -> NoFaceError:
    return NoFaceError(f"{photo.name}: no face found; use a photo that shows both eyes, not a profile")


@dataclass(frozen=True, eq=False)
class Face:
    """The crop stage's result."""

    photo: Photo
    frame: (
        SimilarityTransform  # The FFHQ crop, in which the face is upright whatever the photo's orientation.
    )
    landmarks: np.ndarray = field(repr=False)  # (68,) complex, in crop units
    visibility: Visibility = Visibility.CLEAR

    @property
    def centre(self) -> complex:
        """In the photo's pixels."""
        return complex(self.frame.to_photo(self.landmarks[NOSE_POINTS].mean()))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """`frame` (2, 2) and `landmarks` (68, 2), as float64 x, y."""
        frame = np.array([self.frame.origin, self.frame.axis])
        return {
            "frame": frame.view(float).reshape(2, 2),
            "landmarks": self.landmarks.view(float).reshape(68, 2),
        }

    @classmethod
    def from_arrays(cls, photo: Photo, frame: np.ndarray, landmarks: np.ndarray) -> Face:
        origin, axis = frame.view(complex).ravel().tolist()
        return cls(photo, SimilarityTransform(origin, axis), landmarks.view(complex).reshape(68))

    def contains(self, point: complex) -> bool:
        """Whether a photo point is within a fifth of the crop's side of the nose."""
        return abs(point - self.centre) < 0.2 * abs(self.frame.axis)


@dataclass(frozen=True)
class Detection:
    """A detector's box, as the square window for the landmark model, in the photo's pixels."""

    centre: complex
    side: float
    score: float


@dataclass(frozen=True)
class SearchResult:
    faces: list[Face]  # The largest first.
    is_upright: bool  # Whether at least one face confirms the photo's orientation.


def _resize_longer_side(photo: Photo, side: int) -> tuple[np.ndarray, float]:
    """The resized pixels, and the size of one of them in the photo's pixels."""
    step = max(max(photo.size) / side, 1 / MAX_UPSCALE)
    shape = tuple(max(1, round(length / step)) for length in photo.pixels.shape[:2])
    return resample_image(photo.pixels, SimilarityTransform(0j, complex(step)), shape), step


def _rotate_photo(photo: Photo, quarter_turns: int) -> tuple[Photo, SimilarityTransform]:
    """The photo rotated anticlockwise, and the transform from its pixels back to the original's."""
    width, height = photo.size
    origin = (0j, complex(width), complex(width, height), complex(0, height))[quarter_turns]
    pixels = np.ascontiguousarray(np.rot90(photo.pixels, quarter_turns))
    return Photo(photo.name, pixels, profile=photo.profile), SimilarityTransform(origin, 1j**quarter_turns)


def select_face(faces: list[Face], index: int | None) -> Face:
    """The face at `index`. None selects the largest, and logs a warning if there are several."""
    name = faces[0].photo.name
    if index is None:
        if len(faces) > 1:
            centres = enumerate(face.centre for face in faces)
            positions = ", ".join(f"{i} at x={point.real:.0f} y={point.imag:.0f}" for i, point in centres)
            log.warning("%s has %d faces; using the largest, index 0 (%s)", name, len(faces), positions)
        return faces[0]
    check_integer("index", index)
    if index >= len(faces):
        raise NoFaceError(f"{name}: no face has index {index}; found {len(faces)}, counting from 0")
    return faces[index]


class FaceDetector:
    """Proposals from dlib's HOG detector and Mask R-CNN, refined by the landmark model."""

    def __init__(self, parser: Parser, landmarks: Landmarks) -> None:
        self.parser, self.landmarks = parser, landmarks
        self.detector = dlib.get_frontal_face_detector()
        self._detector_lock = threading.Lock()  # dlib keeps the image in the detector, and releases the GIL.

    def detect_faces(self, photo: Photo) -> list[Face]:
        """Every face, the largest first; at least one.

        The other three orientations are searched only if no face confirms that the photo is upright.
        """
        searched_sides = []
        for sides in SEARCH_SIDES:
            searched_sides.append(sides)
            if (result := self._search(photo, *sides)).faces:
                break
        if result.is_upright:
            return result.faces
        # A small face on a tilted poster must not displace an unconfirmed subject.
        min_side = 0.5 * abs(result.faces[0].frame.axis) if result.faces else 0
        if faces := self._search_rotations(photo, searched_sides, min_side) or result.faces:
            return faces
        raise create_no_face_error(photo)

    def locate_in_crop(self, photo: Photo) -> Face:
        """The face of an image that is an FFHQ crop, such as a generator's render. It needs no detection."""
        frame = SimilarityTransform(0j, complex(photo.size[0]))
        points = self.landmarks.locate(photo.pixels, get_face_window(frame))
        return Face(photo, frame, frame.from_photo(points))

    def _search_rotations(
        self, photo: Photo, search_sides: list[tuple[int, int]], min_side: float
    ) -> list[Face]:
        """The faces of the first rotation that is upright and has a crop of `min_side` px, if any."""
        for sides in search_sides:
            for quarter_turns in (3, 1, 2):  # Phones' sensors need 3 most often.
                rotated, transform = _rotate_photo(photo, quarter_turns)
                result = self._search(rotated, *sides)
                if result.is_upright and abs(result.faces[0].frame.axis) >= min_side:
                    return [
                        replace(
                            face, photo=photo, frame=transform.get_window(face.frame.origin, face.frame.axis)
                        )
                        for face in result.faces
                    ]
        return []

    def _search(self, photo: Photo, hog_side: int, instance_side: int) -> SearchResult:
        """A proposal is a face if both detectors find it, or if the dense parse confirms its landmarks."""
        frontal, instances = (
            self._detect_frontal(photo, hog_side),
            self._detect_instances(photo, instance_side),
        )
        faces: list[Face] = []
        is_upright = False
        for detection in frontal + instances:
            if any(face.contains(detection.centre) for face in faces):
                continue
            points = self.landmarks.locate(
                photo.pixels, SimilarityTransform.from_centre(detection.centre, detection.side)
            )
            frame = compute_crop_frame(photo, points)
            face = Face(photo, frame, frame.from_photo(points))
            if any(other.contains(face.centre) for other in faces):
                continue
            hog_scores = [x.score for x in frontal if face.contains(x.centre)]
            both_agree = bool(hog_scores) and any(face.contains(x.centre) for x in instances)
            if both_agree and (is_upright or max(hog_scores) >= MIN_UPRIGHT_SCORE):
                is_face, is_confirmed = True, True
            else:
                features, nose, lips = self._measure_overlaps(face)
                is_face = both_agree or (features > 0.6 and nose > 0.4)
                is_confirmed = lips > MIN_LIP_OVERLAP
            if is_face:
                faces.append(face)
                is_upright |= is_confirmed and abs(cmath.phase(frame.axis)) < cmath.pi / 3
        return SearchResult(sorted(faces, key=lambda face: -abs(face.frame.axis)), is_upright)

    def _detect_frontal(self, photo: Photo, side: int) -> list[Detection]:
        pixels, step = _resize_longer_side(photo, side)
        with self._detector_lock:
            boxes, scores, _ = self.detector.run(pixels)
        return [
            Detection(complex(box.center().x, box.center().y) * step, 1.45 * box.width() * step, score)
            for box, score in zip(boxes, scores, strict=True)
        ]

    def _detect_instances(self, photo: Photo, side: int) -> list[Detection]:
        pixels, step = _resize_longer_side(photo, side)
        detections = []
        for instance in self.parser(pixels.astype(np.float32) / 255).instances:
            if instance.kind == FACE_INSTANCE and instance.score > MIN_INSTANCE_SCORE:
                size = (instance.box[1] - instance.box[0]) * step
                centre = instance.box.mean() * step + 0.08j * size.imag  # The box includes the forehead.
                window_side = float(0.65 * (size.real + size.imag))
                detections.append(Detection(complex(centre), window_side, instance.score))
        return detections

    def _measure_overlaps(self, face: Face) -> list[float]:
        """The fractions, in 0..1, of the landmarks' features, nose and mouth that are parsed as such."""
        view = View(face.frame)
        valid = view.compute_valid_mask(face.photo, VERIFICATION_RESOLUTION)
        labels = self.parser(view.sample_image(face.photo, VERIFICATION_RESOLUTION), valid).labels
        points = view.to_pixels(face.landmarks, VERIFICATION_RESOLUTION)
        overlaps = []
        for indices, classes in (
            (EYE_AND_MOUTH_POINTS, FACE),
            (NOSE_POINTS, [Label.NOSE]),
            (MOUTH_OUTLINE_POINTS, LIPS),
        ):
            region = fill_convex_hull(points[indices], labels.shape)
            overlaps.append(
                float((select_labels(labels, classes) & valid)[region].sum() / max(1, region.sum()))
            )
        return overlaps

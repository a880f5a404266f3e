"""The warp from the surroundings of one head to those of another. Points are complex, in crop units."""

from dataclasses import dataclass, field
from itertools import pairwise

import cv2
import numpy as np
import torch

from hairstyle.fitting.network import CANVAS_BOX, CANVAS_RESOLUTION, CANVAS_SIDE, CLASS_GROUPS, FitNetwork
from hairstyle.fitting.pose import should_mirror, slide_landmarks
from hairstyle.imaging.conversion import to_array, to_tensor
from hairstyle.imaging.masks import blur_gaussian, compute_distance, resize_image
from hairstyle.imaging.transform import SimilarityTransform
from hairstyle.imaging.view import View
from hairstyle.parsing.head import PADDING, Head
from hairstyle.parsing.labels import select_labels
from hairstyle.parsing.landmark_indices import MIRRORED
from hairstyle.parsing.parser import PARSE_RESOLUTION

CANVAS_SCALE = CANVAS_RESOLUTION // CANVAS_SIDE  # Pixels per crop unit.
FLOW_SIGMA = 1.5  # In canvas pixels. The network's flow is piecewise linear, which would kink the strands.
STRETCH_DEPTH, MAX_STRETCH = 0.3, 0.14
HANGING_DEPTH = 0.65  # In crop units: below the ears, hair follows gravity and not the head.
MAX_ROLL = 0.7  # In radians. A larger angle is more likely the camera's than the head's.


def _to_pairs(points: np.ndarray) -> np.ndarray:
    return points.astype(np.complex64)[..., None].view(np.float32)


def _to_points(pairs: np.ndarray) -> np.ndarray:
    return pairs.view(np.complex64)[..., 0]


def _sample_view(
    image: np.ndarray,
    view: View,
    scale: int,
    points: np.ndarray,
    interpolation: int = cv2.INTER_LINEAR,
    border: int = cv2.BORDER_REPLICATE,
) -> np.ndarray:
    """An `image` that covers `view` at `scale`, read at (H, W) `points`."""
    indices = _to_pairs(view.to_pixels(points, scale) - (0.5 + 0.5j))
    return cv2.remap(image, indices, None, interpolation, borderMode=border)


@dataclass(frozen=True, eq=False)
class Warp:
    """Maps are over `view`, which surrounds the face, at PARSE_RESOLUTION."""

    view: View
    flow: np.ndarray = field(repr=False)  # The position around the reference minus that around the face.
    # The hair on this head as the network predicts it, with the parts that the reference hides.
    hair_probabilities: np.ndarray = field(repr=False)

    def crop(self, view: View) -> Warp:
        slices = self.view.get_slices(PARSE_RESOLUTION, view.box)
        return Warp(view, self.flow[slices], self.hair_probabilities[slices])

    def displace(self, offsets: np.ndarray) -> Warp:
        """The warp whose result at each position is this one's at that position plus `offsets`."""
        positions = self.view.get_positions(PARSE_RESOLUTION) + offsets
        flow, probabilities = (
            _sample_view(x, self.view, PARSE_RESOLUTION, positions)
            for x in (_to_pairs(self.flow), self.hair_probabilities)
        )
        return Warp(self.view, _to_points(flow) + offsets, probabilities)

    def get_source_positions(self, scale: int) -> np.ndarray:
        flow = resize_image(_to_pairs(self.flow), self.view.get_shape(scale))
        return self.view.get_positions(scale) + _to_points(flow)

    def warp_image(
        self, image: np.ndarray, source_view: View, scale: int, interpolation: int = cv2.INTER_LINEAR
    ) -> np.ndarray:
        """From the reference's `source_view` to the face's view; both are at `scale`."""
        return _sample_view(image, source_view, scale, self.get_source_positions(scale), interpolation)


def _stretch_past_borders(sources: np.ndarray, valid: np.ndarray, reference: Head) -> np.ndarray:
    """Where the reference photo's border truncates its hair, stretch the hair outwards.

    The hair reaches the edge of `valid` if that is near. Otherwise the straight cut becomes a dome.
    """
    frame, (width, height) = reference.face.frame, reference.photo.size
    corners = (0, width, width + 1j * height, 1j * height, 0)
    for start, end in pairwise(corners):
        # Real parts run along this border and imaginary parts into the photo, in crop units.
        tangent = (end - start) / abs(end - start) * abs(frame.axis)
        local = (frame.to_photo(sources) - start) / tangent
        if local.imag.min() > 0:
            continue
        steps = np.arange(local.real.min(), local.real.max(), 1 / PARSE_RESOLUTION)
        border = frame.from_photo(start + tangent * (steps + 0.015j))[None]
        is_cut = _sample_view(reference.hair_probabilities, reference.view, PARSE_RESOLUTION, border)[0] > 0.5
        if not is_cut.any():
            continue
        column = ((local.real - steps[0]) * PARSE_RESOLUTION).astype(int).clip(max=len(steps) - 1)
        gap = -local.imag[valid & is_cut[column]].min(initial=0) + 2 / PARSE_RESOLUTION
        inset = compute_distance(~is_cut[None])[0].clip(max=len(is_cut)) / PARSE_RESOLUTION
        if gap < min(MAX_STRETCH, inset.max()):  # A few cut curls do not justify stretching a whole side.
            stretch = np.full(len(steps), gap)
        else:
            radius = cv2.dilate(inset[None], np.ones((1, PARSE_RESOLUTION // 2)))[0]
            dome = 0.35 * np.sqrt(inset * (2 * radius - inset))
            stretch = blur_gaussian(dome.clip(max=MAX_STRETCH)[None], 0.03 * PARSE_RESOLUTION)[0]
        weight = ((STRETCH_DEPTH - local.imag) / (STRETCH_DEPTH + stretch[column])).clip(0, 1) ** 1.5
        sources = sources + 1j * stretch[column] * weight * tangent / frame.axis
    return sources


def _estimate_gravity_slope(head: Head) -> float:
    """dx/dy of the photo's vertical, in the head's crop."""
    roll = float(np.angle(head.face.frame.axis))
    return float(np.tan(roll)) if abs(roll) < MAX_ROLL else 0


def _build_reference_maps(reference: Head) -> np.ndarray:
    """The network's (H, W, 5) maps over the reference's view, at a quarter of PARSE_RESOLUTION."""
    groups = [select_labels(reference.labels, group) for group in CLASS_GROUPS[1:]]
    maps = [reference.hair_probabilities, *groups, reference.labels != PADDING]
    return np.dstack([resize_image(x, reference.view.get_shape(PARSE_RESOLUTION // 4)) for x in maps])


def fit_warp(face: Head, reference: Head, network: FitNetwork) -> Warp:
    """Align the landmarks by a similarity, then add the flow that the network predicts."""
    if reference is face:
        return Warp(face.view, np.zeros(face.labels.shape, np.complex64), face.hair_probabilities)
    is_mirrored = should_mirror(face, reference)
    landmarks = 1 - reference.face.landmarks[MIRRORED].conj() if is_mirrored else reference.face.landmarks
    face_landmarks = slide_landmarks(face, landmarks)
    similarity = SimilarityTransform.fit_points(face_landmarks, landmarks)

    def map_to_reference(points: np.ndarray) -> np.ndarray:
        return 1 - similarity.to_photo(points).conj() if is_mirrored else similarity.to_photo(points)

    canvas, device = View(face.face.frame, CANVAS_BOX), network.to_flow.weight.device
    sources = map_to_reference(canvas.get_positions(CANVAS_SCALE))
    maps = _build_reference_maps(reference)
    maps = _sample_view(maps, reference.view, PARSE_RESOLUTION // 4, sources, border=cv2.BORDER_CONSTANT)
    points = torch.from_numpy(np.stack([face_landmarks, similarity.from_photo(landmarks)]))
    # The second sample fits the reference to itself. Its flow is the network's bias for this hairstyle.
    points = points.to(device, torch.complex64)
    outputs = network(to_tensor(maps, device).expand(2, -1, -1, -1), points, points[[1, 1]])

    pixels = face.view.get_positions(PARSE_RESOLUTION)
    shear = _estimate_gravity_slope(reference) * (-1 if is_mirrored else 1) - _estimate_gravity_slope(face)
    positions = pixels + shear * np.logaddexp(0, 10 * (pixels.imag - HANGING_DEPTH)) / 10
    flow = blur_gaussian(_to_pairs((outputs.flow[0] - outputs.flow[1]).cpu().numpy()), FLOW_SIGMA)
    flow, logits = (
        _sample_view(x, canvas, CANVAS_SCALE, positions)
        for x in (flow, to_array(outputs.hair_logits)[..., 0])
    )
    sources = map_to_reference(positions + _to_points(blur_gaussian(flow, 3)))
    sources = _stretch_past_borders(sources, face.labels != PADDING, reference)
    return Warp(face.view, sources - pixels, 0.5 + 0.5 * np.tanh(logits / 2))

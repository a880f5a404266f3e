"""Training pairs: two views of one head, deformed so that they stand for two different people."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from hairstyle.fitting.network import CANVAS_RESOLUTION, estimate_yaws, get_canvas_positions, sample_canvas
from hairstyle.parsing.landmark_indices import MIRRORED

MAX_YAW_DIFFERENCE = 1.05  # Beyond it, a transfer mirrors the reference.
CENTRE = 0.5 + 0.5j


class Batch(NamedTuple):
    reference_maps: Tensor  # (N, 8, H, W): the network's five maps, then RGB.
    face_maps: Tensor
    reference_landmarks: Tensor  # (N, 68) complex.
    face_landmarks: Tensor


class Deformation(NamedTuple):
    """A displacement field that is affine plus three plane waves. Each tensor is (N, 1 or 3), complex."""

    shift: Tensor
    linear: Tensor  # Scale and rotation.
    conjugate: Tensor  # Aspect ratio and shear.
    amplitudes: Tensor
    frequencies: Tensor
    phases: Tensor

    @classmethod
    def draw(cls, count: int, similarity: float, aspect: float, waves: float) -> Deformation:
        """The arguments are standard deviations, in crop units."""
        noise = torch.randn(count, 12, dtype=torch.complex64).split([1, 1, 1, 3, 3, 3], 1)
        scales = (similarity / 2, similarity, aspect, waves, 5, 9)
        return cls(*(scale * x for scale, x in zip(scales, noise, strict=True)))

    def compute_displacement(self, points: Tensor) -> Tensor:
        """For (N, K) points."""
        centred = points - CENTRE
        angles = (centred[..., None] * self.frequencies[:, None] + self.phases[:, None]).real
        waves = (self.amplitudes[:, None] * angles.sin()).sum(-1)
        return self.shift + self.linear * centred + self.conjugate * centred.conj() + waves

    def apply(self, points: Tensor) -> Tensor:
        return points + self.compute_displacement(points)

    def invert(self, points: Tensor) -> Tensor:
        estimate = points
        for _ in range(5):
            estimate = points - self.compute_displacement(estimate)
        return estimate


class PairSampler:
    def __init__(self, paths: Sequence[Path]) -> None:
        """Each of the files from `views.py` is drawn equally often."""
        maps, landmarks, pairs, weights, offset = [], [], [], [], 0
        for arrays in map(load_file, paths):
            points, ids = torch.view_as_complex(arrays["landmarks"]), arrays["head_ids"]
            yaws = estimate_yaws(points)
            differences = (yaws[:, None] - yaws).abs()
            is_pair = (ids[:, None] == ids) & (differences < MAX_YAW_DIFFERENCE)
            weight = 0.4 + differences[is_pair].clamp(max=0.6)
            pairs.append(is_pair.nonzero() + offset)
            weights.append(weight / weight.sum())
            maps.append(arrays["maps"])
            landmarks.append(points)
            offset += len(points)
        self.maps, self.landmarks, self.pairs, self.weights = map(
            torch.cat, (maps, landmarks, pairs, weights)
        )

    def _load_views(self, indices: Tensor, is_flipped: Tensor) -> tuple[Tensor, Tensor]:
        maps, landmarks = self.maps[indices] / 255, self.landmarks[indices]
        maps = torch.where(is_flipped[:, None, None, None], maps.flip(3), maps)
        return maps, torch.where(is_flipped[:, None], 1 - landmarks[:, np.array(MIRRORED)].conj(), landmarks)

    def draw_batch(self, count: int, strength: float = 1) -> Batch:
        """`strength` scales every deformation."""
        pairs, is_flipped = self.pairs[torch.multinomial(self.weights, count, True)], torch.rand(count) < 0.5
        (reference_maps, reference), (face_maps, face) = (self._load_views(x, is_flipped) for x in pairs.T)
        shared, own, features = (
            Deformation.draw(count, *(strength * x for x in deviations))
            for deviations in ((0.04, 0.04, 0.02), (0, 0.04, 0.008), (0.004, 0.012, 0.005))
        )
        # `features` moves only the landmarks: faces differ in ways that their skulls do not.
        face, reference = shared.invert(face), features.apply(own.invert(shared.invert(reference)))
        face_mean, reference_mean = face.mean(1, keepdim=True), reference.mean(1, keepdim=True)
        centred = face - face_mean
        axis = (centred.conj() * reference).sum(1, keepdim=True) / centred.abs().square().sum(1, keepdim=True)
        positions = get_canvas_positions(CANVAS_RESOLUTION, face.device).flatten().expand(count, -1)
        sources = shared.apply(own.apply(reference_mean + axis * (positions - face_mean)))
        shape = count, CANVAS_RESOLUTION, CANVAS_RESOLUTION
        return Batch(
            sample_canvas(reference_maps, sources.view(shape), "zeros"),
            sample_canvas(face_maps, shared.apply(positions).view(shape), "zeros"),
            face_mean + (reference - reference_mean) / axis,
            face,
        )

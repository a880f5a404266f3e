"""Procedural hair edges, whose opacity is exact."""

import cv2
import numpy as np

from hairstyle.imaging.masks import blur_gaussian, compute_smoothstep
from hairstyle.imaging.strands import STEP_COUNT, rasterise_strands, trace_strands
from pipelines.augmentation import Rng, sample_log_uniform

SUPERSAMPLING = 3


def generate_smooth_noise(rng: Rng, size: int, cell_count: int) -> np.ndarray:
    """(size, size) noise of about unit variance, with `cell_count` independent values along a side."""
    noise = rng.standard_normal((cell_count, cell_count), np.float32)
    return cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC)


def _estimate_directions(texture: np.ndarray) -> np.ndarray:
    """(H, W) complex unit steps along the strands, from the structure tensor, with a consistent sign."""
    grey = texture.mean(-1)
    tensor = -((cv2.Sobel(grey, -1, 1, 0) + 1j * cv2.Sobel(grey, -1, 0, 1)) ** 2)
    mean = tensor.mean() + 1e-9
    tensor = blur_gaussian(tensor.real, 6) + 1j * blur_gaussian(tensor.imag, 6) + 0.3 * mean
    return np.exp(0.5j * (np.angle(tensor / mean) + np.angle(mean)))


def draw_hair_edge(texture: np.ndarray, rng: Rng) -> np.ndarray:
    """(S, S, 4) colour and opacity: an (S, S, 3) `texture` of solid hair, ending in locks along its grain."""
    size, directions = len(texture), _estimate_directions(texture)
    # The edge mostly runs along the strands, as an outline does; otherwise they end at it.
    incidence = rng.uniform(-1.5, 1.5) if rng.random() < 0.5 else rng.choice([-1, 1]) * rng.uniform(1.2, 1.6)
    normal = directions[size // 2, size // 2] * np.exp(1j * incidence)
    positions = np.arange(size) + 1j * np.arange(size)[:, None]
    length = sample_log_uniform(rng, 8, 70)
    centre = size * (0.5 + 0.5j) - normal * (0.5 * length * np.cos(incidence) + rng.uniform(-4, 24))
    depth = -((positions - centre) / normal).real + rng.uniform(0, 5) * generate_smooth_noise(rng, size, 3)
    opacity, colour = compute_smoothstep(depth, -2, rng.uniform(2, 12)), texture
    curl = rng.uniform(0.5, 1.6) if rng.random() < 0.3 else rng.uniform(0, 0.25)
    phases, spread = np.linspace(0, 1, STEP_COUNT), sample_log_uniform(rng, 0.03, 0.35)

    # Two layers of locks, then two of stray strands.
    for is_stray in (False, False, True, True):
        lock_count = int(
            sample_log_uniform(rng, 2, 160) if is_stray else rng.uniform(5, 16) * (40 / length) ** 0.5
        )
        strand_count = 1 if is_stray else int(rng.integers(6, 24))
        shape = (lock_count, strand_count)
        along = rng.uniform(-0.8, 0.8, (lock_count, 1)) * size
        roots = centre + normal * (1j * along - rng.uniform(-12 * is_stray, 7, (lock_count, 1)))
        roots = roots + rng.uniform(1, 4) * (rng.normal(size=shape) + 1j * rng.normal(size=shape))
        frequency, phase, tilt, bend = rng.normal(size=(4, lock_count, 1, 1))
        deviation = 0.6 if is_stray else spread
        angles = deviation * (tilt + 2 * bend * phases) + 0.07 * rng.normal(size=(*shape, 1))
        angles = angles + curl * np.sin((9 + 4 * frequency) * phases + 3 * phase)
        lengths = (
            (length + 20 * is_stray) * rng.uniform(0.5, 1.3, (lock_count, 1)) * rng.uniform(0.5, 1, shape)
        )
        strands = trace_strands(roots.ravel(), directions, angles.reshape(-1, STEP_COUNT), lengths.ravel())
        coverage = rasterise_strands(strands, texture.shape, SUPERSAMPLING, int(rng.integers(1, 3)))
        coverage = blur_gaussian(coverage, rng.uniform(0.3, 0.8)) * rng.uniform(0.55, 1)
        strand_colour = blur_gaussian(texture, 3) * rng.uniform(0.7, 1.7) if is_stray else texture
        opacity = opacity + coverage * (1 - opacity)
        colour = colour + (coverage / (opacity + 1e-4))[..., None] * (strand_colour - colour)
    return np.dstack([colour, opacity])

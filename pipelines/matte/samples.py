"""Training samples for the matting network: known hair over known backgrounds, with a degraded mask."""

from pathlib import Path
from typing import NamedTuple

import click
import cv2
import numpy as np
from safetensors.numpy import load_file

from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.masks import blur_gaussian, compute_smoothstep, lerp_images, resize_image
from pipelines.augmentation import Rng, sample_log_uniform
from pipelines.matte.strands import generate_smooth_noise
from pipelines.matte.tiles import TILE_SIZE, compute_signed_distance

TILE_KINDS = ("matted", "drawn", "labelled", "background")


class Sample(NamedTuple):
    """Float32 (S, S, C) arrays in 0..1."""

    image: np.ndarray
    probabilities: np.ndarray  # At half the size.
    colour: np.ndarray
    opacity: np.ndarray
    opacity_weight: np.ndarray  # 0 where the opacity is unknown.
    colour_weight: np.ndarray


def degrade_mask(opacity: np.ndarray, rng: Rng) -> np.ndarray:
    """Half-size probabilities with the parser's errors: no strands, a displaced edge, and lumps."""
    size = TILE_SIZE // 2
    smooth = blur_gaussian(resize_image(opacity, (size, size)), rng.uniform(1, 4.5))
    # The parser often counts sparse strands as solid hair, hence the low thresholds.
    threshold = rng.uniform(0.06, 0.25) if rng.random() < 0.35 else rng.uniform(0.25, 0.65)
    depth = blur_gaussian(compute_signed_distance(smooth > threshold), 1)
    error = sample_log_uniform(rng, 0.5, 5)
    depth += error * (generate_smooth_noise(rng, size, int(rng.integers(3, 8))) + rng.normal(0.2, 0.5))
    return 0.5 + 0.5 * np.tanh(depth / (sample_log_uniform(rng, 0.8, 2.5) + 0.4 * error))


def _sample_hair_colour(rng: Rng) -> np.ndarray:
    if rng.random() < 0.15:
        return rng.uniform(0.1, 0.85, 3)
    return rng.uniform(0.1, 0.85) * np.array([1, 0.78, 0.55]) ** rng.uniform(-0.1, 1.3)


def _recolour(image: np.ndarray, mean: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Move `mean` to `target`. Brightening lowers the relative contrast, as lighter hair has less."""
    power = min(1, float((mean.mean() + 0.03) / (target.mean() + 0.03)) ** 0.4)
    ratio = (image + 0.03) / (mean + 0.03).astype(np.float32)
    ratio = 0.3 * ratio + 0.7 * ratio.mean(-1, keepdims=True)
    return (ratio**power * (target + 0.03).astype(np.float32) - 0.03).clip(0, 1)


class TileSampler:
    """Draws from a file that `pipelines.matte.tiles` wrote."""

    def __init__(self, path: Path) -> None:
        self.tiles = load_file(path)
        if missing := [kind for kind in TILE_KINDS if kind not in self.tiles]:
            raise click.ClickException(f"{path}: no tiles of kind {', '.join(missing)}; use more photos")
        # Most real edges are plain. Those with many translucent pixels are drawn more often.
        opacity = self.tiles["matted"][..., 3]
        counts = ((opacity > 20) & (opacity < 200)).sum((1, 2)).clip(1, TILE_SIZE**2 // 5)
        self.indices = {kind: np.arange(len(x)) for kind, x in self.tiles.items()}
        self.indices["matted"] = self.indices["matted"].repeat(1 + 8 * counts // counts.max())

    def _draw_tile(self, kind: str, rng: Rng) -> np.ndarray:
        tile = self.tiles[kind][rng.choice(self.indices[kind])]
        tile = np.rot90(tile[:, :: rng.choice([-1, 1])], int(rng.integers(4)))
        return np.ascontiguousarray(tile).astype(np.float32) / 255

    def _composite_layer(
        self, colour: np.ndarray, opacity: np.ndarray, rng: Rng
    ) -> tuple[np.ndarray, np.ndarray]:
        """The image of recoloured hair over a background, and that hair's colour without rim light."""
        mean = np.tensordot(opacity, colour, 2) / (opacity.sum() + 1e-3)
        if rng.random() < 0.55:
            target = _sample_hair_colour(rng)
            colour, mean = _recolour(colour, mean, target), target
        background = self._draw_tile("background", rng)
        if rng.random() < 0.3:
            background = blur_gaussian(background, rng.uniform(1, 4))
        if rng.random() < 0.25:  # Camouflage: only the texture separates the two.
            target = (mean * np.exp(rng.normal(0.05, 0.2) + rng.normal(0, 0.05, 3))).clip(0, 1)
            background = _recolour(background, np.array(cv2.mean(background)[:3]), target)
        surround, lit = blur_gaussian(opacity, sample_log_uniform(rng, 2, 10)), colour
        if rng.random() < 0.35:  # The hair's contact shadow.
            background = background * (1 - rng.uniform(0.2, 0.9) * surround)[..., None]
        elif rng.random() < 0.6:  # Spill of the background's colour, or a rim light.
            light = np.array(cv2.mean(background)[:3]) if rng.random() < 0.7 else rng.uniform(0.7, 1, 3)
            strength = (rng.uniform(0.2, 1.1) * (1 - surround)).clip(0, 0.6)
            lit = colour + strength[..., None] * light.astype(np.float32) * (1 - colour) * (0.3 + colour)
        return lerp_images(background, lit, opacity), colour

    def draw_sample(self, rng: Rng) -> Sample:
        kind = rng.choice(["matted", "drawn", "labelled"], p=[0.4, 0.48, 0.12])
        tile = self._draw_tile(kind, rng)
        colour, opacity = tile[..., :3].copy(), tile[..., 3].copy()
        mask, opacity_weight = opacity, np.ones_like(opacity)
        if kind == "labelled":  # A real photo, whose mask is reliable only away from its edge.
            depth = compute_signed_distance(opacity > 0.5)
            opacity_weight = compute_smoothstep(depth, 3, 14) + 0.4 * compute_smoothstep(depth, -5, -20)
            image, colour_weight = colour, compute_smoothstep(depth, 10, 20)
        else:
            if kind == "matted" and rng.random() < 0.5:
                mask = tile[..., 7]
            if kind == "matted" and rng.random() < 0.2:
                image = tile[..., 4:7].copy()
            else:
                image, colour = self._composite_layer(colour, opacity, rng)
            if rng.random() < 0.25:
                sigma = rng.uniform(0.5, 1.3)
                image, colour, opacity = (blur_gaussian(x, sigma) for x in (image, colour, opacity))
            colour_weight = np.sqrt(opacity)
        # The hair's colour keeps the camera's noise: the network is not to denoise it.
        noisy = image + rng.standard_normal((TILE_SIZE, TILE_SIZE, 1), np.float32) * rng.uniform(0, 0.12) ** 2
        if rng.random() < 0.4:
            _, data = cv2.imencode(
                ".jpg", to_uint8(noisy), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))]
            )
            noisy = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR), np.float32) / 255
        colour = colour + (noisy - image) * opacity[..., None]
        arrays = (noisy, degrade_mask(mask, rng), colour, opacity, opacity_weight, colour_weight)
        return Sample(*(np.atleast_3d(x).astype(np.float32).clip(0, 1) for x in arrays))

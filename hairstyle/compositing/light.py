"""Giving the hair the face photo's exposure, colour cast, sharpness and grain."""

from dataclasses import dataclass

import cv2
import numpy as np

from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.masks import blur_gaussian
from hairstyle.imaging.transform import SimilarityTransform, crop_square
from hairstyle.parsing.faces import Visibility
from hairstyle.parsing.head import PADDING, Head
from hairstyle.parsing.labels import Label

# Skin under white light, as log(R/G) and log(B/G): the middle, and the spread from pale to deep.
SKIN_TINT = np.array([0.28, -0.17])
SKIN_SPREAD = np.array([[0.19, -0.13], [0.04, 0.06]])
STRENGTH, CAST_STRENGTH = 0.6, 0.9  # The estimates are rough, so they are followed part of the way.
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
MAX_MONOCHROME_RESIDUAL = 0.03  # A sepia JPEG measured 0.017, and 740 colour portraits at least 0.048.
TILE = 4  # Of grain, in pixels at PARSE_RESOLUTION.


def _fit_toning(pixels: np.ndarray) -> np.ndarray | None:
    """(256, 3): colour as a function of grey level, if that explains the (N, 3) `pixels`; else None."""
    grey = pixels @ LUMA_WEIGHTS
    coefficients = np.linalg.lstsq(np.vander(grey, 4), pixels - grey[:, None])[0]
    levels = np.linspace(0, 1, 256)[:, None]
    toning = levels + np.polyval(coefficients, levels.clip(*np.quantile(grey, (0.01, 0.99))))
    residual = np.abs(pixels - toning[to_uint8(grey)]).max(1)
    return toning.astype(np.float32) if np.quantile(residual, 0.99) < MAX_MONOCHROME_RESIDUAL else None


@dataclass(frozen=True)
class Lighting:
    black: float
    white: float
    cast: np.ndarray  # The logarithm of an RGB gain.
    toning: np.ndarray | None  # For a monochrome photo: the sRGB colour of each of the 256 grey levels.

    @classmethod
    def from_head(cls, head: Head) -> Lighting:
        """Only a tint that no skin has counts as a cast, so that a skin tone never colours the hair."""
        image, labels = head.crop, head.crop_labels
        # Without the hair, whose own colour is no sign of the exposure.
        pixels = image[(labels != PADDING) & (labels != Label.HAIR)]
        skin = image[labels == Label.SKIN]
        cast = np.zeros(3)
        if len(skin):
            red, green, blue = np.log(skin.mean(0) + 0.02)
            tint = np.array([red - green, blue - green]) - SKIN_TINT
            deviation = float(np.linalg.norm(np.linalg.solve(SKIN_SPREAD.T, tint)))
            cast[::2] = tint * (1 - 1 / max(deviation, 1))
        black, white = np.quantile(pixels.mean(1), 0.002), np.quantile(pixels.max(1), 0.997)
        return cls(float(black), float(white), cast - cast.mean(), _fit_toning(image[labels != PADDING]))


def relight_hair(hair: np.ndarray, source: Lighting, target: Lighting) -> np.ndarray:
    exposure = np.clip((target.white + 0.02) / (source.white + 0.02), 0.3, 1.4)
    gain = exposure**STRENGTH * np.exp(CAST_STRENGTH * (target.cast - source.cast))
    lift = STRENGTH * np.clip(target.black - source.black, -0.03, 0.2)
    hair = cv2.transform(hair, np.column_stack([np.diag(gain * (1 - lift)), np.full(3, lift)])).clip(0, 1)
    return hair if target.toning is None else target.toning[to_uint8(hair @ LUMA_WEIGHTS)].clip(0, 1)


def transfer_lighting(hair: np.ndarray, reference: Head, face: Head) -> np.ndarray:
    """`relight_hair` between two heads. A swatch shows nothing to estimate its own lighting from."""
    target = Lighting.from_head(face)
    is_known = reference is not face and reference.face.visibility != Visibility.ABSENT
    return relight_hair(hair, Lighting.from_head(reference) if is_known else target, target)


def _estimate_edge_width(head: Head, scale: int) -> float:
    """The sigma of the blur on the eyes and mouth, at `scale`: a sharp edge loses more to a further blur."""
    features = head.face.frame.get_window(0.3 + 0.4j, 0.4)
    grey = cv2.cvtColor(crop_square(head.photo.pixels, features, round(0.4 * scale)), cv2.COLOR_RGB2GRAY)
    fine, broad = (np.hypot(*np.gradient(blur_gaussian(grey, sigma))) for sigma in (0.7, 2.5))
    edges = fine >= np.quantile(fine, 0.995)
    loss = max((fine[edges].mean() / (broad[edges].mean() + 1e-6)) ** 2, 1.05)
    return float(np.sqrt(max((2.5**2 - loss * 0.7**2) / (loss - 1), 0)))


def estimate_blur_sigma(reference: Head, face: Head, scale: int) -> float:
    """The blur that makes the reference as soft as the face photo. Small differences are ignored."""
    missing = _estimate_edge_width(face, scale) ** 2 - 1.5 * _estimate_edge_width(reference, scale) ** 2
    return min(0.75 * np.sqrt(missing), 0.004 * scale) if missing > 0.5 else 0


def add_grain(
    drawn: np.ndarray, photo: np.ndarray, sample: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The generator's surfaces are smooth, so they get the photo's pores and noise, in tiles from `sample`.

    `sample` is a mask at PARSE_RESOLUTION.
    """
    zoom, (rows, columns) = len(photo) // len(sample), (side // TILE for side in sample.shape)
    usable = sample.reshape(rows, TILE, columns, TILE).all((1, 3))
    if not usable.any():
        return drawn
    side, drawn = TILE * zoom, blur_gaussian(drawn, 0.25 * zoom)  # Its own finest detail is a faint grid.
    tiles = (
        (photo - blur_gaussian(photo, 0.6 * zoom))
        .reshape(rows, side, columns, side, 3)
        .swapaxes(1, 2)[usable]
    )
    # The roughest hold a wrinkle, a beard or a mole, which must not be repeated.
    roughness = tiles.std((1, 2, 3))
    tiles = tiles[roughness <= np.quantile(roughness, 0.7)]
    return drawn + tiles[rng.integers(len(tiles), size=(rows, columns))].swapaxes(1, 2).reshape(drawn.shape)


def estimate_grain(head: Head) -> float:
    """The noise on the middle of the face, in levels, at the photo's own size."""
    face = head.face
    side = 2 * max(4, round(abs(face.frame.axis) / 8))
    # Whole pixels, since resampling would smooth the noise.
    middle = SimilarityTransform.from_centre(complex(round(face.centre.real), round(face.centre.imag)), side)
    pixels = crop_square(face.photo.pixels, middle, side)
    grey, ripple = cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2GRAY), np.array([1, -2, 1], "f")
    # A median keeps edges out of it.
    return float(np.median(np.abs(cv2.sepFilter2D(grey, -1, ripple, ripple))) / 6 / 0.6745)

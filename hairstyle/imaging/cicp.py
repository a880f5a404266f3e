"""Colour spaces given as ITU-T H.273 code points: the nclx box of HEIC and AVIF, and PNG's cICP chunk."""

from collections.abc import Callable

import cv2
import numpy as np

from hairstyle.imaging.icc import Chromaticities, build_profile, compute_rgb_to_xyz

D65 = (0.3127, 0.3290)
BT709: Chromaticities = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06), D65)  # Also sRGB's.
P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
# Other code points are unspecified or close to BT.709, and are read as that.
WIDE_PRIMARIES: dict[int, tuple[str, Chromaticities]] = {
    9: ("BT.2020", ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046), D65)),
    11: ("DCI-P3", (*P3, (0.314, 0.351))),
    12: ("Display P3", (*P3, D65)),
}
LINEAR, PQ, HLG = 8, 16, 18
REFERENCE_WHITE = 203  # The cd/m² of diffuse white in HDR, from ITU-R BT.2408.
BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
KNEE = 0.8  # Tone mapping leaves linear values below this unchanged.
STRIP_ROWS = 256  # Bounds the memory of the float32 intermediates.
SIGNAL = np.linspace(0, 1, 256, dtype=np.float32)


def _decode_pq(pixels: np.ndarray) -> np.ndarray:
    """SMPTE ST 2084's EOTF."""
    power = SIGNAL ** (1 / 78.84375)
    luminance = 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)
    return (luminance / REFERENCE_WHITE)[pixels]


def _decode_hlg(pixels: np.ndarray) -> np.ndarray:
    """BT.2100's inverse OETF, then its OOTF for a display of 1,000 cd/m²."""
    upper = (np.exp((SIGNAL - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(SIGNAL <= 0.5, SIGNAL**2 / 3, upper)[pixels]
    return scene * (scene @ BT2020_LUMINANCE)[..., None] ** 0.2 * (1000 / REFERENCE_WHITE)


# From uint8 to linear light in which diffuse white is 1. Viewers show the other curves as sRGB's.
DECODERS: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    LINEAR: SIGNAL.take,
    PQ: _decode_pq,
    HLG: _decode_hlg,
}


def _tone_map(linear: np.ndarray) -> np.ndarray:
    """Reinhard's curve above KNEE, on the largest channel so that hue is kept. The result is in 0..1."""
    peak = linear.max(-1, keepdims=True).clip(KNEE)
    excess = (peak - KNEE) / (1 - KNEE)
    return linear.clip(0) * (KNEE + (1 - KNEE) * excess / (1 + excess)) / peak


def _encode_srgb(linear: np.ndarray) -> np.ndarray:
    signal = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return (255 * signal).round().astype(np.uint8)


def convert_cicp(pixels: np.ndarray, primaries: int, transfer: int) -> tuple[np.ndarray, bytes | None]:
    """(H, W, 3) uint8 pixels and their ICC profile, where None is sRGB.

    Wide-gamut SDR keeps its pixels and gets an equivalent profile. HDR is tone-mapped to sRGB.
    """
    description, chromaticities = WIDE_PRIMARIES.get(primaries, ("", BT709))
    if transfer not in DECODERS:
        return pixels, build_profile(description, chromaticities) if description else None
    to_srgb = np.linalg.solve(compute_rgb_to_xyz(BT709), compute_rgb_to_xyz(chromaticities))
    result = np.empty_like(pixels)
    for top in range(0, len(pixels), STRIP_ROWS):
        linear = cv2.transform(DECODERS[transfer](pixels[top : top + STRIP_ROWS]), to_srgb)
        result[top : top + STRIP_ROWS] = _encode_srgb(
            linear.clip(0, 1) if transfer == LINEAR else _tone_map(linear)
        )
    return result, None

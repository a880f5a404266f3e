"""ICC profiles: converting pixels between them, and building one from a set of primaries."""

import io
import struct
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageCms

SRGB = ImageCms.createProfile("sRGB")
D50 = np.array([0.9642, 1.0, 0.8249])  # XYZ of the profile connection space's white.
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
SRGB_CURVE = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)  # Parametric curve type 3.
HEADER_BYTES = 128

Chromaticities = tuple[tuple[float, float], ...]  # CIE x, y of red, green, blue and white.


def convert_profile(image: Image.Image, source: bytes | None, target: bytes | None) -> np.ndarray:
    """(H, W, 3) uint8 in the RGB profile `target`. None is sRGB. A damaged profile raises PyCMSError."""
    first, second = (io.BytesIO(profile) if profile else SRGB for profile in (source, target))
    return np.array(ImageCms.profileToProfile(image, first, second, outputMode="RGB"))


def _compute_adaptation(white: np.ndarray) -> np.ndarray:
    """The (3, 3) Bradford transform from the XYZ `white` to D50."""
    return np.linalg.inv(BRADFORD) @ np.diag(BRADFORD @ D50 / (BRADFORD @ white)) @ BRADFORD


def _compute_xyz(chromaticities: Chromaticities) -> np.ndarray:
    return np.array([(x / y, 1, (1 - x - y) / y) for x, y in chromaticities])


def compute_rgb_to_xyz(chromaticities: Chromaticities) -> np.ndarray:
    """The (3, 3) matrix from linear RGB to XYZ under D50."""
    xyz = _compute_xyz(chromaticities)
    primaries, white = xyz[:3].T, xyz[3]
    return _compute_adaptation(white) @ (primaries * np.linalg.solve(primaries, white))


def _pack_fixed(values: Iterable[float]) -> bytes:
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def _pack_text(text: str) -> bytes:
    encoded = text.encode("utf-16-be")
    return struct.pack(">4s4x2I4s2I", b"mluc", 1, 12, b"enUS", len(encoded), 28) + encoded


def build_profile(description: str, chromaticities: Chromaticities) -> bytes:
    """An ICC v4 display profile with these primaries and sRGB's transfer function."""
    red, green, blue = compute_rgb_to_xyz(chromaticities).T
    colours = {b"wtpt": D50, b"rXYZ": red, b"gXYZ": green, b"bXYZ": blue}
    tags = {
        b"desc": _pack_text(description),
        b"cprt": _pack_text("Public domain"),
        b"chad": b"sf32\0\0\0\0" + _pack_fixed(_compute_adaptation(_compute_xyz(chromaticities)[3]).flat),
        **{name: b"XYZ \0\0\0\0" + _pack_fixed(xyz) for name, xyz in colours.items()},
        **dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), b"para\0\0\0\0\0\3\0\0" + _pack_fixed(SRGB_CURVE)),
    }
    table, body, body_start = struct.pack(">I", len(tags)), b"", HEADER_BYTES + 4 + 12 * len(tags)
    for name, data in tags.items():
        table += struct.pack(">4s2I", name, body_start + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    # The date is fixed, since the profile is part of a photo's cache key.
    header = struct.pack(
        ">I4xI12s3H6x4s28x", body_start + len(body), 0x04000000, b"mntrRGB XYZ ", 2000, 1, 1, b"acsp"
    )
    return (header + _pack_fixed(D50)).ljust(HEADER_BYTES, b"\0") + table + body

"""Barbershop's files: W+ as a `.npy`, and W+ with F as a `.npz` of `latent_in` and `latent_F`.

Reading raises ValueError for a bad file, and never unpickles.
"""

import io
import zipfile
import zlib
from tokenize import TokenError

import numpy as np

from hairstyle.core.cache import Arrays
from hairstyle.generators.mobile import CHANNELS
from hairstyle.generators.protocol import F_SIZE

NPY_MAGIC, NPZ_MAGIC = b"\x93NUMPY", b"PK\x03\x04"
MAX_ARRAY_BYTES = 16 << 20  # StyleGAN2's F has 2 MiB.
RGB_CHANNELS = 3
MOBILE_F_CHANNELS = CHANNELS[3]


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_ARRAY_BYTES:
        raise ValueError(f"an array is larger than the limit of {MAX_ARRAY_BYTES >> 20} MiB")


def _decode_array(content: bytes, dimension_count: int) -> np.ndarray:
    """Without a batch axis of size 1. `np.load` would allocate whatever shape the header declares."""
    _check_size(len(content))
    is_version_1 = np.lib.format.read_magic(stream := io.BytesIO(content)) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
    try:
        shape, is_fortran_order, dtype = read_header(stream)
    except (SyntaxError, TokenError, RecursionError) as error:
        raise ValueError("an array's header is damaged") from error
    if dtype.kind != "f":
        raise ValueError(f"an array has the type {dtype}, not floats; pickles are never loaded")
    array = np.frombuffer(stream.read(), dtype).reshape(shape, order="F" if is_fortran_order else "C")
    return array[0] if array.ndim == dimension_count + 1 and len(array) == 1 else array


def decode_npy(content: bytes) -> Arrays:
    return {"w_plus": np.atleast_2d(_decode_array(content, 2))}


def _read_member(archive: zipfile.ZipFile, key: str) -> bytes:
    if f"{key}.npy" not in archive.namelist():
        raise ValueError(f"it has no {key}")
    member = archive.getinfo(f"{key}.npy")
    _check_size(member.file_size)
    # zipfile limits the output of no other decompressor.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{key} is compressed with a method that NumPy does not use")
    with archive.open(member) as file:
        return file.read(member.file_size)


def decode_npz(content: bytes) -> Arrays:
    """Barbershop renders from F without the RGB skip, which equals a skip of zeros."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            w_plus = _decode_array(_read_member(archive, "latent_in"), 2)
            features = _decode_array(_read_member(archive, "latent_F"), 3)
            rgb_skip = np.zeros((RGB_CHANNELS, F_SIZE, F_SIZE), np.float32)
            if "rgb_skip.npy" in archive.namelist():
                rgb_skip = _decode_array(_read_member(archive, "rgb_skip"), 3)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"the archive is damaged: {error}") from error
    if features.shape[1:] != (F_SIZE, F_SIZE):
        raise ValueError(f"latent_F must have the shape (1, channels, 32, 32), not {features.shape}")
    return {"w_plus": w_plus, "features": np.concatenate([features, rgb_skip])}


def encode_npy(arrays: Arrays) -> bytes:
    np.save(buffer := io.BytesIO(), arrays["w_plus"])
    return buffer.getvalue()


def encode_npz(arrays: Arrays) -> bytes:
    """Barbershop ignores the extra entry `rgb_skip`, which makes reading the file back lossless."""
    if "features" not in arrays or "term_weights" in arrays:
        raise ValueError("latent_F needs the generator; save the result of Stylist.resolve")
    if len(features := arrays["features"]) == MOBILE_F_CHANNELS:
        raise ValueError(
            "latent_F is StyleGAN2's F, and the mobile generator has other layers; "
            "use .safetensors, or the stylegan2 generator"
        )
    activations, rgb_skip = np.split(features[None], [-RGB_CHANNELS], 1)
    np.savez(
        buffer := io.BytesIO(), latent_in=arrays["w_plus"][None], latent_F=activations, rgb_skip=rgb_skip
    )
    return buffer.getvalue()

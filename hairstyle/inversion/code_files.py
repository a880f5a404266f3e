"""The files that hold latent codes, as named arrays. Their content, not their suffix, selects the reader."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from hairstyle.core.cache import Arrays
from hairstyle.core.errors import EmbeddingError, OutputError
from hairstyle.core.files import CODE_SUFFIXES, PathLike, write_private_file
from hairstyle.inversion.barbershop import (
    NPY_MAGIC,
    NPZ_MAGIC,
    decode_npy,
    decode_npz,
    encode_npy,
    encode_npz,
)

CODES_FORMAT, ALIGNED_FORMAT, EMBEDDING_FORMAT = "hairstyle-codes", "hairstyle-aligned", "hairstyle-embedding"
VERSIONS = {CODES_FORMAT: 1, ALIGNED_FORMAT: 1, EMBEDDING_FORMAT: 3}
MAX_FILE_BYTES = 1 << 30  # An embedding of the largest photo has half of this.


@contextmanager
def translate_format_errors(name: PathLike, description: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise EmbeddingError(f"{name}: no such file") from None
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, OverflowError) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise EmbeddingError(f"{name}: not {description}: {cause}") from error


def read_code_file(path: PathLike) -> bytes:
    with translate_format_errors(path, "a readable file"):
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise EmbeddingError(f"{path}: larger than the limit of 1 GiB")
        return Path(path).read_bytes()


def _get_header_end(content: bytes) -> int | None:
    """None if `content` is not a safetensors file."""
    header_end = 8 + int.from_bytes(content[:8], "little")
    return header_end if content[8:9] == b"{" and header_end <= len(content) else None


def is_code_file(content: bytes) -> bool:
    return content.startswith((NPY_MAGIC, NPZ_MAGIC)) or _get_header_end(content) is not None


def decode_code_file(content: bytes) -> tuple[Arrays, dict[str, str]]:
    """The arrays and the metadata. Call it inside `translate_format_errors`."""
    if content.startswith((NPY_MAGIC, NPZ_MAGIC)):
        return (decode_npy if content.startswith(NPY_MAGIC) else decode_npz)(content), {}
    if (header_end := _get_header_end(content)) is None:
        raise ValueError("it is neither safetensors, .npy nor .npz")
    arrays, metadata = load(content), json.loads(content[8:header_end]).get("__metadata__") or {}
    if metadata.get("format") not in VERSIONS:
        raise ValueError("it is not a hairstyle embedding or codes file")
    if int(metadata["version"]) > VERSIONS[metadata["format"]]:
        raise ValueError(f"format version {metadata['version']} needs a newer hairstyle")
    return arrays, metadata


def encode_safetensors(arrays: Arrays, file_format: str, **metadata: str) -> bytes:
    metadata |= {"format": file_format, "version": str(VERSIONS[file_format])}
    return save({key: np.ascontiguousarray(x) for key, x in arrays.items()}, metadata)


def write_code_file(arrays: Arrays, generator_checksum: str, path: Path) -> None:
    if (suffix := path.suffix.lower()) not in CODE_SUFFIXES:
        raise OutputError(f"{path}: the name must end in .safetensors, .npy or .npz")
    try:
        if suffix == ".safetensors":
            content = encode_safetensors(arrays, CODES_FORMAT, generator=generator_checksum)
        else:
            content = (encode_npy if suffix == ".npy" else encode_npz)(arrays)
    except ValueError as error:
        raise OutputError(f"{path}: {error}") from None
    write_private_file(content, path)

"""Each stage's results as functions that write one file."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save

from hairstyle.compositing.sketch import compute_target_labels
from hairstyle.core.files import PRIVATE_MODE, write_atomically
from hairstyle.fitting.target import Target
from hairstyle.imaging.io import write_image
from hairstyle.inversion.codes import CodesBatch
from hairstyle.inversion.embedding import SUFFIX, Embedding, convert_codes_to_arrays
from hairstyle.parsing.labels import to_label_image
from hairstyle.parsing.parser import PARSE_RESOLUTION

ALIGNED_METADATA = {"format": "hairstyle-aligned", "version": "1"}
type Writers = dict[str, Callable[[Path], None]]  # By suffix.


def _write_bytes(content: bytes, path: Path) -> None:
    with write_atomically(path, PRIVATE_MODE) as temporary_path:
        temporary_path.write_bytes(content)


def _build_w_plus_writers(codes: CodesBatch) -> Writers:
    np.save(buffer := io.BytesIO(), convert_codes_to_arrays(codes)["w_plus"])
    return {".npy": partial(_write_bytes, buffer.getvalue())}


def build_image_writers(image: Image.Image) -> Writers:
    return {".png": partial(write_image, image)}


def build_embedding_writers(embedding: Embedding, reconstruction: Image.Image) -> Writers:
    return (
        build_image_writers(reconstruction)
        | _build_w_plus_writers(embedding.codes)
        | {SUFFIX: embedding.save}
    )


def build_aligned_writers(target: Target, codes: CodesBatch, generator_checksum: str) -> Writers:
    labels = compute_target_labels(target)[target.face.view.get_slices(PARSE_RESOLUTION)]
    arrays = convert_codes_to_arrays(codes) | target.face.face.to_arrays() | {"target": labels}
    content = save(
        {name: np.ascontiguousarray(array) for name, array in arrays.items()},
        ALIGNED_METADATA | {"generator": generator_checksum},
    )
    writers = build_image_writers(to_label_image(labels)) | _build_w_plus_writers(codes)
    return writers | {SUFFIX: partial(_write_bytes, content)}

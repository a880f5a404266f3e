"""The embed stage: inverting a head to W+ and F, and the embedding file format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from hairstyle.core.arguments import check_path, check_type
from hairstyle.core.cache import Cache, compute_fingerprint
from hairstyle.core.files import PathLike, write_private_file
from hairstyle.core.parallel import map_chunks_parallel
from hairstyle.core.presets import Steps
from hairstyle.imaging.io import Photo
from hairstyle.inversion.code_files import (
    EMBEDDING_FORMAT,
    decode_code_file,
    encode_safetensors,
    read_code_file,
    translate_format_errors,
)
from hairstyle.inversion.codes import Codes, CodesBatch
from hairstyle.inversion.losses import ImageLoss, LayoutLoss
from hairstyle.inversion.optimiser import Optimiser
from hairstyle.parsing.faces import Face
from hairstyle.parsing.head import ALLOWED_CLASSES, PADDING, Head
from hairstyle.parsing.parser import PARSE_RESOLUTION

VERSION_1_VIEW_LIMIT = (-12, -10, 44, 58)
SUFFIX = ".safetensors"


@dataclass(frozen=True, eq=False)
class Embedding:
    """A parsed head, including its photo's pixels, and its latent codes."""

    head: Head
    codes: Codes
    fitted_digest: str = field(default="", kw_only=True, repr=False)  # Of the codes that depict `head`.

    def __post_init__(self) -> None:
        check_type("codes", self.codes, Codes, "Codes")

    @classmethod
    def from_fit(cls, head: Head, codes: Codes) -> Embedding:
        return cls(head, codes, fitted_digest=codes.compute_digest())

    @property
    def w_plus(self) -> torch.Tensor:
        """(rows, 512)."""
        return self.codes.w_plus

    @property
    def features(self) -> torch.Tensor | None:
        """F, (channels, 32, 32). None only if the codes were replaced with W+ alone."""
        return self.codes.features

    @property
    def generator(self) -> str:
        """The checksum of the generator that the codes belong to."""
        return self.codes.generator

    @property
    def named_codes(self) -> Codes:
        """The codes, with the photo's name for messages."""
        return replace(self.codes, name=self.head.photo.name)

    @property
    def is_edited(self) -> bool:
        """Whether the codes were replaced or changed in place, so that they no longer depict the photo."""
        return self.codes.compute_digest() != self.fitted_digest

    def save(self, path: PathLike) -> None:
        """A new file is readable by its owner only, since it holds the whole photo."""
        check_path("path", path)
        face, photo = self.head.face, self.head.photo
        arrays = {
            **self.codes.to_arrays(),
            "pixels": photo.pixels,
            "alpha": photo.alpha,
            "profile": np.frombuffer(photo.profile, np.uint8) if photo.profile else None,
            **face.to_arrays(),
            **self.head.to_arrays(),
        }
        tensors = {key: x for key, x in arrays.items() if x is not None}
        metadata = {"generator": self.generator, "fitted_digest": self.fitted_digest}
        write_private_file(encode_safetensors(tensors, EMBEDDING_FORMAT, **metadata), Path(path))

    @classmethod
    def load(cls, path: PathLike, name: str | None = None) -> Embedding:
        """`name` is used for its photo in messages; the default is the path."""
        check_path("path", path)
        with translate_format_errors(path, "a readable embedding"):
            return build_embedding(*decode_code_file(read_code_file(path)), name or str(path))


def build_embedding(arrays: dict[str, np.ndarray], metadata: dict[str, str], name: str) -> Embedding:
    """From the result of `decode_code_file`, in any version."""
    if metadata.get("format") != EMBEDDING_FORMAT:
        raise ValueError("it has codes but no photo; use Codes.load")
    if metadata["version"] == "1":
        arrays["view_limit"] = np.array(VERSION_1_VIEW_LIMIT)
    head, codes = _build_head(arrays, name), Codes.from_arrays(arrays, metadata["generator"], name)
    if metadata["version"] in ("1", "2"):
        return Embedding.from_fit(head, codes)
    return Embedding(head, codes, fitted_digest=metadata["fitted_digest"])


def _build_head(arrays: dict[str, np.ndarray], name: str) -> Head:
    pixels, alpha = arrays["pixels"], arrays.get("alpha")
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        raise ValueError("pixels must be uint8 (H, W, 3)")
    if alpha is not None and (alpha.dtype, alpha.shape) != (np.uint8, pixels.shape[:2]):
        raise ValueError("alpha must be uint8 (H, W)")
    photo = Photo(name, pixels, alpha, arrays["profile"].tobytes() if "profile" in arrays else None)
    face = Face.from_arrays(photo, arrays["frame"], arrays["landmarks"])
    head = Head.from_arrays(face, arrays)
    if not (
        abs(face.frame.axis) > 1
        and head.labels.shape == head.hair_probabilities.shape == head.view.get_shape(PARSE_RESOLUTION)
    ):
        raise ValueError("labels and hair do not match the frame")
    return head


def _invert_heads(optimiser: Optimiser, steps: Steps, heads: Sequence[Head]) -> list[CodesBatch]:
    """Optimise W+ against each crop and its labels, then F against the crop. Padding is masked out."""
    labels = [head.crop_labels for head in heads]
    valid = [x != PADDING for x in labels]
    loss = ImageLoss(optimiser.perceptual, [head.crop for head in heads], valid)
    # Without the labels, the optimiser reconstructs long hair as background.
    layout = LayoutLoss([ALLOWED_CLASSES[x] for x in labels], [0.3 * x for x in valid], optimiser.device)
    steps = optimiser.select_steps(steps)
    fit_codes: Callable[..., CodesBatch] = (
        optimiser.fit_with_encoder if steps.passes else optimiser.fit_w_plus
    )
    start = fit_codes(loss, steps, guide=lambda images, logits: layout(logits))
    return optimiser.fit_features(loss, steps, start, valid).split()


def embed_heads(heads: list[Head], optimiser: Optimiser, steps: Steps, cache: Cache) -> list[Embedding]:
    """One embedding for each head. Cache misses are optimised as one batch."""
    generator = optimiser.generator.checksum
    keys = {
        head: compute_fingerprint("codes", head.key, generator, steps, optimiser.device.type)
        for head in heads
    }
    codes = {
        head: Codes.from_arrays(arrays, generator) for head in heads if (arrays := cache.get(keys[head]))
    }
    if missing := [head for head in heads if head not in codes]:
        fitted = map_chunks_parallel(partial(_invert_heads, optimiser, steps), missing, optimiser.device)
        for head, head_codes in zip(missing, fitted, strict=True):
            codes[head] = head_codes.to_codes(optimiser.generator)
            cache.put(keys[head], codes[head].to_arrays())
    return [Embedding.from_fit(head, codes[head]) for head in heads]

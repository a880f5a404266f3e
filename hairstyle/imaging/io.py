"""The Photo type, read from any source and written to a file."""

import hashlib
import io
import os
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from hairstyle.core.errors import OutputError, PhotoError
from hairstyle.core.files import PathLike, write_atomically
from hairstyle.imaging.decoding import FORMATS, EncodedImage, extract_layers, open_image
from hairstyle.imaging.icc import convert_profile

MAX_PIXELS = 120_000_000
PREVIEW_SIDE = 640
UNNAMED_IMAGE, UNNAMED_ARRAY = "the image", "the array"
SAVE_OPTIONS: dict[str, dict[str, object]] = {
    "PNG": {"compress_level": 1},
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True, "method": 0},
    "TIFF": {"compression": "tiff_adobe_deflate"},
}
MAX_OUTPUT_SIDES = {"JPEG": 65_500, "WEBP": 16_383}  # PNG and TIFF hold any image within MAX_PIXELS.


@dataclass(frozen=True, eq=False)
class Photo:
    """Pixels under alpha 0 are set to white on construction, so nothing can show or depend on them."""

    name: str  # For messages.
    pixels: np.ndarray = field(repr=False)  # (H, W, 3) uint8, EXIF-oriented, in the colours of `profile`
    alpha: np.ndarray | None = field(default=None, repr=False)  # (H, W) uint8
    profile: bytes | None = field(default=None, repr=False)  # An RGB ICC profile; None is sRGB.

    def __post_init__(self) -> None:
        if self.alpha is not None and not self.alpha.all():
            pixels = np.where(self.alpha[..., None] == 0, np.uint8(255), self.pixels)
            object.__setattr__(self, "pixels", pixels)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height in pixels."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the decoded image, independent of its file format."""
        digest = hashlib.sha256(repr((self.pixels.shape, self.profile)).encode())
        for layer in (self.pixels, self.alpha):
            if layer is not None:
                digest.update(np.ascontiguousarray(layer).data)
        return digest.hexdigest()

    def downscale(self, side: int) -> Photo:
        """Downscaled to at most `side` pixels on the longer side."""
        image = self.to_image()
        image.thumbnail((side, side))
        return read_photo(image, self.name)

    @cached_property
    def preview(self) -> Photo:
        return self.downscale(PREVIEW_SIDE)

    def to_srgb(self, pixels: np.ndarray) -> np.ndarray:
        return convert_profile(Image.fromarray(pixels), self.profile, None) if self.profile else pixels

    def from_srgb(self, pixels: np.ndarray) -> np.ndarray:
        return convert_profile(Image.fromarray(pixels), None, self.profile) if self.profile else pixels

    def to_image(self) -> Image.Image:
        """With the alpha channel and ICC profile, and no other metadata."""
        image = Image.fromarray(self.pixels)
        if self.alpha is not None:
            image.putalpha(Image.fromarray(self.alpha))
        if self.profile:
            image.info["icc_profile"] = self.profile
        return image


PhotoSource = EncodedImage | Image.Image | np.ndarray | Photo


def _convert_array(array: np.ndarray, name: str) -> Image.Image:
    if array.dtype.kind in "bf" and array.size and array.min() >= 0 and array.max() <= 1:
        array = (array * 255.0).round().astype(np.uint8)
    if array.dtype.kind in "iu" and array.size and array.min() >= 0 and array.max() <= 255:
        array = array.astype(np.uint8, copy=False)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise PhotoError(
            f"{name}: an array must be (height, width[, 3 or 4]), as uint8 or as floats in 0..1, "
            f"not {array.dtype} {array.shape}"
        )
    return Image.fromarray(array)


def _get_source_name(source: object) -> str | None:
    # A path, a PIL image's or an upload's file name, or a file object's.
    for name in (source, getattr(source, "filename", None), getattr(source, "name", None)):
        if name and isinstance(name, str | os.PathLike):
            return os.fsdecode(name)
    return None


def check_photo(source: EncodedImage, name: str, max_pixels: int) -> None:
    """Reject, without decoding it, a file that is no image or has more than `max_pixels` pixels."""
    with open_image(source, name, max_pixels):
        pass


def read_photo(source: PhotoSource, name: str | None = None, default_name: str | None = None) -> Photo:
    """Messages use `name`, the source's path or `default_name`. A file object is read from its start."""
    if isinstance(source, Photo):
        return source
    if isinstance(source, np.ndarray):
        name = name or default_name or UNNAMED_ARRAY
        source = _convert_array(source, name)
    name = name or _get_source_name(source) or default_name or UNNAMED_IMAGE
    with open_image(source, name, MAX_PIXELS) as image:
        return Photo(name, *extract_layers(image))


@cache
def _list_photo_suffixes() -> tuple[str, ...]:
    return tuple(suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS)


def is_photo_name(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(_list_photo_suffixes())


def get_output_format(path: Path) -> str:
    """The key of SAVE_OPTIONS that the suffix of `path` selects."""
    if (image_format := Image.registered_extensions().get(path.suffix.lower(), "")) not in SAVE_OPTIONS:
        raise OutputError(f"{path}: the name must end in .png, .jpg, .webp or .tif")
    return image_format


def check_output_size(path: Path, size: tuple[int, int]) -> None:
    """Reject a (width, height) that the format of `path` cannot hold."""
    image_format = get_output_format(path)
    if max(size) > (limit := MAX_OUTPUT_SIDES.get(image_format, MAX_PIXELS)):
        raise OutputError(
            f"{path}: the result is {size[0]}x{size[1]}, but {image_format} holds at most {limit} px a side; "
            "use .png or .tif"
        )


def encode_image(image: Image.Image, image_format: str, **options: object) -> bytes:
    """In a format of SAVE_OPTIONS, with the ICC profile and no other metadata."""
    profile, buffer = image.info.get("icc_profile"), io.BytesIO()
    if image_format == "JPEG" and image.mode == "RGBA":  # JPEG has no alpha channel.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    image.save(buffer, image_format, icc_profile=profile, **SAVE_OPTIONS[image_format] | options)
    return buffer.getvalue()


def write_image(image: Image.Image, path: Path) -> None:
    check_output_size(path, image.size)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(encode_image(image, get_output_format(path)))

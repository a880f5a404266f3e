"""Opening an image file, and normalising any PIL image to upright 8-bit RGB."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from pillow_heif import register_heif_opener

from hairstyle.core.errors import PhotoError, SettingError, TooLargeError
from hairstyle.core.files import PathLike
from hairstyle.imaging.cicp import convert_cicp
from hairstyle.imaging.containers import Container, split_container
from hairstyle.imaging.icc import convert_profile

# Listing them keeps Pillow from starting Ghostscript on a PostScript file with a photo's name.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
# By EXIF orientation. ImageOps.exif_transpose also rewrites the EXIF block, which fails on a mistyped tag.
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
WHITE_LEVELS = (1, 255, 65535, 2**31 - 1)
MAX_OVERSHOOT = 1.5  # Of the white level. Resampling in modes I and F does not clip.
PROFILE_MODES = {b"CMYK": ("CMYK",), b"GRAY": ("L", "LA")}  # By the colour space in a profile's header.
register_heif_opener()

EncodedImage = PathLike | bytes | bytearray | memoryview | BinaryIO
Layers = tuple[np.ndarray, np.ndarray | None, bytes | None]  # Pixels, alpha and ICC profile, as in Photo.


@contextmanager
def _translate_errors(name: str, max_pixels: int) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # About large images and odd metadata.
            yield
    except MemoryError, SettingError:
        raise
    except FileNotFoundError:
        raise PhotoError(f"{name}: no such file") from None
    except UnidentifiedImageError:
        raise PhotoError(f"{name}: not an image in a supported format ({', '.join(FORMATS)})") from None
    except Image.DecompressionBombError:
        raise TooLargeError(f"{name}: larger than the limit of {max_pixels // 10**6} megapixels") from None
    except Exception as error:  # Pillow's decoders share no narrower class.
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise PhotoError(f"{name}: cannot be read: {cause}") from error


def _open_container(source: EncodedImage, name: str, stack: ExitStack) -> Container:
    if isinstance(source, str | os.PathLike):
        source = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    if isinstance(source, bytes | bytearray | memoryview):
        source = io.BytesIO(source)
    if not hasattr(source, "read"):
        raise SettingError(
            f"{name} must be a path, bytes, a binary file object, a PIL image or a NumPy array, "
            f"not {type(source).__name__}"
        )
    if isinstance(source.read(0), str):
        raise SettingError(f"{name}: the file object must be opened in binary mode")
    is_seekable = hasattr(source, "seekable") and source.seekable()
    return split_container(source if is_seekable else io.BytesIO(source.read()))


@contextmanager
def open_image(source: EncodedImage | Image.Image, name: str, max_pixels: int) -> Iterator[Image.Image]:
    """Yield the lazily decoded image. Errors in the block become PhotoErrors. A file object stays open."""
    with _translate_errors(name, max_pixels), ExitStack() as stack:
        if isinstance(source, Image.Image):
            image, padded_stream = source, None
        else:
            container = _open_container(source, name, stack)
            image = stack.enter_context(Image.open(container.stream, formats=FORMATS))
            image.info.update(container.info.items())
            padded_stream = container.padded_stream
        if image.width * image.height > max_pixels:
            raise Image.DecompressionBombError
        if padded_stream and Image.open(padded_stream, formats=FORMATS).tobytes() != image.tobytes():
            raise OSError("image file is truncated")
        yield image


def _apply_orientation(image: Image.Image) -> Image.Image:
    image.load()  # Pillow orients a TIFF as it loads, and then removes the tag.
    transposition = None
    with suppress(Exception):  # Pillow's EXIF parser raises no narrower class.
        transposition = TRANSPOSITIONS.get(int(image.getexif()[ExifTags.Base.Orientation]))
    return image if transposition is None else image.transpose(transposition)


def _reduce_bit_depth(image: Image.Image) -> Image.Image:
    """From mode I, I;16 or F, which `convert` would clip, to L or LA.

    These modes do not record their range, so white is the smallest of WHITE_LEVELS that fits the values.
    """
    levels = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    is_visible = levels != image.info.get("transparency", np.nan)
    peak = levels.max(initial=0, where=is_visible)
    white = next((level for level in WHITE_LEVELS if peak <= MAX_OVERSHOOT * level), peak)
    grey = Image.fromarray((levels * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        grey.putalpha(Image.fromarray(is_visible))
    return grey


def _convert_to_rgb(image: Image.Image, profile: bytes) -> tuple[np.ndarray, bytes | None]:
    """An RGB profile is kept, and any other is applied. A damaged one raises PyCMSError."""
    space = profile[16:20]
    if image.mode in PROFILE_MODES.get(space, ()):
        return convert_profile(image.convert(image.mode.removesuffix("A")), profile, None), None
    sample = Image.new("RGB", (1, 1))
    convert_profile(sample, profile, None)
    try:
        convert_profile(sample, None, profile)
    except ImageCms.PyCMSError:  # A camera's or scanner's profile may have no inverse to paste an edit with.
        return convert_profile(image.convert("RGB"), profile, None), None
    return np.array(image.convert("RGB")), profile


def extract_layers(image: Image.Image) -> Layers:
    """Decode to upright 8-bit RGB. A damaged EXIF block or ICC profile is ignored."""
    image = _apply_orientation(image)
    profile, nclx = image.info.get("icc_profile"), image.info.get("nclx_profile")
    if image.mode.startswith(("I", "F")):
        image = _reduce_bit_depth(image)
    alpha = np.array(image.convert("RGBA").getchannel("A")) if image.has_transparency_data else None
    if profile and isinstance(profile, bytes):
        with suppress(ImageCms.PyCMSError):
            pixels, profile = _convert_to_rgb(image, profile)
            return pixels, alpha, profile
    pixels, profile = np.array(image.convert("RGB")), None
    if nclx:
        pixels, profile = convert_cicp(pixels, nclx["color_primaries"], nclx["transfer_characteristics"])
    return pixels, alpha, profile

"""Damaged metadata never blocks the pixels, and damaged pixel data is still rejected."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageFile
from PIL.PngImagePlugin import PngInfo

from hairstyle import PhotoError
from hairstyle.imaging.io import read_photo

SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
JPEG_OPTIONS = [{}, {"progressive": True}, {"restart_marker_blocks": 2}, {"optimize": True}]
# Orientation 6, and an XResolution that is a string instead of a rational.
MISTYPED_EXIF = b"Exif\0\0II*\0" + struct.pack("<IHHHIIHHI4sI", 8, 2, 274, 3, 1, 6, 282, 2, 3, b"72", 0)


@pytest.fixture(scope="module")
def original(face_path):
    return Image.open(face_path).resize((48, 64))


def save_image(image, image_format, **options):
    image.save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


def has_same_pixels(first, second):
    return np.array_equal(read_photo(first).pixels, read_photo(second).pixels)


def build_png_chunk(chunk_type, data, crc_error=0):
    return struct.pack(
        f">I4s{len(data)}sI", len(data), chunk_type, data, zlib.crc32(chunk_type + data) ^ crc_error
    )


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
def test_a_mistyped_exif_tag_leaves_the_orientation_usable(original, image_format):
    expected = np.rot90(read_photo(save_image(original, image_format)).pixels, -1)
    assert np.array_equal(read_photo(save_image(original, image_format, exif=MISTYPED_EXIF)).pixels, expected)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_junk_exif_is_ignored(original, image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "camera"
    content = save_image(original, image_format, exif=exif.tobytes())
    assert content.count(b"MM\0*") == 1 and has_same_pixels(content.replace(b"MM\0*", b"junk"), content)


@given(
    st.integers(0xE1, 0xED),
    st.sampled_from([b"", b"Exif\0\0", b"ICC_PROFILE\0", b"MPF\0MM\0*", b"Photoshop 3.0\x008BIM"]),
    st.binary(max_size=40),
)
def test_junk_jpeg_metadata_is_ignored(original, marker, prefix, junk):
    content = save_image(original, "JPEG")
    segment = struct.pack(">2BH", 0xFF, marker, 2 + len(prefix + junk)) + prefix + junk
    assert has_same_pixels(content[:2] + segment + content[2:], content)


@given(
    st.sampled_from([b"iCCP", b"eXIf", b"zTXt", b"iTXt", b"pHYs", b"gAMA", b"acTL"]),
    st.sampled_from([b"", b"XML:com.adobe.xmp\0", b"Raw profile type exif\0"]),
    st.binary(max_size=20),
    st.integers(0, 1),
    st.sampled_from([33, -12]),  # After IHDR, or before IEND.
)
def test_junk_png_metadata_is_ignored(original, chunk_type, prefix, junk, crc_error, offset):
    content = save_image(original, "PNG")
    chunk = build_png_chunk(chunk_type, prefix + junk, crc_error)
    assert has_same_pixels(content[:offset] + chunk + content[offset:], original)


def test_megabytes_of_png_metadata_leave_the_pixels_and_profile(original):
    chunks, profile = PngInfo(), SRGB_PROFILE + bytes(2 << 20)
    chunks.add_itxt("XML:com.adobe.xmp", " " * (2 << 20), zip=True)
    chunks.add_text("workflow", " " * (2 << 20), zip=True)
    photo = read_photo(save_image(original, "PNG", pnginfo=chunks, icc_profile=profile))
    assert np.array_equal(photo.pixels, original) and photo.profile == profile


def test_a_pngs_xmp_orientation_is_applied(original):
    (chunks := PngInfo()).add_itxt("XML:com.adobe.xmp", '<x tiff:Orientation="3"/>', zip=True)
    assert has_same_pixels(save_image(original, "PNG", pnginfo=chunks), original.rotate(180))


@pytest.mark.parametrize(
    "mode, space", [("RGB", b"RGB "), ("CMYK", b"CMYK"), ("L", b"GRAY"), ("RGB", b"junk")]
)
@pytest.mark.parametrize("length", [4, 200])
def test_a_damaged_profile_is_ignored(original, mode, space, length):
    image, profile = original.convert(mode), SRGB_PROFILE.replace(b"RGB ", space, 1)[:length]
    content = save_image(image, "JPEG", icc_profile=profile)
    assert read_photo(content).profile is None and has_same_pixels(content, save_image(image, "JPEG"))


@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("missing_bytes", [1, 2])
def test_a_jpeg_without_its_end_marker_is_read(original, options, missing_bytes):
    content = save_image(original, "JPEG", **options)
    assert has_same_pixels(content[:-missing_bytes], content) and not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("options", JPEG_OPTIONS)
def test_a_jpeg_truncated_at_any_byte_is_rejected(original, options):
    content = save_image(original.resize((32, 40)), "JPEG", **options)
    # The last few bytes may hold nothing that changes a pixel.
    for length in range(content.index(b"\xff\xda"), len(content) - 6):
        with pytest.raises(PhotoError):
            read_photo(content[:length])


@pytest.mark.parametrize("image_format", ["PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP"])
def test_other_truncated_formats_are_rejected(original, image_format):
    content = save_image(original, image_format)
    with pytest.raises(PhotoError, match=r"^a: "):
        read_photo(content[: len(content) * 3 // 4], "a")

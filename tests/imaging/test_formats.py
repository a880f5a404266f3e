"""Photos as people save them."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms
from PIL.PngImagePlugin import PngInfo

from hairstyle import PhotoError
from hairstyle.imaging.io import encode_image, read_photo

# Display P3's primaries, adapted to the profile connection space's white.
P3 = {"rXYZ": (0.5151, 0.2412, -0.0011), "gXYZ": (0.2920, 0.6922, 0.0419), "bXYZ": (0.1571, 0.0666, 0.7841)}


@pytest.fixture(scope="module")
def original(face_path):
    return Image.open(face_path).resize((320, 320)).crop((0, 0, 288, 320))


def save_image(image, image_format, **options):
    image.save(buffer := io.BytesIO(), image_format, **options)
    return io.BytesIO(buffer.getvalue())


def convert_to_p3(image):
    srgb = ImageCms.createProfile("sRGB")
    profile = bytearray(ImageCms.ImageCmsProfile(srgb).tobytes())
    for tag, primary in P3.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(tag.encode()) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(x * 65536) for x in primary))
    return ImageCms.profileToProfile(image, srgb, io.BytesIO(profile))


def measure_error(photo, original):
    return np.abs(photo.to_srgb(photo.pixels) - np.array(original.convert("RGB"), int)).mean()


@pytest.mark.parametrize("image_format", ["JPEG", "MPO", "HEIF", "AVIF", "WEBP", "TIFF", "PNG"])
def test_a_phones_sideways_p3_photo_is_upright_and_in_true_colour(original, image_format):
    exif, stored = Image.Exif(), convert_to_p3(original).transpose(Image.Transpose.ROTATE_90)
    exif[ExifTags.Base.Orientation] = 6
    options = {"save_all": True, "append_images": [stored.resize((40, 36))]} if image_format == "MPO" else {}
    options |= {} if image_format == "TIFF" else {"quality": 95}
    photo = read_photo(
        save_image(
            stored, image_format, exif=exif.tobytes(), icc_profile=stored.info["icc_profile"], **options
        )
    )
    assert measure_error(photo, original) < 2.5 and photo.profile == stored.info["icc_profile"]


@pytest.mark.parametrize(
    "mode, image_format",
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("P", "GIF"), ("L", "JPEG"), ("LA", "PNG")],
)
def test_other_modes_become_rgb(original, mode, image_format):
    stored = original.quantize() if mode == "P" else original.convert(mode)
    assert measure_error(read_photo(save_image(stored, image_format)), stored) < 4


def test_a_p3_photo_gets_the_same_hair_and_keeps_only_its_profile(stylist, original, embeddings):
    exif, stored = Image.Exif(), convert_to_p3(original)
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    photo = Image.open(save_image(stored, "PNG", exif=exif))
    wide, plain = (stylist.transfer(x, color="#c02020").image for x in (photo, original))
    written = Image.open(io.BytesIO(encode_image(wide, "JPEG")))
    assert (
        photo.getexif()
        and not written.getexif()
        and written.info["icc_profile"] == stored.info["icc_profile"]
    )
    assert measure_error(read_photo(wide), plain) < 1 < np.abs(np.array(wide, int) - plain).mean()


def test_a_cut_out_stays_transparent_except_for_its_new_hair(stylist, original, embeddings):
    cutout = original.copy()
    cutout.putalpha(Image.fromarray(np.uint8(255) * (np.array(stylist.segment(original)) > 0)))
    result = stylist.transfer(cutout, embeddings[1]).image
    hair, alpha = np.array(stylist.segment(result.convert("RGB"))) == 13, np.array(result)[..., 3]
    assert alpha[0, 0] == 0 and alpha[hair].mean() > 230
    bald = np.array(stylist.transfer(cutout, bald=True).image)[..., 3]
    assert (bald > 127).sum() < 0.93 * (np.array(cutout)[..., 3] > 127).sum()


def encode_nclx(pixels, image_format, primaries, transfer):
    image = Image.fromarray(pixels)
    if image_format == "PNG":
        (chunks := PngInfo()).add(b"cICP", bytes([primaries, transfer, 0, 1]))
        return save_image(image, "PNG", pnginfo=chunks)
    content = save_image(image, image_format, quality=100, subsampling="4:4:4").getvalue()
    assert b"nclx\0\1\0\x0d" in content
    return content.replace(b"nclx\0\1\0\x0d", struct.pack(">4s2H", b"nclx", primaries, transfer))


# sRGB (200, 60, 40) and a mid grey, in each colour space. HDR's diffuse white is 203 cd/m².
@pytest.mark.parametrize("image_format", ["HEIF", "AVIF", "PNG"])
@pytest.mark.parametrize(
    "primaries, transfer, stored",
    [
        (1, 13, [(200, 60, 40), (128, 128, 128)]),
        (12, 13, [(185, 71, 50), (128, 128, 128)]),
        (9, 14, [(165, 81, 50), (128, 128, 128)]),
        (9, 16, [(123, 87, 68), (109, 109, 109)]),
        (9, 18, [(157, 76, 48), (120, 120, 120)]),
    ],
    ids=["sRGB", "P3", "BT.2020", "PQ", "HLG"],
)
def test_nclx_colour_is_converted(image_format, primaries, transfer, stored):
    pixels = np.array([stored], np.uint8).repeat(64, 0).repeat(32, 1)
    photo = read_photo(encode_nclx(pixels, image_format, primaries, transfer))
    assert np.abs(photo.to_srgb(photo.pixels)[32, [16, 48]] - np.array([(200, 60, 40), (128,) * 3])).max() < 6
    assert bool(photo.profile) == (primaries != 1 and transfer not in (16, 18))


@pytest.mark.parametrize("transfer", [16, 18])
def test_hdr_highlights_are_compressed_and_not_clipped(transfer):
    ramp = np.arange(256, dtype=np.uint8)[None, :, None].repeat(3, 2)
    levels = read_photo(encode_nclx(ramp, "PNG", 9, transfer)).pixels[0, :, 1].astype(int)
    white = {16: 148, 18: 191}[transfer]  # BT.2408: 58% of PQ's range and 75% of HLG's.
    assert levels[0] == 0 and (np.diff(levels) >= 0).all() and 238 < levels[white] < levels[white + 25] < 255


@settings(max_examples=300)
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP"]), st.data())
def test_a_damaged_file_gives_a_photo_or_one_line(original, image_format, data):
    content = bytearray(save_image(original.resize((16, 16)), image_format).getvalue())
    for _ in range(3):
        content[data.draw(st.integers(0, min(200, len(content) - 1)))] = data.draw(st.integers(0, 255))
    try:
        pixels = read_photo(io.BytesIO(content[: data.draw(st.none() | st.integers(0, 300))]), "a.jpg").pixels
        assert pixels.dtype == np.uint8 and pixels.shape[2] == 3
    except PhotoError as error:
        assert str(error).startswith("a.jpg: ") and "\n" not in str(error)

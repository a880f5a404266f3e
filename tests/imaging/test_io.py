import io
import os

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from hairstyle import OutputError, PhotoError, SettingError
from hairstyle.imaging.io import Photo, check_output_size, encode_image, read_photo, write_image

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
T = Image.Transpose
# How a camera stores an upright image under each EXIF orientation.
STORED = {
    2: T.FLIP_LEFT_RIGHT,
    3: T.ROTATE_180,
    4: T.FLIP_TOP_BOTTOM,
    5: T.TRANSPOSE,
    6: T.ROTATE_90,
    7: T.TRANSVERSE,
    8: T.ROTATE_270,
}


@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation_is_honoured_and_metadata_is_dropped(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = orientation, "someone"
    Image.fromarray(PIXELS).transpose(STORED[orientation]).save(tmp_path / "a.png", exif=exif)
    photo = read_photo(tmp_path / "a.png")
    assert np.array_equal(photo.pixels, PIXELS)
    write_image(photo.to_image(), tmp_path / "b.jpg")
    with Image.open(tmp_path / "b.jpg") as written:
        assert not written.getexif()


def test_every_source_type_gives_the_same_pixels(tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "фото 1.JPG", "PNG")
    content = path.read_bytes()
    reader, writer = os.pipe()
    os.write(writer, content)
    os.close(writer)
    with path.open("rb") as file, os.fdopen(reader, "rb") as pipe:
        encoded = (path, str(path), content, bytearray(content), io.BytesIO(content), file, file, pipe)
        for source in (*encoded, Image.open(path), PIXELS, PIXELS / 255, PIXELS.astype(np.uint16)):
            assert np.array_equal(read_photo(source).pixels, PIXELS)
        assert read_photo(file).name == str(path) and not file.closed


@pytest.mark.parametrize("source", [None, 3, 1.5, [[0, 1]], {"path": "a.jpg"}, io.StringIO("a")])
def test_other_source_types_are_setting_errors(source):
    with pytest.raises(SettingError, match=r"^the image.* must be"):
        read_photo(source)


@pytest.mark.parametrize(
    "dtype, white",
    [("<u2", 65535), (">u2", 65535), ("<u2", 255), ("i4", 65535), ("i4", 255), ("f4", 1), ("f4", 255)],
)
@pytest.mark.parametrize("via_file", [False, True])
def test_modes_i_and_f_are_scaled_by_their_range(dtype, white, via_file):
    expected = PIXELS[..., 0]
    image = Image.fromarray((expected / 255 * white + 0.01 * (white > 1)).astype(dtype))
    assert np.array_equal(
        read_photo(encode_image(image, "TIFF") if via_file else image).pixels[..., 1], expected
    )


def test_a_sixteen_bit_binary_image_is_black_and_white():
    mask = PIXELS[..., 0] > 127
    photo = read_photo(encode_image(Image.fromarray(mask.astype(np.uint16)), "PNG"))
    assert np.array_equal(photo.pixels[..., 0], 255 * mask)


def test_float_overshoot_is_clipped_and_nan_is_black():
    image = Image.fromarray(np.array([[-0.1, 0.2, 1.1, np.nan]], np.float32))
    assert read_photo(image).pixels[0, :, 0].tolist() == [0, 51, 255, 0]


def test_sixteen_bit_transparency_is_kept():
    image = Image.fromarray(np.array([[0, 257 * 40, 60_000]], np.uint16))
    photo = read_photo(encode_image(image, "PNG", transparency=60_000))
    assert photo.alpha.tolist() == [[255, 255, 0]] and photo.pixels[0, :, 0].tolist() == [0, 40, 255]


@pytest.mark.parametrize("image_format", ["PNG", "WEBP", "TIFF"])
def test_nothing_depends_on_pixels_under_alpha_zero(image_format):
    alpha = np.where(PIXELS[..., 0] > 127, PIXELS[..., 0], np.uint8(0))
    first, second = (
        read_photo(encode_image(Image.fromarray(np.dstack([pixels, alpha])), image_format))
        for pixels in (PIXELS, PIXELS * (alpha > 0)[..., None])
    )
    assert first.digest == second.digest != Photo("opaque", first.pixels).digest
    assert (first.pixels[alpha == 0] == 255).all()
    assert np.array_equal(first.pixels[alpha > 0], PIXELS[alpha > 0])


@pytest.mark.parametrize("suffix", [".png", ".webp", ".tif"])
def test_transparency_and_profile_survive(tmp_path, suffix):
    image = Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0] | 1]))
    profile = image.info["icc_profile"] = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    write_image(read_photo(image).to_image(), path := tmp_path / f"a{suffix}")
    photo = read_photo(path)
    assert np.array_equal(photo.pixels, PIXELS) and np.array_equal(photo.alpha, PIXELS[..., 0] | 1)
    assert photo.profile == profile


def test_unreadable_files_name_the_file_and_the_cause(tmp_path, face_path):
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "cut.jpg").write_bytes(face_path.read_bytes()[:9000])
    Image.new("1", (11_000, 11_000)).save(tmp_path / "huge.png")
    causes = {
        "gone.png": "no such file",
        "text.png": "not an image",
        "cut.jpg": "truncated",
        "huge.png": "120 megapixels",
    }
    for name, cause in causes.items():
        with pytest.raises(PhotoError, match=f"{name}: .*{cause}"):
            read_photo(tmp_path / name)


@pytest.mark.parametrize("array", [PIXELS.astype(float), PIXELS.transpose(2, 0, 1), PIXELS[:0], PIXELS[0, 0]])
def test_ambiguous_arrays_are_rejected(array):
    with pytest.raises(PhotoError, match="an array must be"):
        read_photo(array)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "a.jpg").write_text("old")
    with pytest.raises(OutputError):
        write_image(Image.new("F", (4, 4)), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name, limit", [("a.webp", 16_383), ("a.JPG", 65_500)])
def test_the_output_size_limit_is_the_encoders(tmp_path, name, limit):
    write_image(Image.new("RGB", (limit, 1)), path := tmp_path / name)
    with pytest.raises(OutputError, match=f"1x{limit + 1}.*at most {limit} px"):
        check_output_size(path, (1, limit + 1))
    assert read_photo(path).size == (limit, 1)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_png_and_tiff_have_no_size_limit(tmp_path, name):
    write_image(Image.new("RGB", (70_000, 1)), tmp_path / name)
    assert read_photo(tmp_path / name).size == (70_000, 1)

import cmath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hairstyle.compositing.paste import Edit, paste_edit
from hairstyle.imaging.io import Photo
from hairstyle.imaging.masks import fill_push_pull
from hairstyle.imaging.transform import SimilarityTransform, compute_valid_mask, resample_image
from hairstyle.imaging.view import View, extract_aligned_crop
from hairstyle.parsing.landmark_indices import LEFT_EYE_POINTS, RIGHT_EYE_POINTS

frames = st.builds(
    lambda x, y, step, angle: SimilarityTransform(complex(x, y), cmath.rect(step, angle)),
    st.floats(-40, 340),
    st.floats(-40, 340),
    st.floats(0.3, 6),
    st.floats(-3.1, 3.1),
)


def get_pixel_centres(shape):
    rows, columns = np.indices(shape) + 0.5
    return columns + 1j * rows


@given(frames)
def test_resampling_reads_the_position_that_the_frame_maps_to(grid):
    image = get_pixel_centres((300, 300))
    actual = resample_image(np.dstack([image.real, image.imag]).astype(np.float32), grid, (20, 30))
    expected = grid.to_photo(get_pixel_centres((20, 30)))
    distance = np.maximum(abs(expected.real - 150), abs(expected.imag - 150))
    # In source pixels. Area averaging by a fractional step is off by up to a quarter of an output pixel.
    tolerance = 0.3 * step if (step := abs(grid.axis)) > 1.25 else 0.15
    assert (abs(actual[..., 0] + 1j * actual[..., 1] - expected)[distance < 130] < tolerance).all()
    valid = compute_valid_mask(image.shape, grid, (20, 30))
    assert valid[distance < 149.9].all() and not valid[distance > 150.1].any()


@given(frames)
def test_the_ffhq_crop_follows_the_face(transform):
    points = np.zeros(68, complex)
    points[LEFT_EYE_POINTS], points[RIGHT_EYE_POINTS], points[[48, 54]] = -30, 30, (-20 + 60j, 20 + 60j)
    upright, moved = (
        SimilarityTransform.from_ffhq_landmarks(points),
        SimilarityTransform.from_ffhq_landmarks(transform.to_photo(points)),
    )
    assert upright == SimilarityTransform(-120 - 114j, 240)
    assert (moved.origin, moved.axis) == pytest.approx(
        (transform.to_photo(upright.origin), transform.axis * 240)
    )


@given(frames)
def test_pasting_changes_only_what_the_edit_covers(grid):
    rng = np.random.default_rng(0)
    photo = Photo("noise", rng.integers(0, 200, (600, 560, 3), np.uint8))
    opacity = np.zeros((60, 60), np.float32)
    opacity[20:, 20:] = 1  # It reaches the layer's edge, which must not repeat.
    result = paste_edit(photo, Edit(grid, np.dstack([opacity] * 3), opacity, opacity, opacity), rng)
    offset = grid.from_photo(get_pixel_centres((600, 560))) - (40 + 40j)
    distance, margin = np.maximum(abs(offset.real), abs(offset.imag)), 3 * max(1, 1 / abs(grid.axis))
    assert np.array_equal(result.pixels[distance > 20 + margin], photo.pixels[distance > 20 + margin])
    assert (result.pixels[distance < 20 - margin] == 255).all()


@given(frames)
def test_a_view_always_contains_the_crop(grid):
    view = View.from_photo(Photo("blank", np.zeros((300, 200, 3), np.uint8)), grid.get_window(0, 50))
    crop = view.get_positions(64)[view.get_slices(64)]
    assert crop.shape == (64, 64) and crop[0, 0] == pytest.approx((0.5 + 0.5j) / 64, abs=1e-6)


@given(st.integers(1, 70), st.integers(1, 70), st.floats(0, 0.5))
def test_spreading_keeps_what_is_known_and_stays_within_its_range(rows, columns, density):
    rng = np.random.default_rng(0)
    values, known = (
        rng.uniform(2, 3, (rows, columns, 3)).astype(np.float32),
        rng.random((rows, columns)) < density,
    )
    known[0, 0] = True
    filled = fill_push_pull(np.where(known[..., None], values, 99), known)
    assert np.allclose(filled[known], values[known]) and 1.99 < filled.min() <= filled.max() < 3.01


def test_the_crop_is_composited_over_white():
    alpha = np.array([[0, 51, 255]], np.uint8).repeat(24, 0).repeat(8, 1)
    crop = extract_aligned_crop(
        Photo("black", np.zeros((24, 24, 3), np.uint8), alpha), SimilarityTransform(0j, 24 + 0j), 24
    )
    assert crop[12, [4, 12, 20], 0] == pytest.approx([1, 0.8, 0], abs=1e-3)

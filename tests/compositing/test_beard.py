from dataclasses import replace

import numpy as np
import pytest

from hairstyle import NoHairError, SettingError
from hairstyle.compositing.beard_stage import edit_beard
from hairstyle.fitting.controls import Controls
from hairstyle.fitting.jaw_warp import ANCHOR_POINTS, fit_jaw_warp
from hairstyle.fitting.lower_face import LowerFace
from hairstyle.fitting.style import Style
from hairstyle.imaging.masks import erode_mask, resize_image
from hairstyle.imaging.strands import sample_nearest
from hairstyle.parsing.labels import LIPS, Label, select_labels
from hairstyle.parsing.landmark_indices import EYE_POINTS
from hairstyle.parsing.parser import PARSE_RESOLUTION


@pytest.fixture(scope="module")
def shaven(stylist):
    return stylist.prepare("ivy-league")


@pytest.fixture(scope="module")
def bearded(stylist):
    return stylist.prepare("full-beard")


def measure_chin_brightness(image, head):
    """The mean level between the lower lip and the chin, relative to that of the nose's bridge."""
    pixels, points = np.array(image), head.face.frame.to_photo(head.face.landmarks)
    chin, nose = (
        pixels[round(x.imag) - 15 : round(x.imag) + 15, round(x.real) - 15 : round(x.real) + 15].mean()
        for x in (0.3 * points[57] + 0.7 * points[8], points[29])
    )
    return chin / nose


def assert_features_unchanged(image, head):
    is_changed = (np.array(image) != head.photo.pixels).any(-1)
    mouth = resize_image(erode_mask(select_labels(head.crop_labels, LIPS), 4), is_changed.shape) > 0.5
    eye_row = round(head.face.frame.to_photo(head.face.landmarks[EYE_POINTS]).imag.min())
    assert mouth.any() and not is_changed[mouth].any()
    assert not is_changed[: eye_row - 30].any()


def test_a_beard_darkens_the_chin_and_keeps_the_lips_and_the_upper_face(stylist, shaven, bearded):
    image = stylist.transfer(shaven, beard=bearded).image
    assert measure_chin_brightness(image, shaven) < 0.6 * measure_chin_brightness(shaven.photo.pixels, shaven)
    assert LowerFace(stylist.prepare(image)).has_beard and not LowerFace(shaven).has_beard
    assert_features_unchanged(image, shaven)


def test_none_replaces_a_beard_with_skin(stylist, bearded):
    image = stylist.transfer(bearded, beard="None").image
    before, after = (measure_chin_brightness(x, bearded) for x in (bearded.photo.pixels, image))
    assert after > 2 * before
    assert not LowerFace(stylist.prepare(image)).has_beard
    assert_features_unchanged(image, bearded)


def test_none_leaves_a_face_without_a_beard_identical(stylist, shaven):
    assert np.array_equal(stylist.transfer(shaven, beard="none").image, shaven.photo.pixels)


def test_strength_interpolates_the_beard(stylist, shaven, bearded):
    images = (stylist.transfer(shaven, beard=bearded, strength=x).image for x in (0, 0.5, 1))
    before, half, full = (measure_chin_brightness(image, shaven) for image in images)
    assert half == pytest.approx((before + full) / 2, abs=0.03) and full < before


def test_a_beard_has_the_colour_of_the_hair_and_needs_no_generator(stylist, shaven, bearded):
    def measure_result(**heads):
        style = Style.from_controls(
            Controls(beard=bearded, **heads), {"face": shaven, "beard": bearded} | heads
        )
        return measure_chin_brightness(edit_beard(style, pytest.fail, pytest.fail).photo.pixels, shaven)

    assert measure_result(hair=stylist.prepare("french-bob")) > 1.5 * measure_result()


def test_a_head_without_hair_can_be_given_a_beard(stylist, shaven, bearded):
    labels = np.where(shaven.labels == Label.HAIR, np.uint8(Label.SKIN), shaven.labels)
    bald = replace(shaven, labels=labels, hair_probabilities=0 * shaven.hair_probabilities)
    assert measure_chin_brightness(stylist.transfer(bald, beard=bearded).image, shaven) < 0.5


def test_a_beard_combines_with_bald(stylist, shaven, bearded):
    result = stylist.using(backend="warp").transfer(shaven, beard=bearded, bald=True)
    assert measure_chin_brightness(result.image, shaven) < 0.5
    assert Label.HAIR not in np.array(result.labels)


def test_a_reference_without_a_beard_is_refused(stylist, shaven, bearded):
    with pytest.raises(NoHairError, match=r"ivy-league\.jpg: has no beard; for no beard, use --beard none$"):
        stylist.transfer(bearded, beard=shaven)
    with pytest.raises(SettingError, match="bald leaves no hair for color"):
        Controls(beard="none", bald=True, color="black")


def test_the_spline_maps_each_landmark_to_its_source(shaven, bearded):
    points, sources = shaven.face.landmarks, bearded.face.landmarks
    positions = fit_jaw_warp(LowerFace(shaven).view, points, sources).get_source_positions(PARSE_RESOLUTION)
    errors = abs(sample_nearest(positions, points * PARSE_RESOLUTION) - sources)[ANCHOR_POINTS]
    assert errors.max() < 0.01 < abs(points - sources)[ANCHOR_POINTS].max()

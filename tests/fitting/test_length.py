import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hairstyle import NoHairError, SettingError
from hairstyle.fitting.fringe import lift_fringe
from hairstyle.fitting.length import CROP_WIDTH_CM
from hairstyle.fitting.length_names import MAX_CHANGE_CM, parse_length
from hairstyle.fitting.reference import WarpedReference
from hairstyle.fitting.warp import fit_warp
from hairstyle.imaging.masks import erode_mask, resize_image
from hairstyle.parsing.landmark_indices import BROW_POINTS, CHIN_POINT, EYE_POINTS


@pytest.fixture(scope="module")
def warp_stylist(stylist):
    return stylist.using(backend="warp")


def measure_hair_depth(result):
    """The lowest row of the hair, as a fraction of the aligned photo's height."""
    rows = np.nonzero(np.array(result.labels) == 13)[0]
    return np.quantile(rows, 0.99) / result.image.height


@given(st.integers(1, MAX_CHANGE_CM), st.sampled_from(["{}cm", "{} CM", "{},0cm"]))
def test_a_change_keeps_its_sign(centimetres, template):
    text = template.format(centimetres)
    assert parse_length(f"+{text}") == (centimetres, True)
    assert parse_length(f"-{text}") == parse_length(f"\N{MINUS SIGN}{text}") == (-centimetres, True)


@pytest.mark.parametrize("text", ["10cm", "+0cm", "-61cm", "knees", "", 5])
def test_an_ambiguous_or_impossible_length_is_refused(text):
    with pytest.raises(SettingError, match="length"):
        parse_length(text)


def test_own_hair_is_cut_at_the_chin_and_its_crown_is_untouched(warp_stylist):
    head = warp_stylist.prepare("long-chestnut")
    result = warp_stylist.transfer(head, length="chin")
    assert measure_hair_depth(result) == pytest.approx(head.face.landmarks[CHIN_POINT].imag + 0.04, abs=0.05)
    top = result.image.height // 2
    assert np.array_equal(np.array(result.image)[:top], head.photo.pixels[:top])


def test_a_bob_is_lengthened_but_a_crop_is_not(warp_stylist, face_path):
    before, after = (warp_stylist.transfer(face_path, "pinned-curls", length=x) for x in (None, "+3cm"))
    assert measure_hair_depth(after) - measure_hair_depth(before) == pytest.approx(
        3 / CROP_WIDTH_CM, abs=0.04
    )
    with pytest.raises(SettingError, match="too short"):
        warp_stylist.transfer(face_path, "close-crop", length="shoulder")


def test_a_fringe_covers_the_forehead_in_the_hair_s_colour(warp_stylist):
    head = warp_stylist.prepare("centre-parting")
    result = warp_stylist.transfer(head, fringe="red-fringe")
    image, size = np.array(result.image), result.image.height
    brows = head.face.landmarks[BROW_POINTS].mean() * size
    forehead = np.s_[
        round(brows.imag - 0.14 * size) : round(brows.imag - 0.08 * size), size * 2 // 5 : size * 3 // 5
    ]
    assert np.array(result.matte)[forehead].mean() > 200
    assert (
        np.abs(
            image[np.array(result.matte) > 240].mean(0) - 255 * head.image[head.labels == 13].mean(0)
        ).max()
        < 35
    )
    assert np.array_equal(image[size * 3 // 4 :], head.photo.pixels[size * 3 // 4 :])
    with pytest.raises(NoHairError, match="has no fringe"):
        warp_stylist.transfer(head, fringe="close-crop")


def test_lengthening_own_hair_leaves_the_face_unchanged(warp_stylist):
    head = warp_stylist.prepare("coily-bob")
    result = warp_stylist.transfer(head, length="+4cm")
    change = np.abs(np.array(result.image, int) - head.photo.pixels).max(-1)
    is_skin = resize_image(erode_mask(head.crop_labels == 1, 2), change.shape) > 0.5
    assert np.quantile(change[is_skin], 0.99) < 15
    assert (np.array(result.labels) == 13).mean() > 1.05 * (head.crop_labels == 13).mean()


def test_a_long_fringe_is_lifted_above_the_eyes(warp_stylist):
    head, reference = warp_stylist.prepare("sleek-black"), warp_stylist.prepare("full-fringe")
    warp = fit_warp(head, reference, warp_stylist.models.fit)
    lowered = WarpedReference(reference, warp.displace(np.full(head.labels.shape, -0.05j)))
    eyes = head.points[EYE_POINTS]
    window = np.s_[round(eyes.imag.min()), round(eyes.real.min()) + 15 : round(eyes.real.max()) - 15]
    assert lowered.hair_probabilities[window].mean() > 0.3
    assert lift_fringe(lowered, head).hair_probabilities[window].mean() < 0.1

import numpy as np
import pytest
from PIL import Image, ImageColor

from hairstyle import SettingError
from hairstyle.fitting.colour_names import parse_colour
from hairstyle.fitting.controls import Controls


@pytest.mark.parametrize(
    "spellings, expected",
    [
        (["#8b3a1e", "#8B3A1E", "rgb(139, 58, 30)"], (139, 58, 30)),
        (["6N", "6n", "6", "6.0", "6/0", "6-0", "66/0", "Light Brown", "light-brown"], (99, 74, 56)),
        (["chocolate", "Chocolate_Brown"], (64, 42, 32)),
        (["grey", "Gray"], (151, 149, 146)),
        (["hotpink", "Hot Pink"], (255, 105, 180)),
        (["own", "OWN"], None),
    ],
)
def test_spellings_of_one_colour(spellings, expected):
    assert {parse_colour(spelling) for spelling in spellings} == {expected}


def test_levels_lighten_and_tones_shift_the_hue():
    assert all(np.diff([sum(parse_colour(f"{level}N")) for level in range(1, 13)]) > 0)
    ratios = [(rgb := parse_colour(code))[0] / rgb[1] for code in ("6A", "6N", "6G", "6C", "6R", "6RR")]
    assert all(np.diff(ratios) > 0)
    assert len({parse_colour(code) for code in ("7.43", "7,43", "7/43", "7-75", "7CG")}) == 1
    assert parse_colour("Light Golden Blond") == parse_colour("10.3")


def test_every_css_name_is_accepted():
    assert all(len(parse_colour(name)) == 3 for name in list(ImageColor.colormap))


@pytest.mark.parametrize(
    "colour, expected",
    [("burgandy", "did you mean burgundy"), ("ash blnde", "did you mean ash blonde")]
    + [(x, "is not a colour") for x in ("13N", "0N", "6X", "7.", "", "rgb(300, 0, 0)")],
)
def test_an_invalid_colour_is_rejected(colour, expected):
    with pytest.raises(SettingError, match=expected):
        parse_colour(colour)


def test_own_gives_the_reference_cut_in_the_face_colour(stylist, face_path):
    with pytest.raises(SettingError, match="nothing to change"):
        Controls(color="own")
    stylist = stylist.using(backend="warp")
    face = stylist.prepare(Image.open(face_path).resize((256, 256)))
    actual = stylist.transfer(face, "blue-bob", color="own")
    assert np.array_equal(actual.image, stylist.transfer(face, "blue-bob", appearance=face).image)
    red, _, blue = np.array(actual.image)[np.array(actual.matte) > 200].mean(0)
    assert red > blue

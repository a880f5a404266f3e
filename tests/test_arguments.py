from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hairstyle import Codes, Embedding, HairstyleError, SettingError, Stylist
from hairstyle.fitting.controls import Controls
from hairstyle.imaging.io import Photo

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.binary(max_size=4),
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.text(max_size=2), children, max_size=2)
    ),
    max_leaves=6,
)


@pytest.mark.parametrize(
    "name, value",
    [
        ("color", (200, 0, 0)),
        ("strength", "0.5"),
        ("strength", None),
        ("strength", float("nan")),
        ("seed", 1.5),
        ("seed", None),
        ("seed", -1),
        ("face_index", "0"),
        ("hair_index", True),
        ("bald", "no"),
        ("bald", np.ones(2)),
        ("strokes", [[["1", "2"]]]),
        ("strokes", [[[1, float("nan")]]]),
        ("watch", 3),
    ],
)
def test_a_wrong_control_is_rejected_before_any_photo_is_read(stylist, name, value):
    with pytest.raises(SettingError, match=f"^{name} must be"):
        stylist.transfer("missing.jpg", "missing.jpg", **{name: value})


@given(st.sampled_from(["color", "strokes", "bald", "strength", "face_index", "hair_index", "seed"]), VALUES)
def test_any_control_value_is_accepted_or_gets_one_line(name, value):
    try:
        assert Controls("hair.jpg", **{name: value}).hair == "hair.jpg"
    except SettingError as error:
        assert "\n" not in str(error)


def test_numpy_values_are_accepted():
    strokes = np.array([[[1, 2], [3, 4]]])
    controls = Controls(strokes=strokes, seed=np.int64(3), strength=np.float32(0.5), bald=np.False_)
    assert controls.strokes == [[(1, 2), (3, 4)]] and controls.seed == 3


def test_a_colour_out_of_range_is_rejected():
    with pytest.raises(SettingError, match="is not a colour"):
        Controls(color="rgb(300, 0, 0)")


@pytest.mark.parametrize(
    "name, call",
    [
        ("face", lambda stylist, path: stylist.transfer(None, color="red")),
        ("hair must be a path", lambda stylist, path: stylist.transfer(path, [path])),
        ("the image must be a path", lambda stylist, path: stylist.segment(3)),
        ("mask must be a path", lambda stylist, path: stylist.transfer(path, mask=3)),
        ("codes", lambda stylist, path: stylist.render(path)),
        ("size", lambda stylist, path: stylist.crop(path, size="256")),
        ("size", lambda stylist, path: stylist.crop(path, size=0)),
        ("index", lambda stylist, path: stylist.crop(path, index=0.0)),
        ("labels", lambda stylist, path: stylist.prepare(path, labels="labels.png")),
        ("embedding", lambda stylist, path: stylist.reconstruct(path)),
        ("references", lambda stylist, path: stylist.sheet(path, str(path))),
        ("path", lambda stylist, path: Embedding.load(None)),
        ("generator", lambda stylist, path: Stylist(generator=3)),
        ("segmenter", lambda stylist, path: Stylist(segmenter="config.yaml")),
        ("cache", lambda stylist, path: Stylist(cache="off")),
        ("there is no preset", lambda stylist, path: Stylist(["fast"])),
    ],
)
def test_a_wrong_argument_type_is_a_setting_error(stylist, face_path, name, call):
    with pytest.raises(SettingError, match=f"^{name}"):
        call(stylist, face_path)


@pytest.mark.parametrize(
    "argument, source, cause",
    [
        ("face", np.zeros((8, 8), np.uint8), "no face found"),
        ("hair", b"text", "not an image"),
        ("shape", np.zeros((2, 2, 7)), "an array must be"),
        ("structure", Codes(np.zeros((18, 512))), "W. has 18 rows"),
        ("mask", b"text", "not an image"),
    ],
)
def test_an_error_about_a_source_without_a_file_name_names_its_argument(
    stylist, embeddings, argument, source, cause
):
    with pytest.raises(HairstyleError, match=f"^{argument}: {cause}"):
        stylist.transfer(**{"face": embeddings[0], "hair": embeddings[1], argument: source})


def test_an_error_about_an_embedding_of_an_array_names_its_argument(stylist, embeddings):
    head = embeddings[1].head
    face = replace(head.face, photo=Photo("the array", head.photo.pixels))
    hairless = replace(embeddings[1], head=replace(head, face=face, labels=np.ones_like(head.labels)))
    with pytest.raises(HairstyleError, match=r"^appearance: no hair"):
        stylist.blend(embeddings[0], appearance=hairless)

from dataclasses import replace

import numpy as np
import pytest

from hairstyle import NoFaceError
from hairstyle.fitting.checks import reject_profile
from hairstyle.imaging.io import read_photo
from hairstyle.imaging.masks import compute_distance, fill_convex_hull
from hairstyle.parsing.faceless import parse_faceless
from hairstyle.parsing.faces import Visibility
from hairstyle.parsing.labels import Label


def make_turned_head(head, protrusion, mirrored):
    """A rectangular face whose nose, with a thin rim of skin, extends `protrusion` px beyond its edge."""
    labels, landmarks = np.zeros((256, 256), np.uint8), head.face.landmarks.copy()
    labels[20:60, 60:180], labels[60:220, 60:180] = Label.HAIR, Label.SKIN
    labels[128:162, 150 : 182 + protrusion] = Label.SKIN
    labels[130:160, 150 : 180 + protrusion] = Label.NOSE
    landmarks[27:36] += -0.17 if mirrored else 0.17
    face = replace(head.face, landmarks=landmarks)
    return replace(head, face=face, labels=labels[:, ::-1] if mirrored else labels)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_profile_is_refused_but_a_nose_on_the_outline_is_not(stylist, face_path, hair_path, mirrored):
    head = stylist.prepare(hair_path)
    reject_profile(make_turned_head(head, 1, mirrored))
    with pytest.raises(NoFaceError, match=r"hair\.jpg: the face is in profile"):
        stylist.transfer(face_path, make_turned_head(head, 12, mirrored))


def test_a_reference_in_profile_gives_its_colour_but_not_its_outline(stylist, face_path, shared):
    profile = stylist.prepare(shared / "data/references/crown_braid_profile.jpg")
    for name in ("references/salon_long_braids_three_quarter.jpg", "london/val/041_left.webp"):
        reject_profile(stylist.prepare(shared / "data" / name))
    with pytest.raises(NoFaceError, match=r"profile\.jpg: the face is in profile"):
        stylist.transfer(face_path, shape=profile)
    dyed = stylist.transfer(face_path, appearance=profile).image
    assert np.abs(np.array(dyed, int) - stylist.prepare(face_path).photo.pixels).mean() > 1


def test_a_swatch_gives_its_colour_but_not_its_outline(stylist, embeddings):
    face, reference = (x.head for x in embeddings)
    depth = compute_distance(reference.labels != Label.HAIR)
    row, column = 4 * np.array(np.unravel_index(depth.argmax(), depth.shape))
    swatch = reference.photo.pixels[max(0, row - 130) : row + 130, max(0, column - 130) : column + 130]
    result = stylist.transfer(face, appearance=swatch)
    dyed = np.array(result.image)[np.array(result.matte) > 250].mean(0)
    assert np.abs(dyed - np.median(swatch, (0, 1))).max() < 25
    head = parse_faceless(read_photo(swatch), stylist.models.parser)
    with pytest.raises(NoFaceError, match="only its colour"):
        stylist.transfer(face, head)
    with pytest.raises(NoFaceError, match="shows both eyes"):
        stylist.transfer(head, color="red")


def test_a_blurred_face_is_located_by_its_outline(stylist, shared):
    head = parse_faceless(
        read_photo(shared / "data/references/salon_face_blurred.jpg"), stylist.models.parser
    )
    assert head.face.visibility == Visibility.OBSCURED and head.has_hair
    assert (head.labels == Label.SKIN)[fill_convex_hull(head.points, head.labels.shape)].mean() > 0.8

import numpy as np
import pytest

from hairstyle.fitting.amodal import complete_head
from hairstyle.fitting.amodal_network import LABEL_PARTS, Part
from hairstyle.fitting.anatomy import estimate_face_oval
from hairstyle.fitting.controls import Controls
from hairstyle.fitting.gaps import find_occluded_hair
from hairstyle.fitting.removal import find_removed_region
from hairstyle.fitting.target import fit_target
from hairstyle.imaging.masks import compute_distance, dilate_mask, erode_mask
from hairstyle.parsing.labels import EARS, FACE, Label, select_labels


@pytest.fixture(scope="module")
def heads(embeddings):
    return [embedding.head for embedding in embeddings]


def fit_controls(stylist, face, controls):
    return fit_target(stylist.plan_transfer(face, controls).style, stylist.models.fit, stylist.models.amodal)


def test_covered_ears_neck_and_clothes_are_predicted(stylist, heads):
    head, hair = heads[0], heads[0].labels == Label.HAIR
    hidden = ~erode_mask(select_labels(head.labels, FACE), 2) & (abs(np.arange(256) - 128) > 25)
    hidden &= abs(np.arange(256) - 128) < 115
    completion = complete_head(head, hidden, hair, stylist.models.amodal)
    expected, actual = (LABEL_PARTS[x] for x in (head.labels, completion.labels))
    assert (expected == actual)[hidden & (expected < Part.FEATURE)].mean() > 0.7
    assert np.array_equal(completion.labels[~hidden], head.labels[~hidden])


def test_a_bald_head_has_a_scalp_and_ears_and_no_hair(stylist, heads):
    target = fit_controls(stylist, heads[1], Controls(bald=True))
    scalp = target.face.above_brows & (heads[1].labels == Label.HAIR) & (target.labels == Label.SKIN)
    assert scalp.mean() > 0.02 and (target.labels == Label.HAIR).mean() < 0.002
    assert select_labels(target.labels, EARS).mean() > 0.002


@pytest.mark.parametrize("label, is_filled", [(Label.LEFT_EAR, True), (Label.BACKGROUND, False)])
def test_a_hole_in_the_hair_is_filled_unless_the_reference_had_it_too(heads, label, is_filled):
    face, hair = heads[1], heads[1].labels == Label.HAIR
    depth = compute_distance(~hair | estimate_face_oval(face))
    hole = dilate_mask(depth == depth.max(), 4)
    reference_labels = np.where(hole, np.uint8(label), face.labels)
    assert (
        find_occluded_hair(face, reference_labels, hair & ~hole, hair, face.labels * ~hair)[hole] == is_filled
    ).all()


def test_background_beside_the_new_hair_stays_and_in_the_open_it_goes_with_the_old(heads):
    face, hair = heads[0], heads[0].hair_probabilities > 0.45
    margin = dilate_mask(hair, 3.5) & ~dilate_mask(hair, 2) & (face.labels == Label.BACKGROUND)
    assert find_removed_region(face, hair & False, face.labels != Label.BACKGROUND)[margin].all()
    assert find_removed_region(face, hair, face.labels != Label.BACKGROUND)[margin].mean() < 0.7

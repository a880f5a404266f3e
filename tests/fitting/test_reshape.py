import numpy as np
import pytest

from hairstyle.fitting.controls import Controls
from hairstyle.fitting.registration import register_masks
from hairstyle.fitting.reshape import interpolate_outline
from hairstyle.fitting.target import fit_target
from hairstyle.imaging.strands import sample_nearest

POSITIONS = np.arange(256) + 1j * np.arange(256)[:, None]


def draw_ellipse(width, height):
    return np.hypot((POSITIONS.real - 128) / width, (POSITIONS.imag - 128) / height) < 1


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


def apply_registration(moving, fixed):
    return sample_nearest(moving, POSITIONS + 256 * register_masks(moving, fixed, np.ones_like(fixed)))


def fit_controls(stylist, face, **controls):
    style = stylist.plan_transfer(face, Controls(**controls)).style
    return fit_target(style, stylist.models.fit, stylist.models.amodal)


def test_registration_matches_a_similar_mask():
    moving, fixed = draw_ellipse(90, 60), draw_ellipse(65, 75)
    assert compute_iou(moving, fixed) < 0.75 and compute_iou(apply_registration(moving, fixed), fixed) > 0.88


def test_registration_limits_the_magnification():
    moving = draw_ellipse(35, 35)
    assert 1.5 < apply_registration(moving, draw_ellipse(110, 110)).sum() / moving.sum() < 2**2


def test_a_shape_reference_supplies_its_strands_unless_another_photo_does(stylist, embeddings):
    face, reference = embeddings
    style = stylist.plan_transfer(face, Controls(shape=reference)).style
    assert (style.structure, style.appearance) == (reference.head, face.head)
    assert stylist.plan_transfer(face, Controls(shape=reference, structure=face)).style.structure is face.head


def test_half_strength_has_one_photo_s_strands_in_an_intermediate_outline(stylist, embeddings):
    face, reference = embeddings
    start, end = face.head.hair_probabilities > 0.5, fit_controls(stylist, face, hair=reference).hair
    target = fit_controls(stylist, face, hair=reference, strength=0.5)
    assert min(compute_iou(target.hair, x) for x in (start, end)) > compute_iou(start, end) + 0.05
    assert target.synthesised.sum() < 0.15 * target.hair.sum()


@pytest.mark.parametrize("strength, index", [(0.1, 0), (0.9, 1)])
def test_the_strands_are_those_of_the_nearer_end(stylist, embeddings, strength, index):
    style = stylist.plan_transfer(embeddings[0], Controls(embeddings[1], strength=strength)).style
    assert style.structure is embeddings[index].head


def test_half_bald_is_shorter_hair_that_still_covers_the_crown(embeddings):
    face = embeddings[1].head
    hair = face.hair_probabilities > 0.5
    outline = interpolate_outline(face, np.zeros_like(hair), 0.5)
    assert not (outline & ~hair).any() and 0.4 < outline.sum() / hair.sum() < 0.9
    assert outline[hair & face.above_brows].mean() > 0.7

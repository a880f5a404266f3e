"""Palettes, the shipped dye network, and the accents."""

from dataclasses import replace

import numpy as np
import pytest

from hairstyle.compositing.colouring import Colouring
from hairstyle.compositing.dye import dye_image
from hairstyle.compositing.hair_layout import HairLayout
from hairstyle.compositing.palette import Palette
from hairstyle.fitting.controls import ACCENTS
from hairstyle.imaging.masks import dilate_mask, erode_mask, fill_push_pull, resize_image
from hairstyle.parsing.labels import BROWS, EYES, Label, select_labels

BLUE = "#2040c0"


@pytest.fixture(scope="module")
def head(stylist, face_path):
    return stylist.prepare(face_path)


@pytest.fixture(scope="module")
def long_hair(head):
    """Vertical strands from the crown to the shoulders, around the example's face."""
    positions = head.view.get_positions(256)
    is_face = np.hypot((positions.real - 0.5) / 0.22, (positions.imag - 0.65) / 0.45) < 1
    hair = (abs(positions.real - 0.5) < 0.4) & (positions.imag > 0.05) & ~is_face
    strands = np.random.default_rng(0).uniform(0.1, 0.3, (1, hair.shape[1], 1)).astype(np.float32)
    return HairLayout(np.ones_like(head.image) * strands, hair, head.view, head.face.landmarks, 0)


def compute_blueness(result, mask):
    pixels = resize_image(np.array(result.image), mask.shape)[mask]
    return (pixels[:, 2] - pixels[:, 0] > 40).mean()


@pytest.mark.parametrize("rgb", [(0, 0, 0), (29, 25, 23), (197, 165, 116), (255, 0, 0), (255, 255, 255)])
def test_a_colour_s_palette_has_that_mean_and_ascending_unclipped_tones(rgb):
    tones = Palette.from_colour(rgb).tones
    assert 255 * tones.mean(0) == pytest.approx(rgb, abs=1.1)
    assert (np.diff(tones, axis=0) > 0).all() and 0 < tones.min() < tones.max() < 1


@pytest.mark.parametrize("colour", ["black", "blonde", "platinum", BLUE])
def test_dye_rarely_clips_and_leaves_the_face_identical(stylist, head, colour):
    result = stylist.transfer(head, color=colour)
    pixels = np.array(result.image)
    assert np.isin(pixels[np.array(result.matte) > 127], (0, 255)).any(1).mean() < 0.01
    features = erode_mask(select_labels(head.labels, (*BROWS, *EYES)), 1)
    is_far = ~dilate_mask(head.hair_probabilities > 0.5, 25)
    is_kept = resize_image(features | is_far, pixels.shape) > 0.99
    assert (pixels == head.photo.pixels)[is_kept].all()


def test_a_palette_loses_its_glints_and_keeps_its_other_tones():
    tones = Palette.from_colour((60, 45, 35)).scale_contrast(0.5).tones
    limited = Palette(np.vstack([tones[:-1], [0.95] * 3])).limit_highlights().tones
    assert limited[:-1] == pytest.approx(tones[:-1]) and tones[-2].mean() < limited[-1].mean() < 0.5


def test_a_flat_palette_takes_shadows_from_the_source():
    flat, source = Palette.from_colour((200, 190, 170)).scale_contrast(0.3), Palette.from_colour((70, 50, 40))
    tones = flat.deepen_shadows(source).tones
    assert tones[0].mean() < 0.8 * flat.tones[0].mean() and tones[-1].mean() >= flat.tones[-1].mean()


def test_a_layer_is_dyed_beyond_its_solid_part(stylist, head):
    colouring = Colouring(head.face.landmarks, Palette.from_colour((197, 165, 116)))
    hair = head.hair_probabilities > 0.5
    layer = fill_push_pull(head.image, erode_mask(hair, 3))
    dyed, _ = dye_image(stylist.models.compositor.dye, layer, hair, head.view, colouring, is_layer=True)
    outside = dilate_mask(hair, 20) & ~dilate_mask(hair, 10)
    assert dyed[outside].mean() > 1.5 * layer[outside].mean()


def test_dye_leaves_the_matte_of_new_hair_unchanged(stylist, head, hair_path):
    warp = stylist.using(backend="warp")
    assert warp.transfer(head, hair_path, color="platinum").matte == warp.transfer(head, hair_path).matte


def test_a_hat_keeps_its_colour(stylist, head):
    is_hat = (head.labels == Label.HAIR) & (head.rows < 40)
    result = stylist.transfer(replace(head, labels=np.where(is_hat, Label.HAT, head.labels)), color=BLUE)
    assert compute_blueness(result, erode_mask(is_hat, 1)) == 0
    assert compute_blueness(result, erode_mask((head.labels == Label.HAIR) & ~is_hat, 3)) > 0.9


def test_the_result_is_the_same_at_any_scale(stylist, head):
    colouring = Colouring(head.face.landmarks, Palette.from_colour((197, 165, 116)))
    small, large = (
        dye_image(stylist.models.compositor.dye, image, head.hair_probabilities, head.view, colouring)[0]
        for image in (head.view.sample_image(head.photo, scale) for scale in (512, 1024))
    )
    assert (
        np.abs(resize_image(large, small.shape) - small)[
            resize_image(head.hair_probabilities, small.shape) > 0.5
        ].mean()
        < 0.03
    )


def test_an_image_without_hair_is_unchanged(stylist, head):
    colouring = Colouring(head.face.landmarks, Palette.from_colour((197, 165, 116)))
    image, matte = dye_image(
        stylist.models.compositor.dye, head.image, 0 * head.hair_probabilities, head.view, colouring
    )
    assert (image == head.image).all() and not matte.any()


def test_roots_are_at_the_top_and_ends_at_the_bottom(long_hair):
    rows = long_hair.view.get_positions(256).imag
    top, bottom = long_hair.hair & (rows < 0.2), long_hair.hair & (rows > 0.85)
    roots, ends = map(long_hair.compute_weight, ("roots", "ends"))
    assert roots[top].mean() > 0.2 and roots[bottom].max() == 0
    assert ends[bottom].mean() > 0.9 and ends[top].mean() < 0.05


def test_highlights_follow_the_strands_and_the_seed(long_hair):
    weight, inside = long_hair.compute_weight("highlights"), erode_mask(long_hair.hair, 4)
    along, across = (np.abs(gradient[inside]).mean() for gradient in np.gradient(weight))
    assert across > 3 * along and 0.15 < weight[inside].mean() < 0.35
    assert (replace(long_hair).compute_weight("highlights") == weight).all()
    assert np.abs(replace(long_hair, seed=1).compute_weight("highlights") - weight)[inside].mean() > 0.1


@pytest.mark.parametrize("accent", ACCENTS)
def test_an_accent_colours_part_of_the_hair(stylist, head, accent):
    result = stylist.transfer(head, **{accent: BLUE})
    assert 0.1 < compute_blueness(result, head.labels == Label.HAIR) < 0.7


def test_own_roots_keep_the_photo_s_colour_in_dyed_hair(stylist, head):
    hair = head.labels == Label.HAIR
    whole, grown_out = (stylist.transfer(head, color=BLUE, roots=roots) for roots in (None, "own"))
    assert 0.3 < compute_blueness(grown_out, hair) < compute_blueness(whole, hair) - 0.1


def test_an_accent_applies_to_a_new_hairstyle(stylist, head, hair_path):
    result = stylist.using(backend="warp").transfer(head, hair_path, ends=BLUE)
    assert 0.1 < compute_blueness(result, np.array(result.matte) > 127) < 0.7

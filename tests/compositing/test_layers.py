import cv2
import numpy as np
import pytest

from hairstyle.compositing.light import Lighting, add_grain, relight_hair
from hairstyle.compositing.texture import continue_texture
from hairstyle.compositing.unshade import compute_shadow_lift
from hairstyle.compositing.wisps import clear_wisps
from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.io import Photo
from hairstyle.imaging.masks import blur_gaussian, compute_smoothstep, lerp_images
from hairstyle.imaging.transform import SimilarityTransform
from hairstyle.parsing.faces import Face
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import Label


def create_flat_image(colour, side=256):
    return np.full((side, side, 3), colour, np.float32)


def build_head(image, labels):
    face = Face(Photo("drawn", to_uint8(image)), SimilarityTransform(0, len(image)), np.zeros(68, complex))
    return Head(face, labels.astype(np.uint8), blur_gaussian(labels == Label.HAIR, 1))


def test_a_filled_hole_has_the_surroundings_colour_and_texture_and_none_of_its_own():
    rng = np.random.default_rng(0)
    image = create_flat_image((0.2, 0.5, 0.7)) + 0.02 * rng.standard_normal((256, 256, 1), np.float32)
    hole = np.zeros((64, 64), bool)
    hole[20:44, 20:44], image[80:176, 80:176] = True, (1, 0, 0)
    filled = continue_texture(image, ~hole, hole, 64, rng)[84:172, 84:172]
    assert (
        np.allclose(filled.mean((0, 1)), (0.2, 0.5, 0.7), atol=0.02) and 0.012 < filled[..., 0].std() < 0.024
    )


def test_only_strands_near_the_old_hair_are_cleared():
    photo, removed = create_flat_image(0.8, 512), np.zeros((256, 256), bool)
    removed[:, :50], photo[:, :80] = True, 0.2
    for x in (90, 400):
        cv2.line(photo, (x, 100), (x + 40, 200), (0.2, 0.2, 0.2))
    cleared = lerp_images(
        photo, *clear_wisps(photo, ~removed, removed & False, removed, removed, removed & False, 256)
    )
    assert cleared[150, 110, 0] > 0.75 and cleared[150, 420, 0] < 0.25


def test_a_strand_on_the_skin_is_cleared_and_a_mole_is_not():
    photo, removed = create_flat_image(0.8, 512), np.zeros((256, 256), bool)
    removed[:, :50], photo[:, :80] = True, 0.2
    cv2.line(photo, (90, 100), (135, 100), (0.2, 0.2, 0.2))
    cv2.circle(photo, (125, 300), 2, (0.2, 0.2, 0.2), -1)
    cleared = lerp_images(
        photo, *clear_wisps(photo, removed & False, ~removed, removed, removed, removed & False, 256)
    )
    assert cleared[100, 125, 0] > 0.75 and cleared[300, 125, 0] < 0.25


def test_coloured_light_tints_the_hair_and_skin_tone_does_not():
    def estimate_lighting(skin):
        image, labels = create_flat_image(0.9), np.zeros((256, 256))
        image[100:] = np.linspace(0, 0.9, 156)[:, None, None]
        image[:100], labels[:100] = np.array(skin) / 255, Label.SKIN
        return Lighting.from_head(build_head(image, labels))

    pale, hair = estimate_lighting((228, 190, 168)), create_flat_image(0.5, 4)
    assert np.allclose(relight_hair(hair, pale, estimate_lighting((110, 72, 55))), hair, atol=0.02)
    red, green, _ = relight_hair(hair, pale, estimate_lighting((220, 70, 70)))[0, 0]
    assert red > 1.2 * green


def test_the_old_hair_s_colour_does_not_change_the_estimated_light():
    image, labels = create_flat_image(0.9), np.zeros((256, 256))
    image[-20:], labels[:100] = (0.2, 0.3, 0.1), Label.HAIR
    lights = []
    for colour in (0, 0.6):
        image[:100] = colour
        lights.append(Lighting.from_head(build_head(image, labels)))
    assert lights[0].black == lights[1].black == pytest.approx(0.2, abs=0.01)


def test_a_lifted_shadow_leaves_no_line():
    columns = np.broadcast_to(np.arange(256), (256, 256))
    photo = create_flat_image(0.7) * (0.5 + 0.5 * compute_smoothstep(columns, 0, 14))[..., None]
    lifted = photo + compute_shadow_lift(
        photo, create_flat_image(0.7), compute_smoothstep(columns, 22, 5), columns >= 0
    )
    assert np.abs(lifted - 0.7)[:, 2:].max() < 0.04 and np.array_equal(lifted[:, 30:], photo[:, 30:])


def test_drawn_skin_gets_the_photos_grain_and_not_its_moles():
    rng = np.random.default_rng(0)
    photo = create_flat_image(0.6, 512) + 0.02 * rng.standard_normal((512, 512, 3), np.float32)
    photo[100:104, 100:104] = 0
    grained = add_grain(create_flat_image(0.5, 512), photo, np.indices((256, 256))[0] < 64, rng)
    assert 0.012 < grained.std() < 0.02 and grained.min() > 0.4


def test_a_vignette_is_continued_into_a_wide_hole():
    y, x = np.mgrid[-1:1:128j, -1:1:128j].astype(np.float32)
    image, hole = np.dstack([0.8 - 0.2 * (x * x + y * y)] * 3), np.hypot(x, y) < 0.7
    filled = continue_texture(image * ~hole[..., None], ~hole, hole, 128, np.random.default_rng(0))
    assert filled[64, 64] == pytest.approx(0.8, abs=0.025)

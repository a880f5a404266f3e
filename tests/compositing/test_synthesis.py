"""Hair that no photo has."""

from dataclasses import replace

import numpy as np
import pytest

from hairstyle.compositing.sketch import render_sketch
from hairstyle.compositing.strand_noise import draw_strand_relief
from hairstyle.compositing.synthesis import synthesise_hair
from hairstyle.fitting.controls import Controls
from hairstyle.fitting.flow import compute_target_field
from hairstyle.fitting.target import fit_target
from hairstyle.imaging.masks import resize_image
from hairstyle.imaging.orientation import measure_orientation
from hairstyle.parsing.labels import Label

FOREHEAD = np.s_[62:88, 100:156]  # At 256 px.


@pytest.fixture(scope="module")
def fringe_mask(embeddings):
    mask = embeddings[0].head.labels == Label.HAIR
    mask[35:98, 75:180] = True
    return mask


@pytest.mark.parametrize("backend", ["latent", "michigan", "warp"])
def test_a_painted_fringe_has_vertical_strands_in_the_hair_s_colour(
    stylist, embeddings, fringe_mask, backend
):
    result = stylist.using(backend=backend).transfer(embeddings[0], mask=fringe_mask.astype(np.uint8))
    image, head = resize_image(np.array(result.image), fringe_mask.shape) / 255, embeddings[0].head
    assert measure_orientation(image, fringe_mask)[FOREHEAD][..., 1].mean() < -0.5
    if backend != "michigan":  # Its generator chooses the colour.
        expected = head.image[head.labels == Label.HAIR].mean(0)
        assert image[FOREHEAD].mean((0, 1)) == pytest.approx(expected, abs=0.1)


def test_the_render_gives_its_luminance_and_not_its_hue(stylist, embeddings, fringe_mask):
    mask = fringe_mask.copy()
    mask[90:250, 5:55] = True
    style = stylist.plan_transfer(embeddings[0], Controls(mask=mask.astype(np.uint8))).style
    target = fit_target(style, stylist.models.fit, stylist.models.amodal)
    is_light = np.arange(256)[:, None, None] // 16 % 2 == 0
    rendering = replace(
        render_sketch(target),
        image=np.where(is_light, np.float32([0.3, 1, 0.3]), np.full((256, 256, 3), [0.3, 0, 0.3], "f")),
        probabilities=np.eye(len(Label), dtype=np.float32)[target.labels],
    )
    arguments = compute_target_field(target), target.face.view, target.outline.image, np.random.default_rng(0)
    colour, opacity = synthesise_hair(target, rendering, stylist.models.compositor.matting, *arguments)
    light, dark = (colour[top + 4 : top + 12, 20:40].mean((0, 1)) for top in (224, 208))
    assert light.mean() > 1.5 * dark.mean() and opacity[208:240, 20:40].min() > 0.95
    assert light[0] > light[1] and dark[1] > dark[2] - 0.02


def test_strand_relief_follows_the_field():
    field, region = np.full((64, 64, 2), [0, -1], np.float32), np.ones((64, 64), bool)
    relief = draw_strand_relief(field, region, (256, 256), np.random.default_rng(0))
    along, across = (np.abs(gradient).mean() for gradient in np.gradient(relief))
    assert across > 3 * along and abs(relief.mean()) < 0.05 < relief.std()

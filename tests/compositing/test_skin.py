from dataclasses import replace

import numpy as np
import pytest

from hairstyle.compositing.light import Lighting, relight_hair
from hairstyle.compositing.shading import compute_body_shading
from hairstyle.compositing.side_light import estimate_light_slopes
from hairstyle.compositing.skin import paint_skin
from hairstyle.fitting.controls import Controls
from hairstyle.fitting.target import fit_target
from hairstyle.parsing.labels import Label

SKIN_COLOUR = np.array([0.8, 0.6, 0.5], np.float32)


def test_painted_skin_has_the_photo_s_hue_and_the_render_s_shading():
    photo, visible = np.tile(SKIN_COLOUR, (128, 128, 1)), np.zeros((128, 128), bool)
    visible[96:] = True
    render = np.tile(np.float32([0.4, 0.5, 0.2]), (128, 128, 1))
    render[96:] = 0.6, 0.4, 0.3
    render[10:20] *= 0.5
    usable = np.ones(visible.shape, np.float32)
    skin = paint_skin(render, usable, 0 * usable, photo, visible, visible)
    assert skin[120, 64] == pytest.approx(SKIN_COLOUR, abs=0.02)
    assert skin[50, 64] / skin[50, 64, 0] == pytest.approx(SKIN_COLOUR / SKIN_COLOUR[0], abs=0.03)
    assert skin[15, 64] / skin[50, 64] == pytest.approx(0.5, abs=0.06)


def test_a_body_is_darker_at_its_side_and_under_the_chin():
    labels = np.zeros((256, 256), np.uint8)
    labels[80:, 40:216], labels[20:80, 100:156] = Label.CLOTH, Label.SKIN
    shading = compute_body_shading(labels)
    assert shading[200, 128] == pytest.approx(0, abs=0.01)
    assert max(shading[200, 42], shading[86, 128]) < -0.15


@pytest.mark.parametrize("slope", [-1.0, 0.0, 1.0])
def test_the_light_s_slope_is_recovered_whatever_the_skin_tone(stylist, embeddings, slope):
    reference = embeddings[1].head
    gain = 0.6 * np.exp(slope * np.linspace(-0.5, 0.5, reference.photo.size[0]))[:, None]
    photo = replace(reference.photo, pixels=(reference.photo.pixels * gain).astype(np.uint8))
    face = replace(reference, face=replace(reference.face, photo=photo))
    style = stylist.plan_transfer(face, Controls(reference)).style
    slopes = estimate_light_slopes(fit_target(style, stylist.models.fit, stylist.models.amodal))
    assert slopes == pytest.approx(0.6 * slope, abs=0.15)


def test_dark_hair_is_not_crushed_for_a_photo_with_deeper_blacks():
    source, target = (Lighting(black, 1, np.zeros(3), None) for black in (0.15, 0))
    assert relight_hair(np.full((1, 1, 3), 0.1, np.float32), source, target) == pytest.approx(0.1, abs=0.02)

from dataclasses import replace

import cv2
import numpy as np
import pytest

from hairstyle.compositing.flyaways import add_flyaways
from hairstyle.compositing.tips import compute_taper
from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.io import Photo
from hairstyle.imaging.masks import blur_gaussian, compute_smoothstep, lerp_images, resize_image
from hairstyle.imaging.transform import SimilarityTransform
from hairstyle.parsing.faces import Face
from hairstyle.parsing.head import PADDING, Head
from hairstyle.parsing.labels import Label

SIDE, EDGE = 1024, 500
HAIR_COLOUR = np.array([0.35, 0.2, 0.1], np.float32)


@pytest.fixture(scope="module")
def expected_opacity():
    """Solid hair left of EDGE, and single strands that leave it."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    canvas[:, :EDGE] = 255
    for top in range(0, SIDE, 50):
        cv2.line(canvas, (EDGE - 5, top), (EDGE + 40, top + 90), 255, 2, cv2.LINE_AA)
    return blur_gaussian(canvas / 255, 0.7)


@pytest.fixture(scope="module")
def head(expected_opacity):
    """That hair over green. Its parse has no strands, and is 12 px too wide."""
    streaks = resize_image(np.random.default_rng(0).uniform(0.75, 1.25, (8, SIDE // 3)), (SIDE, SIDE))
    background = np.full((SIDE, SIDE, 3), (0.5, 0.8, 0.5), np.float32)
    image = lerp_images(background, streaks[..., None] * HAIR_COLOUR, expected_opacity)
    face = Face(Photo("drawn", to_uint8(image)), SimilarityTransform(0, SIDE), np.zeros(68, complex))
    hair = np.indices((256, 256))[1] < EDGE // 4 + 3
    return Head(face, np.where(hair, Label.HAIR, Label.BACKGROUND).astype(np.uint8), blur_gaussian(hair, 1))


@pytest.fixture(scope="module")
def estimate_matte(stylist):
    return lambda head, scale=SIDE: stylist.models.compositor.matting.estimate_matte(head, scale, head.view)[
        1:
    ]


@pytest.mark.parametrize("scale", [256, 768, SIDE])
def test_the_matte_is_more_accurate_than_the_parse(estimate_matte, head, expected_opacity, scale):
    _, opacity = estimate_matte(head, scale)
    expected, parsed = (resize_image(x, opacity.shape) for x in (expected_opacity, head.hair_probabilities))
    assert np.abs(opacity - expected).sum() < 0.4 * np.abs(parsed - expected).sum()


def test_strands_outside_the_parse_are_found_without_the_background(estimate_matte, head, expected_opacity):
    colour, opacity, expected = (
        x[:, EDGE + 16 : EDGE + 36] for x in (*estimate_matte(head), expected_opacity)
    )
    assert opacity[expected > 0.8].mean() > 0.2 and opacity[expected < 0.01].mean() < 0.01
    assert np.abs(np.average(colour, (0, 1), opacity) - HAIR_COLOUR).max() < 0.1


def test_solid_hair_keeps_its_pixels_and_the_far_background_is_clear(estimate_matte, head):
    colour, opacity = estimate_matte(head)
    assert np.allclose(colour[:, :380], head.view.sample_image(head.photo, SIDE)[:, :380], atol=1e-6)
    assert np.allclose(opacity[:, :380], 1) and not opacity[:, 600:].any()


def test_hair_is_opaque_up_to_the_padding(estimate_matte, head):
    is_padding = np.indices((256, 256))[0] >= 200
    labels = np.where(is_padding, np.uint8(PADDING), head.labels)
    cut = replace(head, labels=labels, hair_probabilities=head.hair_probabilities * ~is_padding)
    assert estimate_matte(cut, 256)[1][190:200, :100].min() > 0.99


def test_a_head_without_hair_has_an_empty_matte(estimate_matte, head):
    assert not estimate_matte(replace(head, hair_probabilities=0 * head.hair_probabilities), 256)[1].any()


def test_flyaways_are_drawn_only_on_a_blurred_edge_inside_the_region():
    field, region = np.full((256, 256, 2), (0, -1), np.float32), np.indices((256, 256), np.float32)[0] < 128

    def compute_change(ramp_width):
        opacity = compute_smoothstep(np.indices((512, 512))[1], 256 + ramp_width, 256)
        return abs(
            add_flyaways(opacity, field, region.astype(np.float32), np.random.default_rng(0)) - opacity
        )

    blurred = compute_change(24)
    assert blurred[:256, 256:280].mean() > 0.05 and not blurred[260:].any() and not blurred[:, :250].any()
    assert compute_change(2).max() < 0.01


@pytest.mark.parametrize("hangs", [0, 1])
def test_truncated_hair_ends_before_the_border(hangs):
    rows, columns = np.indices((256, 256), np.float32)
    distance, hair = (200 - rows).clip(0) / 256, (abs(columns - 128) < 80) & (rows < 200)
    field = np.full((256, 256, 2), (0, -1), np.float32)  # Vertical strands.
    opacity = compute_taper(distance, hair, field, hangs + 0 * rows, 512, np.random.default_rng(0))
    assert np.allclose(opacity[:300, 120:392], 1) and not opacity[402:].any()
    lengths = opacity[:, 180:332].sum(0)
    assert (lengths.std() > 2) == bool(hangs)

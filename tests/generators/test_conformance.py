import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from hairstyle import load_generator
from hairstyle.generators.stylegan2_weights import to_checkpoint


def assert_conforms(actual, expected):
    assert_close(actual, expected, atol=2e-4, rtol=0)


def test_mobile_matches_the_authors_output(conformance):
    expected, generator = conformance("mobilestylegan", has_weights=False)[1], load_generator("mobile")
    assert_conforms(generator.map(expected["z"]), expected["w"])
    image = generator.synthesize(expected["w"])
    assert_conforms(F.avg_pool2d(image, 16), expected["image_pooled"])
    assert_conforms(image[..., 128:192, 448:512], expected["image_crop"])


@pytest.fixture(scope="module")
def config_f(conformance, save_legacy, tmp_path_factory):
    state, expected = conformance("stylegan2_config_f")
    save_legacy({"g_ema": state}, path := tmp_path_factory.mktemp("config-f") / "ffhq.pt")
    return load_generator(path), state, expected


def test_stylegan2_with_its_gradient(config_f):
    generator, _, expected = config_f
    assert (generator.rows, generator.resolution) == (18, 1024)
    assert_conforms(generator.map(expected["z"]), expected["w"])
    w_plus = expected["w_plus"][None].clone().requires_grad_()
    features = generator.features(w_plus, 32)
    assert_conforms(features[0, :16], expected["features_32"])
    image = generator.render(w_plus, features)[0]
    assert_conforms(
        F.adaptive_avg_pool2d(image, expected["image_pooled"].shape[-1]), expected["image_pooled"]
    )
    assert_conforms(image[:, :128, 896:], expected["image_crop"])
    image.square().mean().backward()
    expected_gradient = expected["grad_w_plus"]
    assert ((w_plus.grad[0] - expected_gradient).norm(dim=1) < 0.01 * expected_gradient.norm(dim=1)).all()


def test_stylegan2_in_bfloat16_is_within_40_db(config_f):
    generator, _, expected = config_f
    float32_image = generator.synthesize(expected["w_plus"][None])
    with torch.autocast("cpu", torch.bfloat16):
        bfloat16_image = generator.synthesize(expected["w_plus"][None])
    assert 10 * torch.log10(4 / F.mse_loss(bfloat16_image, float32_image)) > 40


def test_stylegan2_is_written_in_the_official_layout(config_f):
    generator, state, _ = config_f
    assert_close(to_checkpoint(generator), state)

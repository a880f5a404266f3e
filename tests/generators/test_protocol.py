import pytest
import torch
from torch.testing import assert_close

from hairstyle import load_generator
from hairstyle.generators.probes import Whitening
from hairstyle.generators.stylegan2 import StyleGAN2


@pytest.fixture(scope="module", params=["mobile", "stylegan2"])
def generator(request):
    torch.manual_seed(0)
    return (
        load_generator()
        if request.param == "mobile"
        else StyleGAN2([8, 8, 6, 6, 4, 4]).eval().requires_grad_(False)
    )


@pytest.fixture
def w_plus(generator):
    torch.manual_seed(1)
    return generator.map(torch.randn(generator.rows, 512))[None]


def test_rendering_from_features_needs_only_the_later_rows(generator, w_plus):
    features = generator.features(w_plus, 32)
    assert features.shape == (1, generator.channels(32), 32, 32)
    image = generator.synthesize(w_plus)
    assert image.shape == (1, 3, generator.resolution, generator.resolution)
    w_plus[:, : generator.rows_before(32)] = 0
    assert_close(generator.render(w_plus, generator.features(w_plus, 64, features)), image, atol=1e-4, rtol=0)


def test_every_row_has_an_effect(generator, w_plus):
    generator.synthesize(w_plus.requires_grad_()).square().mean().backward()
    assert (w_plus.grad[0].norm(dim=1) > 0).all()


def test_codes_of_another_shape_are_rejected(generator, w_plus):
    with pytest.raises(ValueError, match="expected codes"):
        generator.synthesize(w_plus[:, 1:])


def test_whitening_gives_unit_variance_and_inverts(generator):
    w, whitening = generator.map(torch.randn(4000, 512)), Whitening()
    whitening.fit(w)
    p = whitening.to_p(w)
    assert_close(p[:, :100].std(0), torch.ones(100), atol=0.01, rtol=0)
    assert_close(whitening.to_w(p), w, atol=1e-3, rtol=0)

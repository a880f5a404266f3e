from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from torch.nn import functional as F

from hairstyle.core.cache import Cache
from hairstyle.core.presets import PRESETS, Steps
from hairstyle.generators.protocol import F_SIZE
from hairstyle.imaging.conversion import to_tensor
from hairstyle.inversion.embedding import embed_heads
from hairstyle.inversion.encoding import encode_crops, render_crops


@pytest.fixture(scope="module")
def networks(optimiser):
    return optimiser.encoder, optimiser.generator, optimiser.probes


@pytest.fixture(scope="module")
def crops(optimiser, embeddings):
    return 2 * torch.cat([to_tensor(x.head.crop, optimiser.device) for x in embeddings]) - 1


def compute_psnr(actual, expected):
    return float(10 * torch.log10(4 / F.mse_loss(actual, expected)))


def test_each_pass_improves_the_reconstruction(optimiser, networks, crops):
    codes = [encode_crops(*networks, crops[:1], pass_count) for pass_count in range(3)]
    scores = [compute_psnr(render_crops(optimiser.generator, *x), crops[:1]) for x in codes]
    assert scores[0] > 15 and scores[-1] > 24
    assert all(later > earlier + 0.5 for earlier, later in pairwise(scores))


def test_w_plus_alone_is_nearer_to_its_own_crop_than_to_another(optimiser, networks, crops):
    images = render_crops(optimiser.generator, *encode_crops(*networks, crops, 0))
    for image, own_crop, other_crop in zip(images, crops, crops.flip(0), strict=True):
        assert compute_psnr(image, own_crop) > compute_psnr(image, other_crop) + 2


def test_f_stays_near_the_generators_own_features(optimiser, networks, crops):
    w_plus, features = encode_crops(*networks, crops[:1], 2)
    own_features = optimiser.generator.features(w_plus, F_SIZE)
    assert (features - own_features).norm() < 0.7 * own_features.norm()


def test_an_embedding_reports_each_of_the_encoders_steps(optimiser, embeddings):
    calls, steps = [], Steps(9, 9, 9, 0, with_encoder=Steps(2, 0, 0, 0, passes=1))
    monitored = replace(optimiser, on_step=lambda *arguments: calls.append(arguments))
    embed_heads([embeddings[0].head], monitored, steps, Cache(False))
    assert len(calls) == steps.with_encoder.total == 3


def test_the_encoder_improves_on_the_steps_that_it_replaces(optimiser, embeddings, crops):
    def measure_psnr(optimiser):
        (x,) = embed_heads([embeddings[0].head], optimiser, PRESETS["standard"].embed, Cache(False))
        codes = (code[None].to(optimiser.device) for code in (x.w_plus, x.features))
        return compute_psnr(render_crops(optimiser.generator, *codes), crops[:1])

    assert measure_psnr(optimiser) > max(26, measure_psnr(replace(optimiser, encoder=None)) + 2)


def test_without_an_encoder_the_optimiser_starts_from_the_mean_face(optimiser, embeddings):
    heads, steps = [embeddings[0].head], replace(PRESETS["fast"].embed, coarse=0, fine=0)
    (embedding,) = embed_heads(heads, replace(optimiser, encoder=None), steps, Cache(False))
    whitening = optimiser.probes.whitening
    mean_w = whitening.to_w(torch.zeros_like(whitening.mean)).cpu()
    assert torch.allclose(embedding.w_plus.cpu(), mean_w, atol=1e-5)

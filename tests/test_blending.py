"""Aligning, interpolating and blending codes through the public API."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import hairstyle.models
from hairstyle import Codes, Embedding, SettingError, Stylist
from hairstyle.core.presets import PRESETS, Preset, Steps
from hairstyle.generators.probe_fitting import fit_probes
from hairstyle.generators.stylegan2 import StyleGAN2
from hairstyle.generators.stylegan2_weights import to_checkpoint
from hairstyle.imaging.masks import erode_mask
from hairstyle.parsing.labels import Label


@pytest.fixture(scope="module")
def aligned(stylist, embeddings):
    return stylist.align(embeddings[0].head, embeddings[1])


@pytest.fixture(scope="module")
def warp_stylist(stylist):
    return stylist.using(backend="warp")


@pytest.fixture(scope="module")
def uncomposited(stylist, embeddings):
    return stylist.blend(*embeddings, composite=False)


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


def get_hair_mask(result):
    return np.array(result.labels) == Label.HAIR


def test_aligned_codes_render_the_same_face_with_the_new_hair(stylist, embeddings, aligned, uncomposited):
    face, render = embeddings[0].head, stylist.prepare(aligned)
    expected_hair = get_hair_mask(uncomposited)[2::4, 2::4]
    assert compute_iou(render.labels == Label.HAIR, expected_hair) > 0.75
    features = erode_mask(np.isin(face.labels, (Label.NOSE, Label.MOUTH, Label.SKIN)) & ~expected_hair, 4)
    unembedded = uncomposited.codes  # At `fast`, these start from the mean face.
    errors = [np.abs(x.crop - face.crop)[features].mean() for x in (render, stylist.prepare(unembedded))]
    assert errors[0] < 0.9 * errors[1]


def test_codes_and_their_file_are_a_reference(warp_stylist, embeddings, aligned, uncomposited, tmp_path):
    aligned.save(path := tmp_path / "aligned.safetensors")
    assert warp_stylist.prepare(path).key == warp_stylist.prepare(aligned).key
    result = warp_stylist.blend(embeddings[0], hair=aligned)
    assert compute_iou(get_hair_mask(result), get_hair_mask(uncomposited)) > 0.7 and result.codes is None


def test_replacing_an_embeddings_codes_changes_the_result(warp_stylist, embeddings, uncomposited):
    face, style = embeddings
    result = warp_stylist.blend(face, replace(style, codes=face.codes))
    assert compute_iou(get_hair_mask(result)[2::4, 2::4], face.head.labels == Label.HAIR) > 0.7
    assert compute_iou(get_hair_mask(result), get_hair_mask(uncomposited)) < 0.7


def test_an_edit_in_place_is_detected_and_saved(embeddings, tmp_path):
    embeddings[0].save(path := tmp_path / "face.safetensors")
    embedding = Embedding.load(path)
    assert not embedding.is_edited
    embedding.w_plus[8:] += 0.1
    embedding.save(path)
    assert Embedding.load(path).is_edited


def test_a_results_codes_render_the_backends_image(stylist, uncomposited):
    assert np.abs(np.array(stylist.render(uncomposited.codes), int) - uncomposited.image).max() <= 1


def test_halfway_has_one_outline_where_linear_features_superimpose_two(stylist):
    def measure_ambiguous_area(codes):
        probabilities = stylist.prepare(codes).hair_probabilities
        return ((probabilities > 0.1) & (probabilities < 0.9)).mean()

    mixed = stylist.embed("pixie").codes.lerp(stylist.embed("long-chestnut").codes, 0.5)
    assert measure_ambiguous_area(mixed) < 0.95 * measure_ambiguous_area(Codes(mixed.w_plus, mixed.features))


def test_codes_take_no_index(stylist, embeddings):
    with pytest.raises(SettingError, match=r"^hair: .* takes no index"):
        stylist.blend(embeddings[0], embeddings[1].codes, hair_index=0)


def test_stylegan2_aligns_interpolates_and_exchanges_codes(stylist, embeddings, tmp_path, monkeypatch):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        torch.save(to_checkpoint(StyleGAN2([8, 8, 6, 6, 4, 4], mapping_layers=1)), tmp_path / "small.pt")
    monkeypatch.setattr(hairstyle.models, "fit_probes", partial(fit_probes, faces=1, steps=2))
    monkeypatch.setitem(PRESETS, "fast", Preset(Steps(1, 1, 1, 0), Steps(1, 1, 1, 0)))
    small = Stylist("fast", generator=tmp_path / "small.pt")
    face, style = (small.embed(x.head) for x in embeddings)
    mixed = face.codes.lerp(small.align(face, style), 0.5)
    assert (mixed.w_plus.shape, mixed.features.shape) == ((12, 512), (9, 32, 32))
    small.resolve(mixed).save(path := tmp_path / "mixed.npz")
    assert np.array_equal(small.prepare(path).photo.pixels, small.render(mixed))
    with pytest.raises(hairstyle.EmbeddingError, match=r"mixed\.npz: W\+ has 12 rows"):
        stylist.blend(embeddings[0], path)


def test_codes_aligned_to_a_shape_keep_the_face_s_hair_colour(stylist, embeddings):
    render = stylist.prepare(stylist.render(stylist.align(embeddings[0], shape=embeddings[1])))
    actual, own, other = (
        head.image[head.hair_probabilities > 0.9].mean(0) for head in (render, *(x.head for x in embeddings))
    )
    assert np.linalg.norm(actual - own) < 0.4 * np.linalg.norm(actual - other)

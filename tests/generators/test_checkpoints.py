from argparse import Namespace
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from hairstyle import EmbeddingError, Stylist, WeightsError, load_generator, models
from hairstyle.generators.stylegan2 import StyleGAN2
from hairstyle.generators.stylegan2_weights import to_checkpoint


@pytest.fixture(scope="module")
def generator():
    torch.manual_seed(0)
    generator = StyleGAN2([12, 10, 8, 8, 6, 4], mapping_layers=2).eval().requires_grad_(False)
    for name, parameter in generator.named_parameters():
        if name.endswith(("noise_gain", "bias")):
            parameter += 0.1 * torch.randn_like(parameter)
    return generator


def render_image(generator):
    return generator.synthesize(generator.map(torch.ones(1, 512)))


@pytest.mark.parametrize(
    "name, save",
    [
        (
            "converted.pt",
            lambda state, path: torch.save({"g_ema": state, "latent_avg": torch.zeros(512)}, path),
        ),
        (
            "trained.pt",
            lambda state, path: torch.save({"g_ema": state, "g": {}, "args": Namespace(size=128)}, path),
        ),
        ("bare.pth", torch.save),
        (
            "e4e.pt",
            lambda state, path: torch.save(
                {"state_dict": {f"decoder.{k}": x for k, x in state.items()}, "opts": {}}, path
            ),
        ),
        ("weights.safetensors", save_file),
    ],
)
def test_each_kind_of_checkpoint_gives_the_same_generator(generator, tmp_path, name, save):
    save(to_checkpoint(generator), tmp_path / name)
    loaded = load_generator(tmp_path / name)
    assert (loaded.resolution, loaded.rows) == (128, 12)
    assert_close(render_image(loaded), render_image(generator))


def test_missing_noise_is_generated_deterministically(generator, tmp_path):
    state = {key: x for key, x in to_checkpoint(generator).items() if not key.startswith("noises.")}
    torch.save({"g_ema": state}, tmp_path / "old.pt")
    assert torch.equal(*(render_image(load_generator(tmp_path / "old.pt")) for _ in range(2)))


@pytest.mark.parametrize(
    "name, message", [("network.pkl", "convert it"), ("network.pt", "more than weights")]
)
def test_code_in_a_checkpoint_never_runs(tmp_path, save_legacy, malicious_object, name, message):
    save_legacy({"g_ema": malicious_object}, tmp_path / name)
    with pytest.raises(WeightsError, match=message):
        load_generator(tmp_path / name)


def test_a_training_checkpoint_in_the_legacy_format_loads(generator, tmp_path, save_legacy):
    save_legacy({"g_ema": to_checkpoint(generator), "args": Namespace(size=128)}, tmp_path / "old.pt")
    assert_close(render_image(load_generator(tmp_path / "old.pt")), render_image(generator))


@pytest.mark.parametrize("update", ["load_state_dict", "in_place_then_eval"])
def test_cached_filters_follow_new_weights(generator, update):
    other = StyleGAN2(generator.widths, mapping_layers=2).eval().requires_grad_(False)
    assert not torch.allclose(render_image(other), render_image(generator))
    if update == "load_state_dict":
        other.load_state_dict(generator.state_dict())
    else:
        for key, x in other.state_dict().items():
            x.copy_(generator.state_dict()[key])
        other.eval()
    assert_close(render_image(other), render_image(generator))


def test_wrong_and_damaged_checkpoints_name_the_cause(generator, tmp_path):
    state, path = to_checkpoint(generator), tmp_path / "bad.pt"
    for content, message in [
        ({"weight": torch.zeros(3)}, "holds no StyleGAN2"),
        ([1, 2], "holds no StyleGAN2"),
        ({key: x for key, x in state.items() if key != "convs.3.conv.weight"}, "lacks 'convs.3.conv.weight'"),
        (
            {key: x for key, x in state.items() if key != "convs.9.activate.bias"},
            "lacks 'convs.9.activate.bias'",
        ),
        (state | {"input.input": torch.zeros(3)}, "shapes"),
    ]:
        torch.save(content, path)
        with pytest.raises(WeightsError, match=message):
            load_generator(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(WeightsError, match="damaged, or not a PyTorch checkpoint"):
        load_generator(path)


def test_a_new_checkpoint_gets_probes_once_and_transfers(
    generator, tmp_path, monkeypatch, embeddings, face_path, hair_path
):
    torch.save({"g_ema": to_checkpoint(generator)}, path := tmp_path / "new.pt")
    monkeypatch.setattr(models, "fit_probes", partial(models.fit_probes, faces=4, steps=40))
    stylist = Stylist("fast", generator=path)
    result = np.array(stylist.transfer(face_path, hair_path).image)
    assert (result != embeddings[0].head.photo.pixels).any(-1).mean() > 0.1
    with pytest.raises(EmbeddingError, match="another generator"):
        stylist.blend(*embeddings)

    monkeypatch.delattr(models, "fit_probes")
    assert_close(models.Models(path).probes.state_dict(), stylist.models.probes.state_dict())

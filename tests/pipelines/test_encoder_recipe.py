import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from hairstyle.core.weights import SHIPPED_DIRECTORY
from hairstyle.generators.protocol import F_SIZE, LATENT_DIM
from hairstyle.parsing.labels import Label
from pipelines.encoder import evaluation, train
from pipelines.encoder.datasets import load_examples, sample_real_crops
from pipelines.encoder.tiles import TileGenerator, extract_tiles

SHIPPED_PATH = SHIPPED_DIRECTORY / "mobile-encoder.safetensors"


@pytest.mark.parametrize("is_resumed", [False, True])
def test_training_updates_both_networks(invoke_command, face_path, tmp_path, monkeypatch, capsys, is_resumed):
    monkeypatch.setattr(evaluation, "PASS_COUNTS", [1])
    for split in ("train", "val"):
        (directory := tmp_path / "celebamask" / split / "images").mkdir(parents=True)
        shutil.copy(face_path, directory)
    arguments = ["--real", 1, "--generated", 1, "--seconds", 1e-6, "--output", tmp_path]
    invoke_command(train.main, tmp_path, *arguments, *(["--start", SHIPPED_PATH] if is_resumed else []))
    trained, shipped = load_file(tmp_path / SHIPPED_PATH.name), load_file(SHIPPED_PATH)
    for key in ("predictor.output.weight", "refiner.output.weight"):
        initial = shipped[key] if is_resumed else 0
        assert 0 < (trained[key] - initial).abs().max() < 1e-3
    assert "validation PSNR" in capsys.readouterr().out and (tmp_path / "validation.jpg").exists()


def test_augmented_hair_masks_match_their_images(tmp_path):
    labels = np.zeros((256, 256), np.uint8)
    labels[:, :100] = Label.HAIR
    for name, image in {"labels": labels, "images": np.uint8(255) * (labels > 0)}.items():
        (tmp_path / name).mkdir()
        Image.fromarray(image).save(tmp_path / name / "face.png")
    torch.manual_seed(0)
    crops, hair, weights = sample_real_crops(load_examples([tmp_path], torch.device("cpu")), 8)
    assert ((crops[:, 0, 2::4, 2::4] > 0) == (hair > 0.5)).float().mean() > 0.99
    assert weights.min() > 0.99


def test_the_interior_of_a_corner_tile_equals_the_whole_render(optimiser):
    generator = optimiser.generator
    w_plus = generator.map(torch.ones(1, LATENT_DIM, device=optimiser.device)).expand(1, generator.rows, -1)
    features = generator.features(w_plus, F_SIZE)
    actual = TileGenerator(generator).render(w_plus, extract_tiles(features, [(0, 0)]))
    expected = generator.render(w_plus, features)
    assert torch.allclose(actual[..., :300, :300], expected[..., :300, :300], atol=1e-3)

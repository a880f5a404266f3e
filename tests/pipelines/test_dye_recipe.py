"""The dye network's recipe on the example faces."""

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from hairstyle.compositing.dye_network import compute_luma
from hairstyle.core.weights import SHIPPED_DIRECTORY
from pipelines.compositor.dataset import load_portraits
from pipelines.compositor.losses import FeatureExtractor
from pipelines.datasets import list_images
from pipelines.dye import train
from pipelines.dye.samples import Sampler
from pipelines.saving import save_float16

SHIPPED_PATH = SHIPPED_DIRECTORY / "dye.safetensors"


def test_a_pair_differs_only_in_the_hair(portrait_directory):
    torch.manual_seed(0)
    portraits = load_portraits({"aligned": list_images(portrait_directory / "images")}, torch.device("cpu"))
    batch = Sampler(portraits, 4, 256).draw_batch()
    difference = (batch.image - batch.target).abs().amax(1, keepdim=True)
    assert difference[batch.matte > 0.9].mean() > 0.05 and difference[batch.matte == 0].mean() < 0.003
    assert batch.mask[batch.matte > 0.9].mean() > 0.8
    assert (compute_luma(batch.tones).diff() >= 0).all()


@pytest.mark.parametrize("learning_rate", [0, 0.01])
def test_recipe_resumes_from_the_shipped_weights(tmp_path, portrait_directory, invoke_command, learning_rate):
    arguments = ["--aligned", portrait_directory, "--start", SHIPPED_PATH, "--output", tmp_path]
    invoke_command(
        train.main, *arguments, "--batch-size", 2, "--seconds", 1e-9, "--learning-rate", learning_rate
    )
    shipped, trained = load_file(SHIPPED_PATH), load_file(tmp_path / "dye.safetensors")
    assert_close(trained, shipped, atol=0.01, rtol=0)
    assert trained["head.weight"].equal(shipped["head.weight"]) == (learning_rate == 0)


def test_recipe_trains_with_feature_losses(tmp_path, portrait_directory, invoke_command, capsys):
    torch.manual_seed(0)
    save_float16(FeatureExtractor().state_dict(), features_path := tmp_path / "features.safetensors")
    arguments = ["--aligned", portrait_directory, "--features", features_path, "--output", tmp_path]
    invoke_command(train.main, *arguments, "--batch-size", 2, "--seconds", 0, "--feature-seconds", 1e-9)
    assert "adversarial" in capsys.readouterr().out
    weights = load_file(tmp_path / "adversarial/dye.safetensors")
    assert all(x.isfinite().all() for x in weights.values())
    assert weights["head.weight"].any()  # It is initialised to zero.

import click
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from hairstyle.core.weights import SHIPPED_DIRECTORY
from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.masks import compute_smoothstep, lerp_images
from hairstyle.parsing.labels import Label
from pipelines.matte import tiles, train
from pipelines.matte.samples import TileSampler

COLUMNS = np.indices((128, 320))[1]
OPACITY = compute_smoothstep(COLUMNS, 164, 156)


@pytest.fixture(scope="module")
def image():
    hair = np.random.default_rng(0).uniform(0.15, 0.25, (320, 1)) * np.ones((128, 1, 3))
    return lerp_images(np.full(hair.shape, 0.8, np.float32), hair.astype(np.float32), OPACITY)


@pytest.fixture(scope="module")
def cut_tiles(tmp_path_factory, invoke_command, image):
    def write_tiles(hair):
        directory = tmp_path_factory.mktemp("matte")
        for name, pixels in (("images", to_uint8(image)), ("labels", hair * np.uint8(Label.HAIR))):
            (directory / name).mkdir()
            Image.fromarray(pixels).save(directory / name / "0.png")
        path = directory / "tiles.safetensors"
        invoke_command(tiles.main, directory, "--scenes", directory / "images", "--output", path)
        return path

    return write_tiles


def test_the_plain_matte_corrects_a_displaced_mask(image):
    layer = tiles.estimate_plain_matte(image, COLUMNS < 164)
    assert np.abs(layer[..., 3] - OPACITY).max() < 0.2
    assert np.abs(layer[OPACITY > 0.2, :3] - 0.2).max() < 0.08


def test_tiles_without_hair_are_rejected(cut_tiles):
    with pytest.raises(click.ClickException, match="no tiles of kind matted, drawn, labelled"):
        TileSampler(cut_tiles(COLUMNS < 0))


def test_training_resumes_from_the_shipped_weights(cut_tiles, tmp_path, invoke_command):
    start = SHIPPED_DIRECTORY / "matte.safetensors"
    invoke_command(train.main, cut_tiles(COLUMNS < 160), "--start", start, "--steps", 2, "--output", tmp_path)
    before, after = map(load_file, (start, tmp_path / "matte.safetensors"))
    for key in ("refinement.0.weight", "to_outputs.weight"):
        assert 0 < (after[key] - before[key]).abs().max() < 0.02
    assert all(torch.equal(after[key], before[key]) for key in before if key.startswith("trunk."))

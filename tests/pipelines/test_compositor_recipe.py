"""The compositor's recipe on the example faces, with a narrow network and random loss networks."""

import click
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close
from torchvision.models.vgg import make_layers

from hairstyle.compositing import network
from pipelines.compositor import features, losses, portraits, train, trainer
from pipelines.compositor.dataset import KINDS, SIZE, load_portraits, load_scenes
from pipelines.compositor.samples import IGNORE_INDEX, Sampler
from pipelines.datasets import list_images, read_labels, read_rgb
from pipelines.parser.body.teacher import TransformerBlock
from pipelines.saving import save_float16

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def batch(portrait_directory):
    torch.manual_seed(0)
    paths = list_images(portrait_directory / "images")
    return Sampler(load_portraits(dict.fromkeys(KINDS, paths), CPU), load_scenes(paths, CPU), 6).draw_batch()


@pytest.fixture
def small_networks(monkeypatch):
    """Narrow the compositor, and give VGG16 1x1 kernels. The feature shapes stay the same."""

    def build_pointwise_vgg(config):
        return nn.Sequential(
            *(
                nn.Conv2d(x.in_channels, x.out_channels, 1, groups=8 if index else 1)
                if isinstance(x, nn.Conv2d)
                else x
                for index, x in enumerate(make_layers(config))
            )
        )

    for module in (network, trainer):
        monkeypatch.setattr(module, "WIDTHS", (8, 8, 8, 16, 64))
    monkeypatch.setattr(losses, "make_layers", build_pointwise_vgg)


def test_samples_have_the_documented_ranges(batch):
    inputs = batch.inputs
    for name, x in (inputs._asdict() | {"image": batch.image, "matte": batch.matte}).items():
        assert x.shape[2:] == (SIZE, SIZE) and 0 <= x.min() < x.max() <= 1, name
    for mask in (inputs.known, inputs.hole, inputs.support, inputs.occluded, inputs.missing_hair):
        assert mask.unique().tolist() == [0, 1]
    assert (
        {network.HAIR, network.SKIN} < set(batch.labels.unique().tolist()) <= {*network.CLASSES, IGNORE_INDEX}
    )


def test_hole_contains_the_target_hair_and_is_disjoint_from_known(batch):
    inputs = batch.inputs
    assert not (inputs.known * inputs.hole).any()
    assert (inputs.missing_hair <= inputs.hole).all()
    is_hair = batch.matte > 0.9
    in_hole, in_known = ((is_hair * mask).sum((1, 2, 3)) for mask in (inputs.hole, inputs.known))
    assert (in_hole > 5000).all() and (in_known < 0.01 * in_hole).all()


def test_layer_mask_lies_on_the_target_hair(batch):
    is_layer_hair = batch.inputs.layer_hair > 0.5
    assert batch.inputs.support[is_layer_hair].all() and batch.matte[is_layer_hair].mean() > 0.85


def test_output_depends_on_the_photo_only_where_it_is_known(batch, small_networks):
    torch.manual_seed(0)
    model = network.CompositorNetwork().requires_grad_(False)
    for head in (model.to_pixels, model.to_gains):  # Their zero initialisation would hide the U-Net.
        head.weight.normal_(0, 0.1)
    inputs = network.Inputs(*(x[:1, :, ::2, ::2] for x in batch.inputs))
    noise = torch.randn_like(inputs.hole)

    def predict_with_inverted_photo(mask):
        return model(inputs._replace(photo=torch.where(mask > 0, 1 - inputs.photo, inputs.photo)), noise)

    expected = model(inputs, noise)
    assert_close(predict_with_inverted_photo(inputs.hole), expected, atol=0, rtol=0)
    assert not torch.allclose(predict_with_inverted_photo(inputs.known).image, expected.image, atol=0.01)


def test_recipe_trains_adversarially_and_resumes(
    tmp_path, portrait_directory, small_networks, invoke_command, capsys, monkeypatch
):
    torch.manual_seed(0)
    extractor = losses.FeatureExtractor().requires_grad_(False)
    for weight in extractor.lpips:
        weight.uniform_()
    save_float16(extractor.state_dict(), features_path := tmp_path / "features.safetensors")
    monkeypatch.setattr(trainer, "AVERAGE_INTERVAL", 1)
    arguments = ["--aligned", portrait_directory, "--scenes", portrait_directory / "images"]
    arguments += ["--features", features_path, "--batch-size", 1, "--steps", 1]

    invoke_command(train.main, *arguments, "--adversarial-start", 0, "--output", tmp_path / "first")
    words = capsys.readouterr().out.split()
    assert all(0 <= float(words[words.index(name) + 1]) < 10 for name in trainer.TERMS)
    assert float(words[words.index("d_texture") + 1]) > 0
    weights = load_file(start_path := tmp_path / "first/compositor.safetensors")
    assert all(x.isfinite().all() for x in weights.values())
    assert weights["to_pixels.weight"].any()  # It is initialised to zero.
    assert len(read_rgb(tmp_path / "first/samples.jpg")) > 4 * SIZE

    resume_arguments = ["--start", start_path, "--learning-rate", 0, "--output", tmp_path / "second"]
    invoke_command(train.main, *arguments, *resume_arguments)
    for name in ("compositor.safetensors", "critics.safetensors"):
        assert_close(load_file(tmp_path / "second" / name), load_file(tmp_path / "first" / name))


def test_folding_the_layer_scales_preserves_a_dinov2_block(create_dinov2_state):
    source = create_dinov2_state(width=384, depth=1)
    state = features.convert_dinov2(source, 1)
    block, tokens = losses.DinoBlock(), torch.randn(1, 5, 384)
    block.load_state_dict({key: state[f"blocks.0.{key}"] for key in block.state_dict()})
    assert_close(block(tokens), TransformerBlock(source, "encoder.layer.0.")(tokens), atol=1e-4, rtol=1e-4)
    assert state["positions"].shape == (1, 18 * 18, 384)


def test_portraits_are_cropped_with_their_mattes(tmp_path, face_path, invoke_command):
    (source := tmp_path / "photos/a").mkdir(parents=True)
    photo, matte = Image.new("RGB", (900, 1200), "blue"), Image.new("L", (900, 1200))
    photo.paste(Image.open(face_path).resize((400, 400)), (250, 300))
    matte.paste(255, (250, 300, 650, 700))
    for name in ("included", "excluded"):
        photo.save(source / f"{name}.jpg")
    matte.save(source / "included_matte.png")
    matte.save(source / "no-face.png")
    (source / "damaged.jpg").write_bytes(b"not an image")
    (exclude_path := tmp_path / "excluded.txt").write_text("excluded\n")

    output = tmp_path / "output"
    invoke_command(portraits.main, source.parent, "-o", output, "--mattes", "--exclude", exclude_path)
    assert [path.name for path in list_images(output / "images")] == ["aincluded.jpg"]
    image, mask = (
        read_rgb(output / "images/aincluded.jpg"),
        read_labels(output / "mattes/aincluded.png") > 127,
    )
    assert image.shape == (SIZE, SIZE, 3) and 0.25 < mask.mean() < 0.8
    assert mask[SIZE // 2, SIZE // 2]
    is_blue = np.abs(image.astype(int) - (0, 0, 255)).max(2) < 60
    assert (is_blue == mask).mean() < 0.02


def test_portraits_with_the_same_output_stem_are_rejected(tmp_path, invoke_command):
    for name in ("a.jpg", "a.png"):
        (tmp_path / name).touch()
    with pytest.raises(click.ClickException, match="same output stem"):
        invoke_command(portraits.main, tmp_path, "-o", tmp_path / "output")

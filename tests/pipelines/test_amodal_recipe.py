import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file

from hairstyle.core.weights import SHIPPED_DIRECTORY
from hairstyle.fitting.amodal_network import Part, build_inputs
from hairstyle.imaging.masks import dilate_mask
from pipelines.amodal import portraits, train
from pipelines.amodal.samples import IGNORE_INDEX, Sampler


@pytest.fixture(scope="module")
def portrait_paths(tmp_path_factory, invoke_command, embeddings):
    directory = tmp_path_factory.mktemp("amodal")
    for name in ("images", "labels", "mattes"):
        (directory / name).mkdir()
    for index, head in enumerate(x.head for x in embeddings):
        Image.fromarray(head.photo.pixels).resize((256, 256)).save(directory / f"images/{index}.jpg")
        Image.fromarray(head.crop_labels).save(directory / f"labels/{index}.png")
        Image.fromarray(head.crop_labels > 0).convert("L").save(directory / f"mattes/{index}.png")
    for kind in portraits.LABELLERS:
        invoke_command(portraits.main, directory, "--kind", kind, "--name", kind, "--output", directory)
    return {kind: directory / f"{kind}.npy" for kind in portraits.LABELLERS}


def test_model_labels_and_their_crop_agree_with_the_annotated_ones(portrait_paths):
    aligned, wide = (np.load(portrait_paths[kind])[..., 3] for kind in ("aligned", "wide"))
    assert (aligned == wide)[aligned != portraits.PADDING].mean() > 0.75


def test_only_the_hole_is_supervised_and_never_with_hair(portrait_paths):
    sampler, rng = Sampler([np.load(portrait_paths["aligned"])]), np.random.default_rng(0)
    for _ in range(8):
        inputs, targets = sampler.draw_sample(rng, 0, 96)
        assert set(np.unique(targets)) <= {*range(Part.FEATURE), IGNORE_INDEX}
        assert dilate_mask(inputs[..., 9] > 0, 3)[targets != IGNORE_INDEX].all()


def test_the_inputs_do_not_reveal_the_hole():
    rng, hole = np.random.default_rng(0), np.pad(np.ones((16, 16), bool), 8)
    images, parts = rng.random((2, 32, 32, 3), np.float32), np.zeros((2, 32, 32), np.uint8)
    images[1, ~hole], parts[1, hole] = images[0, ~hole], Part.EAR
    arguments = hole, np.ones_like(hole), hole, hole, hole, np.zeros((32, 32), complex)
    first, second = (build_inputs(*pair, *arguments) for pair in zip(images, parts, strict=True))
    assert np.array_equal(first, second)


def test_training_resumes_from_the_shipped_weights(portrait_paths, invoke_command, tmp_path):
    start = SHIPPED_DIRECTORY / "amodal.safetensors"
    options = "--start", start, "--steps", 3, "--batch-size", 1, "--output", tmp_path
    invoke_command(train.main, *portrait_paths.values(), *options)
    before, after = (load_file(path)["stem.weight"] for path in (start, tmp_path / "amodal.safetensors"))
    assert 0 < (after - before).abs().max() < 0.02

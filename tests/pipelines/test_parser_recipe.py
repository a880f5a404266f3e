"""The upper-body recipe at toy size, with a random teacher, on a generated face."""

import click
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from torchvision.ops import MultiScaleRoIAlign

from hairstyle.parsing.labels import Label
from pipelines import timed_training
from pipelines.datasets import read_labels
from pipelines.parser.body import distillation, evaluation, finetune, label
from pipelines.parser.body.datasets import SOURCES, load_datasets
from pipelines.parser.body.losses import compute_segmentation_losses
from pipelines.parser.body.partial_labels import PartialLabel, convert_street
from pipelines.parser.body.replay import FeatureBuffer
from pipelines.parser.body.synthesis import warp_examples
from pipelines.parser.confusion import ConfusionMatrix
from pipelines.timed_training import train_for_duration

CPU = torch.device("cpu")


@pytest.fixture
def data_directory(tmp_path, face_path):
    """One image for each source, with rectangles as annotations."""
    labels = np.zeros((64, 64), np.uint8)
    labels[4:20, 12:52], labels[20:50, 20:44], labels[54:] = Label.HAIR, Label.SKIN, Label.CLOTH
    annotations = {"figaro": labels == Label.HAIR, "eg": (labels > 0) * np.uint8(255)}
    entries = [
        (source.image_directory, source.annotation_directory, annotations.get(name, labels))
        for name, source in SOURCES.items()
    ]
    entries += [(f"{name}/val/images", f"{name}/val/labels", labels) for name in ("celebamask", "street")]
    root, image = tmp_path / "data", Image.open(face_path).resize((64, 64))
    for image_directory, annotation_directory, annotation in entries:
        (root / image_directory).mkdir(parents=True)
        image.save(root / image_directory / "0.png")
        if annotation_directory:
            (root / annotation_directory).mkdir()
            Image.fromarray(annotation).save(root / annotation_directory / "0.png")
    return root


@pytest.fixture
def options(tmp_path, data_directory):
    return [data_directory, "--output", tmp_path / "run", "--seconds", 0.001, "--batch-size", 1]


@pytest.fixture
def run_finetuning(tmp_path, options, invoke_command, monkeypatch, capsys):
    """Runs two steps from the shipped weights, and returns the names of the submodules that changed."""
    # Scoring at the real input shapes would take most of the test's time.
    predict = evaluation.predict_probabilities

    def run(*flags):
        monkeypatch.setattr(
            evaluation, "predict_probabilities", lambda model, x, _: predict(model, x, (64, 64))
        )
        monkeypatch.setattr(timed_training, "UNTIMED_STEPS", 1)
        invoke_command(finetune.main, *options, *flags)
        assert "before  instances: face recall" in capsys.readouterr().out
        weights, shipped = load_file(tmp_path / "run/parser.safetensors"), load_file(finetune.SHIPPED_WEIGHTS)
        assert weights.keys() == shipped.keys()
        names = [name for name in weights if name.endswith(("weight", "bias"))]
        assert_close([weights[x] for x in names], [shipped[x] for x in names], atol=0.01, rtol=0.01)
        return {name.split(".")[0] for name in weights if not torch.equal(weights[name], shipped[name])}

    return run


def test_recipe_writes_labels_and_compatible_weights(
    tmp_path, data_directory, options, create_dinov2_state, invoke_command, run_finetuning
):
    save_file(create_dinov2_state(width=64, depth=2), encoder_path := tmp_path / "encoder.safetensors")
    invoke_command(label.main, *options, "--device", "cpu", "--encoder", encoder_path, "--size", 56)
    assert (tmp_path / "run/labels.done").exists()
    for name in label.PORTRAIT_SOURCES:
        labels = read_labels(data_directory / SOURCES[name].model_label_directory / "0.png")
        assert labels.shape == (512, 512) and labels.max() < len(Label)
    labels = read_labels(data_directory / "extra-wide/eg/labels/0.png")
    assert not labels[:16].any() and labels[200:300, 200:300].all()

    assert {"backbone", "context", "dense", "rpn"} <= run_finetuning("--teacher")


def test_finetuning_without_a_teacher_changes_only_the_context_and_dense_branches(run_finetuning):
    assert run_finetuning() == {"context", "dense"}


def test_finetuning_with_a_teacher_requires_model_labels(run_finetuning):
    with pytest.raises(click.ClickException, match=r"run pipelines\.parser\.body\.label"):
        run_finetuning("--teacher")


def test_replayed_windows_keep_maps_of_different_strides_aligned():
    positions = torch.stack(torch.meshgrid(torch.arange(128), torch.arange(128), indexing="ij"))[None]
    buffer = FeatureBuffer(1, 64, np.random.default_rng(0))
    buffer.add_scenes([-positions, -positions[..., ::32, ::32]], 128)  # Evicted by the next scene.
    buffer.add_scenes([positions, positions[..., ::32, ::32]], 128)
    fine, coarse = buffer.sample_windows(32)
    assert fine.shape == (32, 2, 64, 64) and torch.equal(fine[..., ::32, ::32], coarse)
    assert coarse[..., 0, 0].unique().tolist() == [0, 32, 64]


def test_warp_keeps_images_and_labels_aligned(data_directory):
    dataset = load_datasets(data_directory, ["celebamask"], CPU)["celebamask"]
    dataset.images[0][:] = (dataset.labels[0] == Label.HAIR)[..., None] * 255
    centres, sizes = np.full((4, 2), 50.0), np.full((4, 2), 90.0)
    images, labels = warp_examples(
        [(dataset, 0)] * 4, 128, centres, sizes, np.arange(4) * 10.0, np.random.default_rng(0)
    )
    assert ((images[:, 0] > 0.5) != (labels == Label.HAIR)).float().mean() < 0.005
    assert (labels[:, -1] == PartialLabel.PADDING).all() and (labels[:, 50, 50] == Label.SKIN).all()


@pytest.mark.parametrize(("predicted", "is_allowed"), [(Label.NECK, True), (Label.HAIR, False)])
def test_partial_label_penalises_only_excluded_classes(predicted, is_allowed):
    logits = torch.zeros(1, len(Label), 4, 4)
    logits[:, predicted] = 30
    labels = torch.full((1, 8, 8), int(PartialLabel.NOT_HAIR))
    losses = compute_segmentation_losses(logits, labels, np.random.default_rng(0))
    assert (sum(losses.values()) < 1e-3) == is_allowed


def test_street_skin_outside_the_face_becomes_neck():
    labels = np.zeros((512, 512), np.uint8)
    labels[70:140, 230:280] = labels[300:400, 150:180] = Label.SKIN
    labels = convert_street(labels)
    assert (labels[100, 250], labels[350, 160]) == (PartialLabel.FACE_OR_NECK, Label.NECK)


def test_static_pooling_matches_torchvision():
    pooler = MultiScaleRoIAlign(["3", "4", "5"], 5, 2, canonical_scale=96)
    features = {str(level): torch.randn(2, 4, 256 >> level, 256 >> level) for level in (3, 4, 5)}
    boxes = torch.tensor([[4.0, 9, 40, 50], [20, 30, 150, 160], [0, 0, 250, 240]]).expand(2, -1, -1)
    expected = pooler(features, list(boxes), [(256, 256)] * 2)
    assert_close(distillation.pool_boxes(pooler, list(features.values()), boxes), expected)


@pytest.mark.parametrize("factor", [1.0, torch.nan, torch.inf])
def test_only_steps_with_finite_gradients_change_the_weights(factor):
    model = torch.nn.Linear(2, 1)
    initial = model.weight.detach().clone()
    groups = [{"params": list(model.parameters()), "lr": 0.1}]
    state = train_for_duration(model, groups, lambda _: {"loss": model(torch.ones(2)).sum() * factor}, 0.001)
    assert (state["weight"] < initial).all() if factor == 1 else torch.equal(state["weight"], initial)


def test_confusion_matrix_pools_pixels_over_images():
    confusion = ConfusionMatrix()
    confusion.add_labels(torch.tensor([0, 0, 1]), torch.tensor([0, 1, 1]))
    confusion.add_labels(torch.tensor([1, 1]), torch.tensor([1, 1]))
    assert confusion.compute_accuracy() == 0.8
    assert confusion.compute_iou()[:3].tolist() == [0.5, 0.75, 0]

"""Each recipe for a few steps, on the example faces."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

from hairstyle import Stylist, load_generator
from hairstyle.parsing.labels import Label
from hairstyle.parsing.network import ParserNetwork
from pipelines import training
from pipelines.datasets import LabelledDataset
from pipelines.michigan import inpainters
from pipelines.michigan import train as michigan
from pipelines.parser import coco
from pipelines.parser import train as parser
from pipelines.stylegan2 import adversarial, distil


def test_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL", 4)

    def train_linear_model(name, interrupt_step=None):
        torch.manual_seed(0)
        model, step_indices = torch.nn.Linear(3, 1), []

        def compute_losses(step, rng):
            if step == interrupt_step:
                raise KeyboardInterrupt
            step_indices.append(step)
            return {"error": (model(torch.randn(5, 3)) - rng.random()).square().mean()}

        training.train_model(
            model, torch.optim.Adam(model.parameters(), 0.1), compute_losses, 12, tmp_path / name
        )
        return model.weight, step_indices[0]

    with pytest.raises(KeyboardInterrupt):
        train_linear_model("resumed", interrupt_step=10)
    (resumed, first_step), (uninterrupted, _) = (
        train_linear_model("resumed"),
        train_linear_model("uninterrupted"),
    )
    assert first_step == 8 and torch.equal(resumed, uninterrupted)


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory, stylist, face_path):
    """celebamask/train, with figaro in the same data directory."""
    root, labels = tmp_path_factory.mktemp("data"), np.array(stylist.segment(face_path))
    for name, content in (("celebamask/train", labels), ("figaro", labels == Label.HAIR)):
        for kind in ("images", "labels"):
            (root / name / kind).mkdir(parents=True)
        shutil.copy(face_path, root / name / "images/0.jpg")
        Image.fromarray(content).save(root / name / "labels/0.png")
    return root / "celebamask/train"


def test_parser_recipe_writes_loadable_weights(
    invoke_command, tmp_path, monkeypatch, stylist, dataset_directory
):
    shipped = stylist.models.parser.network.backbone.trunk.state_dict()
    monkeypatch.setattr(parser, "load_imagenet_weights", lambda trunk: trunk.load_state_dict(shipped))
    invoke_command(parser.main, dataset_directory.parents[1], "--steps", 1, "--output", tmp_path / "run")
    state = load_file(tmp_path / "run/parser.safetensors")
    ParserNetwork().load_state_dict(state)
    assert all(x.isfinite().all() for x in state.values())


def test_distilled_generator_has_the_teachers_mapping(invoke_command, tmp_path, stylist):
    invoke_command(distil.main, "--widths", "8,8,8,8,4", "--steps", 2, "--output", tmp_path)
    student, z = load_generator(tmp_path / "stylegan2.safetensors"), torch.randn(2, 512)
    assert_close(student.map(z), stylist.models.generator.map(z), atol=0.02, rtol=0)
    assert student.synthesize(student.map(z)).isfinite().all()


@pytest.fixture(scope="module")
def gan_arguments(face_path):
    return [face_path.parent, "--widths", "8,8,4", "--workers", 0]


def test_adversarial_training_resumes_exactly(invoke_command, tmp_path, gan_arguments):
    for name, steps in (("partial", 2), ("resumed", 2), ("resumed", 5), ("uninterrupted", 5)):
        invoke_command(adversarial.main, *gan_arguments, "--steps", steps, "--output", tmp_path / name)
    partial, resumed, uninterrupted = (
        load_generator(tmp_path / x / "checkpoint.pt").state_dict()
        for x in ("partial", "resumed", "uninterrupted")
    )
    assert_close(resumed, uninterrupted)
    assert not torch.equal(partial["constant"], uninterrupted["constant"])


MICHIGAN_ARGUMENTS = ("--size", 128, "--width", 4, "--trunk", "distilled", "--steps", 2)
WORKER_SCRIPT = """
import importlib, json, sys
for name, *arguments in json.loads(sys.argv[1]):
    importlib.import_module(name).main.main(arguments, standalone_mode=False)
"""


@pytest.fixture(scope="module")
def distributed_output(tmp_path_factory, face_path, dataset_directory, gan_arguments):
    """Both distributed recipes on two processes, in one torchrun, since its start-up dominates the time."""
    if sys.platform != "linux":
        pytest.skip("requires Linux's loopback interface, lo")
    directory = tmp_path_factory.mktemp("distributed")
    recipes = [
        [michigan.__name__, dataset_directory, *MICHIGAN_ARGUMENTS, "--output", directory / "michigan"],
        [adversarial.__name__, *gan_arguments, "--steps", 2, "--output", directory / "stylegan2"],
    ]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--no-python", sys.executable]
    command += ["-c", WORKER_SCRIPT, json.dumps([list(map(str, recipe)) for recipe in recipes])]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(command, check=True, cwd=face_path.parents[1], env=environment, timeout=300)
    return directory


def test_adversarial_training_runs_on_two_processes(distributed_output):
    generator = load_generator(distributed_output / "stylegan2/checkpoint.pt")
    assert generator.synthesize(torch.zeros(1, 512)).isfinite().all()


def test_michigan_recipes_produce_a_working_backend(
    invoke_command, distributed_output, dataset_directory, embeddings
):
    directory, arguments = distributed_output / "michigan", ["--slim", "--fields", 2, "--steps", 2]
    for name, flags in (("shapes", []), ("strokes", ["--strokes"])):
        invoke_command(inpainters.main, dataset_directory, *arguments, *flags, "--output", directory / name)
    stylist = Stylist(backend="michigan", michigan=directory)
    result = stylist.blend(*embeddings, strokes=[[[380, 120], [640, 120]]])
    assert stylist.models.michigan.generator.design.width == 4 and result.image.size == (1024, 1024)


def test_each_ablation_trains_a_different_generator(invoke_command, tmp_path, dataset_directory):
    distinct_weights = set()
    for name in (None, *michigan.ABLATIONS):
        flags = ["--ablation", name] if name else []
        invoke_command(
            michigan.main,
            dataset_directory,
            "--slim",
            *MICHIGAN_ARGUMENTS,
            *flags,
            "--output",
            tmp_path / str(name),
        )
        weights = load_file(tmp_path / f"{name}/michigan-generator.safetensors")
        assert all(x.isfinite().all() for x in weights.values())
        distinct_weights.add(b"".join(x.numpy().tobytes() for x in weights.values()))
    assert len(distinct_weights) == 4


def test_coco_export_encodes_the_masks(dataset_directory):
    dataset = LabelledDataset(dataset_directory)
    _, hair = coco.build_coco_dataset(dataset)["annotations"]
    counts = hair["segmentation"]["counts"]
    mask = np.repeat(np.arange(len(counts)) % 2, counts).reshape(hair["segmentation"]["size"], order="F")
    assert np.array_equal(mask, dataset.read_labels(0) == Label.HAIR) and hair["area"] == mask.sum()

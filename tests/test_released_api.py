"""Every Python name in the README and docs of 0.3.0. Programs written from those pages must keep working."""

import inspect
import subprocess
import sys
from dataclasses import fields

import pytest
import torch
from PIL import Image

import hairstyle
import hairstyle.batch
import stylegan2_ops
from hairstyle import Embedding, Stylist

REQUIRED = inspect.Parameter.empty
CONTROLS = "shape structure appearance color mask strokes bald strength face_index hair_index seed"
SETTINGS = "backend cache generator michigan landmarks segmenter device weights progress"
BATCH_OPTIONS = "pairing labels engine batch_size workers address on_record progress"
# Each function with its leading parameters and their defaults, in order, and its other keywords.
SIGNATURES = [
    (Stylist, {"preset": "standard"}, SETTINGS),
    (Stylist.transfer, {"face": REQUIRED, "hair": None}, f"{CONTROLS} stages watch"),
    (Stylist.blend, {"face": REQUIRED, "hair": None}, CONTROLS),
    (Stylist.sheet, {"face": REQUIRED, "references": REQUIRED}, CONTROLS),
    (Stylist.embed, {"photo": REQUIRED, "index": None}, ""),
    (Stylist.prepare, {"photo": REQUIRED, "index": None, "labels": None}, ""),
    (Stylist.reconstruct, {"embedding": REQUIRED}, ""),
    (Stylist.crop, {"photo": REQUIRED, "index": None, "size": 1024}, ""),
    (Stylist.segment, {"photo": REQUIRED}, ""),
    (Stylist.using, {"preset": None, "backend": None, "cache": None}, ""),
    (Embedding.save, {"path": REQUIRED}, ""),
    (Embedding.load, {"path": REQUIRED}, ""),
    (hairstyle.batch.run, {"stage": REQUIRED}, BATCH_OPTIONS),
    (stylegan2_ops.upfirdn2d, {"x": REQUIRED, "kernel": REQUIRED, "up": 1, "down": 1, "pad": (0, 0)}, ""),
    (
        stylegan2_ops.fused_leaky_relu,
        {"x": REQUIRED, "bias": None, "negative_slope": 0.2, "scale": 2**0.5},
        "noise",
    ),
    (stylegan2_ops.status, {}, ""),
]


@pytest.mark.parametrize(
    "function, leading, keywords", SIGNATURES, ids=[x[0].__qualname__ for x in SIGNATURES]
)
def test_signatures_accept_the_documented_calls(function, leading, keywords):
    parameters = [x for x in inspect.signature(function).parameters.values() if x.name != "self"]
    signature = inspect.Signature(parameters)
    assert [(x.name, x.default) for x in parameters[: len(leading)]] == list(leading.items())
    arguments = signature.bind_partial(*leading, **dict.fromkeys(keywords.split()))
    assert len(arguments.args) == len(leading)


@pytest.mark.parametrize(
    "name", ["Photo", "TooLarge", "NoFace", "NoHair", "Embedding", "Weights", "Output", "Setting"]
)
def test_errors_keep_their_base_classes(name):
    base = hairstyle.PhotoError if name == "TooLarge" else hairstyle.HairstyleError
    assert issubclass(getattr(hairstyle, f"{name}Error"), base)


def test_runtime_is_importable_without_pytorch():
    program = (
        "import sys, hairstyle.runtime; hairstyle.runtime.reuse_freed_memory(); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def test_the_embedding_example_and_the_fields_of_results(stylist, embeddings, tmp_path):
    face, style = embeddings
    style.save(str(tmp_path / "style.safetensors"))
    style, updates = hairstyle.Embedding.load(str(tmp_path / "style.safetensors")), []
    assert (style.w_plus.shape, style.features.shape) == ((16, 512), (512, 32, 32))
    result = stylist.using(backend="warp").blend(face, hair=style, stages=True, watch=updates.append)
    assert isinstance(result, hairstyle.Result) and result.image.size == (1024, 1024)
    assert result.seconds["composite"] > 0
    assert {type(image) for image in result.stages.values()} == {Image.Image}
    assert {"stage", "done", "preview"} <= {field.name for field in fields(updates[0])}


def test_the_generator_example():
    generator = hairstyle.load_generator("mobile")
    w = generator.map(torch.randn(1, 512))
    w_plus = w[:, None].repeat(1, generator.rows, 1)
    image = generator.synthesize(w_plus)
    assert image.shape == (1, 3, 1024, 1024)
    assert torch.allclose(image, generator.render(w_plus, generator.features(w_plus, 32)), atol=1e-4)


def test_the_ops_example():
    x, taps = torch.randn(1, 8, 16, 16), torch.tensor([1.0, 3, 3, 1]) / 4
    y = stylegan2_ops.upfirdn2d(x, taps.outer(taps), up=2, down=1, pad=(2, 1))
    assert stylegan2_ops.fused_leaky_relu(y, torch.zeros(8)).shape == (1, 8, 32, 32)


def test_the_batch_example(face_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").mkdir()
    Image.open(face_path).resize((256, 256)).save("examples/face.jpg")
    report = hairstyle.batch.run("transfer", "examples", "dyed", color="auburn", preset="fast")
    assert (report.done, report.reused, report.failed) == (1, 0, {})
    assert report.manifest.samefile("dyed/manifest.jsonl")

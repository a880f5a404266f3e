import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from torch_fidelity import feature_extractor_inceptionv3 as inception

from hairstyle import WeightsError
from hairstyle.cli import main
from hairstyle.core.presets import BACKENDS
from hairstyle.metrics.evaluation import evaluate
from hairstyle.metrics.images import ImageMetrics
from hairstyle.metrics.report import load_report
from hairstyle.parsing.labels import Label


@pytest.fixture(autouse=True)
def pairs_csv(tmp_path, monkeypatch, face_path, hair_path):
    monkeypatch.chdir(tmp_path)
    Path("pairs.csv").write_text(
        f"face,hair,kind\n{face_path},{hair_path},plain\n{hair_path},{face_path},pose\n"
    )


def keep_first_pair():
    Path("pairs.csv").write_text("".join(Path("pairs.csv").read_text().splitlines(True)[:2]))


def run_command(line, preset="fast"):
    return CliRunner().invoke(main, f"{line} --preset {preset} --skip lpips".split(), catch_exceptions=False)


@pytest.fixture
def inception_path(monkeypatch, tmp_path):
    """The path at which Inception's weights are found without a download."""
    monkeypatch.setattr(torch.hub, "get_dir", lambda: tmp_path)
    (tmp_path / "checkpoints").mkdir()
    return tmp_path / "checkpoints" / inception.URL_INCEPTION_V3.rpartition("/")[2]


def test_inception_weights_cannot_execute_code(inception_path, malicious_object, save_legacy):
    save_legacy({"fc.bias": malicious_object}, inception_path)
    with pytest.raises(WeightsError, match="more than weights"):
        ImageMetrics(None, torch.device("cpu"), False).extract_features(np.zeros((8, 8, 3)), "inception")


def test_evaluate_reports_by_kind_with_dinov2_and_fid(monkeypatch, inception_path, save_legacy):
    """Inception is the real network with untrained weights."""
    save_legacy({"fc.bias": torch.ones(1008)}, inception_path)
    states = []
    monkeypatch.setattr(inception.FeatureExtractorInceptionV3, "load_state_dict", states.append)
    result = run_command("evaluate pairs.csv --fid")
    report = json.loads(Path("evaluation/evaluation.json").read_text())
    assert result.exit_code == 0 and "| pose " in result.stdout
    assert (report["format"], report["version"]) == ("hairstyle-evaluation", 2)
    assert [state["fc.bias"].sum() for state in states] == [1008]
    plain, pose = report["by"]["kind"].values()
    assert plain["shape"] > 0.68 and pose["shape"] is None and 20 < plain["reconstruction_psnr"] < 35
    distances = report["distances"]
    assert distances["dinov2_frechet"]["transfers"] > 10 and math.isfinite(distances["fid"]["transfers"])
    with Image.open("evaluation/sheet.png") as sheet:
        assert sheet.width > 1000


def test_compare_tabulates_every_backend():
    keep_first_pair()
    result = run_command("compare pairs.csv --skip dinov2 --skip reconstruction")
    rows = Path("comparison/table.md").read_text().splitlines()
    assert result.exit_code == 0 and [row.split()[1] for row in rows[2:]] == list(BACKENDS)
    images = {Path(f"comparison/{x}/results/face-with-hair.png").read_bytes() for x in BACKENDS}
    assert len(images) == len(BACKENDS)


def test_labels_and_seed_reach_the_transfers_but_not_the_scorer(stylist, face_path):
    labels = np.array(stylist.segment(face_path))
    labels[(labels == Label.HAIR) & (np.indices(labels.shape)[1] < 512)] = Label.BACKGROUND
    Path("labels").mkdir()
    Image.fromarray(labels).save("labels/face.png")
    keep_first_pair()
    run_command(
        "evaluate pairs.csv --labels labels --seed 7 --backend warp --skip dinov2 --skip reconstruction",
        preset="standard",
    )
    record = json.loads(Path("evaluation/results/manifest.jsonl").read_text().splitlines()[-1])
    assert record["settings"]["seed"] == 7 and "face ids" in record["inputs"]
    rescored = evaluate("pairs.csv", "again", results="evaluation/results", skip=["lpips", "dinov2"])
    assert rescored["mean"] == load_report("evaluation/evaluation.json")["mean"] | {"seconds": None}

"""`make detectron2` runs the tests that use `model` against the real package, after training a model."""

import os
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from hairstyle import SettingError, Stylist, WeightsError
from hairstyle.parsing.labels import Label
from hairstyle.parsing.segmenter import Detectron2Parser


@pytest.fixture
def model():
    if not (directory := os.environ.get("HAIRSTYLE_TEST_DETECTRON2")):
        pytest.skip("needs detectron2 and a trained model: make detectron2")
    return Path(directory, "config.yaml"), Path(directory, "model.pth")


def test_without_the_package_the_error_names_its_source(monkeypatch, face_path):
    monkeypatch.setitem(sys.modules, "detectron2.config", None)
    with pytest.raises(SettingError, match="conda-forge"):
        Stylist(segmenter=("config.yaml", "model.pth")).segment(face_path)


@pytest.fixture
def mock_network(monkeypatch, tmp_path):
    """The network of a mock detectron2, whose config is `tmp_path / "config.yaml"`."""
    detectron2, network = MagicMock(), torch.nn.Linear(2, 1, bias=False)
    detectron2.get_cfg().MODEL.ROI_HEADS.NUM_CLASSES, detectron2.get_cfg().MODEL.MASK_ON = 1, True
    detectron2.DefaultPredictor().model = network
    for name in ("detectron2.config", "detectron2.engine"):
        monkeypatch.setitem(sys.modules, name, detectron2)
    (tmp_path / "config.yaml").touch()
    return network


def test_a_legacy_checkpoint_loads(mock_network, stylist, tmp_path, save_legacy):
    save_legacy({"model": {"weight": torch.tensor([[3.0, 4.0]])}, "iteration": 9}, tmp_path / "model.pth")
    Detectron2Parser(stylist.models.parser.network, tmp_path / "config.yaml", tmp_path / "model.pth")
    assert mock_network.weight.tolist() == [[3, 4]]


def test_code_in_a_checkpoint_never_runs(mock_network, stylist, tmp_path, save_legacy, malicious_object):
    save_legacy({"model": malicious_object}, tmp_path / "model.pth")
    with pytest.raises(WeightsError, match="more than weights"):
        Detectron2Parser(stylist.models.parser.network, tmp_path / "config.yaml", tmp_path / "model.pth")


def test_its_hair_is_used_for_a_transfer(model, stylist, face_path, hair_path):
    other = Stylist("fast", segmenter=model)
    default_hair, detectron2_hair = (np.array(x.segment(face_path)) == Label.HAIR for x in (stylist, other))
    assert 0.5 < (default_hair & detectron2_hair).sum() / (default_hair | detectron2_hair).sum() < 0.98
    images = (other.transfer(face_path, hair_path).image, hair_path)
    result_hair, reference_hair = (np.array(stylist.segment(x)) == Label.HAIR for x in images)
    assert (result_hair ^ reference_hair).sum() < 0.8 * (default_hair ^ reference_hair).sum()


@pytest.mark.parametrize("damaged", [0, 1])
def test_a_wrong_file_is_named(model, tmp_path, face_path, damaged):
    (invalid_path := tmp_path / "junk").write_text("junk")
    files = [invalid_path if index == damaged else path for index, path in enumerate(model)]
    with pytest.raises(WeightsError, match=r"junk: (not of a Mask R-CNN|damaged)"):
        Stylist(segmenter=files).segment(face_path)

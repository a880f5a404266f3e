import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from hairstyle import SettingError, Stylist, WeightsError
from hairstyle.imaging.io import read_photo
from hairstyle.imaging.transform import SimilarityTransform
from hairstyle.parsing.other_landmarks import DEBIAN_MODEL, FACE_BOX, INPUT_SIZE, load_landmarks

CPU = torch.device("cpu")


@pytest.mark.skipif(not DEBIAN_MODEL.exists(), reason="needs libdlib-data")
@pytest.mark.parametrize("name", ["dlib", DEBIAN_MODEL])
def test_dlibs_model_gives_nearly_the_default_crop(stylist, couple, name):
    photo = read_photo(couple.rotate(15))
    default_faces, dlib_faces = (x.detect_faces(photo) for x in (stylist, Stylist(landmarks=name)))
    assert all(
        0 < a.frame.compute_distance(b.frame) < 0.04 for a, b in zip(default_faces, dlib_faces, strict=True)
    )


@pytest.fixture
def face_alignment(monkeypatch, tmp_path):
    """The real package with numba's compilation mocked out, and an empty PyTorch hub directory."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "numba", SimpleNamespace(jit=lambda **_: lambda function: function))
    return importlib.import_module("face_alignment.api")


@pytest.fixture
def weights_path(face_alignment, tmp_path):
    (directory := tmp_path / "hub/checkpoints").mkdir(parents=True)
    return directory / face_alignment.models_urls["2DFAN-4"].rpartition("/")[2]


def test_a_legacy_checkpoint_gives_the_points_of_the_packages_own_pipeline(
    face_alignment, weights_path, save_legacy, face_path
):
    """The published weights are not available to the tests, so this asserts agreement and not accuracy."""
    torch.manual_seed(0)
    state = face_alignment.FAN(4).state_dict()
    image = np.array(Image.open(face_path).resize((INPUT_SIZE, INPUT_SIZE)))
    torch.save(state, weights_path)
    pipeline = face_alignment.FaceAlignment(
        face_alignment.LandmarksType.TWO_D, device="cpu", face_detector="folder", compile=False
    )
    (expected,) = pipeline.get_landmarks_from_image(image, [np.array(FACE_BOX, float)])
    save_legacy(state, weights_path)
    actual = load_landmarks("face-alignment", CPU)._predict_points(image)
    assert len(np.unique(expected, axis=0)) > 30
    assert (actual == expected).all(1).mean() > 0.95  # Rounding can move a flat heatmap's maximum.


class MarkerDetector(torch.nn.Module):
    """A FAN that needs no training: the heatmaps peak at coloured markers, red for the left eye."""

    def forward(self, images):
        red, green, blue = F.avg_pool2d(F.avg_pool2d(images, 4), 5, 1, 2).unbind(1)
        # A real network finds the leftmost eye in both images of the batch; the second is mirrored.
        left_eye, right_eye = torch.stack([red[0], green[1]]), torch.stack([green[0], red[1]])
        heatmaps = blue[:, None].repeat(1, 68, 1, 1)
        heatmaps[:, 36:42], heatmaps[:, 42:48] = left_eye[:, None], right_eye[:, None]
        return [heatmaps]


def test_face_alignment_returns_photo_coordinates(face_alignment, weights_path, monkeypatch):
    torch.save({}, weights_path)
    monkeypatch.setattr(face_alignment, "FAN", lambda _: MarkerDetector())
    markers = {36: 400 + 470j, 42: 640 + 510j, 48: 480 + 740j}  # By landmark index: the eyes and the mouth.
    x, y = np.meshgrid(np.arange(1024), np.arange(1024))
    channels = [255 * np.exp(-((abs(x + 1j * y - centre) / 25) ** 2)) for centre in markers.values()]
    points = load_landmarks("face-alignment", CPU).locate(
        np.dstack(channels).astype(np.uint8), SimilarityTransform(128 + 240j, 768)
    )
    assert abs(points[list(markers)] - list(markers.values())).max() < 15  # A heatmap cell is 14 px.


def test_code_in_face_alignments_weights_never_runs(weights_path, save_legacy, malicious_object):
    save_legacy(malicious_object, weights_path)
    with pytest.raises(WeightsError, match="more than weights"):
        load_landmarks("face-alignment", CPU)


def test_a_failed_download_names_its_cause(face_alignment, monkeypatch, tmp_path):
    monkeypatch.setitem(face_alignment.models_urls, "2DFAN-4", (tmp_path / "missing.pth").as_uri())
    with pytest.raises(WeightsError, match=r"No such file.*put it at .*missing\.pth"):
        load_landmarks("face-alignment", CPU)


def test_without_face_alignment_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "face_alignment", None)
    with pytest.raises(SettingError, match=r"hairstyle\[face-alignment\].*--no-deps face-alignment"):
        load_landmarks("face-alignment", CPU)

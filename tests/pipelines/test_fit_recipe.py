import shutil

import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file

from hairstyle.core.weights import SHIPPED_DIRECTORY
from hairstyle.fitting.network import FitNetwork, estimate_yaws, sample_canvas
from pipelines.fit import train, views
from pipelines.fit.samples import Deformation, PairSampler


def run_command(command, *arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def generated_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("views")
    run_command(views.main, "--steps", 2, "--output", directory)
    return directory / "generated.safetensors"


def test_a_generated_head_turns_from_left_to_right(generated_path):
    arrays = load_file(generated_path)
    yaws = estimate_yaws(torch.view_as_complex(arrays["landmarks"])).view(2, 4)
    assert arrays["head_ids"].tolist() == [0] * 4 + [1] * 4
    assert (yaws.diff() > 0).all() and (yaws[:, -1] - yaws[:, 0] > 0.5).all()


def test_photos_are_grouped_by_person(tmp_path, face_path, hair_path):
    (photos := tmp_path / "people").mkdir()
    for name, path in (("1_front", face_path), ("2_front", hair_path), ("2_left_profile", hair_path)):
        shutil.copy(path, photos / f"{name}.jpg")
    run_command(views.main, "--photos", photos, "--output", tmp_path)
    assert load_file(tmp_path / "people.safetensors")["head_ids"].tolist() == [0, 1]


def test_a_deformation_is_inverted():
    torch.manual_seed(0)
    deformation, points = Deformation.draw(8, 0.04, 0.04, 0.02), torch.rand(8, 20, dtype=torch.complex64)
    assert (deformation.apply(points) - points).abs().mean() > 0.01
    assert (deformation.apply(deformation.invert(points)) - points).abs().max() < 2e-3


def test_the_landmarks_of_a_sample_lie_on_its_face(generated_path):
    torch.manual_seed(0)
    batch = PairSampler([generated_path]).draw_batch(8)
    for maps, landmarks in zip(batch[:2], batch[2:], strict=True):
        assert sample_canvas(maps[:, 1:2], landmarks[:, None, 30:]).mean() > 0.9


def test_the_shipped_flow_fits_better_than_the_similarity(generated_path):
    network = FitNetwork()
    network.load_state_dict(load_file(SHIPPED_DIRECTORY / "fit.safetensors"))
    torch.manual_seed(0)
    batch = PairSampler([generated_path]).draw_batch(16)
    with torch.no_grad():
        errors = [train.compute_losses(x, batch)["masks"] for x in (network, FitNetwork())]
    assert errors[0] < 0.5 * errors[1]


def test_training_resumes_from_the_shipped_weights(generated_path, tmp_path):
    start = SHIPPED_DIRECTORY / "fit.safetensors"
    run_command(train.main, generated_path, "--start", start, "--steps", 2, "--output", tmp_path)
    before, after = (load_file(path)["stem.0.weight"] for path in (start, tmp_path / "fit.safetensors"))
    assert 0 < (after - before).abs().max() < 0.02

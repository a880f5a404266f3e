import pickle
from argparse import Namespace
from collections import Counter, OrderedDict

import pytest
import torch
from torch.testing import assert_close

from hairstyle import WeightsError
from hairstyle.core.checkpoints import LEGACY_SIGNATURE, STORAGE_DTYPES, load_checkpoint


@pytest.fixture(params=["legacy", "zip"])
def save(request, save_legacy):
    return save_legacy if request.param == "legacy" else torch.save


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.pt"


def test_every_dtype_and_view_round_trips(save, path):
    matrix = torch.arange(12.0).view(3, 4)
    expected = OrderedDict({str(dtype): matrix.to(dtype) for dtype in STORAGE_DTYPES.values()})
    expected |= {
        "transposed": matrix.T,
        "slice": matrix[1:, ::2],
        "scalar": torch.tensor(3),
        "empty": torch.zeros(0, 3),
        "parameter": torch.nn.Parameter(matrix + 1),
    }
    save(expected, path)
    assert_close(load_checkpoint(path), expected, rtol=0, atol=0)


def test_a_state_dict_and_training_options_round_trip(save, path):
    expected = torch.nn.BatchNorm2d(3).state_dict()
    options = {"size": 256, "shape": torch.Size([2, 3]), "milestones": Counter([10, 20]), "layers": {1, 2}}
    save({"model": expected, "args": Namespace(**options)}, path)
    content = load_checkpoint(path)
    assert_close(content["model"], expected)
    assert vars(content["args"]) == options


def test_code_in_the_content_never_runs(save, path, malicious_object):
    save({"weight": torch.ones(2), "extra": malicious_object}, path)
    with pytest.raises(WeightsError, match="more than weights"):
        load_checkpoint(path)


@pytest.mark.parametrize("index", range(5))
def test_code_in_any_of_the_five_legacy_pickles_never_runs(path, malicious_object, index):
    values = [*LEGACY_SIGNATURE, {}, {}, []]
    values[index] = malicious_object
    path.write_bytes(b"".join(pickle.dumps(value, 2) for value in values))
    with pytest.raises(WeightsError, match="more than weights"):
        load_checkpoint(path)


def test_a_tensor_cannot_extend_past_its_storage(save_legacy, path):
    save_legacy(torch.zeros(200)[:77], path)
    size_opcodes = b"K\x4d\x85"  # The tuple (77,).
    assert path.read_bytes().count(size_opcodes) == 1
    path.write_bytes(path.read_bytes().replace(size_opcodes, b"K\xff\x85"))
    with pytest.raises(WeightsError, match="damaged"):
        load_checkpoint(path)


@pytest.mark.parametrize("length", [0, 10, 200, -1])
def test_a_truncated_file_is_rejected(save, path, length):
    save({"weight": torch.ones(100)}, path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(WeightsError, match=r"checkpoint\.pt: damaged"):
        load_checkpoint(path)


def test_a_missing_file_is_named(path):
    with pytest.raises(WeightsError, match=r"checkpoint\.pt: cannot be read: No such file"):
        load_checkpoint(path)

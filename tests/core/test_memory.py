import gc

import cv2
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from hairstyle import PhotoError
from hairstyle.cli import main
from hairstyle.core.memory import is_out_of_memory
from hairstyle.runtime import pause_garbage_collection


def raise_error(error, cause=None):
    raise error from cause


# The real allocations exceed the address space, so they fail without using memory.
ALLOCATION_FAILURES = {
    "python": lambda: bytearray(1 << 60),
    "numpy": lambda: np.empty(1 << 57),
    "torch-cpu": lambda: torch.empty(1 << 58),
    "opencv": lambda: cv2.resize(np.zeros((4, 4, 3)), (1 << 27, 1 << 27)),
    "torch-cuda": lambda: raise_error(torch.OutOfMemoryError("Tried to allocate 2.00 GiB.\nGPU 0 has")),
    "cuda-driver": lambda: raise_error(torch.AcceleratorError("CUDA error: out of memory\nSearch for")),
    "cublas": lambda: raise_error(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling")),
    "wrapped": lambda: raise_error(PhotoError("a.jpg: cannot be read"), MemoryError()),
}


@pytest.mark.parametrize("name", ALLOCATION_FAILURES)
def test_running_out_of_memory_prints_one_line(name, monkeypatch):
    monkeypatch.setattr("hairstyle.core.cache.clear", ALLOCATION_FAILURES[name])
    result = CliRunner().invoke(main, ["clear-cache"], catch_exceptions=False)
    (message,) = result.stderr.splitlines()
    assert result.exit_code == 1 and message.startswith("Error: out of memory")


@pytest.mark.parametrize(
    "error",
    [RuntimeError("shape mismatch"), cv2.error("(-215:Assertion failed)"), PhotoError("std::bad_alloc.jpg")],
)
def test_other_errors_are_not_allocation_failures(error):
    assert not is_out_of_memory(error)


def test_importing_restores_the_collector_and_freezes_nothing():
    frozen_count = gc.get_freeze_count()
    with pause_garbage_collection():
        assert not gc.isenabled()
    assert gc.isenabled() and gc.get_freeze_count() == frozen_count

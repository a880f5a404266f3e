import pytest
import torch

import stylegan2_ops


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    """A device whose kernels are loaded, so that a test never compares the reference with itself."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    status = stylegan2_ops.status(request.param)
    if status.detail.startswith("no C++ compiler"):
        pytest.skip(status.detail)
    assert status.compiled, status.detail
    return request.param

import pytest
import torch
from PIL import Image
from torch.testing import assert_close
from torchvision.transforms.functional import gaussian_blur, to_tensor

from hairstyle.core.weights import WeightsStore
from hairstyle.metrics.lpips_vgg import LINEAR_WEIGHTS, load_lpips


@pytest.fixture(scope="module")
def network():
    return load_lpips(WeightsStore())


@pytest.fixture(scope="module")
def images(face_path, hair_path):
    return [to_tensor(Image.open(path).resize((64, 64)))[None] * 2 - 1 for path in (face_path, hair_path)]


def test_the_linear_weights_are_those_that_pytorch_reads(network):
    # Unrestricted unpickling is acceptable here, since the file is part of an installed package.
    expected = torch.load(LINEAR_WEIGHTS, "cpu", weights_only=False)
    assert len(expected) == 5
    assert_close({key: network.state_dict()[key] for key in expected}, dict(expected), rtol=0, atol=0)


def test_distances_have_the_recorded_values(network, images):
    """The values are from the lpips package's own loader, with torchvision's VGG16."""
    face, other_face = images
    distances = [network(face, image).item() for image in (face, gaussian_blur(face, 3), other_face)]
    assert distances == pytest.approx([0, 0.0610, 0.4343], abs=0.001)

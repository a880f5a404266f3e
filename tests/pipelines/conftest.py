import shutil

import numpy as np
import pytest
import torch
from PIL import Image


@pytest.fixture(scope="session")
def invoke_command():
    """Run a click command in this process, and let its exceptions propagate."""
    return lambda command, *arguments: command.main(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture(scope="session")
def create_dinov2_state():
    """Create random DINOv2 weights in the Hugging Face layout, with 4x4 position embeddings."""

    def create_state(width, depth):
        shapes = {
            "embeddings.cls_token": (1, 1, width),
            "embeddings.position_embeddings": (1, 17, width),
            "embeddings.patch_embeddings.projection.weight": (width, 3, 14, 14),
            "embeddings.patch_embeddings.projection.bias": (width,),
        }
        layers = {f"attention.attention.{name}": (width, width) for name in ("query", "key", "value")}
        layers |= {"attention.output.dense": (width, width), "norm1": (width,), "norm2": (width,)}
        layers |= {"mlp.fc1": (4 * width, width), "mlp.fc2": (width, 4 * width)}
        for prefix in (f"encoder.layer.{index}" for index in range(depth)):
            for name, shape in layers.items():
                shapes |= {f"{prefix}.{name}.weight": shape, f"{prefix}.{name}.bias": shape[:1]}
            shapes |= {f"{prefix}.layer_scale{index}.lambda1": (width,) for index in (1, 2)}
        generator = torch.Generator().manual_seed(0)
        return {key: 0.1 * torch.randn(shape, generator=generator) for key, shape in shapes.items()}

    return create_state


@pytest.fixture(scope="session")
def portrait_directory(tmp_path_factory, stylist, face_path, hair_path):
    """Both examples, model-labelled by the parser."""
    directory = tmp_path_factory.mktemp("portraits")
    for name in ("images", "labels"):
        (directory / name).mkdir()
    for path in (face_path, hair_path):
        shutil.copy(path, directory / "images")
        image = np.array(Image.open(path).resize((256, 256)), np.float32) / 255
        labels = stylist.models.parser(image).labels
        Image.fromarray(labels).save(directory / "labels" / f"{path.stem}.png")
    return directory

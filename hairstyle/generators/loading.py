"""Generators by name or path."""

from pathlib import Path

import torch

from hairstyle.core.errors import WeightsError
from hairstyle.core.files import PathLike, compute_sha256
from hairstyle.core.weights import WeightsStore, load_model_table
from hairstyle.generators.mobile import MobileStyleGAN
from hairstyle.generators.mobile_weights import read_mobile_weights
from hairstyle.generators.protocol import Generator
from hairstyle.generators.stylegan2_weights import read_stylegan2


def load_generator(source: PathLike = "mobile", weights: PathLike | None = None) -> Generator:
    """Load a frozen float32 generator on the CPU.

    `source` is "mobile", "stylegan2" or the path of a StyleGAN2 checkpoint. `weights` is the directory
    that named generators are downloaded to.
    """
    generator: Generator
    if source == "mobile":
        with torch.device("meta"):
            generator = MobileStyleGAN()
        generator.load_state_dict(read_mobile_weights(WeightsStore(weights).get("mobile")), assign=True)
        generator.checksum = load_model_table()["mobile"].sha256
    else:
        path = WeightsStore(weights).get("stylegan2") if source == "stylegan2" else Path(source)
        if not path.is_file():
            raise WeightsError(
                f"{path}: no such file; a generator is mobile, stylegan2 or a checkpoint's path"
            )
        generator = read_stylegan2(path)
        generator.checksum = compute_sha256(path)
    return generator.eval().requires_grad_(False)

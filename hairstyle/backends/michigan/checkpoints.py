"""Loading MichiGAN's three networks: the shipped ones, or the files of the authors' release."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from hairstyle.backends.michigan.generator import GeneratorConfig, MichiGAN
from hairstyle.backends.michigan.inpainter import Inpainter, InpainterConfig
from hairstyle.core.checkpoints import load_checkpoint
from hairstyle.core.errors import WeightsError
from hairstyle.imaging.orientation import FilterBank, build_gabor_bank, build_released_bank

SHIPPED_MODEL_NAMES = ("michigan-generator", "michigan-shapes", "michigan-strokes")
RELEASED_FILE_NAMES = ("50_net_G.pth", "InpaintingModel_gen.pth", "SInpaintingModel_gen.pth")
RELEASED_BLOCK_NAMES = ("head_0", "G_middle_0", "G_middle_1", "up_0", "up_1", "up_2", "up_3")
KEY_SUBSTITUTIONS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"^module\.": "",
    r"^fc\.layer(\d)": lambda m: f"appearance.layers.{int(m[1]) - 1}",
    r"^backgroud_enc\.conv1\.conv": "background.0",
    r"^backgroud_enc\.layer(\d)\.conv": r"background.\1",
    f"^({'|'.join(RELEASED_BLOCK_NAMES)})": lambda m: f"blocks.{RELEASED_BLOCK_NAMES.index(m[1])}",
    r"param_free_(norm)|mlp_(shared)\.0|mlp_(gamma|beta)": lambda m: m[1] or m[2] or m[3],
    r"^conv_img": "image",
    r"^decoder\.7": "colours",
    r"^(encoder|decoder)\.(\d)": lambda m: f"{m[1]}.{int(m[2]) // 3}",
    r"^middle\.(\d+)\.conv_block\.(\d)": lambda m: f"{'dilated' if m[2] == '1' else 'plain'}.{m[1]}",
    r"^middle\.12\.(\w+)_conv": r"\1",
}


@dataclass(frozen=True, eq=False)
class Networks:
    generator: MichiGAN
    shapes: Inpainter
    strokes: Inpainter
    bank: FilterBank  # The filters that measured the generator's training orientation fields.
    margin: int  # See MichiGAN.forward.
    border: int


def _convert_released_state(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename the authors' keys to those of our modules, and fold each spectral norm into its weight."""
    renamed = {}
    for key, x in state.items():
        name = key
        for pattern, replacement in KEY_SUBSTITUTIONS.items():
            name = re.sub(pattern, replacement, name)
        if key.endswith("weight_orig"):
            u, v = (state[key.replace("_orig", suffix)] for suffix in ("_u", "_v"))
            is_transposed_convolution = name.startswith("decoder")
            matrix = (x.transpose(0, 1) if is_transposed_convolution else x).flatten(1)
            name, x = name.removesuffix("_orig"), x / (u @ (matrix @ v))
        renamed[name] = x
    return renamed


def _load_network[Network: nn.Module](path: Path, build: Callable[[dict[str, Any]], Network]) -> Network:
    """`build` takes the design's fields. Extra keys are ignored, as by the authors' loader."""
    state = load_checkpoint(path)
    try:
        if path.suffix == ".safetensors":
            with safe_open(path, "pt") as file:
                design = json.loads(file.metadata()["design"])
        else:
            design, state = {}, _convert_released_state(state.get("generator", state))
        with torch.device("meta"):
            network = build(design)
        keys = network.state_dict()
        network.load_state_dict(
            {key: torch.tensor(0) if "num_batches" in key else state[key] for key in keys}, assign=True
        )
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise WeightsError(f"{path}: not the MichiGAN network that its file name specifies") from error
    return network.float().to(memory_format=torch.channels_last).eval().requires_grad_(False)


def find_files(directory: Path) -> list[Path]:
    """Find the three networks' files, at any depth under `directory`."""
    for names in (RELEASED_FILE_NAMES, [f"{name}.safetensors" for name in SHIPPED_MODEL_NAMES]):
        paths = [min(directory.rglob(name), default=None) for name in names]
        if any(paths) and not all(paths):
            raise WeightsError(f"{directory}: has no {names[paths.index(None)]}")
        if all(paths):
            return [path for path in paths if path]
    raise WeightsError(
        f"{directory}: not a directory with MichiGAN's three files ({', '.join(RELEASED_FILE_NAMES)})"
    )


def load_networks(paths: list[Path], device: torch.device) -> Networks:
    generator = _load_network(paths[0], lambda design: MichiGAN(GeneratorConfig(**design))).to(device)
    shapes = _load_network(paths[1], lambda design: Inpainter(InpainterConfig(**design))).to(device)
    strokes = _load_network(paths[2], lambda design: Inpainter(InpainterConfig(**design | {"strokes": True})))
    strokes.to(device)
    if paths[0].name == RELEASED_FILE_NAMES[0]:
        return Networks(generator, shapes, strokes, build_released_bank(), margin=2, border=32)
    size = generator.design.size
    return Networks(
        generator, shapes, strokes, build_gabor_bank(max(4, size / 64)), margin=size // 256, border=0
    )

"""StyleGAN2 checkpoints in the `g_ema` layout of rosinality/stylegan2-pytorch."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from hairstyle.core.checkpoints import load_checkpoint
from hairstyle.core.errors import WeightsError
from hairstyle.generators.stylegan2 import StyleGAN2, create_blur_kernel

_PARAMETER_KEYS = {
    "style.weight": "conv.modulation.weight",
    "style.bias": "conv.modulation.bias",
    "weight": "conv.weight",
    "noise_gain": "noise.weight",
}


def _get_checkpoint_key(key: str) -> str | None:
    """Map a `StyleGAN2` state key to the checkpoint's key; None for the fixed blur filters."""
    match key.split(".", 2):
        case ["constant"]:
            return "input.input"
        case ["mapping", index, parameter]:
            return f"style.{int(index) + 1}.{parameter}"
        case ["layers", index, "noise"]:
            return f"noises.noise_{index}"
        case ["layers", index, parameter] if parameter != "blur":
            layer = f"convs.{int(index) - 1}" if int(index) else "conv1"
            return f"{layer}.{_PARAMETER_KEYS.get(parameter, 'activate.bias')}"
        case ["to_rgb", index, parameter]:
            layer = f"to_rgbs.{int(index) - 1}" if int(index) else "to_rgb1"
            return f"{layer}.{_PARAMETER_KEYS.get(parameter, parameter)}"
    return None


def to_checkpoint(generator: StyleGAN2) -> dict[str, Tensor]:
    """The generator's weights under the checkpoint's names and shapes, blur filters included."""
    state = {}
    for key, x in generator.state_dict().items():
        if key.startswith("to_rgb") and "style" not in key:
            x = x[None, ..., None, None]
        elif key.startswith("layers") and key.endswith(".weight") and "style" not in key:
            x = x[None]
        if name := _get_checkpoint_key(key):
            state[name] = x
    for level in range(len(generator.widths) - 1):
        state |= {
            key: create_blur_kernel(4)
            for key in (f"convs.{2 * level}.conv.blur.kernel", f"to_rgbs.{level}.upsample.kernel")
        }
    return state


def _read_generator_state(path: Path) -> Mapping[str, Tensor]:
    if path.suffix.lower() == ".pkl":
        raise WeightsError(
            f"{path}: NVIDIA's .pkl files run code when loaded, so they are rejected; convert it to a g_ema "
            "checkpoint with convert_weight.py of rosinality/stylegan2-pytorch (see docs/generators.md)"
        )
    content = load_checkpoint(path)
    if isinstance(content, Mapping):
        content = content.get("g_ema", content.get("state_dict", content))
    if isinstance(content, Mapping):
        for prefix in ("", "g_ema.", "decoder.", "module."):
            if f"{prefix}input.input" in content:
                return {key.removeprefix(prefix): x for key, x in content.items() if key.startswith(prefix)}
    raise WeightsError(f"{path}: holds no StyleGAN2 generator (no g_ema, and no e4e decoder)")


def read_stylegan2(path: Path) -> StyleGAN2:
    """The resolution, widths and mapping depth are inferred from the weights."""
    checkpoint, rng = _read_generator_state(path), torch.Generator().manual_seed(0)
    try:
        level_count = sum(key.startswith("to_rgbs.") and key.endswith(".conv.weight") for key in checkpoint)
        last_layers = ["conv1", *(f"convs.{2 * level + 1}" for level in range(level_count))]
        widths = [len(checkpoint[f"{layer}.activate.bias"]) for layer in last_layers]
        with torch.device("meta"):
            generator = StyleGAN2(widths, sum(key.startswith("style.") for key in checkpoint) // 2)
        state = {}
        for key, expected in generator.state_dict().items():
            if (name := _get_checkpoint_key(key)) is None:
                state[key] = create_blur_kernel(4)
            elif name.startswith("noises.") and name not in checkpoint:  # Early conversions have none.
                state[key] = torch.randn(expected.shape, generator=rng)
            else:
                state[key] = checkpoint[name].float().reshape(expected.shape)
    except KeyError as error:
        raise WeightsError(f"{path}: is not a complete StyleGAN2 generator: it lacks {error}") from error
    except (RuntimeError, AttributeError, TypeError) as error:
        raise WeightsError(f"{path}: its weights do not have StyleGAN2's shapes") from error
    generator.load_state_dict(state, assign=True)
    return generator

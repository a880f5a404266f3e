"""The device and the floating-point format that the models run with."""

from contextlib import AbstractContextManager

import torch

from hairstyle.core.errors import SettingError


def select_device(name: str | torch.device | None = None) -> torch.device:
    """Return the device `name` after a test allocation; by default CUDA if available, else the CPU."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise SettingError(f"device {name} cannot be used: {str(error).splitlines()[0]}") from error


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 has hardware support; its emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def autocast_bfloat16(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def get_compute_dtype(x: torch.Tensor) -> torch.dtype:
    """The dtype that a convolution of `x` would have."""
    device_type = x.device.type
    return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else x.dtype

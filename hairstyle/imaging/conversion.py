"""Conversions between float arrays, uint8 arrays, PIL images and tensors."""

import numpy as np
import torch
from PIL import Image


def to_uint8(image: np.ndarray) -> np.ndarray:
    return (image.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def to_pil_image(image: np.ndarray) -> Image.Image:
    return Image.fromarray(to_uint8(image))


def to_tensor(image: np.ndarray, device: torch.device | str = "cpu") -> torch.Tensor:
    """(H, W) or (H, W, C) to a float32 (1, C, H, W)."""
    return torch.from_numpy(np.atleast_3d(image)[None]).to(device, torch.float32).permute(0, 3, 1, 2)


def to_array(images: torch.Tensor) -> np.ndarray:
    """The first of (N, C, H, W) as a float32 (H, W, C)."""
    return images[0].detach().permute(1, 2, 0).float().contiguous().cpu().numpy()


def to_image_array(images: torch.Tensor) -> np.ndarray:
    """`to_array`, from a generator's -1..1 to 0..1."""
    return to_array((images[:1] / 2 + 0.5).clamp_(0, 1))

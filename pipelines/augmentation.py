"""Random sampling, and colour augmentation of single images on the CPU."""

import cv2
import numpy as np

Rng = np.random.Generator


def sample_log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def augment_camera(image: np.ndarray, rng: Rng) -> np.ndarray:
    """Randomise saturation, gain, gamma, haze, blur and noise of a float32 (H, W, 3) RGB image in 0..1."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
    image = grey + (image - grey) * (0 if rng.random() < 0.05 else rng.uniform(0.6, 1.3))
    gain = np.exp(rng.normal(0, 0.3 if rng.random() < 0.12 else 0.05, 3) + rng.normal(0, 0.12))
    gamma = sample_log_uniform(rng, 0.75, 1.35)
    if rng.random() < 0.15:
        gain, gamma = gain * rng.uniform(0.25, 0.7), rng.uniform(1, 1.8)
    image = image.clip(1e-4, 1) ** gamma * gain.astype(np.float32)
    if rng.random() < 0.15:
        image += (0.7 - image) * rng.uniform(0, 0.3)
    if rng.random() < 0.2:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.4))
    if rng.random() < 0.2:
        image += rng.standard_normal(image.shape, np.float32) * rng.uniform(0, 0.03)
    return image.clip(0, 1)

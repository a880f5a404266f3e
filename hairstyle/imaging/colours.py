"""Luma, and a two-class colour model."""

import cv2
import numpy as np

BIN_COUNT = 40


def compute_luma(image: np.ndarray) -> np.ndarray:
    """The (H, W) Rec. 601 luma of (H, W, 3) RGB in 0..1, plus 0.01 so that it is a safe divisor."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).clip(0) + 0.01


def compute_colour_posterior(image: np.ndarray, foreground: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The (H, W) probability that each pixel of an (H, W, 3) image in 0..1 is foreground.

    `foreground` and `background` are (H, W) sample weights. Each gives a smoothed CIELAB histogram, and
    Bayes' rule combines the two with equal priors.
    """
    lab = cv2.cvtColor(image.clip(0, 1), cv2.COLOR_RGB2Lab)
    coordinates = (lab / (6, 3, 3) + (0, BIN_COUNT / 2, BIN_COUNT / 2)).clip(0, BIN_COUNT - 1)
    bins = coordinates.astype(int) @ (BIN_COUNT**2, BIN_COUNT, 1)

    def estimate_density(weight: np.ndarray) -> np.ndarray:
        counts = np.bincount(bins.ravel(), weight.ravel() / (weight.sum() + 1), BIN_COUNT**3)
        # Smooths the L and a axes, then the b axis.
        smoothed = cv2.GaussianBlur(counts.reshape(BIN_COUNT, BIN_COUNT, BIN_COUNT), (7, 7), 0.7)
        return cv2.GaussianBlur(smoothed.reshape(-1, BIN_COUNT), (7, 1), 0.7).ravel() + 1e-6

    foreground_density, background_density = estimate_density(foreground), estimate_density(background)
    return (foreground_density / (foreground_density + background_density)).astype(np.float32)[bins]

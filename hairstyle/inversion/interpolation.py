"""Interpolation in F space, expressed without the generator."""

from dataclasses import dataclass, field

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from hairstyle.core.errors import SettingError
from hairstyle.generators.protocol import F_SIZE


@dataclass(frozen=True, eq=False)
class FeatureTerm:
    """`weight` times G(`w_plus`), where G is the generator up to F."""

    weight: Tensor = field(repr=False)  # (32, 32)
    w_plus: Tensor = field(repr=False)  # (rows, 512)


# W+, and F as the sum of a (channels, 32, 32) tensor, where None is zero, and of terms.
type Endpoint = tuple[Tensor, Tensor | None, tuple[FeatureTerm, ...]]


def resize_feature_mask(mask: object) -> Tensor:
    """(32, 32) in 0..1, from a square map of bools, of floats in 0..1, or of uint8 in 0..255 or 0..1."""
    if isinstance(mask, Image.Image):
        mask = np.array(mask.convert("L"))
    elif isinstance(mask, Tensor):
        mask = (mask.float() if mask.is_floating_point() else mask).numpy(force=True)
    if not (isinstance(mask, np.ndarray) and mask.dtype.kind in "biuf"):
        raise SettingError(
            f"mask must be a tensor, a numeric array or a PIL image, not {type(mask).__name__}"
        )
    if mask.ndim != 2 or mask.shape[0] != mask.shape[1] or not mask.size:
        raise SettingError(f"mask must be a square map over the crop, not of shape {mask.shape}")
    values = mask / 255 if mask.dtype == np.uint8 and mask.max() > 1 else mask
    if not (values.min() >= 0 and values.max() <= 1):
        raise SettingError("mask must have values from 0 to 1")
    return F.adaptive_avg_pool2d(torch.from_numpy(values.astype(np.float32, order="C"))[None], F_SIZE)[0]


def _merge_terms(terms: list[FeatureTerm]) -> tuple[FeatureTerm, ...]:
    """Add the weights of terms with equal W+, and drop those that cancel."""
    merged: dict[bytes, FeatureTerm] = {}
    for term in terms:
        key = term.w_plus.numpy().tobytes()
        weight = term.weight + merged[key].weight if key in merged else term.weight
        merged[key] = FeatureTerm(weight, term.w_plus.clone())
    return tuple(term for term in merged.values() if term.weight.any())


def interpolate_features(
    start: Endpoint, end: Endpoint, weight: float, mask: Tensor
) -> tuple[Tensor | None, tuple[FeatureTerm, ...]]:
    """F = G(lerp(w_start, w_end)) + lerp(F_start - G(w_start), F_end - G(w_end)), as a tensor and terms.

    Interpolating F itself superimposes both outlines, whereas G of the interpolated W+ has one outline
    between them. The residuals restore what W+ cannot express, such as the identity. Where the (32, 32)
    `mask` is 0, the result is F_start.
    """
    terms = [FeatureTerm(mask, start[0].lerp(end[0], weight))]
    summands: list[Tensor] = []
    share = torch.tensor(weight)  # In float32, as the terms' weights are, so that they cancel exactly.
    shares = (start, 1 - share, 1 - mask * share), (end, share, mask * share)
    for (w_plus, features, own_terms), w_share, feature_share in shares:
        terms += [FeatureTerm(feature_share * term.weight, term.w_plus) for term in own_terms]
        terms.append(FeatureTerm(-w_share * mask, w_plus))
        if features is not None:
            summands.append(feature_share * features)
    return torch.stack(summands).sum(0) if summands else None, _merge_terms(terms)

"""Fine-tuning of the whole parser on the teacher's labels, which needs a GPU."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.parsing.network import ParserNetwork
from pipelines.parser.body.datasets import ExampleSource
from pipelines.parser.body.distillation import compute_instance_losses, select_features
from pipelines.parser.body.losses import compute_segmentation_losses
from pipelines.parser.body.synthesis import SceneSettings, alternate_scenes
from pipelines.timed_training import State

CROP_SCENES = SceneSettings(
    256,
    {
        "celebamask": 0.33,
        "celeba": 0.23,
        "ffhq": 0.07,
        "fpxl": 0.17,
        "eg": 0.03,
        "street": 0.07,
        "figaro": 0.1,
    },
    plain_probability=0.4,
)
BODY_SCENES = SceneSettings(
    384,
    {
        "celebamask": 0.05,
        "celeba": 0.03,
        "fpxl": 0.42,
        "eg": 0.1,
        "london": 0.05,
        "street": 0.27,
        "figaro": 0.08,
    },
)
TRUNK_RATE, DENSE_RATE, INSTANCE_RATE = 8e-5, 7e-4, 3e-4
TRUNK_WEIGHT_RMS = 0.018  # Typical of ResNet-50 before its batch norms are folded.
INSTANCE_WEIGHT = 0.4
DEFAULT_SECONDS, DEFAULT_BATCH_SIZE = 130, 20


class FilterScale(nn.Module):
    """Factors each filter's RMS out of a weight, so that Adam's steps are relative to it.

    Folding the batch norms left filters whose norms differ by orders of magnitude.
    """

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        rms = weight.detach().square().mean((1, 2, 3), keepdim=True).sqrt()
        self.scale = nn.Buffer((rms / TRUNK_WEIGHT_RMS).clamp(min=1e-3))

    def forward(self, weight: Tensor) -> Tensor:
        return weight * self.scale

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight / self.scale


def fold_filter_scales(state: State) -> State:
    """A state dict with FilterScale parametrisations as one with ParserNetwork's own keys."""
    folded = {key: x for key, x in state.items() if ".parametrizations." not in key}
    for key, x in state.items():
        if (name := key.removesuffix(".parametrizations.weight.original")) != key:
            folded[f"{name}.weight"] = x * state[f"{name}.parametrizations.weight.0.scale"]
    return folded


def prepare_parameters(network: ParserNetwork) -> list[dict[str, Any]]:
    """Freeze the stem and first stage, parametrise the rest of the trunk, and return optimiser groups."""
    for name, module in list(network.backbone.trunk.named_modules()):
        if isinstance(module, nn.Conv2d):
            if name.startswith(("conv1", "layer1")):
                module.requires_grad_(False)
            else:
                parametrize.register_parametrization(module, "weight", FilterScale(module.weight))
    return [
        {"params": [x for module in modules for x in module.parameters() if x.requires_grad], "lr": rate}
        for modules, rate in (
            ([network.backbone.trunk], TRUNK_RATE),
            ([network.backbone.fpn, network.context, network.dense], DENSE_RATE),
            ([network.rpn, network.roi_heads], INSTANCE_RATE),
        )
    ]


def build_loss_function(
    network: ParserNetwork, reference: ParserNetwork, datasets: Mapping[str, ExampleSource], batch_size: int
) -> Callable[[int], State]:
    """`network` stays in evaluation mode: batch statistics would differ between the two scene types."""
    rng = np.random.default_rng(1)
    batches = alternate_scenes(datasets, (BODY_SCENES, CROP_SCENES), batch_size, rng)

    def compute_losses(step: int) -> State:
        scenes = next(batches)
        distilled_count = max(1, len(scenes.images) // 3)
        with autocast_bfloat16(scenes.images.device):
            with torch.no_grad():
                reference_pyramid = reference.backbone(scenes.images[:distilled_count])
            pyramid = network.backbone(scenes.images)
            logits = network.predict_logits(pyramid)
        features, reference_features = (
            select_features(x, distilled_count) for x in (pyramid, reference_pyramid)
        )
        instance_losses = compute_instance_losses(network, features, reference, reference_features)
        losses = compute_segmentation_losses(logits, scenes.labels, rng)
        return losses | {name: INSTANCE_WEIGHT * loss for name, loss in instance_losses.items()}

    return compute_losses

"""Fine-tuning of the context and dense branches on a frozen backbone, which one CPU core can do.

The instance heads read only the backbone, so their output does not change.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.parsing.network import ParserNetwork
from pipelines.parser.body.datasets import ExampleSource
from pipelines.parser.body.losses import compute_segmentation_losses
from pipelines.parser.body.replay import FeatureBuffer
from pipelines.parser.body.synthesis import SceneSettings, alternate_scenes
from pipelines.timed_training import State

SOURCE_NAMES = ("celebamask", "celeba", "figaro", "street", "eg", "scenes")
CROP_SCENES = SceneSettings(
    256,
    {"celebamask": 0.3, "celeba": 0.48, "figaro": 0.14, "street": 0.08},
    plain_probability=0.45,
    hair_probability=0.1,
    bystander_probability=0.1,
    small_probability=0.06,
)
BODY_SCENES = SceneSettings(
    320,
    {"street": 0.52, "eg": 0.28, "figaro": 0.14, "celeba": 0.06},
    hair_probability=0.25,
    bystander_probability=0.08,
    small_probability=0.04,
)
CONTEXT_RATE, PROJECTION_RATE, DENSE_RATE = 3e-3, 1.5e-3, 3e-4
BUFFER_CAPACITY = 800  # About 2 GB.
REPLAY_RATIO = 8  # Replayed windows for each new scene of BODY_SCENES.
DEFAULT_SECONDS, DEFAULT_BATCH_SIZE = 1800, 2


def prepare_parameters(network: ParserNetwork) -> list[dict[str, Any]]:
    """Optimiser groups. The projections of the context start at zero, so their rate is higher."""
    dense = dict(network.dense.named_parameters())
    return [
        {"params": list(network.context.parameters()), "lr": CONTEXT_RATE},
        {"params": [x for name, x in dense.items() if name.startswith("context_")], "lr": PROJECTION_RATE},
        {"params": [x for name, x in dense.items() if not name.startswith("context_")], "lr": DENSE_RATE},
    ]


def build_loss_function(
    network: ParserNetwork, datasets: Mapping[str, ExampleSource], batch_size: int
) -> Callable[[int], State]:
    """Each step parses `batch_size` new scenes, which train the dense branch, and replays earlier ones.

    The context branch trains only on replayed scenes, through its own classifier. The dense branch thus
    learns from context features of scenes that the context branch has not been fitted to.
    """
    rng = np.random.default_rng(1)
    batches = alternate_scenes(datasets, (BODY_SCENES, CROP_SCENES), batch_size, rng)
    # One window size lets a batch mix both scene types, so that its batch statistics are those of both.
    buffer = FeatureBuffer(BUFFER_CAPACITY, CROP_SCENES.size, rng)

    def compute_losses(step: int) -> State:
        scenes = next(batches)
        with autocast_bfloat16(scenes.images.device):
            with torch.no_grad():
                pyramid = network.backbone(scenes.images)
            buffer.add_scenes(
                [*pyramid.list_context_inputs(), scenes.labels[:, None]], scenes.labels.shape[1]
            )
            *inputs, labels = buffer.sample_windows(REPLAY_RATIO * batch_size)
            context_logits = network.context.classify(network.context.train()(inputs))
            with torch.no_grad():
                context = network.context.eval()(pyramid.list_context_inputs())
            logits = network.dense(pyramid, context)
        row, column = rng.integers(1, 3, 2).tolist()  # The losses take labels at twice the logits' size.
        context_losses = compute_segmentation_losses(
            context_logits, labels[:, 0, row::4, column::4].long(), rng
        )
        losses = compute_segmentation_losses(logits, scenes.labels, rng)
        return losses | {f"context_{name}": loss for name, loss in context_losses.items()}

    return compute_losses

"""Train the parser: `python -m pipelines.parser.train DATA`."""

from pathlib import Path

import click
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize
from torchvision.ops import masks_to_boxes

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.parsing.labels import Label
from hairstyle.parsing.network import ParserNetwork, Pyramid
from pipelines.datasets import stack_arrays
from pipelines.options import DIRECTORY, FILE, define_recipe
from pipelines.parser.scenes import NOT_HAIR, SIZE, UNLABELLED, HeadSceneSampler, Scene
from pipelines.saving import fold_parametrisations, save_float16
from pipelines.training import train_model

BATCH_SIZE = 6
INSTANCE_WEIGHT = 0.25
INITIAL_WEIGHTS_FRACTION = 0.35


class ChannelGain(nn.Module):
    """A frozen batch norm's gain, kept apart so that Adam steps on the trunk's original scale."""

    def __init__(self, gain: Tensor) -> None:
        super().__init__()
        self.gain = nn.Buffer(gain[:, None, None, None])

    def forward(self, weight: Tensor) -> Tensor:
        return weight * self.gain


@torch.no_grad()
def load_imagenet_weights(trunk: nn.Module) -> None:
    """Load ResNet-50's ImageNet weights, with each batch norm folded into its convolution."""
    state = load_file(hf_hub_download("timm/resnet50.tv_in1k", "model.safetensors"))
    for name, conv in list(trunk.named_modules()):
        if isinstance(conv, nn.Conv2d) and conv.bias is not None:
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            gain = state[f"{norm}.weight"] * (state[f"{norm}.running_var"] + 1e-5).rsqrt()
            conv.weight.copy_(state[f"{name}.weight"])
            conv.bias.copy_(state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * gain)
            parametrize.register_parametrization(conv, "weight", ChannelGain(gain))
            # The first stages are generic, and the most expensive to train.
            conv.requires_grad_(not name.startswith(("conv1", "layer1")))


def compute_dense_losses(logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Cross-entropy and a soft hair IoU loss, for `logits` (N, 19, H, W) and `labels` (N, H, W).

    NOT_HAIR pixels only penalise hair, and UNLABELLED pixels are ignored.
    """
    log_probabilities = logits.float().permute(0, 2, 3, 1).log_softmax(-1)  # (N, H, W, 19)
    classes = labels.masked_fill(labels == NOT_HAIR, UNLABELLED)
    entropy = F.nll_loss(
        log_probabilities.flatten(0, 2), classes.flatten(), ignore_index=UNLABELLED, reduction="sum"
    )
    labelled, is_hair = labels != UNLABELLED, labels == Label.HAIR
    hair = log_probabilities[..., Label.HAIR].exp() * labelled
    entropy = entropy - (torch.log(1 + 1e-5 - hair) * (labels == NOT_HAIR)).sum()
    intersection = (hair * is_hair).sum((1, 2))
    union = hair.sum((1, 2)) + is_hair.sum((1, 2)) - intersection
    return {
        "classes": entropy / labelled.sum(),
        "hair": 0.5 * (1 - (intersection + 50) / (union + 50)).mean(),
    }


def build_instance_targets(scene: Scene, device: torch.device) -> dict[str, Tensor]:
    instances = scene.list_instances()
    masks = torch.from_numpy(np.array([mask for _, mask in instances], np.uint8)).view(-1, SIZE, SIZE)
    return {
        "masks": masks.to(device),
        "boxes": (masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])).to(device),
        "labels": torch.tensor([kind for kind, _ in instances], dtype=torch.long, device=device),
    }


@define_recipe("parser", step_count=5000)
@click.argument("data_directory", metavar="DATA", type=DIRECTORY)
@click.option(
    "--refine",
    "refine_path",
    type=FILE,
    help="A checkpoint to fine-tune, at half the learning rate and with less augmentation.",
)
def main(
    data_directory: Path,
    refine_path: Path | None,
    output_directory: Path,
    step_count: int,
    device: torch.device,
) -> None:
    """DATA contains celebamask/train and figaro, each with images/ and labels/."""
    torch.manual_seed(0)
    network = ParserNetwork().to(memory_format=torch.channels_last)
    load_imagenet_weights(network.backbone.trunk)
    initial_state = (
        torch.load(refine_path, map_location="cpu", weights_only=True)["model"] if refine_path else {}
    )
    network.load_state_dict(initial_state, strict=bool(refine_path))
    network.to(device)
    sampler, rate_factor = (
        (HeadSceneSampler(data_directory, plain_probability=0.5), 0.5)
        if refine_path
        else (HeadSceneSampler(data_directory), 1)
    )

    def compute_losses(step: int, rng: np.random.Generator) -> dict[str, Tensor]:
        batch = [sampler.sample_scene(rng) for _ in range(BATCH_SIZE)]
        with autocast_bfloat16(device):
            pyramid = network.backbone(stack_arrays([scene.image for scene in batch], device))
            logits = network.predict_logits(pyramid)
        # A logit covers 2x2 pixels; sampling which one labels it avoids a half-pixel bias.
        row, column = rng.integers(2, size=2)
        labels = np.stack([scene.labels[row::2, column::2] for scene in batch])
        terms = compute_dense_losses(logits, torch.from_numpy(labels).long().to(device))
        indices = [index for index, scene in enumerate(batch) if not scene.has_unlabelled_face][:4]
        if indices:
            levels = {name: x[indices] for name, x in pyramid.levels.items() if name != "p2"}
            targets = [build_instance_targets(batch[index], device) for index in indices]
            _, instance_losses = network.detect_instances(Pyramid(pyramid.stem[indices], levels, {}), targets)
            terms |= {name: INSTANCE_WEIGHT * loss for name, loss in instance_losses.items()}
        return terms

    parameters = [(name, p) for name, p in network.named_parameters() if p.requires_grad]
    groups = [
        {"params": [p for name, p in parameters if ".trunk." in name], "lr": 1e-4 * rate_factor},
        {"params": [p for name, p in parameters if ".trunk." not in name], "lr": 2e-3 * rate_factor},
    ]
    train_model(
        network,
        torch.optim.AdamW(groups, weight_decay=0.02, fused=True),
        compute_losses,
        step_count,
        output_directory,
    )
    for key, x in network.state_dict().items():
        if refine_path and x.is_floating_point():  # Weight averaging generalises better than either run.
            x.lerp_(initial_state[key].to(device), INITIAL_WEIGHTS_FRACTION)
    save_float16(fold_parametrisations(network), output_directory / "parser.safetensors")


if __name__ == "__main__":
    main()

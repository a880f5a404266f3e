"""Export the weights of the compositor's loss networks: `python -m pipelines.compositor.features`."""

from pathlib import Path

import click
from torch import Tensor

from hairstyle.core.checkpoints import load_checkpoint
from hairstyle.core.weights import WeightsStore
from hairstyle.metrics.lpips_vgg import LINEAR_WEIGHTS
from pipelines.compositor.losses import FeatureExtractor
from pipelines.dinov2 import QKV_LAYERS, concatenate_layers, resize_embeddings
from pipelines.saving import save_float16

GRID_SIZE = 18  # Patches along each side of DINOv2's 252 px input.
# For each layer of a DinoBlock: the checkpoint's layers, and the layer scale to fold into it.
BLOCK_LAYERS = {
    "norm1": (("norm1",), None),
    "qkv": (QKV_LAYERS, None),
    "proj": (("attention.output.dense",), "layer_scale1"),
    "norm2": (("norm2",), None),
    "fc1": (("mlp.fc1",), None),
    "fc2": (("mlp.fc2",), "layer_scale2"),
}


def convert_dinov2(source: dict[str, Tensor], block_count: int) -> dict[str, Tensor]:
    """FeatureExtractor's DINOv2 tensors, from a checkpoint in the Hugging Face layout."""
    state = {
        f"patches.{x}": source[f"embeddings.patch_embeddings.projection.{x}"] for x in ("weight", "bias")
    }
    state["cls"], state["positions"] = resize_embeddings(source, GRID_SIZE)
    for index in range(block_count):
        prefix = f"encoder.layer.{index}."
        for name, (source_names, scale_name) in BLOCK_LAYERS.items():
            weight, bias = concatenate_layers(source, prefix, *source_names)
            if scale_name:
                scale = source[f"{prefix}{scale_name}.lambda1"]
                weight, bias = weight * scale[:, None], bias * scale
            state |= {f"blocks.{index}.{name}.weight": weight, f"blocks.{index}.{name}.bias": bias}
    return state


def load_feature_extractor(store: WeightsStore) -> FeatureExtractor:
    """With the pretrained weights of VGG16, LPIPS's linear layers and DINOv2-small."""
    extractor = FeatureExtractor()
    vgg, linear = load_checkpoint(store.get("vgg16")), load_checkpoint(LINEAR_WEIGHTS)
    state = convert_dinov2(load_checkpoint(store.get("dinov2")), len(extractor.blocks))
    state |= {f"vgg.{key}": vgg[f"features.{key}"] for key in extractor.vgg.state_dict()}
    state |= {f"lpips.{i}": linear[f"lin{i}.model.1.weight"] for i in range(len(extractor.lpips))}
    extractor.load_state_dict(state | {"mean": extractor.mean, "std": extractor.std})
    return extractor


@click.command(context_settings={"show_default": True})
@click.option(
    "-o",
    "--output",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="runs/features.safetensors",
)
def main(output_path: Path) -> None:
    """Write VGG16, LPIPS's linear layers and DINOv2-small as one float16 file, for --features."""
    save_float16(load_feature_extractor(WeightsStore()).state_dict(), output_path)


if __name__ == "__main__":
    main()

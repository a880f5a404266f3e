"""Train a small detectron2 Mask R-CNN on a COCO export: `python -m pipelines.parser.detectron COCO.json`."""

from pathlib import Path

import click
import torch
from detectron2 import model_zoo
from detectron2.config import CfgNode
from detectron2.data import build_detection_train_loader
from detectron2.data.datasets import register_coco_instances
from detectron2.modeling import build_model
from detectron2.utils.events import EventStorage
from torch import Tensor

from pipelines.augmentation import Rng
from pipelines.options import FILE, define_recipe
from pipelines.training import train_model

# Trains from scratch in minutes on a CPU, which suffices to test the export and --segmenter.
SMALL_CONFIG = {
    "MODEL": {
        "WEIGHTS": "",
        "PIXEL_STD": [57.0, 57.0, 57.0],
        "BACKBONE": {"FREEZE_AT": 0},
        "RESNETS": {"DEPTH": 18, "RES2_OUT_CHANNELS": 64, "NORM": "BN"},
        "FPN": {"OUT_CHANNELS": 32},
        "RPN": {
            "PRE_NMS_TOPK_TRAIN": 50,
            "POST_NMS_TOPK_TRAIN": 50,
            "PRE_NMS_TOPK_TEST": 50,
            "POST_NMS_TOPK_TEST": 50,
        },
        "ROI_HEADS": {"NUM_CLASSES": 2, "BATCH_SIZE_PER_IMAGE": 32},
        "ROI_BOX_HEAD": {"FC_DIM": 128},
        "ROI_MASK_HEAD": {"CONV_DIM": 32},
    },
    "INPUT": {"MASK_FORMAT": "bitmask", "MIN_SIZE_TRAIN": (128,), "MIN_SIZE_TEST": 128},
    "DATASETS": {"TRAIN": ("export",), "TEST": ("export",)},
    "DATALOADER": {"NUM_WORKERS": 0},
    "SOLVER": {"IMS_PER_BATCH": 4},
}


@define_recipe("detectron2", step_count=400)
@click.argument("coco_path", type=FILE)
def main(coco_path: Path, output_directory: Path, step_count: int, device: torch.device) -> None:
    """Write config.yaml and model.pth."""
    register_coco_instances("export", {}, str(coco_path), "")
    config = model_zoo.get_config("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml")
    config.merge_from_other_cfg(CfgNode(SMALL_CONFIG))
    config.MODEL.DEVICE = str(device)
    torch.manual_seed(0)
    model, batches = build_model(config), iter(build_detection_train_loader(config))

    def compute_losses(step: int, rng: Rng) -> dict[str, Tensor]:
        return dict(model(next(batches)))

    with EventStorage():
        train_model(
            model,
            torch.optim.AdamW(model.parameters(), 1.5e-3),
            compute_losses,
            step_count,
            output_directory,
            max_gradient_norm=5,
        )
    (output_directory / "config.yaml").write_text(config.dump())
    torch.save({"model": model.state_dict()}, output_directory / "model.pth")


if __name__ == "__main__":
    main()

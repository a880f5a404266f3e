"""Export labels as COCO instances: `python -m pipelines.parser.coco DIRECTORY -o FILE`."""

import json
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from hairstyle.core.files import write_atomically
from hairstyle.parsing.labels import FACE, Label, select_labels
from hairstyle.parsing.network import FACE_INSTANCE, HAIR_INSTANCE
from pipelines.datasets import LabelledDataset
from pipelines.options import DIRECTORY

CATEGORIES = {FACE_INSTANCE: ("face", FACE), HAIR_INSTANCE: ("hair", (Label.HAIR,))}


def encode_run_lengths(mask: np.ndarray) -> list[int]:
    """COCO's uncompressed RLE: column-major, starting with zeros. Polygons cannot represent holes."""
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    return np.diff([0, *changes, mask.size]).tolist()


def build_coco_dataset(dataset: LabelledDataset) -> dict[str, Any]:
    images, annotations = [], []
    for index, path in enumerate(dataset.paths):
        labels = dataset.read_labels(index)
        images.append(
            {"id": index, "file_name": str(path.resolve()), "height": len(labels), "width": labels.shape[1]}
        )
        for kind, (_, classes) in CATEGORIES.items():
            if (mask := select_labels(labels, classes)).any():
                annotations.append(
                    {
                        "image_id": index,
                        "category_id": kind,
                        "iscrowd": 0,
                        "area": int(mask.sum()),
                        "bbox": cv2.boundingRect(mask.view(np.uint8)),
                        "segmentation": {"size": mask.shape, "counts": encode_run_lengths(mask)},
                    }
                )
    return {
        "info": {},
        "images": images,
        "annotations": [{"id": annotation_id} | x for annotation_id, x in enumerate(annotations, 1)],
        "categories": [{"id": kind, "name": name} for kind, (name, _) in CATEGORIES.items()],
    }


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.option("-o", "--output", "output_path", type=click.Path(path_type=Path), default="runs/coco.json")
def main(directory: Path, output_path: Path) -> None:
    """DIRECTORY contains images/ and labels/, with CelebAMask-HQ's ids and one person in each image."""
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_text(json.dumps(build_coco_dataset(LabelledDataset(directory))))


if __name__ == "__main__":
    main()

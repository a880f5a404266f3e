"""Score `hairstyle segment` on labelled photos: `python -m pipelines.parser.score DATA/celebamask/val`."""

from pathlib import Path

import click
import torch
from tqdm import trange

from hairstyle.imaging.io import read_photo
from hairstyle.models import Models
from hairstyle.parsing.head import label_photo
from hairstyle.parsing.labels import Label
from hairstyle.runtime import reuse_freed_memory
from pipelines.datasets import LabelledDataset
from pipelines.options import DIRECTORY
from pipelines.parser.confusion import ConfusionMatrix


@click.command()
@click.argument("directory", type=DIRECTORY)
def main(directory: Path) -> None:
    """DIRECTORY contains images/ and labels/. Pixels are pooled over all images, at the labels' size."""
    reuse_freed_memory()
    models, dataset, confusion = Models(), LabelledDataset(directory), ConfusionMatrix()
    for index in trange(len(dataset), disable=None):
        image, expected = dataset[index]
        predicted = label_photo(models.face_detector.detect_faces(read_photo(image)), models.parser)
        confusion.add_labels(torch.tensor(expected), torch.tensor(predicted))
    iou = confusion.compute_iou()
    click.echo(f"pixel accuracy {confusion.compute_accuracy():.4f}, mean IoU {iou.mean():.3f}")
    click.echo(", ".join(f"{label.name.lower()} {iou[label]:.4f}" for label in Label))


if __name__ == "__main__":
    main()

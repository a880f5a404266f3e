"""Score and time each preset's embeddings: `python -m pipelines.benchmarks.reconstruction DIRECTORY`."""

import time
from pathlib import Path
from statistics import fmean

import click
import numpy as np

from hairstyle.core.presets import PRESETS
from hairstyle.imaging.masks import resize_image
from hairstyle.metrics.images import ImageMetrics
from hairstyle.parsing.head import Head
from hairstyle.runtime import reuse_freed_memory
from hairstyle.stylist import Stylist
from pipelines.datasets import require_images
from pipelines.options import DIRECTORY


def measure_reconstruction(stylist: Stylist, metrics: ImageMetrics, head: Head) -> dict[str, float]:
    start_time = time.process_time()
    embedding = stylist.embed(head)
    cpu_seconds = time.process_time() - start_time
    image = resize_image(np.asarray(stylist.reconstruct(embedding)) / np.float32(255), head.crop.shape)
    return metrics.compare(image, head.crop) | {"cpu_seconds": cpu_seconds}


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.option("--preset", "presets", type=click.Choice(list(PRESETS)), multiple=True, default=list(PRESETS))
@click.option("--lpips", "use_lpips", is_flag=True, help="Add LPIPS, which downloads VGG16.")
def main(directory: Path, presets: tuple[str, ...], use_lpips: bool) -> None:
    """Print means over the largest face of each photo, at 256 px. The time is summed over threads."""
    reuse_freed_memory()
    stylist = Stylist(cache=False)
    metrics = ImageMetrics(stylist.models.store, stylist.device, use_lpips)
    heads = [stylist.prepare(path, 0) for path in require_images(directory)]
    stylist.embed(heads[0])  # Loads the models, which is not timed.
    for preset in presets:
        rows = [measure_reconstruction(stylist.using(preset), metrics, head) for head in heads]
        means = (f"{name} {fmean(row[name] for row in rows):.3f}" for name in rows[0])
        click.echo(f"{preset}: {', '.join(means)}")


if __name__ == "__main__":
    main()

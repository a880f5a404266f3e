"""Generate model-labelled faces: `python -m pipelines.faces`."""

from pathlib import Path

import click
import numpy as np
import torch
from PIL import Image
from tqdm import trange

from hairstyle.core.devices import autocast_bfloat16
from hairstyle.generators.protocol import LATENT_DIM
from hairstyle.imaging.conversion import to_image_array, to_uint8
from hairstyle.imaging.masks import resize_image
from hairstyle.models import Models
from hairstyle.parsing.labels import to_label_image
from hairstyle.parsing.parser import PARSE_RESOLUTION
from pipelines.options import define_recipe

SIZE = 512


def generate_face(models: Models, seed: int, truncation: float) -> np.ndarray:
    """Synthesise (H, W, 3) RGB in 0..1. `truncation` scales the whitened code: 0 gives the mean face."""
    whitening = models.probes.whitening
    z = torch.randn(1, LATENT_DIM, generator=torch.Generator().manual_seed(seed)).to(models.device)
    w = whitening.to_w(truncation * whitening.to_p(models.generator.map(z)))
    with autocast_bfloat16(models.device):
        image = models.generator.synthesize(w)
    return to_image_array(image)


@define_recipe("faces", step_count=300)
@click.option("--truncation", default=0.8)
def main(truncation: float, output_directory: Path, step_count: int, device: torch.device) -> None:
    """Write one face for each step, into images/ and labels/ of the output directory."""
    models = Models(device=device)
    for name in ("images", "labels"):
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    for seed in trange(step_count, disable=None):
        if (path := output_directory / "images" / f"{seed:05}.jpg").exists():
            continue
        image = resize_image(generate_face(models, seed, truncation), (SIZE, SIZE))
        probabilities = resize_image(
            models.parser(resize_image(image, (PARSE_RESOLUTION, PARSE_RESOLUTION))).probabilities,
            image.shape,
        )
        to_label_image(probabilities.argmax(-1).astype(np.uint8)).save(
            output_directory / "labels" / f"{path.stem}.png"
        )
        Image.fromarray(to_uint8(image)).save(path, quality=95)


if __name__ == "__main__":
    main()

"""Render the controls on generated faces, for the usage page: `python -m pipelines.controls_figure`."""

import shlex
from pathlib import Path
from typing import Any

import click

from hairstyle.core.files import write_atomically
from hairstyle.imaging.io import encode_image
from hairstyle.imaging.sheet import build_contact_sheet
from hairstyle.stylist import Stylist

TILE_SIZE = 320
# For each built-in style that serves as a face, the controls of each of its results.
EXAMPLES: dict[str, list[dict[str, Any]]] = {
    "long-caramel": [
        {"color": "mahogany"},
        {"roots": "dark brown"},
        {"ends": "burgundy"},
        {"fringe": "full-fringe"},
    ],
    "coily-bob": [
        {"color": "6.43"},
        {"highlights": "caramel"},
        {"length": "+5cm"},
        {"hair": "wolf-cut", "color": "own"},
    ],
    "skin-fade": [{"beard": "boxed-beard"}, {"beard": "full-beard"}],
    "short-beard": [{"beard": "none"}],
}
COLUMN_COUNT = 5


@click.command()
@click.option("-o", "--output", type=click.Path(path_type=Path), default="docs/controls.jpg")
def main(output: Path) -> None:
    """Write a grid of faces, each followed by its results, which are captioned with their options."""
    stylist, tiles = Stylist(), []
    for name, examples in EXAMPLES.items():
        face = stylist.prepare(name)
        tiles.append(("before", face.photo.to_image()))
        for controls in examples:
            caption = " ".join(f"--{option} {shlex.quote(value)}" for option, value in controls.items())
            tiles.append((caption, stylist.transfer(face, **controls).image))
    sheet = build_contact_sheet(tiles, COLUMN_COUNT, TILE_SIZE)
    with write_atomically(output) as temporary_path:
        temporary_path.write_bytes(encode_image(sheet, "JPEG", quality=85, subsampling=2, optimize=True))


if __name__ == "__main__":
    main()

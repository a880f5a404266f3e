"""`hairstyle sheet`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from hairstyle.cli import options
from hairstyle.cli.inputs import read_input
from hairstyle.cli.outputs import check_image_output, find_unused_path
from hairstyle.core.errors import HairstyleError
from hairstyle.fitting.controls import Controls, list_sheet_colours, select_photos


def _expand_directories(paths: tuple[Path, ...]) -> Iterator[Path]:
    from hairstyle.batch.sources import find_photos

    for path in paths:
        yield from [path / file.name for file in find_photos(path)] if path.is_dir() else [path]


@click.command()
@click.argument("paths", metavar="[HAIR]...", type=options.PATH, nargs=-1)
@options.face
@options.attribute_references
@click.option("--color", "colors", multiple=True, help=f"{options.COLOUR_HELP} Repeat it for more columns.")
@options.accents
@options.strength
@options.create_output_file_option(".png, .jpg, .webp, .tif or .pdf")
@options.face_index
@options.seed
@options.no_composite
@options.stylist
def sheet(paths: tuple[Path, ...], face: Path, output: Path | None, **settings: Any) -> None:
    """Write a grid of the face with each HAIR in each --color, or in the colours alone.

    HAIR is a photo, an embedding, codes, a built-in style or a directory of photos.
    """
    from hairstyle.imaging.sheet import PDF_SUFFIX, write_sheet

    controls = {name: x for name, x in settings.items() if name in Controls.__dataclass_fields__}
    list_sheet_colours(bool(paths), settings["colors"], controls)  # Before the slow imports.
    references = list(_expand_directories(paths))
    attribute_paths = select_photos(settings)
    check_image_output([face, *references, *attribute_paths.values()], output, other_suffix=PDF_SUFFIX)
    source = read_input(face)
    settings |= {name: read_input(path) for name, path in attribute_paths.items()}
    errors: list[HairstyleError] = []
    image = options.create_stylist(settings).sheet(source, references, on_error=errors.append, **settings)
    write_sheet(image, output := output or find_unused_path(f"{face.stem[:30]}-sheet"))
    for error in errors:
        click.echo(click.format_filename(f"Error: {error}"), err=True)
    click.echo(click.format_filename(output))
    sys.exit(bool(errors))

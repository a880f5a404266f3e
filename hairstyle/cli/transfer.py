"""`hairstyle transfer`."""

import json
from pathlib import Path
from typing import Any

import click

from hairstyle.cli import options
from hairstyle.cli.inputs import read_input
from hairstyle.cli.outputs import check_image_output, find_unused_path
from hairstyle.core.errors import SettingError
from hairstyle.core.files import check_writable, reject_input_overwrite
from hairstyle.fitting.controls import Controls, Strokes, normalise_strokes, select_photos

OUTPUT_SUFFIXES = {"bald": "bald", "length": "with-length", "beard": "shaved"}  # If no control is a file.


def _read_strokes(path: Path) -> Strokes:
    try:
        return normalise_strokes(json.loads(path.read_bytes()))
    except SettingError as error:
        raise SettingError(f"{path}: {error}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise SettingError(f"{path}: cannot be read as JSON: {getattr(error, 'strerror', error)}") from error


@click.command()
@options.face
@click.option(
    "--hair", type=options.PATH, help="The reference: a photo, an embedding, codes or a style's name."
)
@options.attributes
@options.mask
@click.option(
    "--strokes", type=options.PATH, help="A JSON list of lines of [x, y] for the strands to follow."
)
@options.bald
@options.create_output_file_option(".png, .jpg, .webp or .tif")
@options.face_index
@options.hair_index
@options.seed
@options.no_composite
@options.stylist
@click.option("--stages", type=options.PATH, metavar="DIR", help="Also write each stage's image to DIR.")
@click.option("--json", "as_json", is_flag=True, help="Print the output's name, size and timings as JSON.")
def transfer(face: Path, output: Path | None, stages: Path | None, as_json: bool, **settings: Any) -> None:
    """Write the face photo, at its full size, with the reference's hair."""
    from hairstyle.imaging.io import Photo, check_output_size, read_photo, write_image

    photo_paths = select_photos(settings)
    control_paths = [*photo_paths.values(), *filter(None, (settings["mask"], settings["strokes"]))]
    settings["strokes"] = settings["strokes"] and _read_strokes(settings["strokes"])
    Controls(**{name: settings[name] for name in Controls.__dataclass_fields__})  # Before the slow imports.
    check_image_output([face, *control_paths], output)
    if stages:
        check_writable(stages)

    source = read_input(face)
    photo = source.head.photo if hasattr(source, "head") else source
    if output and isinstance(photo, Photo):  # Every format can hold the render of codes.
        check_output_size(output, photo.size)
    settings |= {name: read_input(path) for name, path in photo_paths.items()}
    settings["mask"] = settings["mask"] and read_photo(settings["mask"])
    stylist = options.create_stylist(settings)
    if settings["hair"]:
        stylist.preload_models()
    result = stylist.transfer(source, stages=bool(stages), **settings)
    other_name = next((x for name, x in OUTPUT_SUFFIXES.items() if settings[name]), "with-color")
    suffix = f"with-{control_paths[0].stem[:30]}" if control_paths else other_name
    output = output or find_unused_path(f"{face.stem[:30]}-{suffix}")
    stage_images = {stages / f"{name}.png": image for name, image in result.stages.items()} if stages else {}
    reject_input_overwrite([face, *control_paths], stage_images)
    for path, image in (stage_images | {output: result.image}).items():
        write_image(image, path)
    seconds = {stage: round(time, 3) for stage, time in result.seconds.items()}
    report = {"output": str(output), "size": result.image.size, "seed": settings["seed"], "seconds": seconds}
    click.echo(json.dumps(report) if as_json else click.format_filename(output))

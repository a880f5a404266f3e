"""`hairstyle crop`, `segment`, `embed`, `align` and `batch`, which share one runner."""

import sys
from pathlib import Path
from typing import Any

import click

from hairstyle.cli import options
from hairstyle.parsing.labels import DEFAULT_LABEL_ORDER, LABEL_ORDERS

source_and_output = options.combine_decorators(
    click.argument("source", metavar="SRC", type=options.PATH),
    options.create_output_directory_option(required=True),
    click.option(
        "--overwrite", is_flag=True, help="Replace files that the batch did not write, or that were edited."
    ),
)
label_options = options.combine_decorators(
    click.option(
        "--labels", type=options.PATH, metavar="DIR", help="Label maps to use instead of the parser."
    ),
    click.option(
        "--label-order",
        type=click.Choice(list(LABEL_ORDERS)),
        default=DEFAULT_LABEL_ORDER,
        help="The class ids of --labels: hair is 13, 17 or 10, in the order listed.",
    ),
)
pairing_options = options.combine_decorators(
    click.option(
        "--hair",
        type=options.PATH,
        help="A built-in style, a photo, an embedding, codes, or a directory or zip of photos.",
    ),
    click.option(
        "--pairing",
        type=click.Choice(["all", "random"]),
        default="all",
        help="Every reference for each face, or a random one; without --hair, another photo of SRC.",
    ),
    options.face_index,
    options.hair_index,
    options.seed,
)
engine_options = options.combine_decorators(
    click.option("--batch-size", type=click.IntRange(min=1), help="The number of items to compute at once."),
    click.option(
        "--engine", type=click.Choice(["local", "ray"]), default="local", help="The execution engine."
    ),
    click.option(
        "--workers", type=click.IntRange(min=1), help="Ray actors; by default one for each GPU or two cores."
    ),
    click.option(
        "--address", help="A Ray cluster's address; by default $RAY_ADDRESS, or a new local cluster."
    ),
)


def _run_stage(stage: str, source: Path, output: Path, **settings: Any) -> None:
    """Print each result's path or error, and exit with status 1 if any item failed."""
    from tqdm import tqdm

    from hairstyle.batch import run

    def print_record(record: dict[str, Any]) -> None:
        if record["error"]:
            tqdm.write(click.format_filename(f"Error: {record['error']}"), sys.stderr)
        else:
            tqdm.write(click.format_filename(output / f"{record['name']}.png"))

    sys.exit(bool(run(stage, source, output, progress=True, on_record=print_record, **settings).failed))


@click.command()
@source_and_output
@click.option(
    "--size", type=click.Choice([256, 512, 1024, 2048]), default=1024, help="The crop's side in pixels."
)
@options.face_index
@options.parsing
@engine_options
def crop(**settings: Any) -> None:
    """Write the FFHQ-aligned crop of each photo in SRC: a photo, a directory or a zip."""
    _run_stage("crop", cache=False, **settings)


@click.command()
@source_and_output
@label_options
@options.parsing
@engine_options
def segment(**settings: Any) -> None:
    """Write each photo's CelebAMask-HQ ids as a palette PNG."""
    _run_stage("segment", cache=False, **settings)


@click.command()
@source_and_output
@label_options
@options.face_index
@options.latent
@engine_options
def embed(**settings: Any) -> None:
    """Write each photo's embedding, W+ code and reconstruction."""
    _run_stage("embed", **settings)


@click.command()
@source_and_output
@pairing_options
@options.shape
@options.mask
@label_options
@options.latent
@engine_options
def align(**settings: Any) -> None:
    """Write each face's codes aligned to the target mask, their render, and that mask."""
    _run_stage("align", **settings)


@click.command()
@source_and_output
@pairing_options
@options.attributes
@options.mask
@options.bald
@options.no_composite
@label_options
@options.stylist
@engine_options
def batch(**settings: Any) -> None:
    """Transfer hair over SRC: a directory, a zip, a CSV of pairs or a text file of triples."""
    _run_stage("transfer", **settings)

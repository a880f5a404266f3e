"""The command-line options that the recipes share."""

from collections.abc import Callable
from pathlib import Path

import click
import cv2
import torch

from hairstyle.runtime import reuse_freed_memory

DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_DIRECTORY = click.Path(file_okay=False, path_type=Path)


def define_recipe(
    name: str, step_count: int | None = None, device: str = "cpu"
) -> Callable[[Callable[..., None]], click.Command]:
    """Create a command with `--output` (default `runs/NAME`), `--device` and, if given a count, `--steps`."""

    def create_command(function: Callable[..., None]) -> click.Command:
        reuse_freed_memory()
        cv2.setNumThreads(1)
        function = click.option("--device", type=torch.device, default=device)(function)
        if step_count is not None:
            function = click.option("--steps", "step_count", default=step_count)(function)
        function = click.option(
            "--output",
            "output_directory",
            type=OUTPUT_DIRECTORY,
            default=f"runs/{name}",
            help="The directory for the weights and any checkpoint.",
        )(function)
        return click.command(context_settings={"show_default": True})(function)

    return create_command


def parse_integers(context: click.Context, option: click.Parameter, text: str) -> list[int]:
    """The callback of a comma-separated option, such as `--widths 64,32`."""
    return [click.INT(part, option, context) for part in text.split(",")]

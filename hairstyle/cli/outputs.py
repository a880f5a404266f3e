"""Selection and validation of output paths, before any model runs."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from hairstyle.core.errors import OutputError
from hairstyle.core.files import check_writable, reject_input_overwrite


def find_unused_path(stem: str) -> Path:
    """STEM.png in the current directory, or else STEM-2.png and so on."""
    paths = (Path(f"{stem}-{number}.png" if number > 1 else f"{stem}.png") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def check_image_output(inputs: Iterable[Path], output: Path | None, other_suffix: str | None = None) -> None:
    """Raise an OutputError unless an image can be written at `output`; None is the current directory.

    `other_suffix` is accepted besides those of the image formats.
    """
    from hairstyle.imaging.io import get_output_format

    if output:
        reject_input_overwrite(inputs, [output])
        try:
            get_output_format(output)
        except OutputError as error:
            if output.suffix.lower() != other_suffix:
                raise OutputError(f"{error} or {other_suffix}" if other_suffix else str(error)) from None
    check_writable(output.parent if output else Path())

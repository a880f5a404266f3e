"""Copy trained weights into `pretrained/` and update their rows: `python -m pipelines.ship FILE...`."""

import re
import shutil
from pathlib import Path

import click

from hairstyle.core.files import compute_sha256
from hairstyle.core.weights import SHIPPED_DIRECTORY
from pipelines.options import FILE


@click.command()
@click.argument("paths", nargs=-1, type=FILE)
def main(paths: tuple[Path, ...]) -> None:
    """Copy each file into pretrained/, and update its size and checksum in weights.toml."""
    table_path = SHIPPED_DIRECTORY / "weights.toml"
    for path in paths:
        row_pattern = rf'(file = "{re.escape(path.name)}"\n)size = \d+\nsha256 = "\w*"'
        replacement = rf'\1size = {path.stat().st_size}\nsha256 = "{compute_sha256(path)}"'
        text, match_count = re.subn(row_pattern, replacement, table_path.read_text(encoding="utf-8"))
        if not match_count:
            raise click.ClickException(f"{table_path} has no row for {path.name}")
        shutil.copyfile(path, SHIPPED_DIRECTORY / path.name)
        table_path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()

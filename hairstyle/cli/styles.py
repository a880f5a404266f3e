"""`hairstyle styles`."""

import click

from hairstyle.core.catalogue import search_styles
from hairstyle.core.errors import SettingError


@click.command()
@click.argument("words", metavar="[WORD]...", nargs=-1)
def styles(words: tuple[str, ...]) -> None:
    """List the built-in styles whose name, length, texture or colour matches every WORD."""
    if not (matches := search_styles(words)):
        raise SettingError(f"no built-in style matches {' '.join(words)!r}; `hairstyle styles` lists all")
    for style in matches:
        click.echo(f"{style.id:<20}{style.length:<8}{style.texture:<10}{style.colour_name}")

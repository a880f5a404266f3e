"""`hairstyle serve`."""

from typing import Any

import click

from hairstyle.cli import options


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 selects any free port.")
@click.option("--host", default="127.0.0.1", help="A non-loopback address requires the token.")
@click.option("--token", envvar="HAIRSTYLE_TOKEN", help="The access token; generated if --host requires one.")
@click.option(
    "--styles",
    "style_directory",
    type=options.PATH,
    metavar="DIR",
    help="Also offer the photos in DIR as styles.",
)
@click.option(
    "--allow-origin",
    "allowed_origins",
    multiple=True,
    metavar="ORIGIN",
    help="Accept requests from this site's pages, such as https://salon.example. Repeatable.",
)
@options.backend
@options.michigan
@options.preset
@options.generator
@options.parsing
@options.weights
def serve(port: int, host: str, token: str | None, **settings: Any) -> None:
    """Start the try-on page and its HTTP API."""
    from hairstyle.studio.server import run_server

    app_settings = {name: settings.pop(name) for name in ("style_directory", "allowed_origins")}
    run_server(options.create_stylist(settings), host, port, token, click.echo, **app_settings)

"""The `hairstyle` command. Its modules import PyTorch only when a command runs."""

import logging
import sys

import click

from hairstyle.cli.batches import align, batch, crop, embed, segment
from hairstyle.cli.evaluation import compare, evaluate
from hairstyle.cli.group import StrictGroup
from hairstyle.cli.maintenance import clear_cache, doctor, weights
from hairstyle.cli.serve import serve
from hairstyle.cli.sheet import sheet
from hairstyle.cli.styles import styles
from hairstyle.cli.transfer import transfer
from hairstyle.core.errors import HairstyleError
from hairstyle.core.memory import translate_allocation_errors
from hairstyle.runtime import reuse_freed_memory


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


class _ErrorReportingGroup(StrictGroup):
    def invoke(self, context: click.Context) -> object:
        loggers = [logging.getLogger(name) for name in ("hairstyle", "stylegan2_ops")]
        handler = _StderrHandler()
        for logger in loggers:
            # Status messages, like progress bars, appear only on a terminal.
            logger.setLevel(logging.INFO if sys.stderr.isatty() else logging.WARNING)
            logger.addHandler(handler)
        reuse_freed_memory()
        try:
            with translate_allocation_errors():
                return super().invoke(context)
        except HairstyleError as error:
            raise click.ClickException(click.format_filename(str(error))) from error
        finally:
            for logger in loggers:
                logger.removeHandler(handler)


@click.group(
    cls=_ErrorReportingGroup,
    commands=[
        transfer,
        sheet,
        styles,
        crop,
        segment,
        embed,
        align,
        batch,
        evaluate,
        compare,
        serve,
        weights,
        doctor,
        clear_cache,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="hairstyle")
def main() -> None:
    """Transfer the hair from one photo to another."""

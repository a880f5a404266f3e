"""`hairstyle evaluate` and `compare`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hairstyle.cli import options
from hairstyle.cli.batches import label_options
from hairstyle.core.errors import SettingError
from hairstyle.core.files import write_atomically
from hairstyle.core.presets import BACKENDS
from hairstyle.metrics.report import Report, load_report
from hairstyle.metrics.summary import HEADLINE_METRICS, OPTIONAL_METRICS, Scores, format_table

scoring_options = options.combine_decorators(
    click.option(
        "--real",
        type=options.PATH,
        metavar="DIR",
        help="Real photos of other people: the reference set for the realism metrics.",
    ),
    click.option(
        "--skip",
        type=click.Choice(OPTIONAL_METRICS),
        multiple=True,
        help="Omit a metric, and the download of its model.",
    ),
    click.option("--fid", is_flag=True, help="Also measure FID, which downloads its Inception weights."),
    click.option(
        "--overwrite",
        is_flag=True,
        help="Replace results and reports that were edited or written by another program.",
    ),
    label_options,
    options.seed,
)


def _drop_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """The options given on the command line, so that one with no effect can be rejected."""
    get_source = click.get_current_context().get_parameter_source
    return {name: value for name, value in settings.items() if get_source(name) != ParameterSource.DEFAULT}


def _format_comparison(reports: dict[str, Report]) -> str:
    rows = {name: x["mean"] | {"seconds": x["median"].get("seconds")} for name, x in reports.items()}
    return format_table(rows, (*HEADLINE_METRICS, "reconstruction_psnr", "seconds"))


def _print_errors_and_exit(reports: Iterable[Report], output: Path) -> None:
    """Print each failed pair's error. The exit status is 1 if there is any."""
    errors = {error for report in reports for error in report["failed"].values()}
    for error in sorted(errors):
        click.echo(click.format_filename(f"Error: {error}"), err=True)
    click.echo(f"\nThe report and its sheets are in {click.format_filename(output)}")
    sys.exit(bool(errors))


@click.command()
@click.argument("source", metavar="PAIRS", type=options.PATH)
@click.option(
    "--results", type=options.PATH, metavar="DIR", help="Score another method's images, and run no transfer."
)
@scoring_options
@options.create_output_directory_option(default="evaluation")
@options.stylist
def evaluate(source: Path, output: Path, **settings: Any) -> None:
    """Transfer and score PAIRS: a CSV, or a directory whose first half is compared with its second."""
    from hairstyle.metrics import evaluation

    settings = _drop_defaults(settings) if settings["results"] else settings
    report = evaluation.evaluate(source, output, progress=True, **settings)
    worst = {name: group["mean"] for name, group in report["worst"].items()}
    overall = {"mean": report["mean"], "median": report["median"], "worst group": worst}
    kinds: dict[str, Scores] = next(
        (groups for column, groups in report["by"].items() if column.lower() == "kind"), {}
    )
    click.echo(format_table(kinds | overall, (*HEADLINE_METRICS, "psnr", "ssim", "lpips")))
    if distances := {name: x for name, x in report["distances"].items() if isinstance(x, dict)}:
        click.echo(f"\n{format_table(distances, list(next(iter(distances.values()))))}")
    _print_errors_and_exit([report], output)


@click.command()
@click.argument("sources", metavar="PAIRS | REPORT...", type=options.PATH, nargs=-1, required=True)
@scoring_options
@options.create_output_directory_option(default="comparison")
@options.michigan
@options.latent
def compare(sources: tuple[Path, ...], **settings: Any) -> None:
    """Run every backend on PAIRS and tabulate their scores, or tabulate saved evaluation.json files."""
    if len(sources) > 1 or sources[0].suffix.lower() == ".json":
        if unused := _drop_defaults(settings):
            raise SettingError(f"{min(unused)} has no effect when comparing saved reports")
        click.echo(_format_comparison({click.format_filename(path): load_report(path) for path in sources}))
        return
    from hairstyle.metrics.evaluation import evaluate_methods

    output = settings.pop("output")
    methods = {backend: output / backend for backend in BACKENDS}
    reports = evaluate_methods(sources[0], output, methods, progress=True, **settings)
    table = _format_comparison(reports)
    with write_atomically(output / "table.md") as temporary_path:
        temporary_path.write_text(f"{table}\n", encoding="utf-8")
    click.echo(table)
    _print_errors_and_exit(reports.values(), output)

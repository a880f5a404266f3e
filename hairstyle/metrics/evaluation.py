"""Evaluating a method on a set of pairs: run it or find its results, score them, and write the report."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from hairstyle.core.arguments import check_integer, check_path, check_type
from hairstyle.core.errors import OutputError, SettingError
from hairstyle.core.files import PathLike, check_writable, reject_input_overwrite
from hairstyle.core.presets import BACKENDS, reject_unused_settings, select_backend_settings
from hairstyle.core.weights import WeightsStore
from hairstyle.imaging.io import read_photo
from hairstyle.metrics.external import find_results
from hairstyle.metrics.pairs import Dataset, Results, load_dataset, read_file, run_transfers
from hairstyle.metrics.report import NAME, Report, load_report, write_report
from hairstyle.metrics.restore import check_aspect_ratio
from hairstyle.metrics.scoring import Scorer
from hairstyle.metrics.sheets import SHEET_PATTERNS, write_sheets
from hairstyle.metrics.summary import OPTIONAL_METRICS
from hairstyle.parsing.labels import DEFAULT_LABEL_ORDER
from hairstyle.stylist import Stylist

SCORER_SETTINGS = ("cache", "device", "weights")  # The only settings that reach the scoring models.


def _check_truths(dataset: Dataset) -> None:
    """A bad truth is the list's error, and must not count as the method's refusal."""
    for item in dataset.items:
        if path := dataset.truths.get(item.name):
            check_aspect_ratio(read_photo(path), read_file(item.photos["face"]))


def _check_outputs(dataset: Dataset, external: Results | None, output: Path, reports: Iterable[Path]) -> None:
    check_writable(output)
    files = [file for item in dataset.items for file in item.photos.values()] + dataset.real_photos
    files += external.files.values() if external else ()
    sheets = [path for pattern in SHEET_PATTERNS for path in output.glob(pattern)]
    reject_input_overwrite([*(Path(file.path) for file in files), *dataset.truths.values()], sheets)
    for path in filter(Path.exists, reports):
        try:
            load_report(path)
        except SettingError as error:
            raise OutputError(f"{error}; it would be overwritten") from error


def evaluate_methods(
    source: PathLike,
    output: PathLike,
    methods: dict[str, Path],
    *,
    results: PathLike | None = None,
    real: PathLike | None = None,
    labels: PathLike | None = None,
    label_order: str = DEFAULT_LABEL_ORDER,
    overwrite: bool = False,
    seed: int = 0,
    skip: Collection[str] = (),
    fid: bool = False,
    progress: bool = False,
    **settings: Any,
) -> dict[str, Report]:
    """A report for each method. `methods` has each backend's directory, or with `results` one caption's."""
    check_path("source", source)
    for name, path in {"results": results, "real": real, "labels": labels}.items():
        if path is not None:
            check_path(name, path)
    check_integer("seed", seed)
    check_type("skip", skip, list | tuple | set | frozenset, "a list of metric names")
    if unknown := [name for name in skip if name not in OPTIONAL_METRICS]:
        raise SettingError(f"skip has no metric {unknown[0]!r}; choose from {', '.join(OPTIONAL_METRICS)}")
    unused = [k for k, x in (settings | {"labels": labels}).items() if x and k not in SCORER_SETTINGS]
    if results and unused:
        raise SettingError(f"{unused[0]} has no effect with results, since no transfer is run")
    if labels is None and label_order != DEFAULT_LABEL_ORDER:
        raise SettingError(f"--label-order {label_order} needs --labels")

    output = Path(output)
    dataset = load_dataset(Path(source), output, real, labels, seed)
    if incomplete := [item for item in dataset.items if "face" not in item.photos]:
        raise SettingError(f"{source}: the row for {incomplete[0].name} has no face")
    external = find_results(dataset.items, Path(results), output) if results else None
    _check_truths(dataset)
    protected_reports = [] if overwrite else [directory / NAME for directory in methods.values()]
    _check_outputs(dataset, external, output, protected_reports)
    if len(methods) == 1 and not results:
        reject_unused_settings(next(iter(methods)), settings)
    stylist = Stylist(**{k: x for k, x in settings.items() if k in SCORER_SETTINGS})
    scorer = Scorer(stylist, WeightsStore(settings.get("weights")), skip, fid)
    outputs, reports = {}, {}
    for name, directory in methods.items():
        options = select_backend_settings(name, settings) | {
            "backend": name,
            "seed": seed,
            "label_order": label_order,
        }
        outputs[name] = external or run_transfers(
            dataset.items, options, directory / "results", progress, overwrite
        )
        # Only the latent backend inverts a photo.
        has_reconstruction = name == "latent" and "reconstruction" not in skip
        inverter = Stylist(**settings, backend=name) if has_reconstruction else None
        reports[name] = scorer.score_results(dataset, outputs[name], inverter, progress)
        write_report(reports[name], directory / NAME)
    write_sheets(dataset.items, outputs, output)
    return reports


def evaluate(source: PathLike, output: PathLike = "evaluation", **options: Any) -> Report:
    """Score the pairs of `source`, a list or a directory. Write the report and sheets to `output`.

    With `results`, a directory or zip of another method's images, those are scored and no transfer is run.
    The other `options` are the keywords of `evaluate_methods` and a Stylist's settings.
    """
    check_path("output", output)
    method = "result" if options.get("results") else options.pop("backend", BACKENDS[0])
    return evaluate_methods(source, output, {method: Path(output)}, **options)[method]

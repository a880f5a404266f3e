"""The evaluation report's file format."""

import json
from pathlib import Path
from typing import Any

from hairstyle.core.errors import SettingError
from hairstyle.core.files import PathLike, write_atomically

FORMAT, VERSION = "hairstyle-evaluation", 2
NAME = "evaluation.json"
Report = dict[str, Any]


def write_report(report: Report, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(report, indent=1), encoding="utf-8")


def _migrate_version_1(report: Report) -> None:
    """Its `leftover` used the transfer's own target mask, and its `leftover_flat` is today's `leftover`."""
    group_scores = [scores for groups in report["by"].values() for scores in groups.values()]
    for scores in (report["mean"], report["median"], report["worst"], *group_scores, *report["pairs"]):
        scores.pop("leftover", None)
        if "leftover_flat" in scores:
            scores["leftover"] = scores.pop("leftover_flat")
    report["version"] = 2


def load_report(path: PathLike) -> Report:
    """A saved report of any version, migrated to the current one."""
    try:
        report = json.loads(Path(path).read_bytes())
        version, scores = report["version"], [*report["mean"].values(), *report["median"].values()]
        if report["format"] != FORMAT or not all(isinstance(x, int | float | None) for x in scores):
            raise ValueError
        if version == 1:
            _migrate_version_1(report)
    except OSError as error:
        raise SettingError(f"{path}: cannot be read: {error.strerror}") from error
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise SettingError(f"{path}: not a hairstyle evaluation report") from error
    if report["version"] != VERSION:
        raise SettingError(f"{path}: format version {version} needs a newer hairstyle")
    return dict(report)

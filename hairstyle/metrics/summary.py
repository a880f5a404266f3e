"""Aggregating the pairs' scores overall and by group, and formatting them as a table."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

HIGHER_IS_BETTER = ("shape", "kept", "psnr", "ssim", "reconstruction_psnr", "reconstruction_ssim")
HEADLINE_METRICS = ("restore", "shape", "colour", "identity", "kept", "leftover", "halo")
OPTIONAL_METRICS = ("reconstruction", "lpips", "dinov2")
MIN_GROUP_SIZE, MAX_GROUP_COUNT = 2, 20
Scores = dict[str, float | None]


@dataclass(frozen=True)
class ScoredPair:
    name: str
    groups: dict[str, str]  # The pair's group, by column.
    scores: dict[str, float]  # A metric that does not apply is NaN or absent.


def _aggregate(
    pairs: list[ScoredPair], metrics: list[str], statistic: Callable[[list[float]], float] = fmean
) -> Scores:
    """None for a metric that applies to no pair."""
    values = {
        name: [x for pair in pairs if not math.isnan(x := pair.scores.get(name, math.nan))]
        for name in metrics
    }
    return {name: round(statistic(x), 4) if x else None for name, x in values.items()}


def summarise_scores(pairs: list[ScoredPair]) -> dict[str, Any]:
    """The report's `mean`, `median`, `by`, `worst` and `pairs`."""
    metrics = list(dict.fromkeys(name for pair in pairs for name in pair.scores))
    members: dict[str, dict[str, list[ScoredPair]]] = defaultdict(lambda: defaultdict(list))
    for pair in pairs:
        for column, group in pair.groups.items():
            members[column][group].append(pair)
    by_column = {
        column: {group: {"pairs": len(x)} | _aggregate(x, metrics) for group, x in sorted(groups.items())}
        for column, groups in members.items()
        if len(groups) <= MAX_GROUP_COUNT
    }
    worst = {}
    for name in metrics:
        means = [
            (scores[name], f"{column}: {group}")
            for column, groups in by_column.items()
            for group, scores in groups.items()
            if scores[name] is not None and (scores["pairs"] or 0) >= MIN_GROUP_SIZE
        ]
        if means:
            mean, group = (min if name in HIGHER_IS_BETTER else max)(means)
            worst[name] = {"mean": mean, "group": group}
    return {
        "mean": _aggregate(pairs, metrics),
        "median": _aggregate(pairs, metrics, median),
        "by": by_column,
        "worst": worst,
        "pairs": [{"name": x.name, "groups": x.groups} | _aggregate([x], metrics) for x in pairs],
    }


def format_table(rows: dict[str, Scores], columns: Sequence[str]) -> str:
    """Markdown that also aligns in a terminal. Columns with no value are left out."""
    columns = [name for name in columns if any(scores.get(name) is not None for scores in rows.values())]
    cells = [["", *columns]]
    for name, scores in rows.items():
        label = " ".join(name.replace("|", "/").split())
        cells.append([label, *("" if scores.get(x) is None else f"{scores[x]:.3g}" for x in columns)])
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in cells)

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from hairstyle import SettingError
from hairstyle.cli import main
from hairstyle.metrics.report import load_report

# Written by 0.3.0's `hairstyle evaluate` for the two example photos.
VERSION_1 = Path(__file__).parent / "evaluation-v1.json"


def test_version_1s_leftover_flat_becomes_leftover():
    stored, report = json.loads(VERSION_1.read_text()), load_report(VERSION_1)
    assert (stored["version"], report["version"]) == (1, 2) and "leftover_flat" not in json.dumps(report)
    for select in (lambda x: x["mean"], lambda x: x["pairs"][1], lambda x: x["by"]["kind"]["plain"]):
        assert select(report)["leftover"] == select(stored)["leftover_flat"] != select(stored)["leftover"]


def test_compare_tabulates_saved_reports_of_both_versions(tmp_path):
    (current := tmp_path / "current.json").write_text(json.dumps(report := load_report(VERSION_1)))
    result = CliRunner().invoke(main, ["compare", str(VERSION_1), str(current)])
    header, _, first, second = ([x.strip() for x in row.split("|")[2:]] for row in result.stdout.splitlines())
    assert first == second and first[header.index("leftover")] == f"{report['mean']['leftover']:.3g}"


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"version": 3}, "version 3 needs a newer"),
        ({"format": "other"}, "not a hairstyle evaluation"),
        ({"mean": {"shape": "high"}}, "not a hairstyle evaluation"),
        ({"by": []}, "not a hairstyle evaluation"),
    ],
)
def test_other_files_are_rejected(tmp_path, changes, message):
    (path := tmp_path / "a.json").write_text(json.dumps(json.loads(VERSION_1.read_text()) | changes))
    with pytest.raises(SettingError, match=message):
        load_report(path)

"""Error isolation and per-row controls, with stubs in place of the models."""

from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from hairstyle import NoFaceError, OutOfMemoryError
from hairstyle.batch import run
from hairstyle.batch.stages import StageOutput, StageRunner
from hairstyle.batch.writers import build_image_writers
from hairstyle.stylist import Stylist

pytestmark = pytest.mark.usefixtures("faces")


@pytest.fixture
def calls(monkeypatch):
    """Record the stage calls. Set `group_error` to make groups of several items raise it."""
    calls = SimpleNamespace(parsed=Counter(), controls=[], group_sizes=[], group_error=None)

    def parse_source(runner, photo, index=None, labels=None):
        calls.parsed[Path(photo.name).name, index] += 1
        if index == 9:
            raise NoFaceError(f"{photo.name}: no face has index 9")
        return photo

    def run_group(runner, planned):
        calls.group_sizes.append(len(planned))
        if calls.group_error and len(planned) > 1:
            raise calls.group_error
        return [StageOutput(build_image_writers(Image.new("L", (1, 1))), {}) for _ in planned]

    monkeypatch.setattr(StageRunner, "parse_source", parse_source)
    monkeypatch.setattr(StageRunner, "run_group", run_group)
    monkeypatch.setattr(
        Stylist, "plan_transfer", lambda stylist, face, controls: calls.controls.append(controls)
    )
    return calls


def test_a_row_overrides_the_options_and_an_edit_recomputes_only_that_row(calls, read_records):
    Path("strokes.json").write_text("[[[1, 2], [3, 4]]]")
    template = (
        "face,color,strength,mask,strokes\nfaces/a.jpg,{},0.5,faces/a.png,strokes.json\nstyle.jpg,,,,\n"
    )
    Path("list.csv").write_text(template.format("blue"))
    assert run("transfer", "list.csv", "out", color="auburn").done == 2
    first, second = calls.controls
    assert [(x.color, x.strength) for x in calls.controls] == [("blue", 0.5), ("auburn", 1)]
    assert (
        first.mask.pixels.shape == (256, 256, 3) and tuple(first.strokes[0][1]) == (3, 4) and not second.mask
    )
    record = read_records()["faces/a"]
    assert record["settings"]["color"] == "blue" and set(record["inputs"]) == {"face", "mask", "strokes"}
    Path("list.csv").write_text(template.format("red"))
    assert run("transfer", "list.csv", "out", color="auburn").done == 1
    Path("strokes.json").write_text("[[[5, 6], [7, 8]]]")
    assert run("transfer", "list.csv", "out", color="auburn").done == 1


def test_an_invalid_row_fails_alone(calls):
    Path("list.csv").write_text("face,color\nfaces/a.jpg,blurple\nstyle.jpg,blue\n,red\n")
    report = run("transfer", "list.csv", "out")
    assert report.done == 1 and "a.jpg: 'blurple' is not a colour" in report.failed["faces/a"]
    assert report.failed["no-face"] == "no-face: the row has no face"


def test_a_photo_that_fails_is_parsed_once_and_its_group_runs_once(calls):
    Path("list.csv").write_text("face,face_index\nfaces/a.jpg,9\nfaces/a.jpg,9\nfaces/a.jpg,0\nstyle.jpg,\n")
    report = run("transfer", "list.csv", "out", bald=True, batch_size=4)
    assert (report.done, len(report.failed), calls.group_sizes) == (2, 2, [2])
    assert calls.parsed == {("a.jpg", 9): 1, ("a.jpg", 0): 1, ("style.jpg", None): 1}


def test_an_unexpected_error_is_recorded_and_not_retried(calls):
    calls.group_error = ZeroDivisionError("bug")
    report = run("transfer", "faces", "out", bald=True, batch_size=2)
    assert (report.done, calls.group_sizes) == (1, [2, 1])
    assert "ZeroDivisionError('bug') (in a group of 2; --batch-size 1" in report.failed["a.jpg"]


def test_running_out_of_device_memory_halves_the_batch_size(calls):
    calls.group_error = torch.OutOfMemoryError()
    assert run("transfer", "faces", "out", bald=True, batch_size=3).done == 3
    assert calls.group_sizes == [3, 1, 1, 1]


def test_running_out_of_device_memory_on_one_photo_stops_the_run(calls, monkeypatch):
    def exhaust_memory(runner, planned):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(StageRunner, "run_group", exhaust_memory)
    with pytest.raises(OutOfMemoryError, match="too little free memory"):
        run("transfer", "faces", "out", bald=True)

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from hairstyle import Embedding, PhotoError, SettingError
from hairstyle.batch import run
from hairstyle.batch.labels import LabelIndex, decode_labels
from hairstyle.batch.plan import plan_items
from hairstyle.batch.sources import File
from hairstyle.cli import main
from hairstyle.parsing.labels import LABEL_ORDERS, Label

pytestmark = pytest.mark.usefixtures("faces", "shared_models")


def save_label_map(ids):
    Path("labels").mkdir(exist_ok=True)
    Image.fromarray(ids.astype(np.uint8)).resize((512, 512), Image.Resampling.NEAREST).save("labels/a.png")


def test_celebamask_part_files_are_merged_in_any_label_order(tmp_path):
    (directory := tmp_path / "CelebAMask-HQ-mask-anno/0").mkdir(parents=True)
    for part, rows in (("skin", 6), ("hair", 2)):
        Image.fromarray(np.uint8(255) * (np.indices((8, 8, 3))[0] < rows)).save(
            directory / f"00012_{part}.png"
        )
    parts = LabelIndex(tmp_path).find_files(File.from_path(tmp_path / "CelebA-HQ-img/12.jpg"))
    contents = {part: file.read()[0] for part, file in parts.items()}
    for order in LABEL_ORDERS:
        ids = decode_labels(contents, order, "12.jpg", (16, 16))
        assert ids[[0, 4, 7], 0].tolist() == [Label.HAIR, Label.SKIN, 0]
    with pytest.raises(PhotoError, match="aspect ratio"):
        decode_labels(contents, "celebamask", "12.jpg", (32, 16))


def test_labels_that_match_no_photo_are_rejected_and_a_partial_match_is_logged(caplog):
    save_label_map(np.full((8, 8), 13))
    with pytest.raises(SettingError, match="labels: --labels matches no photo"):
        run("segment", "style.jpg", "out", labels="labels")
    assert len(plan_items("faces", Path("out"), {}, labels="labels")) == 3
    assert "1 of 3 photos have no label map" in caplog.text


@pytest.mark.parametrize("order, cause", [("bisenet", "needs --labels"), ("lapa", "no label_order 'lapa'")])
def test_an_unusable_label_order_is_rejected(order, cause):
    with pytest.raises(SettingError, match=cause):
        run("segment", "faces", "out", label_order=order)


def test_a_map_in_another_order_needs_label_order(stylist):
    expected = np.array(stylist.segment("faces/a.jpg"))
    save_label_map(np.argsort(LABEL_ORDERS["bisenet"])[expected])
    for command in ("segment", "batch --color blue"):
        result = CliRunner().invoke(main, f"{command} faces/a.jpg --labels labels -o out")
        assert result.exit_code == 1 and "--label-order" in result.stderr and not Path("out/a.png").exists()
    result = CliRunner().invoke(main, "segment faces/a.jpg --labels labels --label-order bisenet -o out")
    assert result.exit_code == 0 and np.array_equal(Image.open("out/a.png"), expected)
    report = run("segment", "faces/a.jpg", "out", labels="labels", label_order="barbershop")
    assert report.reused == 0 and "--label-order barbershop are 0 to 15" in report.failed["a"]


def test_label_maps_replace_the_parser_and_the_embedding_is_private(stylist):
    labels = np.array(stylist.segment("faces/a.jpg"))
    labels[:, 128:][labels[:, 128:] == Label.HAIR] = Label.BACKGROUND
    save_label_map(labels)
    run("embed", "faces/a.jpg", "out", labels="labels", preset="fast", cache=False)
    hair = Embedding.load("out/a.safetensors").head.crop_labels == Label.HAIR
    assert hair[:, :120].sum() > 2000 and not hair[:, 136:].any() and np.load("out/a.npy").shape == (16, 512)
    assert Path("out/a.safetensors").stat().st_mode & 0o777 == 0o600

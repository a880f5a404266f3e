import csv
import io
from dataclasses import fields
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hairstyle import SettingError
from hairstyle.batch.columns import COLUMNS
from hairstyle.batch.pairs import read_pairs
from hairstyle.batch.plan import plan_items
from hairstyle.fitting.controls import Controls

ROWS = [
    {"face": "faces/café.jpg", "hair": "style 1.jpg", "note": 'a, "b";\nc'},
    {"face": "b.jpg", "hair": "c.jpg", "note": ""},
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("preamble", ["", "sep={}\r\n", 'The 5" set{0}{0}\r\n\r\n', "Face{} and hair\r\n"])
def test_a_spreadsheet_export_reads_like_a_plain_csv(tmp_path, encoding, delimiter, preamble):
    text = io.StringIO(newline="")
    lines = [[" Face", "HAIR ", "note", ""], *([*row.values(), ""] for row in ROWS), [""] * 4, []]
    csv.writer(text, delimiter=delimiter).writerows(lines)
    (path := tmp_path / "pairs.csv").write_bytes(
        (preamble.format(delimiter) + text.getvalue()).encode(encoding)
    )
    assert list(read_pairs(path).values()) == ROWS


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "no column named face"),
        ("face\n", "no pairs"),
        ("face,Face\na,b", "two columns named face"),
        ("face,color,Colour\na,b,c", "two columns named color"),
        ("face\na,b", "line 2 has more cells"),
        ('face,note\na,"long\nb,x\nc,y\n', "line 2 has an unclosed quote"),
        ('face,note\na,"long\nb,"x"\nc,y\n', "line 2 has an unclosed quote"),
        ('Title\nface,note\na,"x\ny"\nb,"long', "line 5 has an unclosed quote"),
        ('face,"note\na,b\n', "line 1 has an unclosed quote"),
        pytest.param('face,note\na,"long\n' + "b,x\n" * 70_000, "line 2 has an unclosed quote", id="long"),
        ("face,strength\na,1\nb,high", "line 3: strength must be a number, but is 'high'"),
        ("face,bald\na,maybe", "line 2: bald must be true or false"),
        ("face,seed\na,1.5", "line 2: seed must be an integer"),
    ],
)
def test_an_invalid_csv_is_rejected_with_its_cause(tmp_path, text, cause):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(SettingError, match=f"pairs.csv: .*{cause}"):
        plan_items(tmp_path / "pairs.csv", Path("out"), {})


@given(st.lists(st.text('ab ,;"\n').map(str.strip), min_size=1))
def test_any_quoted_cell_round_trips(tmp_path_factory, notes):
    with (path := tmp_path_factory.getbasetemp() / "notes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("face", "note"), *(("a.jpg", note) for note in notes)])
    assert [row["note"] for row in read_pairs(path).values()] == notes


def test_a_space_after_a_closing_quote_is_accepted(tmp_path):
    (tmp_path / "pairs.csv").write_text('face,hair\n"a.jpg" , "b.jpg" ')
    assert read_pairs(tmp_path / "pairs.csv") == {2: {"face": "a.jpg", "hair": "b.jpg"}}


def test_every_control_is_a_typed_column(tmp_path):
    assert set(COLUMNS) == {"face", *(field.name for field in fields(Controls))}
    (tmp_path / "pairs.csv").write_text(
        "face;Colour;strength;bald;Face index;hair-index;seed;mask;strokes\n"
        "a.jpg;blue;0,5;FALSE;1;0;7.0;m.png;s.json\n"
        "b.jpg;;80%;yes;;;;;\n"
    )
    first, second = (item.controls for item in plan_items(tmp_path / "pairs.csv", Path("out"), {}))
    assert [first.pop(x).path for x in ("mask", "strokes")] == [
        str(tmp_path / x) for x in ("m.png", "s.json")
    ]
    assert first == {
        "color": "blue",
        "strength": 0.5,
        "bald": False,
        "face_index": 1,
        "hair_index": 0,
        "seed": 7,
    }
    assert second == {"strength": 0.8, "bald": True}

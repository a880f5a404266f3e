import io
from itertools import product

import numpy as np
import pytest
from PIL import Image

from hairstyle import PhotoError
from hairstyle.parsing.head import parse_head
from hairstyle.parsing.label_check import check_label_map
from hairstyle.parsing.labels import LABEL_ORDERS, Label, convert_label_order, to_label_image
from hairstyle.parsing.painted import read_mask

# Each parser's id at the index of the CelebAMask-HQ id, transcribed from its preprocessing script.
IDS_BY_ORDER = {
    "celebamask": np.arange(19, dtype=np.uint8),
    "bisenet": np.uint8([0, 1, 10, 6, 4, 5, 2, 3, 7, 8, 11, 12, 13, 17, 18, 9, 15, 14, 16]),
    "barbershop": np.uint8([0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]),
}


@pytest.fixture(scope="module")
def photo(face_path):
    return Image.open(face_path).resize((256, 256))


@pytest.fixture(scope="module")
def head(stylist, photo):
    return stylist.prepare(photo)


@pytest.fixture(scope="module")
def labels(stylist, photo):
    return np.array(stylist.segment(photo))


def encode_png(array):
    Image.fromarray(array).save(buffer := io.BytesIO(), "PNG")
    return buffer


def paint_outline(outline, foreground, background, dtype=np.uint8):
    return np.array([background, foreground], dtype)[outline.astype(int)]


@pytest.mark.parametrize("order", LABEL_ORDERS)
def test_conversion_inverts_each_parsers_table(order):
    expected = np.arange(19)
    if order == "barbershop":
        expected[[Label.RIGHT_EYE, Label.RIGHT_BROW, Label.RIGHT_EAR]] -= 1
    assert np.array_equal(convert_label_order(IDS_BY_ORDER[order], order), expected)


@pytest.mark.parametrize("actual, declared", list(product(LABEL_ORDERS, repeat=2)))
def test_a_map_is_accepted_only_in_its_own_order(head, labels, actual, declared):
    ids = IDS_BY_ORDER[actual][labels]
    ids[ids >= len(LABEL_ORDERS[declared])] = 0
    parsed = parse_head(head.face, convert_label_order(ids, declared))
    if actual == declared:
        assert check_label_map(parsed) is parsed
    else:
        with pytest.raises(PhotoError, match="--label-order"):
            check_label_map(parsed)


@pytest.mark.parametrize(
    "colours",
    [
        (1, 0),
        (255, 0),
        (0, 255),
        (40, 230),
        (1, 0, np.uint16),
        (65535, 0, np.uint16),
        (0, 65535, np.uint16),
        ((255, 0, 0), (255, 255, 255)),
        ((0, 0, 255), (0, 0, 0)),
        ((0, 0, 0, 255), (0, 0, 0, 0)),
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", ["own hair", "over the face", "to the border", "small patch", "long sides"])
def test_an_outline_is_the_same_in_any_two_colours(head, labels, colours, shape):
    rows, columns = np.indices(labels.shape)
    outline = {
        "own hair": labels == Label.HAIR,
        "over the face": np.hypot(rows - 120, columns - 128) < 110,
        "to the border": np.hypot(rows - 170, columns - 128) > 80,
        "small patch": np.hypot(rows - 120, columns - 30) < 20,
        "long sides": (rows > 50) & (abs(columns - 128) > 70),
    }[shape]
    assert np.array_equal(read_mask(encode_png(paint_outline(outline, *colours)), head), outline)


@pytest.mark.parametrize("order", LABEL_ORDERS)
@pytest.mark.parametrize(
    "encode", [np.asarray, to_label_image, lambda ids: encode_png(ids.astype(np.uint16)).getvalue()]
)
def test_a_label_map_in_any_order_gives_its_hair(head, labels, order, encode):
    ids = IDS_BY_ORDER[order][labels]
    assert np.array_equal(read_mask(encode(ids), head), labels == Label.HAIR)


def test_a_black_mask_is_an_empty_outline(head, labels):
    assert not read_mask(np.zeros_like(labels), head).any()


@pytest.mark.parametrize(
    "distort, cause",
    [
        (lambda labels: labels * 10, "unknown colours"),
        (lambda labels: np.uint8([0, 1, 6, 7, 2, 3, *range(4, 17)])[labels], "every known order"),
        (lambda labels: np.full_like(labels, 255), "has one colour"),
    ],
)
def test_an_ambiguous_mask_is_rejected(head, labels, distort, cause):
    with pytest.raises(PhotoError, match=cause):
        read_mask(distort(labels), head)

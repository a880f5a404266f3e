import inspect
import subprocess
import sys
import typing

import numpy as np
import pytest

import hairstyle
import hairstyle.batch

EXPORTS = {name: getattr(module, name) for module in (hairstyle, hairstyle.batch) for name in module.__all__}


def test_importing_the_package_does_not_import_pytorch():
    program = "import sys, hairstyle; hairstyle.Progress; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@pytest.mark.parametrize("name", [x for x in EXPORTS if not x.endswith("Error") and x != "Source"])
def test_type_hints_resolve_and_cover_every_public_function(name):
    export = EXPORTS[name]
    assert typing.get_type_hints(export).keys() >= inspect.get_annotations(export).keys()
    members = [x for key, x in vars(export).items() if not key.startswith("_") or key == "__init__"]
    for member in [export, *members]:
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if inspect.isfunction(function):
            parameters = inspect.signature(function).parameters.keys() - {"self", "cls"}
            assert typing.get_type_hints(function).keys() == {*parameters, "return"}


def test_source_is_the_type_of_a_reference():
    assert typing.get_type_hints(hairstyle.Stylist.transfer)["face"] is hairstyle.Source
    expected = {hairstyle.Codes, hairstyle.Embedding, hairstyle.Head, np.ndarray, str}
    assert expected <= set(typing.get_args(hairstyle.Source.__value__))


def test_listed_faces_have_the_indices_that_select_them(stylist, couple):
    first, second = stylist.list_faces(couple)
    assert (first.index, second.index) == (0, 1) and first.box[2] < 550 < second.box[0]
    centre = stylist.prepare(couple, second.index).face.centre
    left, top, right, bottom = second.box
    assert left < centre.real < right and top < centre.imag < bottom
    assert ((left, top) <= second.landmarks).all() and (second.landmarks <= (right, bottom)).all()

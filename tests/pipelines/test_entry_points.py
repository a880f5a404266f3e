import importlib
import pkgutil

import click
import pytest
from click.testing import CliRunner

import pipelines

MODULE_NAMES = [module.name for module in pkgutil.walk_packages(pipelines.__path__, "pipelines.")]
OPTIONAL_IMPORTS = {"pipelines.parser.detectron": "detectron2", "pipelines.amodal.mattes": "mediapipe"}


@pytest.mark.parametrize("name", MODULE_NAMES)
def test_module_imports_and_its_command_is_consistent(name):
    if name in OPTIONAL_IMPORTS:
        pytest.importorskip(OPTIONAL_IMPORTS[name])
    module = importlib.import_module(name)
    command = getattr(module, "main", None)
    assert isinstance(command, click.Command) == (f"python -m {name}" in (module.__doc__ or ""))
    if command:
        result = CliRunner().invoke(command, ["--help"])
        assert result.exit_code == 0 and result.output.startswith("Usage:")
        assert {x.name for x in command.params} == set(command.callback.__annotations__) - {"return"}

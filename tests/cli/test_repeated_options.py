import click
import pytest
from click.testing import CliRunner

from hairstyle.cli import main
from hairstyle.cli.group import StrictGroup

SINGLE_VALUE_OPTIONS = [
    pytest.param(name, option, id=f"{name} {option.name}")
    for name, command in main.commands.items()
    for option in command.params
    if isinstance(option, click.Option) and not (option.is_flag or option.multiple)
]


@pytest.mark.parametrize("command, option", SINGLE_VALUE_OPTIONS)
def test_a_repeated_option_is_rejected_in_one_line(command, option):
    arguments = [command, option.opts[0], *["1"] * option.nargs, option.opts[-1], *["2"] * option.nargs]
    result = CliRunner().invoke(main, [*arguments, "--help"])  # No command runs, even without the check.
    assert result.exit_code == 1
    assert result.stderr == f"Error: {option.opts[-1]} takes one value, but is given 2 times\n"


def test_flags_multiple_options_and_values_that_resemble_options_are_accepted():
    @click.command()
    @click.option("--skip", multiple=True)
    @click.option("--flag", is_flag=True)
    @click.option("--name")
    def echo(skip, flag, name):
        click.echo(f"{skip} {flag} {name}")

    result = CliRunner().invoke(
        StrictGroup(commands=[echo]), "echo --skip a --skip b --flag --flag --name --name"
    )
    assert result.stdout == "('a', 'b') True --name\n"

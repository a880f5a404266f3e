"""A command group that rejects repeated options, of which Click would keep only the last value."""

from collections import Counter
from contextlib import suppress

import click

from hairstyle.core.errors import SettingError


def _reject_repeated_options(command: click.Command, arguments: list[str]) -> None:
    with suppress(click.UsageError):  # Click reports it when it parses the arguments itself.
        _, _, occurrences = command.make_parser(click.Context(command)).parse_args(list(arguments))
        for option, count in Counter(occurrences).items():
            is_repeatable = not isinstance(option, click.Option) or option.multiple or option.is_flag
            if count > 1 and not is_repeatable:
                raise SettingError(f"{max(option.opts, key=len)} takes one value, but is given {count} times")


class StrictGroup(click.Group):
    def resolve_command(
        self, context: click.Context, arguments: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(context, arguments)
        if command and not context.resilient_parsing:  # Shell completion must not raise.
            _reject_repeated_options(command, arguments)
        return name, command, arguments

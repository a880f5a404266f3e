"""The origins of `--allow-origin`."""

import re

from hairstyle.core.errors import SettingError

ORIGIN_PATTERN = re.compile(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?/?")
DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def normalise_origin(origin: str) -> str:
    """`origin` as a browser sends it. Wildcards and `null` are rejected, since any site could match them."""
    if not (match := ORIGIN_PATTERN.fullmatch(origin.lower())):
        raise SettingError(f"--allow-origin takes one site, such as https://salon.example, not {origin!r}")
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if port == DEFAULT_PORTS[scheme] else port}"

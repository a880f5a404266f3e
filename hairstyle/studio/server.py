"""Binding a socket and running the application on it."""

import ipaddress
import secrets
import socket
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import uvicorn

from hairstyle.core.errors import SettingError
from hairstyle.studio.app import create_app
from hairstyle.stylist import Stylist


def run_server(
    stylist: Stylist,
    host: str,
    port: int,
    token: str | None,
    print_message: Callable[[str], None],
    **app_settings: Any,
) -> None:
    """`app_settings` are keywords of `create_app`."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise SettingError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    with listener:
        bound_host, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(bound_host)
        token = token or (None if address.is_loopback else secrets.token_urlsafe(24))
        app = create_app(stylist, token, **app_settings)
        url_host = f"[{bound_host}]" if address.version == 6 else bound_host
        if address.is_unspecified:
            url_host = socket.gethostname()
        print_message(f"Open http://{url_host}:{port}/{f'?token={quote(token)}' if token else ''}")
        # An access log would hold the token and the ids of photos.
        config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])

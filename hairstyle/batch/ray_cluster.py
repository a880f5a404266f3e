"""Connecting to a Ray cluster, or starting one on loopback."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hairstyle.core.errors import SettingError, require_extra

# Ray reads this once, on import. Unless it is "0", even a one-node cluster listens on the public address.
MULTI_NODE_VARIABLE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
LOG_SETTINGS = {"logging_level": logging.ERROR, "log_to_driver": False}


def _import_ray() -> Any:
    with require_extra("ray", "the ray engine"):
        import ray.data
    return ray


@cache  # A second run in this process finds Ray imported, but by this function.
def _import_ray_for_loopback() -> Any:
    if "ray" in sys.modules and os.environ.get(MULTI_NODE_VARIABLE) != "0":
        raise SettingError(
            "ray is already imported, so a new cluster would listen on the network; "
            f"call ray.init() first, or set {MULTI_NODE_VARIABLE}=0 before importing ray"
        )
    with patch.dict(os.environ, {MULTI_NODE_VARIABLE: "0"}):
        return _import_ray()


@contextmanager
def _start_on_loopback(ray: Any) -> Iterator[None]:
    """Ray queries each cloud's metadata address unless the home directory has a cluster configuration."""
    homes = {name: os.environ.get(name, str(Path.home())) for name in ("HOME", "USERPROFILE")}
    with tempfile.TemporaryDirectory() as temporary_home:
        Path(temporary_home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = dict.fromkeys(homes, temporary_home) | {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Ray would save its own in the temporary home.
            MULTI_NODE_VARIABLE: "0",
        }
        with patch.dict(os.environ, environment):
            ray.init("local", include_dashboard=False, runtime_env={"env_vars": homes}, **LOG_SETTINGS)
        yield


@contextmanager
def connect_to_ray(address: str | None) -> Iterator[Any]:
    """Yield the `ray` module, on the caller's cluster, at `address` or $RAY_ADDRESS, or on a new cluster."""
    with ExitStack() as stack:
        if "ray" in sys.modules and _import_ray().is_initialized():
            yield _import_ray()
            return
        if (address := address or os.environ.get("RAY_ADDRESS")) and address != "local":
            ray = _import_ray()
            try:
                ray.init(address, **LOG_SETTINGS)
            except (ConnectionError, ValueError) as error:
                raise SettingError(f"there is no Ray cluster at {address}") from error
        else:
            stack.enter_context(_start_on_loopback(ray := _import_ray_for_loopback()))
        stack.callback(ray.shutdown)
        yield ray

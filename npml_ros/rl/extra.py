"""The packages of the `rl` extra, which are imported late."""

from importlib import import_module
from typing import Any

from npml_ros.errors import NpmlError
from npml_ros.extras import how_to_install

_PACKAGES = ("gymnasium", "jax", "jaxlib")


def require(module: str) -> Any:
    """Import a module that needs the extra, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in _PACKAGES:
            raise
        raise NpmlError(f"This needs {error.name}. {how_to_install('rl')}") from None

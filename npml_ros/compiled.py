"""The one way that hot loops are compiled and cached."""

import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core.dispatcher import Dispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_ROOT = Path(
    os.environ.get("NUMBA_CACHE_DIR")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "npml_ros"
)


@cache
def _fingerprint(module_name: str) -> str:
    """Hash a module's source with the constants and the compiled code that it has imported."""
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
    for name, value in vars(module).items():
        if isinstance(value, Dispatcher) and value.py_func.__module__ != module_name:
            digest.update(_fingerprint(value.py_func.__module__).encode())
        elif isinstance(value, ModuleType) and value.__name__.startswith("npml_ros."):
            digest.update(_fingerprint(value.__name__).encode())
        elif isinstance(value, int | float | tuple) and name.isupper():
            digest.update(repr(value).encode())
    return digest.hexdigest()[:16]


def compiled(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code in the user's cache.

    Numba only notices edits to a function's own file, so after an upgrade a caller could keep an
    old guard inlined. The cache folder is therefore named after what it imports too.
    Sums may be reordered, but NaN and infinity keep their meaning: the guards depend on that.
    """
    previous = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(_CACHE_ROOT / _fingerprint(function.__module__))  # type: ignore[attr-defined]
    try:
        decorate = numba.njit(
            cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}
        )
        return cast(Function, decorate(function))
    finally:
        numba.config.CACHE_DIR = previous  # type: ignore[attr-defined]

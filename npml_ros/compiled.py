"""The one way that hot loops are compiled and cached."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_ROOT = Path(
    os.environ.get("NUMBA_CACHE_DIR")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "npml_ros"
)


_IMPORT = re.compile(rb"^from (npml_ros[\w.]*) import", re.MULTILINE)


@cache
def _fingerprint(module_name: str) -> str:
    """Hash a module's source with that of every project module that it imports from."""
    source = Path(str(sys.modules[module_name].__file__)).read_bytes()
    digest = hashlib.sha256(source)
    for name in _IMPORT.findall(source):
        digest.update(_fingerprint(name.decode()).encode())
    return digest.hexdigest()[:16]


def compiled(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code in the user's cache.

    Numba only notices edits to a function's own file, so after an upgrade a caller could keep an
    old guard inlined. The cache folder is therefore named after the imported sources too.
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

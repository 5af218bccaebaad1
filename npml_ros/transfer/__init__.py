"""Learning a new case from few data and from related cases."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from npml_ros.transfer.paired import PairedAlignment
    from npml_ros.transfer.rough import RoughAlignment

__all__ = ["PairedAlignment", "RoughAlignment"]

_MODULES = {"PairedAlignment": "paired", "RoughAlignment": "rough"}


def __getattr__(name: str) -> Any:
    # Importing the package must not cost scikit-learn, which the alignments are built on.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

"""Learn how a robot arm really moves, and make it track paths precisely."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from npml_ros.errors import NpmlError

if TYPE_CHECKING:
    from npml_ros.kinematics.model import ArmModel

__version__ = "0.2.0"
__all__ = ["ArmModel", "NpmlError"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts without NumPy and Numba.
    if name == "ArmModel":
        return import_module("npml_ros.kinematics.model").ArmModel
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

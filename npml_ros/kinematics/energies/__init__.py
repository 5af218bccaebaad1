"""Inverse kinematics as the minimum of a learned energy: three energies and one solver."""

from npml_ros.kinematics.energies.base import Energy
from npml_ros.kinematics.energies.fwgp import FWGP
from npml_ros.kinematics.energies.jkse import JKSE
from npml_ros.kinematics.energies.search import Expansion
from npml_ros.kinematics.energies.sogp import SOGP

ENERGIES: dict[str, type[Energy]] = {"jkse": JKSE, "sogp": SOGP, "fwgp": FWGP}

__all__ = ["ENERGIES", "FWGP", "JKSE", "SOGP", "Energy", "Expansion"]

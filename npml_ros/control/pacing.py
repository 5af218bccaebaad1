"""How fast a motion may go on, given what lies ahead of it."""

import math

import numpy as np

from npml_ros.arrays import Array
from npml_ros.control.guard import Guard
from npml_ros.control.lookout import Lookout
from npml_ros.control.planner import Obstruction
from npml_ros.kinematics.model import ArmModel

_SURE = 0.002
"""m. Where the model expects a larger error of itself, the pace falls in proportion."""
_SLOWEST_WHEN_UNSURE = 0.2
_DOUBT_PERIOD = 0.2


class Pacer:
    """Weighs the workspace box, self-collision and the model's doubt.

    Attributes:
        deviation: m, the error that the model last expected of itself while tracking.
    """

    def __init__(self, guard: Guard, lookout: Lookout) -> None:
        self.deviation = math.nan
        self._guard, self._lookout, self._doubted = guard, lookout, -math.inf

    def clear_pace(
        self, model: ArmModel | None, obstruction: Obstruction | None, pace: float, offset: Array
    ) -> tuple[float, str]:
        """The pace that the surroundings allow and, if that is zero, what is in the way."""
        guard = self._guard
        if obstruction and guard.moving:
            found = obstruction(np.vstack((guard.position, guard.points[[3, -1]])))
            if found:
                return 0.0, f"a self-collision: {found[1]}"
        return self._lookout.allowed_pace(model, pace, offset), "the workspace box"

    def sure_pace(self, now: float, model: ArmModel) -> float:
        """The pace that the model's doubt allows."""
        if not 0 <= now - self._doubted < _DOUBT_PERIOD:
            self._doubted, self.deviation = now, float(model.deviation(self._guard.position))
        return max(_SURE / max(self.deviation, _SURE), _SLOWEST_WHEN_UNSURE)

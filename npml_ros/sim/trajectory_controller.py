"""The driver's side of a trajectory topic, after ros2_control's joint_trajectory_controller."""

import math
from collections.abc import Sequence

import numpy as np

from npml_ros.arrays import Array
from npml_ros.compiled import compiled
from npml_ros.control.history import row_at


@compiled
def _begin(
    old_times: Array, old_points: Array, now: float, delays: Array, times: Array, points: Array
) -> bool:
    """Fill `times`, and put the present setpoint first in `points`. False if they are malformed."""
    row_at(old_times, old_points, now, points[0])
    times[0], sound = now - 1e-6, True
    for i in range(len(delays)):
        times[i + 1] = now + max(delays[i], 0.0)
        sound = sound and (i == 0 or delays[i] > delays[i - 1])
        for j in range(points.shape[1]):
            sound = sound and math.isfinite(points[i + 1, j])
    return sound


class TrajectoryController:
    """Each message replaces the last. It interpolates linearly, and holds the final point."""

    def __init__(self, joints: Sequence[str], position: Array) -> None:
        self._joints = list(joints)
        self._times, self._points = np.array([0.0, 1.0]), np.array([position, position])

    def receive(self, now: float, names: Sequence[str], times: Array, points: Array) -> bool:
        """Start a trajectory from the present setpoint. Returns False if it is malformed."""
        if list(names) != self._joints:
            if sorted(names) != sorted(self._joints) or points.shape[1:] != (len(names),):
                return False
            points = points[:, [list(names).index(name) for name in self._joints]]
        if points.shape != (len(times), len(self._joints)) or not len(times):
            return False
        all_times, all_points = np.empty(len(times) + 1), np.empty((len(times) + 1, len(names)))
        all_points[1:] = points
        if not _begin(self._times, self._points, now, times, all_times, all_points):
            return False
        self._times, self._points = all_times, all_points
        return True

    def setpoint(self, now: float) -> Array:
        """(joints,)."""
        point = np.empty(len(self._joints))
        row_at(self._times, self._points, now, point)
        return point

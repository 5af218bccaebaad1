"""The driver's side of a trajectory topic, after ros2_control's joint_trajectory_controller."""

from collections.abc import Sequence

import numpy as np

from npml_ros.arrays import Array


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
        if (times[1:] <= times[:-1]).any() or not np.isfinite(points).all():
            return False
        self._points = np.concatenate((self.setpoint(now)[None], points))
        self._times = np.concatenate(([now - 1e-9], now + times))
        return True

    def setpoint(self, now: float) -> Array:
        """(joints,)."""
        times, points = self._times, self._points
        after = min(max(int(times.searchsorted(now)), 1), len(times) - 1)
        span = max(times[after] - times[after - 1], 1e-9)
        share = min(max((now - times[after - 1]) / span, 0.0), 1.0)
        return np.asarray(points[after - 1] + share * (points[after] - points[after - 1]))

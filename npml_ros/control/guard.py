"""The last word on every command: position, speed and acceleration limits.

All joints are scaled together, so a limit slows a motion without turning it. A step is taken only
if the arm can still brake inside its position limits afterwards. Braking is then always allowed.
"""

import math

import numpy as np

from npml_ros.arrays import Array
from npml_ros.compiled import compiled
from npml_ros.control.settings import ACCELERATION, LOWER, SPEED, UPPER

POSITION, VELOCITY = range(2)
"""The rows of `Guard.command`."""
COAST = 0.04
"""s for which a command keeps its speed before it brakes, to ride out a late successor."""
_BRAKING_POINTS = 10
_SHORTEST_BRAKING = 0.02


@compiled
def stopping_time(limits: Array, velocity: Array) -> float:
    """How long braking in a straight line takes."""
    time = 0.0
    for j in range(len(velocity)):
        time = max(time, abs(velocity[j]) / limits[ACCELERATION, j])
    return time


@compiled
def _time_to_limit(limits: Array, position: Array, velocity: Array) -> float:
    """At constant velocity. It is negative for a joint that is outside and moving further out."""
    time = math.inf
    for j in range(len(position)):
        if velocity[j] != 0.0:
            bound = limits[UPPER, j] if velocity[j] > 0 else limits[LOWER, j]
            time = min(time, (bound - position[j]) / velocity[j])
    return time


@compiled
def _horizon(limits: Array, period: float, command: Array, times: Array, points: Array) -> None:
    """Coast, then brake to rest: what the driver does if it never hears from us again."""
    position, velocity = command[POSITION], command[VELOCITY]
    room = max(_time_to_limit(limits, position, velocity), 0.0)
    braking = max(stopping_time(limits, velocity), min(_SHORTEST_BRAKING, room))
    coast = max(0.0, min(max(COAST, 2 * period), room - braking / 2))
    times[0], times[1] = period, max(coast, 1.5 * period)
    spacing = max(coast + braking - times[1], _SHORTEST_BRAKING) / _BRAKING_POINTS
    for k in range(len(times)):
        if k > 1:
            times[k] = times[k - 1] + spacing
        braked = min(max(times[k] - coast, 0.0), braking)
        travel = min(times[k], coast) + braked * (1 - braked / max(2 * braking, 1e-12))
        for j in range(len(position)):
            points[k, j] = position[j] + min(travel, room) * velocity[j]


@compiled
def _advance(
    limits: Array,
    period: float,
    command: Array,
    wanted: Array,
    dt: float,
    times: Array,
    points: Array,
) -> bool:
    position, velocity, trial = command[POSITION], command[VELOCITY], np.empty(len(wanted))
    n, excess, finite = len(position), 1.0, True
    for j in range(n):
        finite = finite and math.isfinite(wanted[j])
        excess = max(excess, abs(wanted[j]) / limits[SPEED, j])
    abruptness = 1.0
    for j in range(n):
        trial[j] = wanted[j] / excess - velocity[j]
        abruptness = max(abruptness, abs(trial[j]) / (limits[ACCELERATION, j] * dt))
    for j in range(n):
        trial[j] = velocity[j] + trial[j] / abruptness
    needed = dt + period + stopping_time(limits, trial) / 2
    safe = finite and _time_to_limit(limits, position, trial) >= needed
    braked = max(0.0, 1 - dt / max(stopping_time(limits, velocity), 1e-12))
    moving = False
    for j in range(n):
        velocity[j] = trial[j] if safe else braked * velocity[j]
        position[j] += velocity[j] * dt
        moving = moving or velocity[j] != 0.0
    _horizon(limits, period, command, times, points)
    return moving


class Guard:
    """Holds the command, and moves it only in ways that the limits allow.

    Attributes:
        position: (joints,), the command now.
        velocity: (joints,).
        command: (2, joints), both together.
        times: (points,), s from now, strictly rising.
        points: (points, joints), where to be at each. The last ones brake to rest.
        moving: Whether any joint's command is moving.
    """

    def __init__(self, limits: Array, period: float) -> None:
        n = limits.shape[1]
        self.limits, self.period = limits, period
        self.command = np.zeros((2, n))
        self.position, self.velocity = self.command[POSITION], self.command[VELOCITY]
        self.times, self.points = np.zeros(2 + _BRAKING_POINTS), np.zeros((2 + _BRAKING_POINTS, n))
        self.moving = False

    def seed(self, q: Array) -> None:
        """Start at rest from the arm's own position, even if that is outside a limit."""
        self.position[:], self.velocity[:], self.moving = q, 0.0, False
        _horizon(self.limits, self.period, self.command, self.times, self.points)

    def advance(self, wanted: Array, dt: float) -> None:
        """Move on by `dt`, as nearly at the `wanted` velocity as is safe. NaN brakes."""
        self.moving = _advance(
            self.limits, self.period, self.command, wanted, dt, self.times, self.points
        )

    def run_out(self, elapsed: float, command_type: str) -> tuple[float, float]:
        """After a stall, take up the last command where the driver has got to with it.

        Returns the time that the same travel takes at the old speed, and the share of it left.
        """
        fastest = int(np.abs(self.velocity).argmax())
        if (speed := self.velocity[fastest]) == 0.0:
            return 0.0, 1.0
        if command_type == "trajectory":
            travel = np.append(0.0, self.points[:, fastest] - self.position[fastest]) / speed
            travelled = float(np.interp(elapsed, np.append(0.0, self.times), travel))
            left = 2 * max(travel[-1] - travelled, 0.0) / stopping_time(self.limits, self.velocity)
            share = min(1.0, math.sqrt(left))
        elif command_type == "velocity":  # it has kept going
            travelled, share = elapsed, 1.0
        else:  # it has held the last position
            travelled, share = 0.0, float(elapsed < COAST)
        self.position += travelled * self.velocity
        self.velocity *= share
        return travelled, share

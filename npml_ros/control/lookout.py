"""Watching the measured tool: the workspace box, and whether the model still describes it."""

import math

import numpy as np

from npml_ros.arrays import Array
from npml_ros.compiled import compiled
from npml_ros.control.guard import COAST, Guard, stopping_time
from npml_ros.control.history import value_at
from npml_ros.control.settings import ArmSettings
from npml_ros.control.watchdog import Watchdog
from npml_ros.errors import RefusedError
from npml_ros.kinematics.forward import tool_pose
from npml_ros.kinematics.model import ArmModel
from npml_ros.kinematics.vectors import Vector, add

PERIOD = 0.02
"""s between looks."""
_MARGIN = 0.002
_BLIND_MARGIN = 0.01
_BLIND_LEVER = 1.5
"""m of tool travel per radian, assumed while there is no model."""
_BLIND_SECONDS = 0.3
"""Of latency and lag together, assumed likewise."""
_MISMATCH_SECONDS = 0.15
_UNSEEN_TRAVEL = 0.02


@compiled
def _clearance(box: Array, position: Vector) -> float:
    """The distance to the nearest face; negative outside."""
    least = math.inf
    for axis in range(3):
        least = min(least, position[axis] - box[0, axis], box[1, axis] - position[axis])
    return least


@compiled
def position_when(model: Array, times: Array, joints: Array, size: int, time: float) -> Vector:
    """Where a packed model puts the tool at a time within a `History` of the joints."""
    q = np.zeros((2, joints.shape[1]))
    for j in range(joints.shape[1]):
        q[0, j] = value_at(times[:size], joints, time, j)
    return tool_pose(model, q[0], q[1], np.empty((0, 0)))[0]


@compiled
def _clearances_ahead(
    model: Array, limits: Array, position: Array, velocity: Array, box: Array, bias: Vector
) -> tuple[float, float]:
    """At the command, and the least on the way to rest if braking began at the next look."""
    seconds = PERIOD + COAST + stopping_time(limits, velocity) / 2
    q, here, least = np.zeros((2, len(position))), math.inf, math.inf
    for stage in range(3):
        for j in range(len(position)):
            q[0, j] = position[j] + velocity[j] * seconds * stage / 2
        room = _clearance(box, add(tool_pose(model, q[0], q[1], np.empty((0, 0)))[0], bias, 1.0))
        here, least = room if stage == 0 else here, min(least, room)
    return here, least


def _miss(model: ArmModel, measured: Vector, expected: Vector) -> float:
    """A swinging tool may be as far from its resting place as it has been seen to swing."""
    distance = math.dist(measured, expected)
    return max(distance - model.swing.reach, 0.0) if model.swing else distance


class Lookout:
    """Call `look` every `PERIOD`.

    Attributes:
        model_error: m between the measured tool and the model, outliers and known swing aside.
        model_fits: False once that has stayed above `max_model_error`.
        clearance: m from the measured tool to the box.
        marker_left_behind: The model says that the tool has moved, and the sensor that it has not.
    """

    def __init__(self, settings: ArmSettings, watchdog: Watchdog, guard: Guard) -> None:
        self.model_error, self.clearance = math.nan, math.inf
        self.model_fits, self.marker_left_behind = True, False
        self._settings, self._watchdog, self._guard, self._box = (
            settings,
            watchdog,
            guard,
            settings.box,
        )
        self._bias: Vector = (0.0, 0.0, 0.0)
        self._measured: tuple[float, Vector] | None = None
        self._mismatch_since = math.inf
        self._anchor: tuple[float, Vector, Vector] | None = None
        self._best_clearance = -math.inf

    def look(self, now: float, model: ArmModel | None) -> None:
        """Update the attributes from the newest measurements."""
        sightings, past = self._watchdog.sightings, self._watchdog.past_joints
        if len(sightings) < 3 or not past.size:
            return
        # The median of three ignores a lone outlier, and is one sample old.
        (_, a), (stamp, b), (_, c) = sightings
        x, y, z = (sorted(values)[1] for values in zip(a, b, c, strict=True))
        measured = x, y, z
        if self._box is not None:
            self.clearance = _clearance(self._box, measured)
        if model is None:
            return
        self._measured, expected = (stamp, measured), self._tool_when(model, stamp - model.latency)
        self.model_error = _miss(model, measured, expected)
        if self.model_error < self._settings.max_model_error:
            self._mismatch_since = math.inf
            self._bias = x - expected[0], y - expected[1], z - expected[2]
        else:
            self._mismatch_since = min(self._mismatch_since, now)
        self.model_fits = now - self._mismatch_since < _MISMATCH_SECONDS
        self._check_marker_moves(stamp, measured, expected)

    def problem(self) -> str:
        """Why a path must not be steered by the model, or nothing."""
        if self.marker_left_behind:
            return "the marker is frozen or has come off: the arm moves, but the marker does not"
        if self.model_fits:
            return ""
        return (
            f"the tool is {1e3 * self.model_error:.0f} mm from where the model puts it. "
            "If the marker or the sensor has moved, explore again"
        )

    def vet(self, old: ArmModel, new: ArmModel, *, moving: bool) -> None:
        """Refuse a model that misses the tool where the old one does not.

        With no sensor the old model is the judge, but only while the difference would move the arm.
        """
        past, most = self._watchdog.past_joints, self._settings.max_model_error
        if self._measured and self.model_error < most:
            stamp, tool = self._measured
            miss = _miss(new, tool, self._tool_when(new, stamp - new.latency))
        elif moving and not self._settings.tool_topic:
            miss = math.dist(*(self._tool_when(model, past.newest) for model in (old, new)))
        else:
            return
        if not miss < most:
            raise RefusedError(f"It puts the tool {1e3 * miss:.4g} mm from where it is.")

    def begin_motion(self) -> None:
        """A tool that starts at or beyond the box's edge may move, as long as it gets no worse."""
        self._best_clearance = self.clearance
        self._anchor, self.marker_left_behind = None, False

    def allowed_pace(self, model: ArmModel | None, pace: float, offset: Array) -> float:
        """How fast the box lets a motion at `pace` go on. Zero means that it must stop.

        `offset` (joints,) is how far the arm stays short of its command.
        """
        if self._box is None:
            return 1.0
        guard = self._guard
        self._best_clearance = max(self._best_clearance, self.clearance)
        if model is not None:
            here, ahead = _clearances_ahead(
                model.packed,
                guard.limits,
                guard.position - offset,
                guard.velocity,
                self._box,
                self._bias,
            )
            return 0.0 if ahead < min(_MARGIN + 3 * model.residual.noise, here - 1e-5) else 1.0
        # With no model any joint might drive the tool straight at the nearest face.
        if self.clearance < min(_BLIND_MARGIN, self._best_clearance - _MARGIN):
            return 0.0
        seconds = _BLIND_SECONDS + stopping_time(guard.limits, guard.velocity) / 2
        travel = _BLIND_LEVER * math.sqrt(guard.velocity @ guard.velocity) * seconds
        room = max(self.clearance - _BLIND_MARGIN / 2, _MARGIN)
        return min(1.0, max(pace, 0.01) * room / max(travel, 1e-9))

    def _tool_when(self, model: ArmModel, time: float) -> Vector:
        past = self._watchdog.past_joints
        return position_when(model.packed, past.times, past.values, past.size, time)

    def _check_marker_moves(self, stamp: float, measured: Vector, expected: Vector) -> None:
        """Catches a marker that has fallen off, and a frozen sensor that still adds noise."""
        anchor = self._anchor
        if anchor is None or math.dist(anchor[1], measured) > _UNSEEN_TRAVEL / 4:
            self._anchor, self.marker_left_behind = (stamp, measured, expected), False
        elif stamp - anchor[0] > self._settings.tool_timeout:
            self.marker_left_behind = math.dist(anchor[2], expected) > _UNSEEN_TRAVEL

"""Choosing motions that teach the learner most, about the present pose.

With no model, every joint wiggles at its own frequency, which separates their effects quickly.
With one, the arm tours the poses where the model is least sure, over a range that grows.
A sibling's model needs only a short probe, and the exploration ends there if it is adopted.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.interpolate import BSpline

from npml_ros.arrays import Array
from npml_ros.control.motion import CURVING_SHARE, SPEED_SHARE, Motion
from npml_ros.control.planner import Planner
from npml_ros.control.settings import ACCELERATION, LOWER, SPEED, UPPER, ArmSettings
from npml_ros.errors import RefusedError
from npml_ros.kinematics.model import ArmModel

_SAMPLE_SECONDS = 0.02
_WIDEST_WIGGLE = 0.2
_NARROWEST_WIGGLE = 0.04
_NARROWEST_PROBE = 0.008
_LIMIT_MARGIN = 0.02
_BOX_MARGIN = 0.03
_TOUR_POINTS = 20
_CANDIDATES = 24
_ATTEMPTS = 8
_SPARE = 0.96


def _doubt(model: ArmModel, planned: Array, poses: Array) -> Array:
    """How unsure the model is of each pose, less what the planned ones will teach it."""
    kernel = model.residual.kernel
    unexplained = 1 - (kernel(poses, planned).max(axis=1) / kernel.variance) ** 2
    return np.asarray(model.deviation(poses) ** 2 * unexplained)


class Explorer:
    """Makes one bout of motion at a time, each from rest to rest, ending back at `home`."""

    def __init__(self, settings: ArmSettings, home: Array, rng: np.random.Generator) -> None:
        self.home, self._rng, self._seconds = home, rng, settings.explore_seconds
        limits, self._box = settings.limits, settings.box
        self._speed = _SPARE * SPEED_SHARE * limits[SPEED]
        self._acceleration = _SPARE * CURVING_SHARE * limits[ACCELERATION]
        reach = settings.per_joint(settings.explore_range)
        self._lower = np.minimum(home, np.maximum(home - reach, limits[LOWER] + _LIMIT_MARGIN))
        self._upper = np.maximum(home, np.minimum(home + reach, limits[UPPER] - _LIMIT_MARGIN))
        self._boldness = 1.0
        self._has_sibling, self._bouts = bool(settings.sibling_file), 0
        self._probed = False

    def shrink(self) -> None:
        """Make later bouts smaller, because one came too near something."""
        self._boldness *= 0.6

    def next_bout(self, planner: Planner, elapsed: float, clearance: float) -> Motion | None:
        """The next motion, or None once the time is used and there is a model.

        Args:
            elapsed: s since exploration began.
            clearance: m from the measured tool to the workspace box.
        """
        left, away = self._seconds - elapsed, np.abs(planner.start - self.home).max() > 0.01
        if planner.model is not None and (left < 0.5 or self._probed):
            return self.way_home(planner) if away else None
        self._probed = self._has_sibling and planner.model is None and not self._bouts
        self._bouts += 1
        size = self._boldness
        for _ in range(_ATTEMPTS):
            if planner.model is None:
                times, q = self._wiggle(planner.start, size * min(_WIDEST_WIGGLE, clearance / 2))
            else:
                times, q = self._tour(planner.model, planner.start, elapsed, size)
            try:
                return planner.joint_motion(times, q, margin=_BOX_MARGIN)
            except RefusedError:
                size *= 0.6
        if planner.model is None:
            raise RefusedError("there is no room to explore here: move the arm to a freer pose")
        # Against a face of the box, few tours fit. A small wiggle is left to the measured guard.
        times, q = self._wiggle(planner.start, self._boldness * min(_WIDEST_WIGGLE, clearance / 2))
        return replace(planner, model=None).joint_motion(times, q)

    def way_home(self, planner: Planner) -> Motion | None:
        """A straight way back to the starting pose, if there is a safe one."""
        try:
            return planner.joint_motion(np.zeros(2), np.array([planner.start, self.home]))
        except RefusedError:
            return None

    def _beyond_box(self, model: ArmModel, q: Array) -> Array:
        """(n,): m by which each pose's tool is too near a face of the box, or through it."""
        if self._box is None:
            return np.zeros(len(q))
        positions = model.predict(q)
        beyond = np.maximum(self._box[0] - positions, positions - self._box[1]).max(axis=1)
        return np.asarray(beyond + 1.5 * _BOX_MARGIN)

    def _wiggle(self, start: Array, widest: float) -> tuple[Array, Array]:
        n = len(start)
        # The joints near the base have the longest levers, so they get the quick, small waves.
        cycles, narrowest, least = 0.75 + 0.55 * np.arange(n)[::-1], _NARROWEST_WIGGLE, 3.0
        if self._probed:  # their wide waves are what places the sensor
            cycles, narrowest, least = 0.5 + 0.5 * np.arange(n), _NARROWEST_PROBE, 0.8
        quickest = min(
            math.sqrt(self._acceleration.min() / narrowest), self._speed.min() / narrowest
        )
        seconds = min(max(math.tau * cycles.max() / quickest, least), self._seconds)
        step = _SAMPLE_SECONDS / 8 if self._probed else _SAMPLE_SECONDS
        times = np.linspace(0, seconds, round(seconds / step) + 1)
        share = times[:, None] / seconds
        ramp = np.clip(np.minimum(share, 1 - share) / 0.25, 0, 1)
        envelope = ramp**3 * (10 - 15 * ramp + 6 * ramp**2)
        # Neighbouring frequencies are a quarter turn apart, which makes their waves orthogonal.
        quarters = np.arange(n) + 2 * self._rng.integers(2, size=n)
        waves = np.sin(math.tau * (cycles * (share - 0.5) + quarters / 4))
        # Beside a limit the wave is shifted to the side that has room.
        below, above = start - self._lower, self._upper - start
        room = np.minimum(widest, (below + above) / 2)
        lean = (np.maximum(room - below, 0) - np.maximum(room - above, 0)) / np.maximum(room, 1e-9)
        shape = envelope * (waves + lean)
        speed = np.abs(np.diff(shape, axis=0)).max(axis=0) / times[1]
        curving = 1.1 * np.abs(np.diff(shape, 2, axis=0)).max(axis=0) / times[1] ** 2
        size = np.minimum(room, np.minimum(self._speed / speed, self._acceleration / curving))
        return times, start + size * shape

    def _tour(
        self, model: ArmModel, start: Array, elapsed: float, size: float
    ) -> tuple[Array, Array]:
        """A cubic B-spline, whose control points bound its position, speed and acceleration."""
        left = self._seconds - elapsed
        reach = np.maximum(self._upper - self.home, self.home - self._lower)

        def grown(seconds: float) -> float:
            return size * min(1.0, 0.15 + 6 * seconds / self._seconds)

        step = grown(elapsed + 4) * np.median(reach) / 2.5
        span = max(step / self._speed.min(), math.sqrt(2 * step / self._acceleration.min()))
        spans = min(max(round(left / span), 4), _TOUR_POINTS + 2)
        last = left < (spans + 4) * span
        if last:
            spans = max(round(left / span), 4)
            span = left / spans
        stride = np.minimum(self._speed * span, self._acceleration * span**2 / 2)
        points, heading = [start], self._rng.choice([-1.0, 1.0], len(start))
        for index in range(1, spans - 1):
            growth = grown(elapsed + index * span)
            lower = self.home + growth * (self._lower - self.home)
            upper = self.home + growth * (self._upper - self.home)
            if last:
                steps_left = spans - 2 - index
                lower = np.maximum(lower, self.home - steps_left * stride)
                upper = np.minimum(upper, self.home + steps_left * stride)
            here = points[-1]
            # Joints mostly keep going, and turn at their bounds: reversing wastes the speed limit.
            heading = np.where(here + stride / 2 > upper, -1.0, heading)
            heading = np.where(here - stride / 2 < lower, 1.0, heading)
            steps = heading * np.clip(self._rng.normal(1.5, 1.5, (_CANDIDATES, len(start))), -1, 1)
            onward = [np.clip(here + far * stride * steps, lower, upper) for far in (1, 2, 3)]
            doubt = sum(_doubt(model, np.array(points), poses) for poses in onward)
            excess = self._beyond_box(model, onward[0])
            best = np.argmax(np.where(excess > 0, -excess, doubt))
            points.append(np.clip(onward[0][best], here - stride, here + stride))
            heading = np.copysign(1.0, steps[best])
        control = np.array([start, start, *points, points[-1], points[-1]])
        times = np.linspace(0, spans * span, round(spans * span / _SAMPLE_SECONDS) + 1)
        return times, BSpline(span * np.arange(-3, spans + 4), control, 3)(times)

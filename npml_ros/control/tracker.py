"""The tracker: requests and measurements in, guarded commands out."""

import math
from collections.abc import Sequence

import numpy as np

from npml_ros.arrays import Array
from npml_ros.control import lookout as looking
from npml_ros.control.activities import Activity, Drive, Following, Pursuit
from npml_ros.control.exploration import Exploration
from npml_ros.control.explorer import Explorer
from npml_ros.control.guard import COAST, Guard, stopping_time
from npml_ros.control.history import History
from npml_ros.control.lag import LagEstimator
from npml_ros.control.lookout import Lookout
from npml_ros.control.motion import Motion
from npml_ros.control.outcome import Command, State
from npml_ros.control.pacing import Pacer
from npml_ros.control.paths import ToolPath
from npml_ros.control.planner import Obstruction, Planner
from npml_ros.control.settings import ArmSettings
from npml_ros.control.steering import PACE
from npml_ros.control.watchdog import Watchdog, farthest
from npml_ros.errors import RefusedError
from npml_ros.kinematics.model import ArmModel

NEW_TARGET = 0.02
"""m from the last target, beyond which the way to the next one is checked too."""
_AT_REST = 0.1
_FAREWELL_SECONDS = 0.05
"""For how long a resting command is repeated before falling silent, in case one is lost."""


class Tracker:
    """Call `step` at `settings.rate`, and the other methods as things arrive.

    Attributes:
        reason: Why it is in this state, or why the last request was refused.
        obstruction: An optional self-collision check.
        motions: How many requests to move it has taken on.
        sending: Whether `step` gives commands.
        learner_note: What the learner last said of itself.
    """

    explorer_kind = Explorer

    def __init__(self, settings: ArmSettings, *, seed: int = 0) -> None:
        self.settings = settings
        self.state, self.reason = State.STARTING, ""
        self.model: ArmModel | None = None
        self.obstruction: Obstruction | None = None
        self.guard = guard = Guard(settings.limits.copy(), 1 / settings.rate, settings.command_type)
        self.watchdog, self.lags = Watchdog(settings), LagEstimator(len(settings.joints))
        self.lookout = Lookout(settings, self.watchdog, guard)
        self.drive, self.pacer = Drive(guard, self.lags), Pacer(guard, self.lookout)
        self.activity: Activity | None = None
        self.learner_note, self.motions, self._turn = "", 0, 0
        self._queued: list[Motion] | None = None
        self._command = Command(guard.times, guard.points, guard.position, guard.velocity)
        self._references = History(12, keep=1024)
        self._rng = np.random.default_rng(seed)
        self._enabled = self.sending = self._yielding = self._must_stop = self._model_due = False
        self._now = self._looked = self._moved = -math.inf

    def on_joints(self, now: float, stamp: float, names: Sequence[str], positions: Array) -> bool:
        """Take a joint state. Returns whether it was new and complete."""
        fresh = self.watchdog.on_joints(now, stamp, names, positions)
        if fresh and self._enabled:
            self.lags.observe(self.watchdog.joints.stamp, self.watchdog.joints.q)
        return fresh

    def on_model(self, model: ArmModel) -> None:
        """Swap in a model, unless it is plainly wrong. Steering closes the difference smoothly."""
        if model.joint_names != self.settings.joints:
            raise RefusedError(f"It is for other joints: {', '.join(model.joint_names)}.")
        if self.model is not None:
            self.lookout.vet(self.model, model, moving=self.state is State.TRACKING)
            if self.model.energy and not model.energy and self.state is State.TRACKING:
                self.hold("the marker or the sensor has moved since the energy was learned")
        self.model = model
        self.drive.use(model)

    def on_learner(self, now: float, note: str, has_model: bool) -> None:
        """Take the learner's heartbeat. `has_model` includes one that it is still checking."""
        self.watchdog.learner_heard, self.learner_note, self._model_due = now, note, has_model

    def set_limits(self, settings: ArmSettings) -> None:
        """Take other joint limits. Only while nothing is being sent."""
        assert not self.sending
        self.settings, self.guard.limits[:] = settings, settings.limits

    def enable(self, now: float) -> None:
        """Allow motion, and clear a fault whose cause is gone."""
        if self._enabled:
            return
        if problem := self._input_problem(now):
            raise RefusedError(problem)
        if self._yielding or (self.sending and self.state is State.FAULT):
            raise RefusedError(f"still stopping after a fault: {self.reason}")
        if not self.sending:
            if self.watchdog.joint_speed() > _AT_REST:
                raise RefusedError("the arm is moving: let it come to rest first")
            self.guard.seed(self.watchdog.joints.q)
            self.lags.restart()
            self.watchdog.expect_motion_from_here()
        self._enabled = self.sending = True
        self._switch(State.HOLDING, None)

    def disable(self) -> None:
        """Brake to a stop, then send nothing."""
        if self._enabled:
            self._enabled = False
            self._switch(State.DISABLED, None)

    def fault(self, reason: str) -> None:
        """Brake, and stay stopped until enabled again."""
        if self._enabled:
            self._enabled = False
            self.watchdog.forget_pauses()
            self._switch(State.FAULT, None, reason)

    def hold(self, reason: str = "") -> None:
        """Give up the present request, and brake."""
        if self._enabled:
            self._switch(State.HOLDING, None, reason)

    def explore(self, now: float) -> None:
        """Start exploring about the present pose."""
        home = self.planner().start
        if not (self.settings.tool_topic and self.settings.learn):
            raise RefusedError("exploring needs a tool_topic, and learn set to true")
        if self.lookout.clearance <= 0:
            raise RefusedError("the tool is outside the workspace box")
        explorer = self.explorer_kind(self.settings, home, self._rng)
        self._switch(
            State.EXPLORING, Exploration(self.drive, explorer, self.lookout, self.planner, now)
        )

    def planner(self) -> Planner:
        """A planner from where the arm would come to rest. Give its motions to `follow`."""
        if not self._enabled:
            raise RefusedError(f"the arm is not enabled ({self.reason or self.state})")
        guard, model = self.guard, self._trusted_model()
        braking = guard.velocity * stopping_time(guard.limits, guard.velocity) / 2
        start = guard.position + braking - self.lags.offset
        return Planner(self.settings, model, start, self.frame, self.obstruction)

    def await_plan(self) -> tuple[Planner, int]:
        """Brake for a path that is planned elsewhere. Give the turn back to `follow` with it."""
        planner = self.planner()
        self.hold("planning")
        return planner, self._turn

    def note_refusal(self, reason: str) -> None:
        """Show why a request was refused, unless a fault or a missing input has more to say."""
        if self._enabled:
            self.reason = f"refused: {reason}"

    def follow(self, motions: list[Motion], turn: int | None = None) -> None:
        """Brake if need be, then run planned motions."""
        start = self.planner().start
        if turn not in (None, self._turn):
            raise RefusedError("the path was overtaken by a newer request while it was planned")
        if farthest(start, motions[0].joints.table[0, 0]) > 0.02:
            raise RefusedError("the arm has moved since this was planned")
        self._switch(State.TRACKING, None)
        self._queued = motions

    def go_to(self, now: float, target: ToolPath) -> None:
        """Head for a path's only pose, or follow it as the next of a stream."""
        planner, stamp = self.planner(), float(target.times[0])
        goal = planner.poses(target, "target")[0]
        pursuit = self.activity if isinstance(self.activity, Pursuit) else None
        goal = planner.check_target(goal)
        if not pursuit or math.dist(goal, pursuit.goal) > NEW_TARGET:
            planner.tool_path(target, noun="target")
        if pursuit:
            pursuit.retarget(now, stamp, goal)
            self.reason = ""
        else:
            self._switch(
                State.TRACKING, Pursuit(self.drive, self.settings.tool_speed, now, stamp, goal)
            )

    @property
    def frame(self) -> str:
        """The sensor's frame."""
        return self.watchdog.tool.frame or (self.model.frame if self.model else "")

    def step(self, now: float) -> Command | None:
        """Advance to `now`. Returns the command, or None while nothing may be sent."""
        dt, guard, drive = now - self._now, self.guard, self.drive
        if dt == 0:
            return None
        self._now = now
        if not 0 <= now - self._looked < looking.PERIOD - guard.period / 2:
            self._look(now)
        if not self.sending:
            return None
        travelled, speed_left = guard.catch_up(dt if 0 < dt < COAST else self._note_stall(dt))
        if self._enabled:
            if problem := self.watchdog.problem(now):
                self.fault(problem)
            elif problem := self.watchdog.following_problem(self.lags.gap):
                self._fault_and_yield(problem)
        if self._queued and not guard.moving:
            self.activity, self._queued = self._following(self._queued), None
        self._must_stop = self._must_stop and guard.moving  # no new request cuts this short
        if (activity := self.activity) is None or self._must_stop:
            drive.wanted[:] = 0.0
        else:
            activity.steer(now, travelled, speed_left)
            if self.state is State.TRACKING:
                self._references.append(now, drive.reference)
            if activity.finished:
                self._switch(
                    self.state if self._yielding else State.HOLDING,
                    None,
                    activity.failure or self.reason,
                )
                self._yielding = False
        guard.choose(drive.wanted)
        self.lags.commands.append(now, guard.position)
        if guard.moving or self._enabled or self.activity:
            self._moved = now
        elif self._yielding:
            self._yield_to_arm()
        elif not 0 <= now - self._moved < _FAREWELL_SECONDS:
            self.sending = False
        return self._command

    def reference(self, now: float) -> Array | None:
        """Where the tool should be now (12: position, rotation), while tracking with a model."""
        if self.state is not State.TRACKING or not self._references.size or self.model is None:
            return None
        return self._references.row(now - self.drive.lead)

    @property
    def pace(self) -> float:
        """How fast the path is being run: 1 is as asked."""
        following = self.activity.bout if isinstance(self.activity, Exploration) else self.activity
        return float(following.progress[PACE]) if isinstance(following, Following) else 1.0

    def _switch(self, state: State, activity: Activity | None, reason: str = "") -> None:
        self.state, self.activity, self.reason, self._queued = state, activity, reason, None
        self._turn += 1
        self.motions += state in (State.TRACKING, State.EXPLORING)
        self._references.clear()
        self.lookout.begin_motion()
        self.drive.allowed_pace = 1.0

    def _following(self, motions: list[Motion]) -> Activity:
        return Following(self.drive, motions)

    def _trusted_model(self) -> ArmModel | None:
        return self.model if self.lookout.model_fits else None

    def _input_problem(self, now: float) -> str:
        settings, watchdog = self.settings, self.watchdog
        unheard = settings.model_file and watchdog.learner_heard == -math.inf
        waiting = self.model is None and (self._model_due or unheard)
        if not (settings.tool_topic or self.model or waiting):
            return "there is neither a sensor nor a model: set tool_topic, or model_file"
        problem = watchdog.problem(now) or ("waiting for the learner's model" if waiting else "")
        return problem or ("" if self.sending else watchdog.settle_turns(*self.guard.limits[:2]))

    def _note_stall(self, dt: float) -> float:
        """Record what the driver did meanwhile. Returns the time to catch up by."""
        if dt < 0:
            self.lags.restart()
            self.fault("the clock jumped back")
        if dt < 0 or not self.guard.moving:
            return self.guard.period
        if self.settings.command_type == "trajectory":
            for time, point in zip(self.guard.times, self.guard.points, strict=True):
                if time < dt:
                    self.lags.commands.append(self._now - dt + time, point)
        return dt

    def _fault_and_yield(self, reason: str) -> None:
        self.fault(reason)
        self._yielding = self.settings.command_type != "velocity"  # that stores no position

    def _yield_to_arm(self) -> None:
        """Ease the command back to a blocked arm, which would otherwise lunge once it is free."""
        planner = Planner(self.settings, None, self.guard.position.copy(), self.frame)
        # Only back along our own recent commands: a joint state from anywhere else may be false.
        q = self.watchdog.joints.q
        ends = np.array([planner.start, q if self.lags.was_commanded(q) else planner.start])
        self.lags.forget()
        self.activity = Following(
            self.drive, [planner.joint_motion(np.zeros(2), ends)], settle=False
        )

    def _look(self, now: float) -> None:
        """The checks that need not run at every step."""
        self._looked, lookout, activity = now, self.lookout, self.activity
        lookout.look(now, self.model)
        if not self._enabled:
            if self.state is State.FAULT:
                self.reason = self.watchdog.with_resumption(self.reason)
            else:
                self.reason = self._input_problem(now)
                self.state = State.STARTING if self.reason else State.DISABLED
            return
        if problem := self.watchdog.stuck_problem(self.guard.position):
            self._fault_and_yield(problem)
        elif activity is None:
            return
        elif self.state is State.TRACKING and (problem := lookout.problem()):
            self.fault(problem)
        else:
            self._set_pace(now, activity)

    def _set_pace(self, now: float, activity: Activity) -> None:
        model = self._trusted_model()
        pace, hazard = self.pacer.clear_pace(model, self.obstruction, self.pace, self.lags.offset)
        self._must_stop = self._must_stop or pace == 0
        if pace == 0 and isinstance(activity, Exploration):
            activity.back_off()
        elif pace == 0:
            self.hold(f"stopped short of {hazard}")
        elif self.state is State.TRACKING and model is not None:
            pace = min(pace, self.pacer.sure_pace(now, model))
        self.drive.allowed_pace = pace or 1.0

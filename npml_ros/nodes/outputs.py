"""Commands in the form that each kind of driver takes."""

import array
from functools import partial
from typing import Any

import numpy as np
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from npml_ros.control.guard import POINTS
from npml_ros.control.outcome import Command
from npml_ros.control.settings import ArmSettings
from npml_ros.errors import InputError
from npml_ros.nodes.messages import set_seconds
from npml_ros.nodes.runtime import NpmlNode
from npml_ros.nodes.trajectory_bytes import TrajectoryBytes

_ASK_AGAIN_SECONDS = 2.0


class Output:
    """Publishes commands, reliably."""

    def __init__(self, node: NpmlNode, settings: ArmSettings, kind: type) -> None:
        self._node, self._joints = node, list(settings.joints)
        self._publisher = node.create_publisher(kind, settings.command_topic, 1)

    def send(self, now: float, command: Command) -> None:
        """Publish a command."""
        self._publisher.publish(self._message_of(now, command))

    def problem(self) -> str:
        """Why commands would go nowhere, or nothing."""
        if self._publisher.get_subscription_count():
            return ""
        kind = self._publisher.msg_type.__name__
        return f"no controller takes {kind} on {self._publisher.topic_name}"

    def _message_of(self, now: float, command: Command) -> object:
        raise NotImplementedError


class TrajectoryOutput(Output):
    """Positions only, ending at rest. The stamp stays zero, which is safe across clocks."""

    def __init__(self, node: NpmlNode, settings: ArmSettings) -> None:
        super().__init__(node, settings, JointTrajectory)
        self._bytes = TrajectoryBytes(settings.joints, POINTS)

    def _message_of(self, now: float, command: Command) -> object:
        return self._bytes.of(command.times, command.points)


class JointStateOutput(Output):
    """For Isaac Sim and topic-based hardware."""

    def __init__(self, node: NpmlNode, settings: ArmSettings) -> None:
        super().__init__(node, settings, JointState)
        self._message = JointState(name=self._joints)

    def _message_of(self, now: float, command: Command) -> object:
        set_seconds(self._message.header.stamp, now)
        self._message.position = array.array("d", command.points[0].tobytes())
        return self._message


class ForwardOutput(Output):
    """A forward controller's message says neither which joints nor which quantity, so we ask."""

    def __init__(self, node: NpmlNode, settings: ArmSettings) -> None:
        super().__init__(node, settings, Float64MultiArray)
        self._message = Float64MultiArray()
        self._quantity = settings.command_type
        self._controller = self._publisher.topic_name.rpartition("/")[0]
        self._client = node.create_client(GetParameters, f"{self._controller}/get_parameters")
        self._order = np.arange(len(self._joints))
        self._told: dict[str, list[str]] = {}
        self._asked = -np.inf

    def problem(self) -> str:
        """See `Output`."""
        if absent := super().problem():
            self._told.clear()  # it may come back with other joints
            return absent
        if len(self._told) < 2:
            self._ask()
            return f"waiting for {self._controller} to tell the order of its joints"
        theirs, quantity = self._told["joints"], "".join(self._told["interface_name"])
        if sorted(theirs) != sorted(self._joints):
            return f"{self._controller} drives {theirs}, but joints is {self._joints}"
        if quantity not in ("", self._quantity):
            return f"{self._controller} commands {quantity}, but command_type is {self._quantity}"
        self._order = np.array([self._joints.index(name) for name in theirs])
        return ""

    def _ask(self) -> None:
        now = self._node.now()
        if abs(now - self._asked) > _ASK_AGAIN_SECONDS and self._client.service_is_ready():
            self._asked = now
            # One at a time: a name that it has not declared empties the whole reply.
            for name in ("joints", "interface_name"):
                reply = self._client.call_async(GetParameters.Request(names=[name]))
                reply.add_done_callback(partial(self._on_reply, name))

    def _on_reply(self, name: str, reply: Any) -> None:
        values = reply.result().values
        self._told[name] = [
            text for v in values for text in v.string_array_value or [v.string_value]
        ]

    def _message_of(self, now: float, command: Command) -> object:
        values = command.velocity if self._quantity == "velocity" else command.points[0]
        self._message.data = array.array("d", values[self._order].tobytes())
        return self._message


def make_output(node: NpmlNode, settings: ArmSettings) -> Output:
    """The output that `command_type` names."""
    if not settings.command_topic:
        raise InputError("command_topic is not set. `npml doctor` lists the controllers' topics.")
    kinds = {"trajectory": TrajectoryOutput, "joint_state": JointStateOutput}
    return kinds.get(settings.command_type, ForwardOutput)(node, settings)

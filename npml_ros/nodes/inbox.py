"""Subscriptions that are emptied in batches, for a node that is busy for long stretches."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.qos import QoSProfile

from npml_ros.nodes.runtime import NpmlNode

_LONGEST_WAIT = 10.0


class _NeverReady(ReentrantCallbackGroup):  # type: ignore[misc]
    def can_execute(self, _: object) -> bool:
        return False


class Inbox:
    """Stands in for a node where subscriptions are made.

    Waking the executor for each message costs several times more than reading it. And a message
    that waited in the queue must count from its arrival, or the wait looks like a clock offset.
    """

    def __init__(self, node: NpmlNode) -> None:
        self._node, self._group, self._arrival = node, _NeverReady(), 0.0
        self._subscriptions: list[Any] = []

    def create_subscription(
        self, kind: Any, topic: str, callback: Callable[[Any], None], qos: QoSProfile | int
    ) -> None:
        """As a node's, but the callback runs only in `deliver`."""
        self._subscriptions.append(
            self._node.create_subscription(kind, topic, callback, qos, callback_group=self._group)
        )

    def now(self) -> float:
        """When the message being delivered arrived, on the node's clock."""
        return self._arrival

    def deliver(self) -> None:
        """Call back for everything that has arrived."""
        node = self._node
        now, wall = node.now(), time.time_ns()
        simulated = node.get_parameter("use_sim_time").value
        for subscription in self._subscriptions:
            with subscription.handle:
                while taken := subscription.handle.take_message(subscription.msg_type, False):
                    message, info = taken
                    received = info["received_timestamp"] or wall
                    self._arrival = now + 1e-9 * (received - wall)
                    # Our own copy of /clock may be the one that waited.
                    if simulated and hasattr(message, "header"):
                        stamp = message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec
                        self._arrival = stamp if abs(stamp - now) < _LONGEST_WAIT else now
                    subscription.callback(message)
                    if received > wall:
                        break

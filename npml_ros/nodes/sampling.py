"""Reading a fast topic only now and then."""

from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import CallbackGroup

from npml_ros.nodes.runtime import NpmlNode


class Sampler(CallbackGroup):  # type: ignore[misc]
    """Its subscriptions each take one message after each `open`. The rest never reach Python."""

    def __init__(self, node: NpmlNode) -> None:
        super().__init__()
        self._node = node
        self._served: set[Any] = set()

    def now(self) -> float:
        """s, on the node's clock."""
        return self._node.now()

    def create_subscription(
        self, kind: type, topic: str, callback: Callable[[Any], object], qos: Any
    ) -> None:
        """As a node's. With a depth of one, the message taken is the newest."""
        self._node.create_subscription(kind, topic, callback, qos, callback_group=self)

    def open(self) -> None:
        """Let one more message through on each topic."""
        self._served.clear()

    def can_execute(self, entity: Any) -> bool:
        """See `CallbackGroup`."""
        return entity not in self._served

    def beginning_execution(self, entity: Any) -> bool:
        """See `CallbackGroup`."""
        self._served.add(entity)
        return True

    def ending_execution(self, entity: Any) -> None:
        """See `CallbackGroup`."""

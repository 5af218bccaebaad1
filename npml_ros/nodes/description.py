"""The robot description, as the tracker uses it."""

from std_msgs.msg import String

from npml_ros.control.settings import ArmSettings
from npml_ros.errors import InputError
from npml_ros.kinematics.urdf import Urdf
from npml_ros.nodes.runtime import LATCHED, NpmlNode


class Description:
    """Listens for a URDF that has the arm's joints.

    Attributes:
        urdf: The newest such, if any.
    """

    def __init__(self, node: NpmlNode, settings: ArmSettings) -> None:
        self.urdf: Urdf | None = None
        self._node, self._settings = node, settings
        node.create_subscription(String, settings.description_topic, self._on_description, LATCHED)

    def completed(self, settings: ArmSettings) -> ArmSettings:
        """The settings with the description's limits."""
        return settings.within(self.urdf) if self.urdf else settings

    def _on_description(self, message: String) -> None:
        try:
            urdf = Urdf(message.data)
            urdf.require(self._settings.joints)
        except InputError as error:
            self._node.get_logger().warning(f"Ignoring the robot description. {error}")
        else:
            self.urdf = urdf

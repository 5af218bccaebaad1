"""The nodes for a real arm, beside its running driver. Nothing moves until it is enabled."""

from npml_ros.nodes.launching import description
from npml_ros.nodes.names import Side


def _graph(config, namespace, side, rviz):
    from npml_ros.nodes.config import read_config
    from npml_ros.nodes.graph import real_arm

    return real_arm(read_config(config, namespace), rviz=rviz, side=side)


def generate_launch_description():
    return description(
        _graph,
        config=(None, "The arm's ROS parameter file. `npml doctor` writes one."),
        namespace=("", "Where the nodes live. By default the file's, or /npml."),
        side=(Side.BOTH, "This machine's part where there are two: arm or learning."),
    )

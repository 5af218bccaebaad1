"""Where a URDF's joints put its links."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from npml_ros.arrays import Array
from npml_ros.kinematics.urdf import Joint


def joint_motion(joint: Joint, travel: float | Array) -> Array:
    """(4, 4), or (n, 4, 4) for n travels: the child link in its own frame at zero travel."""
    motion = np.tile(np.eye(4), (*np.shape(travel), 1, 1))
    along = np.multiply.outer(travel, joint.axis)
    if joint.type == "prismatic":
        motion[..., :3, 3] = along
    elif joint.type in ("revolute", "continuous"):
        motion[..., :3, :3] = Rotation.from_rotvec(along).as_matrix()
    return motion


def pose_of(transform: Array) -> Array:
    """Transforms (..., 4, 4) as (..., 7): the position, then the quaternion x, y, z, w."""
    return np.hstack(
        (transform[..., :3, 3], Rotation.from_matrix(transform[..., :3, :3]).as_quat())
    )


def travel_range(joint: Joint) -> tuple[float, float]:
    """A joint's limits, with one turn in the place of those that it lacks."""
    lower = joint.lower if math.isfinite(joint.lower) else min(-math.pi, joint.upper - math.pi)
    return lower, joint.upper if math.isfinite(joint.upper) else lower + math.tau

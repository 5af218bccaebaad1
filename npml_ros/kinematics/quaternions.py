"""A quaternion from a matrix, quick enough for every control step."""

import math

import numpy as np

from npml_ros.arrays import Array
from npml_ros.compiled import compiled
from npml_ros.kinematics.vectors import IDENTITY, dot, matrix_at, put_vector, scale, turn_between


@compiled
def quaternion_from(flat: Array, at: int) -> Array:
    """x, y, z, w of the rotation whose rows start at `flat[at]`."""
    turn, out = turn_between(IDENTITY, matrix_at(flat, at)), np.empty(4)
    angle = max(math.sqrt(dot(turn, turn)), 1e-12)
    put_vector(out, 0, scale(turn, math.sin(angle / 2) / angle))
    out[3] = math.cos(angle / 2)
    return out

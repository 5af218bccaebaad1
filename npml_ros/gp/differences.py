"""Derivatives of any smooth function of rows."""

from collections.abc import Callable

import numpy as np

from npml_ros.arrays import Array


def axis_derivatives(
    function: Callable[[Array], Array], x: Array, steps: Array
) -> tuple[Array, Array]:
    """First and second derivatives along each column, (n, columns[, outputs]) each.

    The five-point differences are exact for a quartic. A column whose step is zero gets zeros.
    """
    middle = np.asarray(function(x), np.float64)
    slopes, curvatures = np.zeros((2, *x.shape, *middle.shape[1:]))
    for j in np.flatnonzero(steps):
        shift = steps[j] * (np.arange(len(steps)) == j)
        far_back, back, on, far_on = (function(x + k * shift) - middle for k in (-2, -1, 1, 2))
        slopes[:, j] = (8 * (on - back) - (far_on - far_back)) / (12 * steps[j])
        curvatures[:, j] = (16 * (on + back) - (far_on + far_back)) / (12 * steps[j] ** 2)
    return slopes, curvatures

"""The structured output Gaussian process (Bócsi, Csató and Peters 2011)."""

import numpy as np

from npml_ros.arrays import Array
from npml_ros.gp import Kernel, Projection
from npml_ros.kinematics.energies.joint_kernel import JointKernelEnergy

NOISE = 0.05
"""Of the outputs, which are all 1."""


class SOGP(JointKernelEnergy):
    """E = -k(z)'(K + σ²I)⁻¹1: a zero-mean GP that has seen the output 1 at each pair z = (q, x).

    Past the budget, all the pairs are projected on those that explain the rest best.
    """

    default_budget, most_budget = 200, 1000

    @staticmethod
    def _weigh(kernel: Kernel, pairs: Array, budget: int) -> tuple[Array, Array]:
        posterior = Projection(kernel, NOISE, pairs, budget=budget).condition(
            np.ones((len(pairs), 1))
        )
        return posterior.basis, posterior.alpha[:, 0]

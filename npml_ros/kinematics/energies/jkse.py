"""Joint kernel support estimation (Bócsi, Nguyen-Tuong, Csató, Schölkopf and Peters 2011)."""

from npml_ros.arrays import Array
from npml_ros.gp import Kernel
from npml_ros.kinematics.energies.joint_kernel import JointKernelEnergy, thinned

NU = 0.01
"""The most that the SVM may leave outside its support, as a share of the pairs."""


class JKSE(JointKernelEnergy):
    """E = -Σ α_i k(z_i, z), over the support vectors of a one-class SVM on the pairs z = (q, x)."""

    default_budget, most_budget = 8456, 20_000

    @staticmethod
    def _weigh(kernel: Kernel, pairs: Array, budget: int) -> tuple[Array, Array]:
        from sklearn.svm import OneClassSVM

        pairs = thinned(pairs, budget)
        svm = OneClassSVM(gamma=0.5, nu=NU, tol=1e-4).fit(kernel.features(pairs))
        return pairs[svm.support_], svm.dual_coef_[0]

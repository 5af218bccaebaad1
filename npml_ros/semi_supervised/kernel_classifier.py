"""What the two kernel classifiers share."""

import numpy as np

from npml_ros.arrays import Array, Indices
from npml_ros.gp.pairwise import Expansion, KernelFunction
from npml_ros.gp.validation import Rows, query_data
from npml_ros.semi_supervised.labels import UNLABELLED, Labels, PartlyLabelledClassifier


class KernelClassifier(PartlyLabelledClassifier):
    """f(x) = k(x, basis) · dual_coef + intercept, for each class against the rest.

    Two classes need one function, which is positive for the second.
    """

    classes_: Labels
    kernel_: KernelFunction
    basis_: Rows
    dual_coef_: Array
    intercept_: Array

    def _signs(self, indices: Indices) -> Array:
        """(n, functions): 1 in the class, -1 outside it, and 0 without a label."""
        signs = np.where(indices[:, None] == np.arange(len(self.classes_)), 1.0, -1.0)
        signs[indices == UNLABELLED] = 0.0
        return signs[:, 1:] if len(self.classes_) == 2 else signs

    def _keep(self, basis: Rows, dual_coef: Array, intercept: Array) -> None:
        self.basis_, self.dual_coef_, self.intercept_ = basis, dual_coef, intercept
        self._expansion = Expansion(self.kernel_, basis, dual_coef)

    def _winners(self, scores: Array) -> Labels:
        scores = scores.reshape(len(scores), -1)
        two = scores.shape[1] == 1
        return self.classes_[(scores[:, 0] > 0).astype(int) if two else scores.argmax(axis=1)]

    def decision_function(self, X: Rows) -> Array:
        """(n, classes), or (n,) for two classes."""
        X = query_data(self, X, accept_sparse="csr", dtype=np.float64)
        scores = self._expansion(X) + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Rows) -> Labels:
        """The class with the highest score."""
        return self._winners(self.decision_function(X))

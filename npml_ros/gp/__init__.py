"""Gaussian-process regression: one kernel, exact and sparse online inference."""

from npml_ros.gp.exact import condition, fit_hyperparameters, log_marginal_likelihood
from npml_ros.gp.kernel import Kernel
from npml_ros.gp.online import OnlineGP
from npml_ros.gp.posterior import Posterior
from npml_ros.gp.sparse import Projection

__all__ = [
    "Kernel",
    "OnlineGP",
    "Posterior",
    "Projection",
    "condition",
    "fit_hyperparameters",
    "log_marginal_likelihood",
]

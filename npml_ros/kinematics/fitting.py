"""A model from a batch of measurements."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from npml_ros.arrays import checked
from npml_ros.errors import FitError, InputError
from npml_ros.kinematics.chain_fit import Terms, fit_chain
from npml_ros.kinematics.chain_search import constant_chain, search_chains
from npml_ros.kinematics.model import ArmModel
from npml_ros.kinematics.residual import (
    Estimate,
    conditioned,
    geometry_covariance,
    prior_kernel,
    tuned,
    with_refined_chain,
)
from npml_ros.kinematics.samples import Samples, robust_noise

_STARTS = 40
_SEARCH_ROWS = 120
_GROSS = 10.0


def fit_model(
    q: ArrayLike,
    x: ArrayLike,
    *,
    joint_names: Sequence[str] | None,
    limits: ArrayLike | None,
    use_chain: bool,
    budget: int,
    seed: int,
) -> ArmModel:
    """See `ArmModel.fit`."""
    q = checked(q, "q", None, None)
    samples, n = Samples.visited(q, checked(x, "x", len(q), 3)), q.shape[1]
    names = tuple(joint_names or (f"joint_{i + 1}" for i in range(n)))
    if len(names) != n:
        raise InputError(f"There are {len(names)} joint names for {n} columns of q.")
    if len(q) < 2 * n + 4:
        raise FitError(f"{len(q)} rows are too few for {n} joints. Give at least {2 * n + 4}.")
    bounds = np.outer([-np.inf, np.inf], np.ones(n)) if limits is None else limits
    terms, chain, noise = Terms.geometry_only(n), constant_chain(samples), 1e-3
    if use_chain:
        minima = search_chains(
            samples.thinned(_SEARCH_ROWS), np.random.default_rng(seed), terms=terms
        )
        best = min(islice(minima, _STARTS), key=lambda fit: robust_noise(fit.errors))
        fit = fit_chain(best.chain, samples, terms=terms)
        chain, noise = fit.chain, robust_noise(fit.errors)
        samples = samples[np.linalg.norm(fit.errors, axis=1) < _GROSS * noise]
    estimate = Estimate(chain, prior_kernel(chain), noise, terms)
    for _ in range(2):
        estimate, _ = with_refined_chain(tuned(estimate, samples), samples, budget=budget)
    return ArmModel(
        estimate.chain,
        conditioned(estimate, samples, budget=budget),
        geometry_covariance(estimate, samples),
        names,
        checked(bounds, "limits", 2, n, finite=False),
        estimate.lever,
        evidence=samples.thinned(1000),
    )

"""GP posteriors in the fixed shapes that moment matching takes."""

import numpy as np

from npml_ros.gp import Posterior
from npml_ros.rl.pilco.forms import Dynamics


def pack(posteriors: list[Posterior], size: int) -> Dynamics:
    """Pad each posterior to `size` basis points, so that more data compiles nothing anew."""
    origin = np.vstack([posterior.basis for posterior in posteriors]).mean(axis=0)
    outputs = len(posteriors)
    points = np.zeros((outputs, size, len(origin)))
    weights, explained = np.zeros((outputs, size)), np.zeros((outputs, size, size))
    for output, posterior in enumerate(posteriors):
        count, prior = len(posterior.basis), posterior.kernel.variance
        points[output, :count] = posterior.basis - origin
        weights[output, :count] = prior * posterior.alpha[:, 0]
        explained[output, :count, :count] = prior**2 * posterior.explained()
    precisions = np.array([posterior.kernel.lengthscales**-2.0 for posterior in posteriors])
    a, b = np.triu_indices(outputs)
    joint = precisions[a] + precisions[b]
    apart = (points[a][:, :, None] - points[b][:, None]) ** 2
    overlap = np.exp(-0.5 * np.einsum("pijd,pd->pij", apart, precisions[a] * precisions[b] / joint))
    products = weights[a][:, :, None] * weights[b][:, None]
    products[a == b] -= explained
    half = np.full((len(a), 1, size), 0.5)
    left, right = (
        np.hstack((points[i].swapaxes(1, 2) * (precisions[i] / joint)[:, :, None], half))
        for i in (a, b)
    )
    priors = np.array([posterior.kernel.variance for posterior in posteriors])
    pairs = (left, right), products * overlap
    return Dynamics(origin, points, precisions, weights, priors, explained, *pairs)

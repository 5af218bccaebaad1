"""The first model: geometry, latency and noise together, from the first seconds of motion."""

from dataclasses import replace
from itertools import islice

import numpy as np

from npml_ros.arrays import Array
from npml_ros.control.pairing import Pairing, Sightings
from npml_ros.kinematics.chain_fit import DEFAULT_LEVER, ChainFit, Terms, fit_chain
from npml_ros.kinematics.chain_search import constant_chain, search_chains
from npml_ros.kinematics.residual import Estimate, prior_kernel
from npml_ros.kinematics.samples import Samples, evenly, robust_noise

LATENCY_STD = 0.2
LATENCIES = np.arange(-0.2, 0.41, 0.01)
_SEARCH_ROWS = 150
_LEAST_SPREAD = 0.005
"""rad or m: the joints must have varied by this much in every combination."""
_SURE_LATENCY = 0.002
_GROSS = 6.0


def is_exciting(samples: Samples, least_spread: float = _LEAST_SPREAD) -> bool:
    """Whether every joint has moved, and not only together with others."""
    n = samples.q.shape[1]
    if len(samples) < 8 * n:
        return False
    return bool(np.linalg.eigvalsh(np.atleast_2d(np.cov(samples.q.T)))[0] > least_spread**2)


def _linear_misfit(samples: Samples, latency: float) -> float:
    """Of a regression on the joints' sines and cosines, with the worst rows left out."""
    q = samples.joints_when_measured(latency)
    q = q - q.mean(axis=0)
    design, rows = np.column_stack((np.ones(len(q)), np.sin(q), np.cos(q))), np.ones(len(q), bool)
    for _ in range(2):
        kept = design[rows]
        ridge = np.diag(np.append(0.0, np.full(2 * q.shape[1], 1e-5)))
        errors = samples.position - design @ np.linalg.solve(
            kept.T @ kept + ridge, kept.T @ samples.position[rows]
        )
        rows = np.abs(errors).max(axis=1) < 4 * robust_noise(errors)
    return robust_noise(errors)


def _likely_latencies(pairing: Pairing, sightings: Sightings) -> Array:
    misfits = np.array(
        [_linear_misfit(pairing.pair(sightings, latency), latency) for latency in LATENCIES]
    )
    padded = np.pad(misfits, 1, constant_values=np.inf)
    dips = np.flatnonzero(
        (misfits <= padded[:-2]) & (misfits <= padded[2:]) & (misfits < 1.5 * misfits.min())
    )
    return np.asarray(LATENCIES[dips[np.argsort(misfits[dips])[:3]]])


def sensor_noise(sightings: Sightings) -> float:
    """From third differences, which smooth motion hardly reaches. It errs on the high side."""
    return robust_noise(np.diff(sightings.values[:, :3], 3, axis=0) / np.sqrt(20))


def first_estimate(
    pairing: Pairing,
    sightings: Sightings,
    rng: np.random.Generator,
    *,
    use_chain: bool,
    slack: float = 1.0,
) -> tuple[Estimate, Samples] | None:
    """An estimate and the samples that fit it, or None if the data do not yet settle it.

    `slack` widens what counts as settled, for a caller that goes on to refine and check it.
    """
    some = sightings[evenly(len(sightings), _SEARCH_ROWS)]
    terms = Terms.geometry_only(len(pairing.joints.q), latency=LATENCY_STD)
    size = float(np.linalg.norm(some.values[:, :3].std(axis=0)))
    acceptable = max(2 * sensor_noise(sightings), 0.005 * size)
    fits: list[ChainFit] = []
    for latency in _likely_latencies(pairing, some):
        for fit in islice(
            search_chains(pairing.pair(some, latency), rng, terms=terms, latency=latency), 4
        ):
            fits.append(fit)
            if robust_noise(fit.errors[:, :3]) < acceptable:
                break
    fit, lever = min(fits, key=lambda candidate: robust_noise(candidate.errors)), DEFAULT_LEVER
    for _ in range(2):
        if fit.errors.shape[1] == 6:
            lever *= robust_noise(fit.errors[:, :3]) / robust_noise(fit.errors[:, 3:])
            lever = float(np.clip(lever, 0.003, 3.0))
        samples = pairing.pair(sightings[pairing.covers(sightings, fit.latency)], fit.latency)
        fit = fit_chain(
            fit.chain, samples, terms=terms, latency=fit.latency, lever=lever, iterations=8
        )
    noise = robust_noise(fit.errors)
    if fit.covariance[-1, -1] > (slack * _SURE_LATENCY) ** 2 or (
        use_chain and noise > slack * max(acceptable, 0.02 * size)
    ):
        return None
    samples = samples[np.linalg.norm(fit.errors, axis=1) < _GROSS * noise]
    chain = fit.chain
    if not use_chain:
        chain, terms = constant_chain(samples), replace(terms, latency=0.0)
    return Estimate(chain, prior_kernel(chain), noise, terms, fit.latency, lever), samples

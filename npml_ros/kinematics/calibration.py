"""From a recording to a model and a verdict on it."""

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npml_ros.arrays import Array, Indices, Mask, checked
from npml_ros.errors import FitError, InputError
from npml_ros.gp.input_density import noise_per_column
from npml_ros.kinematics.chain import Kind
from npml_ros.kinematics.cross_validation import CrossValidation
from npml_ros.kinematics.first_chain import FirstChain, rows_needed
from npml_ros.kinematics.joint_noise import without_joint_noise
from npml_ros.kinematics.measurements import Fault, Measurements, pose_numbers
from npml_ros.kinematics.model import ArmModel
from npml_ros.kinematics.nominal import matched_arm
from npml_ros.kinematics.plausibility import check_units
from npml_ros.kinematics.reshaping import as_sibling
from npml_ros.kinematics.residual import Estimate
from npml_ros.kinematics.samples import STILL_BELOW
from npml_ros.kinematics.term_choice import may_wrap
from npml_ros.kinematics.training import Trainer
from npml_ros.kinematics.urdf import Joint, Urdf, chain_of
from npml_ros.kinematics.verdict import Verdict, undetermined

Progress = Callable[[str, float], None]
"""Told the stage of a fit, and the share of the whole that is done."""
MAX_BUDGET = 3000
_ROWS_WITH_URDF = 8
_SUSPICIOUS = 0.005
"""Of the workspace: more than a chain should leave on any but a very soft arm."""


@dataclass(frozen=True, eq=False)
class Options:
    """See `ArmModel.fit`."""

    urdf: Urdf | str | os.PathLike[str] | None = None
    limits: ArrayLike | None = None
    joint_noise: ArrayLike = 0.0
    use_chain: bool = True
    budget: int = 300
    seed: int = 0
    sibling: ArmModel | None = None

    def __post_init__(self) -> None:
        if self.sibling and (self.urdf or self.sibling.chain.is_bare or not self.use_chain):
            raise InputError(
                "A sibling gives the chain to start from. So it must have one, and cannot go with "
                "--urdf or --no-chain."
            )
        whole = isinstance(self.budget, Integral) and isinstance(self.seed, Integral)
        if not (whole and 1 <= self.budget <= MAX_BUDGET and self.seed >= 0):
            raise InputError(
                f"The budget ({self.budget}) must be a whole number from 1 to {MAX_BUDGET}, "
                f"and the seed ({self.seed}) one from 0."
            )


class Calibration(NamedTuple):
    """A model, which is fit for use only if the verdict has no failures.

    Attributes:
        columns: (joints,), the data's column for each of the model's joints, from base to tool.
    """

    model: ArmModel
    verdict: Verdict
    columns: Indices


def _check(data: Measurements, least: int) -> None:
    rows = np.flatnonzero(data.faults_at(0.0) == Fault.NONE)
    too_few = (
        f"too few for {len(data.names)} joints. Give at least {least}, better "
        f"{10 * len(data.names)}; {_ROWS_WITH_URDF} with a URDF."
    )
    if len(rows) < least:
        raise FitError(f"{len(rows)} of {len(data)} rows are usable, {too_few}")
    samples = data.paired(rows[:: 1 + len(rows) // 20_000])
    check_units(samples.q, samples.position)
    poses = pose_numbers(samples.q).max() + 1
    if poses < min(least, len(rows) / 2) and not data.streaming:
        raise FitError(f"The {len(rows):,} rows repeat only {poses} poses, {too_few}")


def _matched(test: Measurements, names: tuple[str, ...]) -> Measurements:
    """A copy of the test data with the training data's columns: by name, or else as they are."""
    test = copy.copy(test)
    if set(test.names) == set(names):
        test.rearrange(np.array([test.names.index(name) for name in names]))
    elif len(test.names) != len(names) or set(test.names) & set(names):
        raise InputError(
            f"The test data's joints are {', '.join(test.names)}, not {', '.join(names)}."
        )
    _check(test, 2)
    return test


def _limits(given: Array | None, joints: list[Joint], ranges: Array, frozen: Mask) -> Array:
    """The caller's limits, or the URDF's widened to what the arm was seen to do."""
    limits = np.outer([-np.inf, np.inf], np.ones(len(frozen)))
    if given is not None:
        limits = given
    elif joints:
        limits[0] = np.minimum([joint.lower for joint in joints], ranges[0])
        limits[1] = np.maximum([joint.upper for joint in joints], ranges[1])
    # The model cannot say where a joint that never moved would take the tool.
    return np.ascontiguousarray(np.where(frozen, ranges.clip(*limits), limits))


def _first_chain(search: FirstChain, options: Options) -> tuple[Estimate, list[Joint]]:
    """Also gives the URDF's path to the tool, if there is one whose order the data bear out."""
    data = search.data
    path: list[Joint] = []
    if options.urdf is not None and options.use_chain:
        urdf = options.urdf if isinstance(options.urdf, Urdf) else Urdf.read(options.urdf)
        path, search.order = matched_arm(urdf, data.names)
        slides = (chain_of(path).kinds == Kind.PRISMATIC)[np.argsort(search.order)]
        data.rearrange(search.order, np.where(slides, data.slide_scale, 1.0))
        data.names = tuple(joint.name for joint in path if joint.driven)
    elif sibling := options.sibling:
        if sorted(sibling.joint_names) == sorted(data.names):
            search.order = np.array([data.names.index(name) for name in sibling.joint_names])
        slides = ~sibling.residual.kernel.periodic
        as_sibling(sibling, data.names)  # refuses other joints
        data.rearrange(
            search.order, np.where(slides[np.argsort(search.order)], data.slide_scale, 1)
        )
    _check(data, _ROWS_WITH_URDF if path or options.sibling else rows_needed(len(data.names)))
    names = data.names
    if options.sibling:
        estimate = search.from_urdf(options.sibling.chain, "sibling")
    elif path:
        estimate = search.from_urdf(chain_of(path))
    else:
        estimate = search.free() if options.use_chain else search.bare(data.likely_latency())
    if data.names != names:
        search.notes.append(f"From the base to the tool, the joints are {', '.join(data.names)}.")
    return estimate, path if data.names == names else []


def _trainer(
    data: Measurements, first: Estimate, path: list[Joint], limits: Array | None, budget: int
) -> Trainer:
    joints, kinds = [joint for joint in path if joint.driven], first.chain.kinds
    ranges = np.array([data.q.min(axis=0), data.q.max(axis=0)])
    frozen = (np.ptp(ranges, axis=0) < STILL_BELOW) & (kinds == Kind.STILL)
    wraps = may_wrap(data.q) & (kinds != Kind.PRISMATIC)
    wraps |= [joint.type == "continuous" for joint in joints] or False
    return Trainer(data.names, _limits(limits, joints, ranges, frozen), wraps, budget)


def _judged(
    study: CrossValidation, search: FirstChain, test: Measurements | None, *, from_urdf: bool
) -> Verdict:
    model, validation, q = study.finished_model(), study.validation, search.data.q
    if test is not None:
        slides = (model.chain.kinds == Kind.PRISMATIC)[np.argsort(search.order)]
        test.rearrange(search.order, np.where(slides, test.slide_scale, 1.0))
    verdict = Verdict(
        validation,
        None if test is None else study.tested(test),
        np.array([q.min(axis=0), q.max(axis=0)]),
        undetermined(model, validation.samples, from_urdf=from_urdf),
        search.notes + study.notes,
        model,
    )
    chain = validation.scores.get("chain")
    if chain and not search.blur and chain.mean > _SUSPICIOUS * verdict.workspace:
        verdict.notes.append(
            f"The chain misses by {chain.mean / verdict.workspace:.1%} of the workspace. Unless "
            "the sensor is that noisy or the arm that soft, the chain is not this arm's, or the "
            "marker or the sensor moved."
        )
    return verdict


def calibrate(
    data: Measurements,
    options: Options | None = None,
    *,
    test: Measurements | None = None,
    progress: Progress = lambda stage, share: None,
) -> Calibration:
    """Fit a model and judge it. The `test` rows, with the same columns, take no part in the fit."""
    options, data, n = options or Options(), copy.copy(data), len(data.names)
    limits = None
    if options.limits is not None:
        limits = checked(options.limits, "limits", 2, n, finite=False)
        if not (limits[0] <= limits[1]).all():
            raise InputError("limits must be a row of lower limits, then a row of upper ones.")
    test = None if test is None else _matched(test, data.names)
    noise, scale = noise_per_column(options.joint_noise, "The joint noise", n), data.slide_scale
    blur = 1.5 * float(np.median(noise / np.maximum(data.q.std(axis=0), STILL_BELOW)))
    rng = np.random.default_rng(options.seed)
    search = FirstChain(
        data,
        rng,
        lambda done: progress("Searching for the geometry", 0.4 * done),
        np.arange(n),
        blur,
    )
    search.tick(0.0)
    first, path = _first_chain(search, options)
    order = search.order
    trainer = _trainer(
        data, first, path, None if limits is None else limits[:, order], options.budget
    )
    study = CrossValidation(data, first, trainer, chain_of(path) if path else None, rng)
    study.run(lambda done: progress("Learning and cross-validating", 0.4 + 0.6 * done))
    verdict = _judged(study, search, test, from_urdf=first.terms.geometry is not None)
    model = verdict.judged
    if noise.any():
        noise, samples = noise[order] * scale[order] / data.slide_scale, verdict.validation.samples
        blurs = model.jacobian(samples.thinned(500).q)[:, :3] * noise
        verdict = replace(verdict, excused=float(np.sqrt((blurs**2).sum(axis=(1, 2)).mean())))
        verdict.notes.append(
            f"The joint noise alone causes {1e3 * verdict.excused:.3g} mm of these errors. The "
            "saved model is corrected for it, which only exact joint values can show."
        )
        samples = samples.thinned(5000)
        samples = samples if data.has_clock else replace(samples, velocity=0 * samples.q)
        model = without_joint_noise(model, samples, noise, budget=options.budget)
    return Calibration(model, verdict, order)

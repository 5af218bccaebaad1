"""Training, scoring on held-out folds and rejecting gross errors, in turn until they agree."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from npml_ros.arrays import Array, Indices, Mask
from npml_ros.errors import FitError, InputError
from npml_ros.kinematics.chain import Chain
from npml_ros.kinematics.measurements import Fault, Measurements, folds_of, has_neighbours
from npml_ros.kinematics.model import ArmModel
from npml_ros.kinematics.nominal import placed
from npml_ros.kinematics.residual import Estimate
from npml_ros.kinematics.samples import Samples, evenly
from npml_ros.kinematics.training import Trainer, condensed, errors_of
from npml_ros.kinematics.validation import GROSS, REGION_95, HeldOut
from npml_ros.kinematics.verdict import Assessment

EVIDENCE_ROWS = 800
_CHOOSING_ROWS, _FITTING_ROWS, _FITTING_CELLS = 1500, 20_000, 4000
_ROUNDS, _TIE = 3, 0.995


def _distances(chain: Chain, samples: Samples, latency: float) -> Array:
    position = chain.poses(samples.joints_when_measured(latency), samples.direction).position
    return np.asarray(np.linalg.norm(samples.position - position, axis=1))


class CrossValidation:
    """Takes a first chain to a finished model.

    Attributes:
        validation: After `run`.
        notes: What the user should know of it.
    """

    validation: Assessment
    _model: ArmModel
    _chain: ArmModel

    def __init__(
        self,
        data: Measurements,
        first: Estimate,
        trainer: Trainer,
        nominal: Chain | None,
        rng: np.random.Generator,
    ) -> None:
        self._data, self._first, self._trainer, self._rng = data, first, trainer, rng
        self._nominal, self._faults = nominal, data.faults_at(first.latency)
        self._rows = np.flatnonzero(self._faults == Fault.NONE)
        self._samples = samples = data.paired(self._rows, first.latency)
        self._neighbours, self._folds = has_neighbours(samples.q), folds_of(samples.q)
        poses = first.chain.poses(samples.joints_when_measured(first.latency), samples.direction)
        self._errors = samples.errors(poses.position, poses.rotation, first.lever)
        size = np.linalg.norm(self._errors, axis=1)
        self._kept: Mask = size <= max(1.5 * GROSS * float(np.median(size)), 1e-4)
        self.notes: list[str] = []

    def run(self, tick: Callable[[float], None]) -> None:
        """Do the work, telling `tick` the share that is done."""
        trainer, samples, tuned = self._trainer, self._samples, None
        for turn in range(_ROUNDS):
            start, length = 1 - 0.3**turn, 0.7 * 0.3**turn
            few = self._cells(_CHOOSING_ROWS)[0]
            alone = trainer.chain_alone(self._first, few)
            tick(start + 0.1 * length)
            full = tuned = (
                trainer.retuned(tuned, few) if tuned else trainer.with_gp(alone, few, self._rng)
            )
            cells, folds = self._cells(_FITTING_CELLS if self._neighbours else _FITTING_ROWS)
            tick(start + 0.3 * length)
            by_chain = HeldOut.of(samples, self._fold_models(alone, cells, folds))
            tick(start + 0.4 * length)
            held_out = HeldOut.of(samples, self._fold_models(full, cells, folds))
            tick(start + 0.9 * length)
            # In a tie the GP stays, since it also holds the doubt about poses further out.
            without, with_gp = (d.distances[self._kept].mean() for d in (by_chain, held_out))
            if without < _TIE * with_gp:
                full, held_out = alone, by_chain
            self._model, self._chain = trainer.model(full, cells), trainer.model(alone, cells)
            self._errors = errors_of(self._model, samples)
            before, self._kept = self._kept, ~held_out.gross(self._errors)
            if (before != self._kept).mean() < 2e-4:
                break
        kept = self._kept
        self._model = replace(self._model, caution=held_out.caution(kept))
        if full is alone:
            self.notes.append("A GP raised the held-out error, so the model is the chain alone.")
        if len(cells) < kept.sum() and not self._neighbours:
            self.notes.append(f"{len(cells):,} rows, evenly spread, were fitted. All were scored.")
        distances = {} if alone.chain.is_bare else {"chain": by_chain.distances}
        if self._nominal is not None:
            distances = {"urdf": self._nominal_held_out(self._nominal, cells, folds), **distances}
        method = f"by {len(np.unique(self._folds))}-fold cross-validation over stretches"
        scaled = held_out._replace(surprise=held_out.surprise / self._model.caution**2)
        self.validation = self._assessed(
            method, self._faults, self._rows, samples, distances, scaled, kept
        )

    def tested(self, test: Measurements) -> Assessment:
        """How the model fares on another recording of the same arm."""
        model = self._model
        if not model.has_orientation:
            test.quaternions = None
        alike = test.streaming and test.has_clock == self._data.has_clock
        latency = model.latency if alike else 0.0
        faults = test.faults_at(latency)
        if not len(rows := np.flatnonzero(faults == Fault.NONE)):
            raise InputError("No row of the test data can be used.")
        samples = test.paired(rows, latency)
        samples = replace(samples, q=samples.q + (model.latency - latency) * samples.velocity)
        held_out = HeldOut.of(samples, [(model, np.arange(len(samples)))])
        kept = ~held_out.gross(
            held_out.errors, float(np.median(self.validation.distances["model"]))
        )
        distances = {}
        if self._nominal is not None:
            urdf = placed(self._nominal, self.validation.samples, model.latency).of(self._nominal)
            distances["urdf"] = _distances(urdf, samples, model.latency)
        if not self._first.chain.is_bare:
            distances["chain"] = _distances(self._chain.chain, samples, self._chain.latency)
        return self._assessed(
            "from the test data", faults, rows, samples, distances, held_out, kept
        )

    def finished_model(self) -> ArmModel:
        """With its evidence and its frame, and a latency only where that is in seconds."""
        model, evidence = self._model, self._cells(EVIDENCE_ROWS)[0]
        if self._data.streaming and not self._data.has_clock:
            q = evidence.joints_when_measured(model.latency)
            evidence, model = replace(evidence, q=q, velocity=0 * q), replace(model, latency=0.0)
            self.notes.append(
                "Any latency was allowed for, but with no times in seconds it is not stored."
            )
        return replace(model, evidence=evidence, frame=self._data.frame)

    def _cells(self, most: int) -> tuple[Samples, Indices]:
        """At most about this many good rows to fit, and their folds. No cell spans two folds."""
        rows = np.flatnonzero(self._kept)
        if len(rows) < 6:
            raise FitError(f"Only {len(rows)} rows agree with each other, too few for a model.")
        if len(rows) <= most or not self._neighbours:
            rows = rows[evenly(len(rows), most)]
            return self._samples[rows], self._folds[rows]
        stretches = np.split(rows, 1 + np.flatnonzero(np.diff(self._folds[rows])))
        share, lever = most // len(stretches), self._first.lever
        parts = [condensed(self._samples[s], self._errors[s], lever, share) for s in stretches]
        folds = np.repeat([self._folds[s[0]] for s in stretches], [len(part) for part in parts])
        return Samples.joined(parts), folds

    def _fold_models(
        self, estimate: Estimate, cells: Samples, folds: Indices
    ) -> Iterator[tuple[ArmModel, Indices]]:
        for fold in np.unique(self._folds):
            yield (
                self._trainer.model(estimate, cells[folds != fold]),
                np.flatnonzero(self._folds == fold),
            )

    def _nominal_held_out(self, nominal: Chain, cells: Samples, folds: Indices) -> Array:
        distances, latency = np.empty(len(self._samples)), self._model.latency
        start = placed(nominal, cells, latency)
        for fold in np.unique(self._folds):
            rows = self._folds == fold
            chain = placed(nominal, cells[folds != fold], latency, start).of(nominal)
            distances[rows] = _distances(chain, self._samples[rows], latency)
        return distances

    def _assessed(
        self,
        method: str,
        faults: Indices,
        rows: Indices,
        samples: Samples,
        distances: dict[str, Array],
        held_out: HeldOut,
        kept: Mask,
    ) -> Assessment:
        faults[rows[~kept]] = Fault.FAR
        distances = {
            name: d[kept] for name, d in {**distances, "model": held_out.distances}.items()
        }
        turns = None
        if samples.rotation is not None:
            turns = np.linalg.norm(held_out.errors[kept, 3:], axis=1) / self._model.lever
        coverage = float((held_out.surprise[kept & held_out.sampled] < REGION_95).mean())
        return Assessment(method, faults, rows[kept], samples[kept], distances, turns, coverage)

"""The first stage of a fit: the arm's structure, the latency and a robust chain."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from npml_ros.arrays import Array, Indices
from npml_ros.errors import InputError
from npml_ros.kinematics.chain import Chain, Kind
from npml_ros.kinematics.chain_fit import DEFAULT_LEVER, ChainFit, Terms, fit_chain
from npml_ros.kinematics.chain_search import constant_chain
from npml_ros.kinematics.measurements import Fault, Measurements, has_neighbours, progress_along
from npml_ros.kinematics.nominal import geometry_prior, placed
from npml_ros.kinematics.plausibility import DEGREES, RADIANS
from npml_ros.kinematics.residual import Estimate, prior_kernel
from npml_ros.kinematics.samples import Samples, robust_noise
from npml_ros.kinematics.structure import EXACT, PLAUSIBLE, Structure, StructureSearch

LATENCY_STD = 0.2
_SEARCH_ROWS, _SPREAD_ROWS, _CHAIN_ROWS = 80, 250, 1500
_DESCENTS_PER_JOINT = 700
_WILD_ORIENTATION = 0.08
"""rad per axis: quaternions that the chain misses by more than this are not the tool's."""
_LOOSENESS = (0.1, 0.3, 1.0, 3.0, 10.0)


def rows_needed(joints: int) -> int:
    """With no URDF: enough that a chain is well over-determined even with a fold held out."""
    return 2 * joints + 6


def _spread_out(q: Array, count: int) -> Indices:
    """Each next row is the furthest from those before, so that repeated laps count only once."""
    centred = q - q.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    points = centred @ axes / np.sqrt(variances + 1e-3 * variances[-1])
    rows, nearest = [0], np.full(len(q), np.inf)
    for _ in range(count - 1):
        offsets = points - points[rows[-1]]
        nearest = np.minimum(nearest, np.einsum("ij,ij->i", offsets, offsets))
        rows.append(int(nearest.argmax()))
    return np.unique(rows)


@dataclass(eq=False)
class FirstChain:
    """Finds the chain. Rearranges `data` if the joints prove to be in another order or to slide.

    Attributes:
        order: Which of the original columns each of `data`'s now is.
        blur: See `StructureSearch`.
        notes: What the user should know of the search.
    """

    data: Measurements
    rng: np.random.Generator
    tick: Callable[[float], None]
    order: Indices
    blur: float = 0.0
    latency: float = 0.0
    notes: list[str] = field(default_factory=list)
    _explored: set[Hashable] = field(default_factory=set)

    def free(self) -> Estimate:
        """From the data alone. Where no serial chain fits, the chain stands still."""
        self.latency = self.data.likely_latency()
        # One climb first: a wrong latency, unit or quaternion would keep a search from settling.
        found = self._searched(None, 0 if self.data.quaternions is None else 400)
        estimate = self._refined(found.chain)
        if self._dropped_orientation(estimate):
            return self.free()
        if found.misfit > PLAUSIBLE / 4:
            self._refuse_other_angles(found)
        if self.data.streaming or not found.confirmed:
            most = _DESCENTS_PER_JOINT * len(self.order)
            found = self._searched(self._loosened(estimate) or estimate.chain, most)
        if found.misfit > EXACT and (loosened := self._loosened(self._refined(found.chain))):
            found = self._searched(loosened, 0)
        if found.misfit > PLAUSIBLE:
            self.notes.append(
                f"No serial chain fits: the best misses by {found.misfit:.0%} of the positions' "
                "spread. The model is a GP alone, which holds only near the recorded poses."
            )
            return self.bare(self._refined(found.chain).latency)
        if not found.confirmed:
            self.notes.append(
                "Independent starts of the geometry search did not agree, so the chain may be a "
                "local minimum. Trust it only near the recorded poses, or give --urdf."
            )
        return self._refined(found.chain)

    def bare(self, latency: float = 0.0) -> Estimate:
        """For a GP with no chain."""
        self.latency = latency
        samples = self._samples(_CHAIN_ROWS)
        chain = constant_chain(samples)
        noise = 0.01 * float(np.linalg.norm(samples.position.std(axis=0)))
        return Estimate(
            chain, prior_kernel(chain), noise, Terms.geometry_only(chain.joints), latency
        )

    def from_urdf(self, nominal: Chain, origin: str = "URDF") -> Estimate:
        """From a URDF's chain or a sibling's, which is set aside if the data contradict it."""
        self.latency = self.data.likely_latency()
        samples = self._samples(_CHAIN_ROWS)
        nominal = nominal.about(constant_chain(samples).reference)
        centre, posed = placed(nominal, samples, self.latency).of(nominal), samples.outputs == 6

        def with_prior(looseness: float) -> Terms:
            return replace(
                self._terms(), geometry=geometry_prior(centre, looseness, with_orientation=posed)
            )

        estimate = self._refined(centre, with_prior(_LOOSENESS[-1]))
        if self._dropped_orientation(estimate):
            return self.from_urdf(nominal, origin)
        samples = self._samples(_CHAIN_ROWS)
        size = (
            float(np.linalg.norm(np.subtract(*np.quantile(samples.position, [0.84, 0.16], axis=0))))
            / 2
        )
        strained = np.abs(estimate.chain.twists - centre.twists).max() > 0.15
        if (strained or estimate.noise > EXACT * size) and len(samples) >= rows_needed(
            nominal.joints
        ):
            found = self._search(self._samples(_SEARCH_ROWS), estimate.chain, 400 * strained)
            if found.misfit < PLAUSIBLE and (strained or 3 * found.misfit * size < estimate.noise):
                self.notes.append(
                    f"The data contradict the {origin}, so it was not used. Look for a joint that "
                    "is reversed, offset, coupled or out of order, or for other units."
                )
                return self.free()
        samples = samples[
            np.linalg.norm(self._fit(estimate, samples).errors, axis=1) < 10 * estimate.noise
        ]

        def improbability(terms: Terms) -> float:
            fit = self._fit(replace(estimate, terms=terms), samples, estimate.noise)
            assert terms.geometry is not None
            spread = fit.covariance[: 6 * centre.joints + 6, : 6 * centre.joints + 6]
            shrinkage = np.linalg.eigvals(spread @ terms.geometry.precision).real
            return fit.cost - float(
                np.log(np.sort(shrinkage)[2 * centre.joints :].clip(1e-30)).sum()
            )

        return self._refined(estimate.chain, min(map(with_prior, _LOOSENESS), key=improbability))

    def _terms(self) -> Terms:
        return Terms.geometry_only(len(self.order), latency=LATENCY_STD * self.data.streaming)

    def _samples(self, most: int) -> Samples:
        rows = np.flatnonzero(self.data.faults_at(self.latency) == Fault.NONE)
        samples = self.data.paired(rows[:: max(1, len(rows) // 20_000)], self.latency)
        if len(samples) <= most:
            return samples
        if most <= _SPREAD_ROWS and has_neighbours(samples.q):
            return samples[_spread_out(samples.q, most)]
        wanted = np.linspace(0, 1, most, endpoint=False)
        return samples[np.unique(np.searchsorted(progress_along(samples.q)[:-1], wanted))]

    def _search(self, samples: Samples, start: Chain | None, descents: int) -> Structure:
        settled = replace(samples, q=samples.joints_when_measured(self.latency))
        search = StructureSearch(
            settled, self.data.slide_scale, self.rng, self.blur, self._explored
        )
        return search.run(start, descents, self.tick)

    def _searched(self, start: Chain | None, descents: int) -> Structure:
        found = self._search(
            self._samples(max(_SEARCH_ROWS, 10 * len(self.order))), start, descents
        )
        self.data.rearrange(found.order, found.scale)
        self.order = self.order[found.order]
        return found

    def _loosened(self, estimate: Estimate) -> Chain | None:
        """The chain with couplings of any size between neighbours, if that fits far better."""
        chain, samples = estimate.chain, self._samples(_SEARCH_ROWS * 2)
        near, turning = np.arange(chain.joints), chain.kinds == Kind.REVOLUTE
        band = (np.abs(near[:, None] - near) < 2) & np.outer(turning, turning)
        if len(samples) < 2 * rows_needed(chain.joints):
            return None
        terms = replace(estimate.terms, coupling=0.1 * band)
        for _ in range(2):
            fit = self._fit(replace(estimate, chain=chain, terms=terms), samples)
            chain = fit.chain
        return chain if 3 * robust_noise(fit.errors) < estimate.noise else None

    def _refuse_other_angles(self, found: Structure) -> None:
        samples = self._samples(_SEARCH_ROWS)
        for factor, advice in ((np.pi / 180, DEGREES), (180 / np.pi, RADIANS)):
            other = replace(samples, q=samples.q * factor, velocity=samples.velocity * factor)
            if (
                0.01 < np.ptp(other.q, axis=0).max() < 15
                and self._search(other, None, 100).misfit < found.misfit / 4
            ):
                raise InputError(f"The joints fit an arm only in another unit. {advice}")

    @staticmethod
    def _fit(estimate: Estimate, samples: Samples, noise: float | None = None) -> ChainFit:
        return fit_chain(
            estimate.chain,
            samples,
            terms=estimate.terms,
            noise=noise,
            latency=estimate.latency,
            lever=estimate.lever,
            iterations=15,
        )

    def _refined(self, chain: Chain, terms: Terms | None = None) -> Estimate:
        """The robust fit to many rows. The latency and the orientation's weight settle in turn."""
        estimate = Estimate(chain, prior_kernel(chain), 0.0, terms or self._terms(), self.latency)
        for _ in range(5):
            fit, lever = self._fit(estimate, self._samples(_CHAIN_ROWS)), DEFAULT_LEVER
            noise = robust_noise(fit.errors[:, :3])
            if fit.errors.shape[1] == 6:
                lever = float(
                    np.clip(estimate.lever * noise / robust_noise(fit.errors[:, 3:]), 1e-3, 3.0)
                )
            settled = (
                abs(fit.latency - self.latency) < 5e-4 and abs(lever / estimate.lever - 1) < 0.2
            )
            self.latency = fit.latency
            estimate = replace(
                estimate, chain=fit.chain, noise=noise, latency=fit.latency, lever=lever
            )
            if settled:
                break
        return estimate

    def _dropped_orientation(self, estimate: Estimate) -> bool:
        """Give up quaternions that do not turn with the tool, if the positions make sense alone."""
        if self.data.quaternions is None:
            return False
        samples = self._samples(_CHAIN_ROWS)
        errors: Array = estimate.residuals(samples)[1]
        turning = np.linalg.norm(samples.rotation.std(axis=0)) / 2  # type: ignore[union-attr]
        if robust_noise(errors[:, 3:]) / estimate.lever < min(_WILD_ORIENTATION, turning / 4):
            return False
        self.data.quaternions = None
        self.notes.append(
            "The quaternions do not turn with the tool, so only the position was learned. "
            "They should be in the order x, y, z, w, and give the tool in the sensor's frame."
        )
        return True

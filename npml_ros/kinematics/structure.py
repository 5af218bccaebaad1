"""Finding an arm's structure in a batch of data: its axes, their kinds, order and coupling.

This is iterated local search (Lourenço, Martin and Stützle 2003). From each random start the
skeleton descends, and is then changed in one way at a time for as long as that helps.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from npml_ros.arrays import Array, Indices
from npml_ros.kinematics.chain import Chain, Kind
from npml_ros.kinematics.chain_search import constant_chain
from npml_ros.kinematics.samples import STILL_BELOW, Samples
from npml_ros.kinematics.skeleton import Skeleton, descended

_MARKER_SPACING = 0.1
"""m: an orientation is searched for as two more markers, this far along the tool's x and y."""
_SURPRISE = 0.15
"""The fall in log misfit that a slide, a coupling or another order must earn. The first of the
last two must earn it three times over: near one pose, many wrong arms fit a little better."""
_CLOSE = 0.015
"""A misfit, as a share of the spread, below which the structure is unlikely to be far wrong."""
_SAME = 0.03
_SLIGHT_COUPLING = 0.01
EXACT, PLAUSIBLE = 0.002, 0.08
"""Misfits, as shares of the data's spread: beyond doubt, and possibly the arm's own flexing."""
_AGREEING_STARTS, _DOUBT_PER_START = 3, 0.01
"""Starts that must end in a minimum, and the misfit for which one more must."""

Change = Callable[[Skeleton], Skeleton]


class Structure(NamedTuple):
    """What the search found.

    Attributes:
        chain: For the columns `order` of q, after multiplying q by `scale`.
        order: (joints,), the columns from the base to the tool.
        scale: (joints,), 1 except for columns that turned out to slide.
        misfit: The typical error left, as a share of the positions' spread.
        confirmed: Whether the fit is all but exact, or independent starts ended in it.
    """

    chain: Chain
    order: Indices
    scale: Array
    misfit: float
    confirmed: bool


class StructureSearch:
    """The search on one set of rows.

    Args:
        slide_scale: (joints,), what turns a column into metres if its joint proves to slide.
        blur: The misfit, as a share of the spread, that noise in the joints would explain.
        explored: The minima whose neighbours have been tried, here or by a search of the same rows.
    """

    def __init__(
        self,
        samples: Samples,
        slide_scale: Array,
        rng: np.random.Generator,
        blur: float,
        explored: set[Hashable],
    ) -> None:
        self.still = constant_chain(samples)
        self.moved = np.flatnonzero(np.ptp(samples.q, axis=0) >= STILL_BELOW)
        self.offsets = samples.q - self.still.reference
        self.slide_scale, self.rng = slide_scale, rng
        self.size = float(np.linalg.norm(samples.position.std(axis=0)))
        self.seen = np.ascontiguousarray(self._markers(samples.position, samples.rotation))
        self.at_reference = self.seen[np.abs(self.offsets).sum(axis=1).argmin()]
        self.descents, self.blur, self.explored = 0, blur, explored

    def run(self, start: Chain | None, descents: int, tick: Callable[[float], None]) -> Structure:
        """Search from `start`, if given, and from random starts until sure or out of `descents`."""
        best = self._climbed(self._random(False) if start is None else self._from_chain(start))
        agreeing = 1
        while not (sure := self._sure(best, agreeing)) and self.descents < descents:
            tick(self.descents / descents)
            close = self._share(best) < _CLOSE
            found = self._climbed(min((self._random(not close) for _ in range(8)), key=self._score))
            gain = self._score(best) - self._score(found)
            # Close to the noise, minima differ by chance, and it is enough that none is better.
            agreeing = (
                1 if gain > _SAME * (3 if close else 1) else agreeing + (close or gain > -_SAME)
            )
            best = found if gain > 0 else best
        return self._structure(best, sure)

    def _score(self, skeleton: Skeleton) -> float:
        disorder = np.count_nonzero(np.diff(skeleton.joints) < 0)
        unusual = np.count_nonzero(skeleton.follows) + math.sqrt(disorder)
        # Far from any fit, a charge would only bar the way to the right structure.
        near = min(max(2 - self._share(skeleton) / (PLAUSIBLE / 2), 0.0), 1.0)
        surprises = skeleton.slides.sum() + unusual * (1 + near) / 2 + 2 * near * (unusual > 0)
        return math.log(skeleton.misfit) + _SURPRISE * float(surprises)

    def _share(self, best: Skeleton) -> float:
        share = best.misfit / self.size
        return max(share - self.blur, min(share, 2 * EXACT))

    def _sure(self, best: Skeleton, agreeing: int) -> bool:
        share = self._share(best)
        needed = _AGREEING_STARTS + min(int(share / _DOUBT_PER_START), 4)
        return share < EXACT or (share < PLAUSIBLE and agreeing >= needed)

    def _markers(self, position: Array, rotation: Array | None) -> Array:
        if rotation is None:
            return position[:, None]
        arms = np.pad(rotation[:, :, :2].transpose(0, 2, 1), ((0, 0), (1, 0), (0, 0)))
        return position[:, None] + _MARKER_SPACING * arms

    def _descended(self, start: Skeleton, to_beat: float = math.inf) -> Skeleton:
        self.descents += 1
        own = self.offsets[:, start.joints] * np.where(
            start.slides, self.slide_scale[start.joints], 1
        )
        return descended(start, own + self.offsets @ start.follows.T, self.seen, to_beat=to_beat)

    def _drawn(self, count: int) -> Array:
        lines = self.rng.normal(size=(count, 6))
        lines[:, :3] /= np.linalg.norm(lines[:, :3], axis=1, keepdims=True)
        lines[:, 3:] = self.at_reference[0] + 0.3 * self.size * lines[:, 3:]
        return lines

    def _plain(self, lines: Array) -> Skeleton:
        n, markers = len(lines), np.pad(self.at_reference, ((0, 0), (3, 0)))
        follows = np.zeros((n, self.offsets.shape[1]))
        return Skeleton(np.vstack((lines, markers)), np.zeros(n, bool), self.moved, follows)

    def _random(self, any_order: bool) -> Skeleton:
        start = self._plain(self._drawn(len(self.moved)))
        if any_order and self.rng.random() < 0.5:
            start = replace(start, joints=self.rng.permutation(start.joints))
        return self._descended(start, 0.0)

    def _from_chain(self, chain: Chain) -> Skeleton:
        chain = chain.about(self.still.reference)
        spin, slide = chain.twists[self.moved, :3], chain.twists[self.moved, 3:]
        slides = chain.kinds[self.moved] == Kind.PRISMATIC
        lines = np.hstack(
            (np.where(slides[:, None], slide, spin), chain.origin + np.cross(spin, slide))
        )
        follows = (chain.coupling - np.eye(chain.joints))[self.moved]
        follows[np.abs(follows) < _SLIGHT_COUPLING] = 0
        return self._descended(replace(self._plain(lines), slides=slides, follows=follows))

    def _climbed(self, best: Skeleton) -> Skeleton:
        """The order and the coupling are questioned only once the axes can do no better."""
        unusual = False
        while True:
            before, n = self._score(best), len(best.slides)
            thorough, place = self._share(best) > _CLOSE, (unusual, best.signature)
            # Where an earlier start has stood, only the changes that draw lots can end otherwise.
            new = thorough or place not in self.explored
            for change in (
                self._unusual_changes(n, thorough, new) if unusual else self._changes(best, new)
            ):
                found = self._descended(change(best), best.misfit)
                best = found if self._score(found) < self._score(best) - 1e-3 else best
            if place == (unusual, best.signature):
                self.explored.add(place)
            stalled = self._score(best) > before - _SAME
            if stalled and unusual:
                return best
            unusual = stalled

    def _changes(self, start: Skeleton, new: bool) -> Iterator[Change]:
        for i, slides in enumerate(start.slides):
            if new:
                yield partial(self._reversed, i)
            if new or slides:
                yield partial(self._other_kind, i)
            yield partial(self._redrawn, i, 1)
            yield partial(self._redrawn, i, 3)

    def _unusual_changes(self, n: int, thorough: bool, new: bool) -> Iterator[Change]:
        if not new:
            return
        for i, sign, redrawn in product(range(1, n), (1, -1), range(3 if thorough else 1)):
            yield partial(self._coupled, i, sign, redrawn)
        for i, j in permutations(range(n), 2):
            if j != i - 1 and (abs(i - j) < 3 or j in (0, n - 1)):
                yield partial(self._remounted, i, j)
        for i, redrawn in product(range(1, n), (0, 2) if thorough else ()):
            yield partial(self._exchanged, i, redrawn)

    def _reversed(self, i: int, old: Skeleton) -> Skeleton:
        """The axis mirrored through the tool, which then starts off in the same direction."""
        lines = old.lines.copy()
        lines[i] = np.append(-lines[i, :3], 2 * lines[len(old.slides), 3:] - lines[i, 3:])
        return replace(old, lines=lines)

    def _other_kind(self, i: int, old: Skeleton) -> Skeleton:
        lines, slides, follows = old.lines.copy(), old.slides.copy(), old.follows.copy()
        velocity = np.cross(lines[i, :3], lines[len(slides), 3:] - lines[i, 3:])
        lines[i], slides[i] = self._drawn(1), not slides[i]
        if slides[i] and velocity.any():
            lines[i, :3] = velocity / np.linalg.norm(velocity)
        follows[i] = follows[:, old.joints[i]] = 0
        return replace(old, lines=lines, slides=slides, follows=follows)

    def _redrawn(self, first: int, count: int, old: Skeleton) -> Skeleton:
        lines, axes = old.lines.copy(), np.arange(first, min(first + count, len(old.slides)))
        lines[axes] = self._drawn(len(axes))
        return replace(old, lines=lines)

    def _remounted(self, i: int, place: int, old: Skeleton) -> Skeleton:
        return old.reordered(np.insert(np.delete(np.arange(len(old.slides)), i), place, i))

    def _exchanged(self, i: int, redrawn: int, old: Skeleton) -> Skeleton:
        """Axis i and the one before it swap their joints, and keep any coupling between them."""
        joints, follows, pair = old.joints.copy(), old.follows.copy(), old.joints[[i - 1, i]]
        joints[[i, i - 1]], follows[:, pair] = pair, old.follows[:, pair[::-1]]
        follows[np.arange(len(joints)), joints] = 0
        return self._redrawn(i - 1, redrawn, replace(old, joints=joints, follows=follows))

    def _coupled(self, i: int, sign: int, redrawn: int, old: Skeleton) -> Skeleton:
        """Axis i follows the joint before it, or stops. So many axes up to it are drawn afresh."""
        follows, column = old.follows.copy(), old.joints[i - 1]
        if not old.slides[i - 1 : i + 1].any():
            follows[i, column] = 0 if follows[i, column] == sign else sign
        return self._redrawn(i + 1 - redrawn, redrawn, replace(old, follows=follows))

    def _structure(self, best: Skeleton, confirmed: bool) -> Structure:
        order, scale = np.arange(self.still.joints), np.ones(self.still.joints)
        order[self.moved] = best.joints
        scale[best.joints[best.slides]] = self.slide_scale[best.joints[best.slides]]
        (axis, point), markers = (
            np.hsplit(best.lines[: len(self.moved)], 2),
            best.lines[len(self.moved) :, 3:],
        )
        twists, kinds = self.still.twists.copy(), self.still.kinds.copy()
        twists[self.moved] = np.where(
            best.slides[:, None],
            np.hstack((0 * axis, axis)),
            np.hstack((axis, np.cross(axis, markers[0] - point))),
        )
        kinds[self.moved] = np.where(best.slides, Kind.PRISMATIC, Kind.REVOLUTE)
        coupling, orientation = np.eye(len(order)), np.eye(3)
        coupling[self.moved] += best.follows[:, order]
        if len(markers) > 1:
            turn = Rotation.align_vectors(markers[1:] - markers[0], np.eye(3)[:2])[0]
            orientation = turn.as_matrix()
        reference = (self.still.reference * scale)[order]
        chain = Chain(twists, kinds, reference, markers[0], orientation, 0 * scale, coupling)
        return Structure(chain, order, scale, self._share(best), confirmed)

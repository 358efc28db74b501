"""Judging a restricted answer on the whole LP: it is proved, or these variables are missing."""

from typing import NamedTuple

import numpy as np

import secateur as sc
from secateur.arrays import NO_ELEMENTS, Floats, Indices
from secateur.toolkit.kernels import inner

from . import instances, rays
from .accuracy import GAP, SHARE
from .instances import Whole
from .optimality import severities
from .scaled import ScaledLp
from .small import NO_MULTIPLIERS

#: One repair adds at least this many of the worst rows, and of the best columns.
PER_REPAIR = 10
#: It adds at most this many to a tall LP or an infeasible one, where a few mostly mend all.
FEW = 40
#: Any other may add one for every so many that the instance has added: thousands take few rounds.
GROWTH = 8


class Evidence(NamedTuple):
    """A restricted answer in scaled units. The small LP still holds the rest of it."""

    cost: Floats
    x: Floats
    limits: Floats
    basis: int
    """The known basis that was optimal, or -1 if HiGHS was asked."""


class Proof:
    """The check for each way in which a restricted solve can end. None means that it is proved.

    Rays proved under the problem's own limits go to `known_rays`.
    """

    def __init__(self, lp: ScaledLp, whole: Whole, known_rays: rays.KnownRays) -> None:
        self._lp, self._whole, self._known_rays = lp, whole, known_rays
        self._round, self._before = -1, 0  # How many were kept when that round's repairs began.

    def faults(self, evidence: Evidence, memory: sc.Memory) -> Indices | None:
        """Return the variables to add to an optimal answer."""
        cost, x, limits, basis = evidence
        count = instances.prove(memory.scratch.box, limits, cost, x, basis)
        if not count or (0 < count <= PER_REPAIR and self._harmless(count, evidence, memory)):
            return None
        return self._worst(count, evidence, memory)

    def _harmless(self, count: int, evidence: Evidence, memory: sc.Memory) -> bool:
        """Whether only members' reduced costs are off, and by too little to move the objective."""
        (rows, columns, _, y, _, faulty), (cost, x, limits, _) = self._whole, evidence
        faulty = faulty[:count]
        if faulty.min() < 0 or not memory.mask[faulty].all():
            return False
        prices = severities(rows, columns, limits, cost, x, y, faulty)
        prices *= np.where(faulty < len(x), 1 + columns.norm.take(faulty, mode="clip"), 1.0)
        return bool(prices @ (limits[1, faulty] - limits[0, faulty]) <= GAP * abs(inner(cost, x)))

    def _worst(self, count: int, evidence: Evidence, memory: sc.Memory) -> Indices:
        rows, columns, _, y, _, faulty = self._whole
        faulty = faulty[: max(count, 0)]
        variables, infeasible = np.maximum(faulty, -1 - faulty), faulty < 0
        if count <= PER_REPAIR:
            return variables
        merit = severities(rows, columns, evidence.limits, evidence.cost, evidence.x, y, faulty)
        kinds = infeasible, ~infeasible
        return np.concatenate([self._best(variables[k], merit[k], memory) for k in kinds])

    def _best(
        self, variables: Indices, merit: Floats, memory: sc.Memory, few: bool = False
    ) -> Indices:
        """Pick the best few new variables. Adding all would keep many that never matter."""
        new = ~memory.mask[variables]
        variables, merit = variables[new], merit[new]
        if self._round != memory.round:
            self._round, self._before = memory.round, len(memory.kept)
        added = len(memory.kept) - self._before if memory.round else 0  # Growth has its own pace.
        most = max(PER_REPAIR, min(self._lp.n, self._lp.m) // 2, added // GROWTH)
        most = min(most, FEW) if few or self._lp.m > 4 * self._lp.n else most
        return (
            variables if len(variables) <= most else variables[np.argpartition(-merit, most)[:most]]
        )

    def blocking_rows(self, evidence: Evidence, memory: sc.Memory, growing: bool) -> Indices | None:
        """Return the variables that first stop the ray of an unbounded answer."""
        lp, whole, (cost, x, limits, _) = self._lp, self._whole, evidence
        ray = memory.scratch.primal_ray()
        rate, norm = np.r_[ray, lp.A @ ray], np.r_[np.ones(lp.n), whole.rows.norm]
        clear = np.abs(rate) > SHARE * np.abs(ray).max(initial=0.0) * norm
        blocking = rays.blocked(rate * clear, limits)
        if len(blocking):
            rate = rate[blocking]
            if growing:  # Far from the optimum, the rows that face the ray enclose it soonest.
                return self._best(blocking, abs(rate) / norm[blocking], memory)
            ends = np.where(rate > 0, limits[1, blocking], limits[0, blocking])
            return self._best(blocking, (np.r_[x, lp.A @ x][blocking] - ends) / rate, memory)
        proved = rays.unbounded_along(lp, ray, cost, limits)
        if proved is None:
            return NO_ELEMENTS
        if count := instances.infeasibilities(whole, limits, x):  # The ray needs a feasible start.
            return self._worst(count, evidence, memory)
        if limits is lp.own_limits:
            self._known_rays.add(proved)
        return None

    def helpful_columns(self, evidence: Evidence, memory: sc.Memory) -> Indices | None:
        """Return the variables that most cheaply break the proof of an infeasible answer."""
        lp, small, limits = self._lp, memory.scratch, evidence.limits
        multipliers = small.dual_ray()
        multipliers /= np.abs(multipliers).max(initial=0.0) or 1.0
        rate = np.r_[-(lp.A.T @ multipliers), multipliers]
        movable = np.where(rate < 0, limits[1], limits[0]) != small.reference.vertex
        helpful = ((np.abs(rate) > SHARE) & movable & ~memory.mask).nonzero()[0]
        found = rays.infeasible_by(lp, multipliers, limits) if len(helpful) < PER_REPAIR else None
        if found and found.holds(limits):
            return None
        y = small.duals(evidence.cost, NO_MULTIPLIERS)()
        price = np.r_[evidence.cost - lp.A.T @ y, y][helpful]
        return self._best(helpful, price / rate[helpful], memory, few=True)

"""The three pruning hooks for LPs.

The universe is the columns, then the rows. A solution needs those whose place (basic, at the
lower bound, at the upper) differs from that in the latest basis, `memory.arrays["basis"]`.
"""

from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import NO_ELEMENTS, Floats, Indices
from secateur.problems.parameters import Values
from secateur.toolkit.kernels import hot_kernel, inner

from . import instances as compiled
from .centre import Centre
from .conflict import conflict_details
from .full import FullSolver
from .meter import ELIMINATION, ITERATION, PROOF, SMALL_ITERATION, SMALL_RUN
from .model import AT_LOWER, AT_UPPER, BASIC, Model, Refused
from .proof import Evidence, Proof
from .rays import KNOWN_RAY
from .screening import Screen
from .small import NO_MULTIPLIERS, OPTIONS, SIMPLEX_ONLY, SmallLp, TooDense, take_basis
from .strategy import Strategy
from .whole import lay_out

#: After a change of the matrix, rows and columns are simply dropped for this many instances.
TRANSIENT_ROUNDS = 4
#: Instances count as variations of one, whose basis is the best start, while that serves this
#: share of so many; an outage study is such a stream.
HOMELY, HOME_WINDOW = 0.35, 128
#: Growing a first basis from nothing is given up at this multiple of the short dimension.
GROWTH_LIMIT = 20
#: With this many rows, growth goes on in the tableau of its first optimum: HiGHS would weigh each
#: row anew whenever one is added.
MANY_ROWS = 1000
#: A cold solve is quicker than such growth below this size, or with as few entries in a column as
#: a network has.
GROWTH_FROM, NETWORK_ENTRIES = 25_000, 3

_inner = hot_kernel(inner)
_OPTIMAL = Status.OPTIMAL  # An enum's members are slow to look up.


class LpPruning:
    """Restricted solves of one LP, and their proofs.

    Args:
        transient: Whether the matrix is likely to change again, before elimination could pay.
    """

    def __init__(self, full: FullSolver, lopsided: bool, transient: bool) -> None:
        self._lp, self._full, self._lopsided = lp, _, _ = full.lp, full, lopsided
        self._m, self._n = m, n = lp.A.shape
        self._whole = lay_out(lp)
        self._charge = full.meter.charge
        self._proof = Proof(lp, self._whole, full.rays)
        self._given_cost: Floats | None = None
        self._cost, self._unit = np.empty(0), 1.0
        self._asked: tuple[Values, float, Floats] | None = None
        self._short_side = np.arange(n) if n < m else np.arange(n, n + m)
        network = m < n and lp.A.nnz < NETWORK_ENTRIES * n
        self._grows = lopsided and full.size >= GROWTH_FROM and not network
        self._growing = self._limits_move = False
        self._centre = Centre(n)
        self._round, self._refreshed, self._tried = -1, -1, 0
        self._screened: tuple[Floats, float, float, Floats] | None = None  # Where a screen stands.
        self._dense_until, self._transient = 0, transient
        self._at_home = 0.0  # The recent share of instances that the reference basis has served.
        self._home_only = False  # Whether all the others are solved in full, from that basis.
        self._new_model = partial(
            Model, OPTIONS | full.options | SIMPLEX_ONLY, Strategy(4 * min(m, n))
        )

    @property
    def _homely(self) -> bool:
        """Whether the instances are variations of one in their limits. See `HOMELY`."""
        return self._limits_move and self._at_home > HOMELY

    def _scaled_cost(self, given: Floats) -> tuple[Floats, float]:
        """Return the scaled cost and its unit: the same array for as long as its numbers stay."""
        if given is not self._given_cost:
            lp, cost = self._lp, np.empty(self._n)
            self._unit, same = compiled.scale(given, self._whole.units, lp.sign, cost, self._cost)
            self._cost = self._cost if same else cost
            self._given_cost = given if given is lp.defaults.cost else None
        return self._cost, self._unit

    def solve(self, values: Values, memory: sc.Memory, time_limit: float) -> sc.Solution:
        if memory.scratch is not None and memory.scratch.whole is not self._whole:
            memory.scratch = None  # It was compiled from another matrix.
        if self._transient:
            self._dense_until, self._transient = memory.round + TRANSIENT_ROUNDS, False
        if memory.scratch is None and not self._has_basis(memory):
            if not self._grows:
                return sc.Solution(Status.FAILED)
            self._reset_basis(memory)
            self._growing = True
        first_try, self._round = memory.round != self._round, memory.round
        if self._screened:
            self._cost, self._unit, offset, limits = self._screened
            self._asked = values, offset, limits
        elif first_try or self._asked is None or self._asked[0] is not values:
            given, offset, limits = self._lp.read(values, fleeting=True)
            self._asked = values, offset, limits
            self._scaled_cost(given)
        try:
            return self._solve(
                memory.scratch or self._compile(memory), first_try, memory, time_limit
            )
        except (TooDense, Refused):  # Elimination can also blow numbers up.
            if (
                self._at_home > HOMELY
                and memory.scratch
                and memory.scratch.eliminates
                and not self._home_only
            ):
                self._home_only = True
                return self._solve(self._compile_at_home(memory), False, memory, time_limit)
            self._dense_until, self._home_only = 4 * memory.round, False
            return self._solve(self._compile(memory, False), False, memory, time_limit)

    def _has_basis(self, memory: sc.Memory) -> bool:
        places = memory.arrays.get("basis")
        return (
            places is not None
            and places.shape == (self._n + self._m,)
            and places.dtype == np.int8
            and bool(places.view(np.uint8).max(initial=0) <= AT_UPPER)
        )

    def _compile(self, memory: sc.Memory, eliminate: bool = True) -> SmallLp:
        """Build the small LP around the latest basis."""
        eliminate &= not self._growing and memory.round >= self._dense_until
        always = self._short_side if self._lopsided else NO_ELEMENTS
        if self._growing and self._asked:  # Equations would all come in one by one.
            lower, upper = self._asked[2][:, self._n :]
            always = np.union1d(always, self._n + (lower == upper).nonzero()[0])
        self._charge(ELIMINATION, self._full.size)
        memory.scratch = SmallLp(self._whole, memory, eliminate, always, self._new_model)
        return memory.scratch

    def _compile_at_home(self, memory: sc.Memory) -> SmallLp:
        """Build the small LP anew, around the same reference."""
        memory.arrays["basis"][:] = memory.scratch.home
        return self._compile(memory)

    def _solve(
        self, small: SmallLp, first_try: bool, memory: sc.Memory, time_limit: float
    ) -> sc.Solution:
        assert self._asked is not None
        lp, cost, (values, offset, limits) = self._lp, self._cost, self._asked
        steady = first_try and limits is lp.own_limits
        self._limits_move = limits is not lp.own_limits
        homely = self._homely
        if self._home_only and self._at_home < HOMELY / 3:
            self._home_only, small = False, self._compile(memory)
        if not self._home_only:
            if small.epoch != memory.epoch:
                small.overlook_forgetting(memory)
            if small.epoch != memory.epoch and homely:
                small = self._compile_at_home(memory)
            elif small.epoch != memory.epoch or (steady and self._centre.review_due(memory.round)):
                deadline = perf_counter() + time_limit
                small = self._rebuild(small, memory, steady and self._centre.nearer, time_limit / 2)
                time_limit = deadline - perf_counter()
            small.include(memory.kept)
        x, work = np.empty(self._n), 0
        evidence = Evidence(cost, x, limits, small.attempt(limits, cost, x))
        self._charge(PROOF, self._full.size)
        if evidence.basis < 0:
            if limits is lp.own_limits and self._full.rays.unbounded(cost):
                return sc.Solution(Status.UNBOUNDED, evidence=KNOWN_RAY)
            if steady:  # A repair carries on from where the last run ended.
                self._centre.add(cost)
            if (steady and self._centre.nearer) or (first_try and homely):
                small.go_home()
            status, work = small.run(time_limit)
            self._charge(SMALL_RUN, small.size)
            crowded = 2 * small.size > self._full.size
            self._charge(ITERATION if crowded else SMALL_ITERATION, small.size, work)
            if status is _OPTIMAL or status is Status.UNBOUNDED:  # That ends at a vertex too.
                small.expand(x)
            if status is not _OPTIMAL:
                return sc.Solution(status, work=work, evidence=evidence)
        objective = _inner(cost, x) * self._unit + offset
        details = lp.dual_details(
            values, cost, self._unit, small.duals(cost, None if evidence.basis else NO_MULTIPLIERS)
        )
        return sc.Solution(_OPTIMAL, objective, lp.decision(x), work, evidence, **details)

    def screen(
        self, instances: sc.Instances, memory: sc.Memory, x: Floats, solve: Callable[[int], None]
    ) -> sc.Batch | None:
        """Answer the instances for which a known basis is optimal, and `solve` each of the rest."""
        if memory.scratch is None or self._lp.folds or memory.scratch.whole is not self._whole:
            return None
        self._given_cost = self._asked = None
        screen = Screen(self._lp, instances, self._scaled_cost, x)
        try:
            while memory.scratch is not None and screen.row < len(x):
                proved, at_home, self._screened = screen.advance(memory.scratch)
                if proved:
                    self._note_home(at_home / proved, proved)
                if self._screened:
                    solve(screen.row)
        finally:
            self._screened = None
        return screen.batch()

    def _note_home(self, share: float, instances: int = 1) -> None:
        self._tried += instances
        self._at_home += (share - self._at_home) * min(instances / min(self._tried, HOME_WINDOW), 1)

    def _rebuild(
        self, small: SmallLp, memory: sc.Memory, centred: bool, time_limit: float
    ) -> SmallLp:
        """Build the small LP anew, if `centred` around the optimum of the average cost."""
        places = memory.arrays["basis"]
        if centred:
            x = np.empty(self._n)
            small.attempt(self._lp.own_limits, self._centre.cost.copy(), x)
            small.go_home()
            if small.run(time_limit)[0] is Status.OPTIMAL:
                small.expand(x)
                memory.keep(small.take_basis(places, x))
        if small.epoch == memory.epoch and np.array_equal(places, small.home):
            return small
        return self._compile(memory)

    def certify(
        self, values: Values, solution: sc.Solution, memory: sc.Memory, time_limit: float
    ) -> sc.Solution | Indices:
        evidence = solution.evidence
        if evidence is KNOWN_RAY:
            return solution
        if self._growing and len(memory.kept) > GROWTH_LIMIT * len(self._short_side) + 100:
            return NO_ELEMENTS
        if solution.status is _OPTIMAL:
            missing = self._proof.faults(evidence, memory)
            if missing is not None and self._home_only:
                self._full.hint, missing = memory.scratch.whole_home, NO_ELEMENTS
            elif missing is not None and evidence.basis < 0 and memory.mask[missing].all():
                # Only rounding is at fault. If a fresh factorisation does not cure that, the full
                # solve that follows has little left to do.
                if self._refreshed != memory.round:
                    self._refreshed = memory.round
                    memory.scratch.model.refactorise()
                    again = self.solve(values, memory, time_limit)
                    return self.certify(values, again, memory, time_limit)
                self._full.hint = memory.arrays["basis"].copy()
                memory.scratch.take_basis(self._full.hint, evidence.x)
            elif missing is not None and self._growing and memory.scratch.model.rows > MANY_ROWS:
                memory.scratch.take_basis(memory.arrays["basis"], evidence.x)
                memory.scratch, self._growing = None, False
        elif solution.status is Status.UNBOUNDED:
            missing = self._proof.blocking_rows(evidence, memory, self._growing)
        elif solution.status is Status.INFEASIBLE:
            if (missing := self._proof.helpful_columns(evidence, memory)) is None:
                solution.details |= conflict_details(self._lp.problem, values)
        else:
            missing = NO_ELEMENTS
        return solution if missing is None else missing

    def extract(self, solution: sc.Solution, memory: sc.Memory) -> Indices:
        # The evidence has every row's limits, and a batch would hold them for each instance.
        evidence, solution.evidence, self._asked = solution.evidence, None, None
        grown, self._growing = self._growing, False
        if self._limits_move and self._round == memory.round:  # Else it was not tried.
            self._note_home(isinstance(evidence, Evidence) and evidence.basis == 0)
        if solution.status is not _OPTIMAL and solution.status is not Status.UNBOUNDED:
            return NO_ELEMENTS
        from_home = self._homely and memory.scratch is not None
        if from_home:
            self._full.hint = memory.scratch.whole_home
        if self._home_only:
            return NO_ELEMENTS
        if evidence is None:
            return self._extract_from_full(memory)
        if evidence is KNOWN_RAY or evidence.basis >= 0:
            return NO_ELEMENTS
        places = memory.arrays["basis"]
        if not from_home:
            self._full.hint = places
        changed = memory.scratch.take_basis(places, evidence.x)
        if grown:  # This is the first reference; what led to it says little about later needs.
            memory.scratch = None
        return NO_ELEMENTS if grown else changed

    def _extract_from_full(self, memory: sc.Memory) -> Indices:
        model, whole, (cost, limits, x, y) = self._full.model, self._whole, self._full.ending()
        first = not memory.round or not self._has_basis(memory)
        if first:
            self._reset_basis(memory)
            memory.arrays["basis"][:] = BASIC  # So that no fixed variable has a place to keep.
        places, everything = memory.arrays["basis"], np.arange(self._n + self._m)
        signs = np.empty(len(places), np.int8)
        compiled.signs_for(whole, cost, y, signs)
        changed = take_basis(model, places, everything, whole.rows.lines, x, limits, signs)
        if first and not len(changed):
            self._reset_basis(memory)
        return NO_ELEMENTS if first else changed

    def _reset_basis(self, memory: sc.Memory) -> None:
        slack_basis = np.full(self._n + self._m, BASIC, dtype=np.int8)
        slack_basis[: self._n] = AT_LOWER
        memory.arrays["basis"], memory.scratch = slack_basis, None

"""The law of searches that a time limit or a gap stops."""

import os
from collections.abc import Iterable, Iterator
from time import perf_counter

import numpy as np
from scipy import sparse

from ..contracts.example import Example
from ..contracts.offer import Settings
from ..problems.linear import LinearProblem
from ..problems.polyhedron import Polyhedral
from .answers import expect, expect_honest, expect_right
from .trial import Trial, restated

#: Time limits in seconds. The next is tried if a search was stopped before it had any x.
LIMITS = (0.1, 0.4, 1.6)
#: Seconds that a solve may overrun. Some solvers count whole seconds, and look seldom.
GRACE = 2.0


def is_honest_when_stopped(trial: Trial) -> None:
    for family in trial.families:
        backend = trial.start(family[0])
        for example in family[:3]:
            with trial.case("solve", example.name, "with no time left"):
                solution = backend.solve(example.values, None, 0.0)
                expect_honest(example, restated(backend, example, solution))
            with trial.blame("solve", example.name, "after a solve that had no time"):
                expect_right(example, restated(backend, example, trial.solve(backend, example)))
    _stop_at_a_gap(trial)
    if not _stop_in_time(trial, map(market_split, range(10, 52, 2))):
        _stop_in_time(trial, _ever_larger_lps())


def _stop_at_a_gap(trial: Trial) -> None:
    for family in (*trial.families, [market_split(12)]):
        problem = family[0].problem
        if not isinstance(problem, Polyhedral) or not problem.integer.any():
            continue
        if backend := trial.open(family[0], Settings(gap=0.9)):
            for example in family:
                with trial.case("solve", example.name, "with gap=0.9"):
                    expect_right(example, trial.solve(backend, example))


def _stop_in_time(trial: Trial, examples: Iterable[Example]) -> bool:
    """Solve ever harder examples until the limit stops one. Tell whether the plugin takes them.

    They grow slowly, so that a plugin that ignores the limit is caught before it meets one that
    it would never finish.
    """
    limits, taken = list(LIMITS), False
    for example in examples:
        if (backend := trial.open(example)) is None:
            break
        taken, limit = True, limits[0]
        with trial.case("solve", example.name, f"with time_limit={limit}"):
            for _ in range(2):  # A first overrun may be an import, or compiling.
                started, used = perf_counter(), _processor_time()
                solution = backend.solve(example.values, None, limit)
                # A busy machine lengthens the first of these, and several threads the second.
                seconds = min(perf_counter() - started, _processor_time() - used)
                expect_honest(example, solution)
                if seconds <= limit + GRACE:
                    break
                backend = trial.start(example)
            expect(seconds <= limit + GRACE, f"it ignores the limit, and took {seconds:.1f} s")
        if solution.status == "limit":
            del limits[0]
            if solution.has_x or not limits:
                break
    return taken


def _processor_time() -> float:
    """Return the seconds used by this process and by the solver programs that it has run."""
    return sum(os.times()[:4])


def market_split(items: int) -> Example:
    """Choose items to meet five totals, as one hidden choice does; each miss costs its size.

    Poor answers are easy to find, and branch and bound takes about twice as long with each item.
    """
    random = np.random.default_rng(items)
    weights = random.integers(0, 100, (5, items))
    totals = weights @ (random.permutation(items) % 2)
    is_item = np.arange(items + 10) < items
    A, upper = np.c_[weights, np.eye(5), -np.eye(5)], np.where(is_item, 1, np.inf)
    problem = LinearProblem(1.0 - is_item, A, totals, totals, 0, upper, is_item, offset=100)
    return Example(f"market split of {items} items", problem, objective=100)


def _ever_larger_lps() -> Iterator[Example]:
    """Yield LPs whose costs are a mixture of the rows that are tight at a chosen x."""
    random = np.random.default_rng(0)
    for size in np.geomspace(100, 6000, 15).astype(int):
        places = np.arange(size).repeat(10), random.integers(size, size=10 * size)
        A = sparse.csr_array((random.uniform(0.1, 1, 10 * size), places), (size, size))
        x, duals = random.uniform(1, 2, (2, size)) * (random.random((2, size)) < 0.7)
        cost = A.T @ duals + (x == 0)
        problem = LinearProblem(cost, A, row_lower=A @ x - (duals == 0))
        yield Example(f"sparse LP of {size} rows", problem, objective=float(cost @ x))

import numpy as np
import pytest

import secateur as sc
from secateur import incumbents
from secateur.dispatch import standings
from support import assert_right

PROBLEM = sc.LinearProblem([1, 2], [[1, 1]], 1, upper=1, integer=True)


class Entrant:
    """Solves `PROBLEM` at a set cost in work, and stops at the limit of a trial."""

    def __init__(self, score, work, competes=True):
        self.score, self.work, self.competes = score, work, competes
        self.spent, self.knew, self.stopped = 0, [], None

    @sc.hookimpl
    def secateur_open(self, problem, settings):
        if problem.integer.any():
            start, outlook = lambda: settings.shared, sc.Outlook.NO_GAIN
            return sc.Offer(self.score, "it can", start, outlook=outlook, competes=self.competes)

    @sc.hookimpl
    def secateur_solve(self, problem, state, values):
        if self.stopped is not None:
            return self.stopped
        work = round(min(self.work, state.work_limit))
        self.spent += work
        self.knew.append(incumbents.best(problem, problem.defaults, state.memory) is not None)
        if work < self.work:
            return sc.Solution(sc.Status.LIMIT, work=work)
        x = np.eye(problem.size)[0]
        incumbents.remember(state.memory, x)
        return sc.Solution(sc.Status.OPTIMAL, 1.0, x, work, bound=1.0)


def entered(first, second, **arguments):
    plugins = sc.Plugins(discover=False)
    plugins.register(first, "first")
    plugins.register(second, "second")
    return sc.Pruner(PROBLEM, plugins=plugins, timed=False, **arguments), plugins


def test_a_faster_rival_takes_over_and_keeps_the_lead_in_a_file_and_a_new_problem(tmp_path):
    pruner, plugins = entered(Entrant(91, 10_000), Entrant(90, 1000))
    assert pruner.backend == "first" and "second" in pruner.reason
    pruner.solve_batch(cost=np.ones((60, 2)))
    assert pruner.backend == "second" and "leads first" in pruner.reason
    pruner.save(tmp_path / "pruner")
    loaded = sc.Pruner.load(tmp_path / "pruner", PROBLEM, plugins=plugins)
    assert (loaded.backend, loaded.stats.solves) == ("second", 60)
    assert pruner.fork().backend == "second"
    pruner.follow(sc.LinearProblem([1, 2, 3], [[1, 1, 1]], 1, upper=1, integer=True))
    assert pruner.solve().work == 1000 and len(pruner.memory.arrays["incumbents"]) == 1


def test_a_slower_rival_never_costs_a_tenth_and_answers_nothing():
    first, second = Entrant(91, 10_000), Entrant(90, 10**9)
    pruner = entered(first, second)[0]
    for _ in range(400):
        assert pruner.solve().status == "optimal" and second.spent < 0.05 * first.spent
    assert pruner.backend == "first" and 0 < second.spent < 0.02 * first.spent


def test_the_lead_changes_back_when_the_stream_does():
    first, second = Entrant(91, 10_000), Entrant(90, 1000)
    pruner = entered(first, second)[0]
    pruner.solve_batch(cost=np.ones((90, 2)))
    assert pruner.backend == "second"
    second.work = 100_000
    pruner.solve_batch(cost=np.ones((60, 2)))
    assert pruner.backend == "first"


def test_a_new_leader_that_proves_slow_is_deposed_at_once():
    first, second = Entrant(91, 10_000), Entrant(90, 1000)
    pruner = entered(first, second)[0]
    leaders = (pruner.solve() and pruner.backend for _ in range(60))
    assert "second" in leaders
    second.work = 10**9
    answers = pruner.solve(), pruner.solve()
    assert [(s.status, s.work) for s in answers] == [("optimal", 50_000), ("optimal", 10_000)]


def test_the_users_time_limit_deposes_nobody():
    first, second = Entrant(91, 10_000), Entrant(90, 1000)
    pruner = entered(first, second, time_limit=100)[0]
    assert "second" in (pruner.solve() and pruner.backend for _ in range(60))
    second.stopped, before = sc.Solution(sc.Status.LIMIT, work=1000, bound=0.5), first.spent
    assert (pruner.solve().bound, pruner.backend, first.spent) == (0.5, "second", before)


def test_a_rival_is_not_shown_the_leaders_answer(monkeypatch):
    monkeypatch.setattr(standings, "CURIOSITY", 100)
    second = Entrant(90, 10**9)
    pruner = entered(Entrant(91, 10_000), second)[0]
    pruner.solve()
    assert second.knew == [False] and "incumbents" in pruner.memory.arrays


def test_a_rival_that_raises_spoils_no_answer(monkeypatch):
    monkeypatch.setattr(standings, "CURIOSITY", 100)
    pruner = entered(Entrant(91, 10_000), Entrant(90, None))[0]
    with pytest.warns(UserWarning, match="'second' was skipped"):
        assert pruner.solve().objective == 1


@pytest.mark.parametrize("backend, competes", [("first", True), (None, False)])
def test_a_named_backend_has_no_rivals_and_nor_has_a_plain_offer(backend, competes):
    second = Entrant(90, 1)
    pruner = entered(Entrant(91, 10_000, competes), second, backend=backend)[0]
    pruner.solve_batch(cost=np.ones((60, 2)))
    assert (pruner.backend, pruner.reason, second.spent) == ("first", "it can", 0)


def test_highs_starts_and_real_trials_repeat_without_the_clock(monkeypatch):
    monkeypatch.setattr(standings, "CURIOSITY", 5)
    random = np.random.default_rng(0)
    weights, costs = random.integers(10, 100, (2, 15)), random.uniform(10, 100, (6, 15))
    problem = sc.LinearProblem(costs[0], weights, -np.inf, 300, 0, 2, True, "max")
    histories = []
    for pruner in (sc.Pruner(problem, timed=False) for _ in "12"):
        assert pruner.backend == "highs"
        histories.append([(pruner.solve(cost=cost).work, pruner.reason) for cost in costs])
    assert histories[0] == histories[1] and "trial" in pruner.reason
    assert_right(problem, pruner.solve())
    assert sc.Solver(problem, options={"limits/nodes": 10}).backend == "scip"

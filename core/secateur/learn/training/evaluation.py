"""Judging predictions by the decisions that they lead to."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Floats
from ...contracts.solution import Status
from ..engine.autograd import uncompiled
from ..engine.family import Family, Problems
from ..engine.minibatch import Minibatch, checked_decisions
from ..engine.oracle import Oracle
from ..engine.oracles import by_problem, joined, oracle_for
from ..engine.ragged import Ragged
from ..engine.stages import Plan, Recourse
from ..engine.tensors import by_label, to_array
from ..loss import per_row, row_dots

#: The worst tie is sought by tilting the predictions away from the truth by these shares in turn.
_TILTS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_TIE = 1e-9


@uncompiled
def regret(
    problem: Problems,
    predicted: Any,
    true: Any,
    target: str = "cost",
    backend: Any = None,
    *,
    first_stage: Any = None,
    normalize: bool = False,
    ties: str = "solver",
    known: Mapping[str, Any] | None = None,
    solver_arguments: Mapping[str, Any] | None = None,
    **named: Any,
) -> Floats:
    """Return how much worse than the best decision each predicted one is, under the true values.

    Args:
        problem: The problem that the predictions are for; or a list, with one for each instance.
        predicted, true: Values of the target: arrays or tensors, one instance or a batch.
        target: The predicted parameter.
        backend: As for `Solver`.
        first_stage: Names of variables, or a mask. Only these are fixed from the predictions, and
            the rest are solved again under the truth. The target may then stand anywhere.
        normalize: Whether to divide by the mean magnitude of the true optima. The mean of the
            result is then the field's normalised regret.
        ties: "solver" takes the decision that the solver returns; "worst" takes the worst of
            those that the predictions make equally good.
        known, **named: Other parameters of the problem, shared or with a leading axis.
        solver_arguments: Others for the solver, such as `gap` or `workers`.

    Returns:
        One value per instance; never negative where the true instance was solved to optimality.
    """
    if ties not in ("solver", "worst"):
        raise ValueError(f"ties must be 'solver' or 'worst', not {ties!r}")
    if ties == "worst" and first_stage is not None:
        raise ValueError("ties='worst' cannot be combined with first_stage")
    oracle = oracle_for(
        problem, target, backend, first_stage=first_stage, **(solver_arguments or {})
    )
    judge = Judge(oracle, true, {**(known or {}), **named})
    regrets = judge.regret(predicted, worst=ties == "worst")
    return regrets / judge.scale if normalize else regrets


@uncompiled
def true_objective(
    problem: Problems,
    predicted: Any = None,
    true: Any = None,
    target: str = "cost",
    backend: Any = None,
    *,
    first_stage: Any = None,
    decisions: Any = None,
    known: Mapping[str, Any] | None = None,
    solver_arguments: Mapping[str, Any] | None = None,
    **named: Any,
) -> Floats:
    """Return the objective, under the true values, of the decisions that predictions lead to.

    The arguments are those of `regret`, and there is likewise one value per instance.

    Args:
        decisions: Decisions that you have already, in place of `predicted`: one for each instance,
            or one for all. Their feasibility is not checked, unless `first_stage` is given: only
            those entries then count, and the rest are solved again.
    """
    if true is None or (predicted is None) == (decisions is None):
        raise ValueError("true_objective needs true, and either predicted or decisions")
    oracle = oracle_for(
        problem, target, backend, first_stage=first_stage, **(solver_arguments or {})
    )
    known = {**(known or {}), **named}
    if decisions is None:
        return oracle.problem.sign * Judge(oracle, true, known).achieved(predicted)
    if isinstance(oracle.problem, Family):
        ragged = Ragged(oracle.problem, true, known)
        true, decisions, known = (
            ragged.targets("true", true),
            ragged.decisions(decisions),
            ragged.known,
        )
    values = oracle.parameter.check_batch(to_array(target, by_label(oracle.parameter, true)))
    count = 1 if values.shape == oracle.parameter.shape else len(values)
    x = checked_decisions(oracle.problem, decisions)
    if len(x) not in (1, count):
        raise ValueError(f"there are {len(x)} decisions but {count} true values")
    truth = Minibatch(oracle, values, values, np.broadcast_to(x, (count, x.shape[1])), known=known)
    return oracle.problem.sign * _for_all(truth, _given_objectives)[:, 0]


def _given_objectives(truth: Minibatch) -> list[Floats]:
    assert truth.decisions is not None
    if truth.oracle.first_stage is None:
        return [truth.objectives(truth.decisions.copy())]
    return [Recourse(truth, truth.decisions, np.arange(len(truth))).achieved]


class Judge:
    """Scores predictions for fixed true values, whose optima it finds once.

    Predictions go to a solver that never sees the truth: one that had would break ties by it.
    """

    def __init__(self, oracle: Oracle, true: Any, known: Mapping[str, Any]) -> None:
        oracle.check_target()
        self._ragged = None
        if isinstance(oracle.problem, Family):
            self._ragged = ragged = Ragged(oracle.problem, true, known)
            true, known = ragged.targets("true", true), ragged.known
        self._oracle, self._true, self._known = oracle, true, known
        self._best: Floats | None = None

    @property
    def scale(self) -> float:
        """The mean magnitude of the true optima, once `regret` has been called."""
        assert self._best is not None
        return float(np.abs(self._best).mean()) or 1.0

    def _scores(self, predicted: Any, worst: bool, best: bool) -> Floats:
        if self._ragged:
            predicted = self._ragged.targets("predicted", predicted)
        minibatch = Minibatch(self._oracle.fresh(), predicted, self._true, known=self._known)
        return _for_all(minibatch, partial(_scores, worst=worst, best=best))

    def achieved(self, predicted: Any) -> Floats:
        """Return the true objective of each instance's decision, so that lower is better."""
        return self._scores(predicted, worst=False, best=False)[:, 0]

    def regret(self, predicted: Any, worst: bool = False) -> Floats:
        """Return each instance's regret."""
        achieved, *optima = self._scores(predicted, worst, best=self._best is None).T
        if optima:
            self._best, self._floor = optima
        return np.maximum(achieved - self._best, self._floor)


def _for_all(minibatch: Minibatch, function: Callable[[Minibatch], list[Floats]]) -> Floats:
    """Gather some numbers for each example, without warm starts; problem by problem if need be."""

    def columns(part: Minibatch) -> Floats:
        part.examples = None
        return np.column_stack(function(part))

    problem = minibatch.problem
    if not isinstance(problem, Family) or (problem.plain and minibatch.oracle.first_stage is None):
        return columns(minibatch)
    parts = by_problem(minibatch, columns)
    return joined(parts, (len(minibatch), parts[0][1].shape[1]))


def _scores(minibatch: Minibatch, worst: bool, best: bool) -> list[Floats]:
    """Return the decisions' true objectives; with `best`, the optima and the least regrets too."""
    truth, chosen = minibatch.exactly_at(minibatch.true), _chosen(minibatch)
    achieved = minibatch.objectives(chosen, truth)
    if worst:
        achieved = np.maximum(achieved, minibatch.objectives(_worst_ties(minibatch, chosen), truth))
    if not best:
        return [achieved]
    batch = minibatch.solve(truth, "the true values")
    floor = np.where(batch.status == Status.OPTIMAL, 0.0, -np.inf)
    return [achieved, minibatch.objectives(batch.x, truth), floor]


def _chosen(minibatch: Minibatch) -> Floats:
    """Return the decisions for the predictions, with their recourse if there are two stages."""
    # Predictions full of ties go first, so that they cannot borrow a better one's decision.
    ascending = np.sort(minibatch.clipped.reshape(len(minibatch), -1), axis=1)
    rows = np.argsort((ascending[:, 1:] != ascending[:, :-1]).sum(axis=1), kind="stable")
    if minibatch.oracle.first_stage is not None:
        planned = Plan(minibatch, minibatch.predicted[rows], rows).required()
        return Recourse(minibatch, planned[np.argsort(rows)], np.arange(len(rows))).x
    instances = minibatch.exactly_at(minibatch.clipped[rows], rows)
    return minibatch.solve(instances, "the predicted values", rows).x[np.argsort(rows)]


def _worst_ties(minibatch: Minibatch, chosen: Floats) -> Floats:
    """Return the decisions that are optimal for the predictions and worst under the truth.

    A decision that is optimal both for the predictions and for them tilted is exactly that.
    """
    if not minibatch.problem.linear_in(minibatch.oracle.target):
        raise ValueError("ties='worst' needs an objective that is linear in the target")
    predicted, true = minibatch.clipped, minibatch.true
    optimum = minibatch.objectives(chosen, minibatch.exactly_at(predicted))
    size, true_size = np.sqrt(row_dots(predicted, predicted)), np.sqrt(row_dots(true, true))
    ratio = np.where((size > 0) & (true_size > 0), size / np.maximum(true_size, 1e-300), 1.0)
    worst, rows = chosen.copy(), np.arange(len(chosen))
    for tilt in _TILTS:
        share = per_row(np.minimum(tilt * ratio[rows], 0.5), predicted)
        tilted = (predicted[rows] - share * true[rows]) / (1 - share)
        x = minibatch.decide(tilted, "the predictions, tilted to find the worst tie", rows).x
        excess = (
            minibatch.objectives(x, minibatch.exactly_at(predicted[rows], rows)) - optimum[rows]
        )
        tied = excess <= _TIE * (np.abs(optimum[rows]) + size[rows])
        worst[rows[tied]] = x[tied]
        if not len(rows := rows[~tied]):
            break
    return worst

"""Deciding in two stages: some variables under the predictions, and the rest under the truth."""

from typing import Any

import numpy as np

from ...arrays import Floats, Indices, read_only
from ...contracts.solution import Status
from ...problems.parameters import Instances
from .faces import Faces, Responses
from .minibatch import Minibatch, SolveError, usable
from .nearest import Moved, Nearest
from .oracle import Oracle
from .standard import StandardForm

#: A first stage may pass a true bound by this share of its size, as it may a row in a solver.
_LENIENCE = 1e-7


class Plan:
    """The first solve for some predictions, each for the example in `rows`. It sees no truth.

    Attributes:
        used: The predictions, each moved to the nearest values that are feasible.
        decided: Marks those that gave a decision.
        x: Those decisions.
    """

    def __init__(self, minibatch: Minibatch, values: Floats, rows: Indices) -> None:
        self._minibatch, self._rows = minibatch, rows
        rule = minibatch.problem.parameter(minibatch.oracle.target)
        self.used = np.clip(values, rule.low, rule.high)
        self._in_range, self._moves = self.used == values, list[Moved]()
        instances = minibatch.exactly_at(self.used.copy(), rows)
        batch = minibatch.attempt(instances, rows)
        if len(stuck := np.flatnonzero(batch.status == Status.INFEASIBLE)):
            for moved in minibatch.oracle.companion(Nearest).move(instances.take(stuck)):
                if len(some := stuck[moved.rows]):
                    self.used[some] = np.clip(moved.values, rule.low, rule.high)
                    again = minibatch.exactly_at(self.used[some], rows[some])
                    batch = batch.replacing(some, minibatch.attempt(again, rows[some]))
                    self._moves.append(moved._replace(rows=some))
        self._status, self.decided = batch.status, usable(batch)
        self.x = batch.x[self.decided]

    def required(self) -> Floats:
        """Return `x`, or raise SolveError unless every prediction gave a decision."""
        for index in np.flatnonzero(~self.decided):
            what = "the predicted values"
            if self._status[index] == Status.INFEASIBLE:
                what += (
                    ", and no feasible ones near them were found: add recourse variables, or keep "
                    "the model's outputs in a feasible range, as by a softplus"
                )
            raise SolveError(int(self._rows[index]), self._status[index], what)
        return self.x

    def gradient(self, cotangent: Floats) -> Floats:
        """Differentiate `cotangent @ x` by the values used, where they gave a decision."""
        minibatch, names = self._minibatch, [self._minibatch.oracle.target]
        form, seen = minibatch.oracle.companion(_standard_form), minibatch.oracle.companion(_seen)
        instances = minibatch.exactly_at(self.used[self.decided], self._rows[self.decided])
        faces = Faces(form.problem, form.instances(instances), self.x, seen)
        by_field = faces.gradients(cotangent, form.needed(names))
        return form.pull_back(names, by_field, self.x, instances)[0]

    def through_moves(self, gradient: Floats) -> Floats:
        """Turn a gradient by `used` into one by the predictions."""
        gradient = gradient.copy()
        for rows, _, pull_back in self._moves:
            gradient[rows] = pull_back(gradient[rows])
        return gradient * self._in_range


class Recourse:
    """The second solve: under the truth of the examples in `rows`, with the first stage fixed.

    Attributes:
        x: The first stage of `planned`, with the best values for the rest.
        achieved: Its true objective, so that lower is better.
    """

    def __init__(self, minibatch: Minibatch, planned: Floats, rows: Indices) -> None:
        self._minibatch, self._rows = minibatch, rows
        minibatch.problem.parameter(minibatch.oracle.target).check_batch(minibatch.true)
        self._form, oracle = minibatch.oracle.companion(_second_stage)
        truth = self._form.instances(minibatch.exactly_at(minibatch.true[rows], rows))
        self._instances = self._fixed(truth, planned)
        examples = minibatch.examples if oracle.uses_memories else None
        memories = [examples[row].recourse for row in rows.tolist()] if examples else None
        batch = oracle.solve(self._instances, memories)
        for index in np.flatnonzero(~usable(batch)):
            raise self._failure(index, batch.status[index])
        self.x, self.achieved = batch.x, minibatch.problem.sign * batch.objective

    def _fixed(self, truth: Instances, planned: Floats) -> Instances:
        problem: Any = self._minibatch.problem
        first = self._minibatch.oracle.first_stage
        assert first is not None
        bounds = {name: truth.merged()[name] for name in ("lower", "upper")}
        whole = np.where(problem.integer, planned.round(), planned)
        within, sizes = np.clip(whole, bounds["lower"], bounds["upper"]), abs(planned)
        slack = (
            _LENIENCE * (sizes + 1e-4 * sizes.max(axis=1, keepdims=True)) + 1e-4 * problem.integer
        )
        for index in (first & (abs(within - planned) > slack)).nonzero()[0]:
            raise self._failure(index, Status.INFEASIBLE)
        fixed = {name: read_only(np.where(first, within, bound)) for name, bound in bounds.items()}
        shared = {name: value for name, value in truth.shared.items() if name not in fixed}
        return Instances(shared, truth.varying | fixed)

    def _failure(self, index: Any, status: Status) -> SolveError:
        what, row = "the true values, with the first stage fixed", self._rows[index : index + 1]
        if status == Status.INFEASIBLE:
            minibatch = self._minibatch  # The truth may be to blame by itself.
            minibatch.solve(minibatch.exactly_at(minibatch.true[row], row), "the true values", row)
            what += (
                ": add recourse variables, which are not in first_stage and make up for any error "
                "at a price, such as a shortage and a surplus"
            )
        return SolveError(int(row[0]), status, what)

    def gradient(self) -> Floats:
        """Differentiate `achieved` by what was planned."""
        problem, oracle = self._form.problem, self._minibatch.oracle
        rates = Faces(problem, self._instances, self.x, oracle.companion(_seen)).multipliers
        assert oracle.first_stage is not None
        return problem.sign * rates[:, : problem.size] * oracle.first_stage


def _seen(oracle: Oracle) -> Responses:
    """Both stages have the same matrix, so they share these."""
    return Responses(oracle.budget // 16)


def _standard_form(oracle: Oracle) -> StandardForm:
    return StandardForm(oracle.problem)  # type: ignore[arg-type]


def _second_stage(oracle: Oracle) -> tuple[StandardForm, Oracle]:
    """Fixed variables need no integrality, which often leaves an LP."""
    problem: Any = oracle.problem
    second = problem.altered(integer=problem.integer > oracle.first_stage)
    return StandardForm(problem, standard=second), oracle.alike(second)

"""Layers that differentiate a smoothed problem through a plugin's differentiation hooks."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ...arrays import Floats
from ...contracts.memory import Memory
from ...contracts.offer import Settings
from ...contracts.solution import Solution, Status
from ...dispatch.backend import Backend
from ...dispatch.binding import Binding, Request
from ...dispatch.registry import installed
from ...problems.base import Problem
from ...problems.linear import LinearProblem
from ...problems.parameters import Instances, Values
from ..engine.autograd import is_tracked, uncompiled
from ..engine.minibatch import USABLE, Minibatch, SolveError
from ..layer import Backward, Layer
from ..method import positive_or_none

#: Once a layer has given a gradient, this many instances in a row may lack one without a warning.
_GRACE = 32


class Smoother:
    """The plugin that smooths one problem. A copy opens it afresh."""

    def __init__(self, problem: Problem, backend: Any, plugins: Any) -> None:
        self._arguments = problem, backend, plugins
        self._binding = Binding(problem, Request(backend, Settings(), plugins, "solve_smoothed"))
        self._examples: object = None

    def follow(self, examples: object) -> None:
        """Drop the warm state if these are other examples than before: the oracle has forgotten."""
        if self._examples is not None and examples is not self._examples:
            self._binding.reopen()
        self._examples = examples

    def solve(self, values: Values, gamma: float, memory: Memory | None) -> "Smoothed":
        """Solve one instance with the penalty `gamma * |x|^2`."""
        binding = self._binding
        binding.settle(values)
        solution = binding.backend.solve_smoothed(values, gamma, memory)
        return Smoothed(binding.backend, solution, values, binding.restated)

    def __reduce__(self) -> tuple[Any, ...]:
        return Smoother, self._arguments


class Smoothed:
    """One smoothed solve, ready to be differentiated."""

    def __init__(
        self, backend: Backend, solution: Solution, values: Values, restated: bool
    ) -> None:
        self._backend, self._solution, self._values = backend, solution, values
        self.status = solution.status
        # A problem restated as an LP pays `cost @ x`, so its x is that LP's slope by the cost.
        self._linear: Any = backend.problem if restated else None

    @property
    def x(self) -> Floats:
        x = self._solution.x
        return self._linear.pull_back("cost", {"cost": x}, self._values) if self._linear else x

    def gradients(self, cotangent: Floats, names: Sequence[str]) -> Mapping[str, Floats]:
        """Differentiate `cotangent @ x` by each named parameter."""
        if self._linear:
            cotangent = self._linear.data(self._values | {"cost": cotangent}).cost
        return self._backend.smoothed_vjp(self._solution, cotangent, names)


class SmoothedLayer(Layer):
    """The decisions of a continuous relaxation with the penalty `gamma * |x|^2`.

    Args:
        problem, target: As for every method.
        gamma: The weight of the penalty; None is half the cost's spread: the target's unit, times
            the factor by which the target reaches the cost.
        backend: The plugin that smooths, or else the one that solves exactly where that is needed.
    """

    linear = False
    differentiates_known = True

    def __init__(
        self,
        problem: Problem,
        gamma: float | None = None,
        target: str = "cost",
        backend: Any = None,
        **oracle_arguments: Any,
    ) -> None:
        plugins = oracle_arguments.get("plugins")
        named = (
            (plugins or installed()).get(backend.partition(":")[0])
            if isinstance(backend, str)
            else None
        )
        smooths, solves = (
            hook in named.hooks if named else hasattr(backend, hook)
            for hook in ("secateur_solve_smoothed", "secateur_solve")
        )
        oracle_arguments["optional"] = True
        super().__init__(
            problem, target, None if smooths and not solves else backend, **oracle_arguments
        )
        self.gamma = positive_or_none("gamma", gamma)
        self._smoothing = backend if smooths else None, plugins
        self._smoother = Smoother(problem, *self._smoothing)
        self._warned, self._grace = False, 0

    @uncompiled
    def forward(
        self,
        predicted: torch.Tensor,
        *,
        keys: Any = None,
        known: Mapping[str, Any] | None = None,
        **named: Any,
    ) -> torch.Tensor:
        problem = self.oracle.problem
        if not problem.rigid:
            for name, value in {self.oracle.target: predicted, **(known or {}), **named}.items():
                if is_tracked(value) and _sets_entries(problem, name):
                    raise ValueError(
                        f"{type(self).__name__} has no gradient by {name}, which sets entries of "
                        "the matrix: detach it"
                    )
        return super().forward(predicted, keys=keys, known=known, **named)

    def decide(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        instances, examples, solves = minibatch.at(minibatch.predicted), minibatch.examples, []
        gammas = self._gammas(minibatch, instances)
        self._smoother.follow(self.oracle.examples)
        for index, (values, gamma) in enumerate(zip(instances, gammas, strict=True)):
            solves.append(
                self._smooth(values, gamma, examples[index].smoothed if examples else None)
            )
            if solves[-1].status not in USABLE:
                what = f"the predictions, smoothed with gamma={gamma:g}"
                if solves[-1].status == Status.FAILED:
                    what += ": the answer is lost in rounding, which a larger gamma may cure"
                raise SolveError(index, solves[-1].status, what)

        parameters = self.oracle.problem.parameters

        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            # Filling rows as they come lets each solve reuse the last one's memory.
            gradients = [np.empty((len(solves), *parameters[name].shape)) for name in names]
            for index, (solve, row) in enumerate(zip(solves, cotangent, strict=True)):
                found = solve.gradients(row, names)
                for name, gradient in zip(names, gradients, strict=True):
                    gradient[index] = found[name]
            flat = not any(gradient.any() for gradient in gradients)
            self._grace = self._grace - len(solves) if flat else _GRACE
            if self._grace < 0 and not self._warned:
                self._warn_if_flat(solves, names, max(gammas))
            return gradients

        return np.array([solve.x for solve in solves]), backward

    def _gammas(self, minibatch: Minibatch, instances: Instances) -> list[float]:
        gammas = np.full(len(instances), self.in_units(self.gamma, 0.5, minibatch))
        if self.gamma is None:
            gammas *= _gain(self.oracle.problem, self.oracle.target, instances)
        return gammas.tolist()

    def _smooth(self, values: Values, gamma: float, memory: Memory | None) -> Any:
        return self._smoother.solve(values, gamma, memory)

    def _warn_if_flat(self, solves: list[Smoothed], names: Sequence[str], gamma: float) -> None:
        """Warn if the gradients would be zero for any loss, and not just for this one."""
        probe = np.random.default_rng(0).standard_normal(self.oracle.problem.size)
        if not any(g.any() for solve in solves for g in solve.gradients(probe, names).values()):
            self._warned = True
            warnings.warn(
                f"every gradient of {type(self).__name__} is zero: at gamma={gamma:g} "
                "all decisions in this batch are vertices. Raise gamma towards their costs' "
                "spread; or, if they all choose nothing, start from predictions of the right sign",
                stacklevel=1,
            )


def _sets_entries(problem: Problem, name: str) -> bool:
    return isinstance(problem, LinearProblem) and "entries" in problem.fields_set_by(name)


def _gain(problem: Problem, target: str, instances: Instances) -> Floats | float:
    """Return how far the costs that depend on the target move when its entries move by 1.

    The entries move together, as prices do, or else at random, if that moves the costs more.
    """
    if not isinstance(problem, LinearProblem):
        return 1.0
    try:
        problem.check_target(target)
    except ValueError:
        return 1.0
    values, shape = instances.merged(), problem.parameter(target).shape
    at_random = np.random.default_rng(0).uniform(-1, 1, shape)
    still, *moved = (
        problem.data(values | {target: move}).cost
        for move in (np.zeros(shape), np.ones(shape), at_random)
    )
    changes = np.array(moved) - still
    depending = np.maximum(changes.any(axis=0).sum(axis=-1), 1)
    gain = np.sqrt((changes**2).sum(axis=-1).max(axis=0) / depending)
    return np.where(gain > 0, gain, 1.0)


class QPLayer(SmoothedLayer):
    """An LP made differentiable by the penalty `gamma * |x|^2` (Wilder, Dilkina and Tambe).

    Integrality is dropped. Gradients flow to costs, row sides and bounds, but not to the matrix.
    """


class MIPLayer(SmoothedLayer):
    """MIPaaL (Ferber et al.): a `QPLayer` on the LP with the cuts found for each prediction.

    After `eval()` it returns the integer optimum by branch and bound, which has no gradient.

    Args:
        max_cuts: At most this many cuts; 0 is the root LP.

    Attributes:
        cut_counts: For each number of cuts, how many of the instances in training got that many.
    """

    differentiates_known = False  # Cuts depend on the sides.

    def __init__(
        self,
        problem: Problem,
        gamma: float | None = None,
        max_cuts: int | None = None,
        **arguments: Any,
    ) -> None:
        if not isinstance(problem, LinearProblem):
            raise ValueError(f"MIPLayer needs a linear problem, not {problem!r}")
        super().__init__(problem, gamma, **arguments)
        problem.check_target(self.oracle.target)
        self.max_cuts = max_cuts
        self.cut_counts: Counter[int] = Counter()

    def decide(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        if self.training:
            return super().decide(minibatch)

        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            raise RuntimeError("MIPLayer has no gradient after eval(): call train() first")

        return minibatch.decide(minibatch.predicted, "the predictions").x, backward

    def _smooth(self, values: Values, gamma: float, memory: Memory | None) -> Any:
        problem: Any = self.oracle.problem
        if self.max_cuts == 0 or not problem.integer.any():
            self.cut_counts[0] += 1
            return super()._smooth(values, gamma, memory)
        given = {n: v for n, v in values.items() if v is not problem.parameters[n].default}
        relaxation: Any = self.oracle.pruner.relaxation(given, max_cuts=self.max_cuts)
        self.cut_counts[relaxation.cuts] += 1
        smoother = Smoother(relaxation, *self._smoothing)
        return _WithCuts(smoother.solve(relaxation.instance({}), gamma, None), problem, values)


class _WithCuts:
    """A smoothed solve of a relaxation, differentiated by the original problem's parameters."""

    def __init__(self, solve: Smoothed, problem: Any, values: Values) -> None:
        self._solve, self._problem, self._values, self.status = solve, problem, values, solve.status

    @property
    def x(self) -> Floats:
        return self._solve.x

    def gradients(self, cotangent: Floats, names: Sequence[str]) -> Mapping[str, Floats]:
        by_cost = self._solve.gradients(cotangent, ["cost"])
        return {name: self._problem.pull_back(name, by_cost, self._values) for name in names}

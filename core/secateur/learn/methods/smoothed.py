"""Layers that differentiate a smoothed problem through a plugin's differentiation hooks."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from math import inf
from numbers import Real
from typing import Any

import numpy as np
import torch

from ...arrays import Floats, read_only, whole_number
from ...contracts.solution import Status
from ...dispatch.registry import installed
from ...problems.base import Problem
from ...problems.linear import LinearProblem
from ...problems.matrices import is_sparse
from ...problems.parameters import Instances, Parameter
from ...problems.polyhedron import Polyhedral
from ...problems.quadratic import QuadraticProblem
from ...solving.smoothing import GAMMA, MAX_CUTS
from ..engine.autograd import is_tracked, uncompiled
from ..engine.family import Family, members
from ..engine.minibatch import USABLE, Minibatch, SolveError
from ..engine.smoother import Smoothed, Smoother
from ..engine.tensors import by_label, float_tensor, to_array
from ..layer import Backward, Layer
from ..loss import row_dots
from ..method import positive_or_none

#: Once a layer has given a gradient, this many instances in a row may lack one without a warning.
_GRACE = 32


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
    explicit = True
    _cuts = False

    def __init__(
        self,
        problem: Problem,
        gamma: Any = None,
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
        oracle_arguments |= {"optional": True, "matrices": True}
        super().__init__(
            problem, target, None if smooths and not solves else backend, **oracle_arguments
        )
        self.gamma = self._checked(gamma)
        own = backend if smooths else None
        self._smoother = partial(
            Smoother, backend=own, weighted=np.ndim(self.gamma) > 0, cuts=self._cuts
        )
        self.oracle.first.companion(self._smoother)
        self._warned, self._grace = False, 0

    def _checked(self, gamma: Any) -> Any:
        return positive_or_none("gamma", gamma)

    def decide(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        instances = minibatch.at(minibatch.predicted)
        scale = self._scale(minibatch, instances)
        solves = self._smooth(minibatch, instances, {GAMMA: scale.gammas})
        for index, status in enumerate(solves.status):
            if status not in USABLE:
                what, gamma = "the predictions", scale.gammas[index].max()
                what += f", smoothed with gamma={gamma:g}" if gamma else ""
                if status == Status.FAILED:
                    what += ": the answer is lost in rounding, which a larger gamma may cure"
                raise SolveError(index, status, what)

        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            gradients = scale.gradients(solves, cotangent, names)
            flat = not any(gradient.any() for gradient in gradients)
            self._grace = self._grace - len(cotangent) if flat else _GRACE
            if self._grace < 0 and not self._warned:
                self._warn_if_flat(scale, solves, names)
            return gradients

        return solves.x, backward

    def _scale(self, minibatch: Minibatch, instances: Instances) -> "Scale":
        """Choose each instance's gamma."""
        problem, target = minibatch.problem, self.oracle.target
        if np.ndim(self.gamma):
            return Scale(read_only(np.tile(self.gamma, (len(instances), 1))))
        gammas = np.full(len(instances), self.in_units(self.gamma, 0.5, minibatch))
        if self.gamma is None and isinstance(problem, LinearProblem):
            if problem.is_standard and target == "cost":
                return Scale(gammas)
            try:
                problem.check_target(target)
            except ValueError:
                return Scale(gammas)
            return _FollowingCost(gammas, problem, target, instances)
        return Scale(gammas)

    def _smooth(
        self, minibatch: Minibatch, instances: Instances, extras: dict[str, Floats]
    ) -> Smoothed:
        return minibatch.oracle.companion(self._smoother).solve(minibatch, instances, extras)

    def _warn_if_flat(self, scale: "Scale", solves: Smoothed, names: Sequence[str]) -> None:
        """Warn if the gradients would be zero for any loss, and not just for this one."""
        probe = np.random.default_rng(0).standard_normal(solves.x.shape)
        if not any(gradient.any() for gradient in scale.gradients(solves, probe, names)):
            self._warned = True
            warnings.warn(
                f"every gradient of {type(self).__name__} is zero: at gamma={scale.gammas.max():g} "
                "all decisions in this batch are vertices. Raise gamma towards their costs' "
                "spread; or, if they all choose nothing, start from predictions of the right sign",
                stacklevel=1,
            )


class Scale:
    """Each instance's gamma. One that depends on parameters adds its part to their gradients."""

    def __init__(self, gammas: Floats) -> None:
        self.gammas = gammas

    def gradients(self, solves: Smoothed, cotangent: Floats, names: Sequence[str]) -> list[Floats]:
        return solves.gradients(cotangent, names)


class _FollowingCost(Scale):
    """Gammas times the gain: how far the costs that depend on the target move when it moves by 1.

    Its entries move together, as prices do, or else at random, if that moves the costs more.
    """

    def __init__(
        self, gammas: Floats, problem: LinearProblem, target: str, instances: Instances
    ) -> None:
        values, shape = instances.merged(), problem.parameter(target).shape
        moves = np.zeros(shape), np.ones(shape), np.random.default_rng(0).uniform(-1, 1, shape)
        self._problem, self._target = problem, target
        self._probes = [values | {target: move} for move in moves]
        still, *moved = (problem.data(probe).cost for probe in self._probes)
        changes = np.array(moved) - still
        depending = np.maximum(changes.any(axis=0).sum(axis=-1), 1)
        self._changes, self._squares = changes, (changes**2).sum(axis=-1)
        gain = np.sqrt(self._squares.max(axis=0) / depending)
        super().__init__(gammas * np.where(gain > 0, gain, 1.0))

    def gradients(self, solves: Smoothed, cotangent: Floats, names: Sequence[str]) -> list[Floats]:
        gradients, problem = solves.gradients(cotangent, names), self._problem
        for place, name in enumerate(names):
            if name == self._target or name not in problem.parameters:
                continue
            if "cost" in problem.fields_set_by(name):
                gradients[place] = gradients[place] + self._through_gain(solves, name)
        return gradients

    def _through_gain(self, solves: Smoothed, name: str) -> Floats:
        """Return what a known factor of the target does to x by way of gamma."""
        problem, (still, *moved) = self._problem, self._probes
        # Raising gamma by some share moves x as adding that share of the penalty's slope does.
        by_share = 2 * problem.sign * self.gammas * row_dots(solves.by_field["cost"], solves.x)
        largest, total = self._squares.max(axis=0), np.zeros(())
        for index, (change, probe) in enumerate(zip(self._changes, moved, strict=True)):
            counts = (self._squares.argmax(axis=0) == index) / np.where(largest > 0, largest, inf)
            weights = {"cost": (by_share * counts)[:, None] * change}
            total = total + problem.pull_back(name, weights, probe)
            total = total - problem.pull_back(name, weights, still)
        return total


class QPLayer(SmoothedLayer):
    """The optimum of a convex QP (Amos and Kolter), or of an LP with the penalty `gamma * |x|^2`
    (Wilder, Dilkina and Tambe). Integrality is dropped.

    Call it as `layer(cost, Q=Q, A=A, row_upper=b)`. Each tensor is shared or has a leading axis,
    and each gets a gradient, as do a model's own parameters wherever they stand.

    Args:
        gamma: One number, or one per variable. A QP has no penalty unless it is given.
    """

    def _checked(self, gamma: Any) -> Any:
        problem = self.oracle.problem
        if is_tracked(gamma):
            raise ValueError("QPLayer has no gradient by gamma: detach it, or learn Q instead")
        quadratic = all(isinstance(one, QuadraticProblem) for one in members(problem))
        if gamma is None or isinstance(gamma, Real):
            return 0.0 if quadratic and not gamma else super()._checked(gamma)
        rule = Parameter("gamma", np.zeros(problem.size), low=0.0, labels=problem.names)
        weights = to_array("gamma", by_label(rule, gamma))
        if not weights.ndim:
            return self._checked(weights.item())
        if not isinstance(problem, Polyhedral):
            raise ValueError(f"one gamma per variable needs explicit rows, not {problem!r}")
        weights = rule.check(weights.copy())
        if not (quadratic or weights.any()):
            raise ValueError("gamma must be positive for some variable, but is zero for all")
        return weights

    @uncompiled
    def forward(
        self,
        predicted: torch.Tensor,
        *,
        keys: Any = None,
        known: Mapping[str, Any] | None = None,
        **named: Any,
    ) -> torch.Tensor:
        known, parameter = {**(known or {}), **named}, self.oracle.parameter
        if isinstance(self.oracle.problem, Family):
            return super().forward(predicted, keys=keys, known=known)
        predicted = float_tensor("predicted", by_label(parameter, predicted))
        if predicted.shape == parameter.shape and (count := self._count(known)):
            predicted = predicted.expand(count, *parameter.shape)
        return super().forward(predicted, keys=keys, known=known)

    def _count(self, known: Mapping[str, Any]) -> int:
        """Return the number of instances, if a known parameter has a leading axis; or else 0."""
        parameters = self.oracle.problem.parameters
        for name, value in known.items():
            axes = len(parameters[name].shape) if name in parameters else 2
            listed = isinstance(value, list | tuple) and value
            if listed and is_sparse(value[0]):
                return len(value)
            if (np.ndim(value[0]) + 1 if listed else getattr(value, "ndim", 0)) > axes:
                return len(value)
        return 0


class MIPLayer(SmoothedLayer):
    """MIPaaL (Ferber et al.): a `QPLayer` on the LP with the cuts found for each prediction.

    After `eval()` it returns the integer optimum by branch and bound, which has no gradient.

    Args:
        max_cuts: At most this many cuts; 0 is the root LP.

    Attributes:
        cut_counts: For each number of cuts, how many of the instances in training got that many.
    """

    differentiates_known = False  # Cuts depend on the sides.
    _cuts = True

    def __init__(
        self,
        problem: Problem,
        gamma: float | None = None,
        max_cuts: int | None = None,
        **arguments: Any,
    ) -> None:
        for one in members(problem):
            if not isinstance(one, LinearProblem):
                raise ValueError(f"MIPLayer needs a linear problem, not {one!r}")
        super().__init__(problem, gamma, **arguments)
        self.oracle.problem.check_target(self.oracle.target)
        self.max_cuts = max_cuts
        self.cut_counts: Counter[int] = Counter()

    def decide(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        if self.training:
            return super().decide(minibatch)

        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            raise RuntimeError("MIPLayer has no gradient after eval(): call train() first")

        return minibatch.decide(minibatch.predicted, "the predictions").x, backward

    def _smooth(
        self, minibatch: Minibatch, instances: Instances, extras: dict[str, Floats]
    ) -> Smoothed:
        problem: Any = minibatch.problem
        most = inf if self.max_cuts is None else whole_number("max_cuts", self.max_cuts)
        if most and problem.integer.any():
            extras[MAX_CUTS] = np.full(len(instances), float(most))
        solves = super()._smooth(minibatch, instances, extras)
        self.cut_counts.update(t.relaxation.cuts if t.relaxation else 0 for t in solves.tapes)
        return solves

"""A layer that learns logical rules."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..arrays import Floats, whole_number
from ..contracts.offer import Settings
from ..dispatch.backend import Backend
from ..dispatch.binding import Request
from ..dispatch.registry import Plugins
from ..problems.clauses import SoftClauses
from ..problems.parameters import Instances
from .engine.autograd import is_tracked, uncompiled
from .engine.tensors import float_tensor, to_array
from .layer import Decisions


class SATNet(torch.nn.Module):
    """Completes an assignment of Boolean variables, by clauses that it learns.

    This is the layer of Wang, Donti, Wilder and Kolter (ICML 2019). Its gradients are those of
    the sweeps that it ran, so they are right whether or not these have converged.

    Args:
        variables: How many variables the caller sees.
        clauses: The columns of the clause matrix. Fewer generalise better.
        auxiliary: Hidden variables, which let it state more rules.
        sweeps: How often coordinate descent moves each variable.
        seed: Seeds the first clauses, and the directions in which variables start.
            None draws a seed from torch's generator, as torch's own layers draw their weights.
        backend, plugins: As for `Solver`.

    Attributes:
        clauses: The weights: a row for "true", for each variable, and for each hidden one.
    """

    directions: torch.Tensor

    def __init__(
        self,
        variables: int,
        clauses: int,
        auxiliary: int = 0,
        *,
        sweeps: int = 40,
        seed: int | None = None,
        backend: Any = None,
        plugins: Plugins | None = None,
    ) -> None:
        super().__init__()
        self.variables = whole_number("variables", variables, 1)
        self.auxiliary = whole_number("auxiliary", auxiliary)
        self._problem = SoftClauses(self.variables + self.auxiliary, sweeps)
        self._request = Request(backend, Settings(), plugins, "solve_smoothed")
        _ = self._backend
        shape = self._problem.size + 1, whole_number("clauses", clauses, 1)
        seed = int(torch.randint(2**62, ())) if seed is None else whole_number("seed", seed)
        random, dtype = np.random.default_rng(seed), torch.get_default_dtype()
        weights = random.normal(0, np.sqrt(0.5 / sum(shape)), shape)
        directions = random.standard_normal(self._problem.parameter("directions").shape)
        self.clauses = torch.nn.Parameter(torch.tensor(weights, dtype=dtype))
        self.register_buffer("directions", torch.tensor(directions, dtype=dtype))

    @cached_property
    def _backend(self) -> Backend:
        return self._request.open(self._problem)

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in super().__getstate__().items() if name != "_backend"}

    def extra_repr(self) -> str:
        sizes = f"{self.variables}, {self.clauses.shape[1]}, auxiliary={self.auxiliary}"
        return f"{sizes}, sweeps={self._problem.sweeps}"

    @uncompiled
    def forward(self, probabilities: Any, given: Any) -> torch.Tensor:
        """Return each variable's probability of being true. Those that are given keep theirs.

        Args:
            probabilities: A row of them, or a batch of rows. Those not given are ignored.
            given: True or 1 for each variable that is known: one row for all, or a row each.
        """
        if not (isinstance(probabilities, torch.Tensor) and probabilities.is_floating_point()):
            probabilities = float_tensor("probabilities", probabilities).to(self.clauses)
        clauses = self.clauses.cpu().double()
        couplings = clauses @ clauses.T
        instances = self._instances(probabilities, given, couplings)
        backend, visible = self._backend, self.variables
        lasting = is_tracked(probabilities) or is_tracked(couplings)
        x, solutions = np.empty((len(instances), self._problem.size)), []
        for row, values in enumerate(instances):
            solution = backend.solve_smoothed(values, 0.0, None)
            x[row] = solution.x
            if lasting:
                solutions.append(solution)

        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            padded, by_probabilities = np.zeros(x.shape), np.empty(x.shape)
            padded[:, :visible], by_couplings = cotangent, np.zeros(couplings.shape)
            for row, solution in enumerate(solutions):
                found = backend.smoothed_vjp(solution, padded[row], names)
                by_probabilities[row] = found["probabilities"]
                by_couplings += found["couplings"]
            return [by_probabilities[:, :visible], by_couplings]

        names = ["probabilities", "couplings"]
        result = Decisions.apply(
            x[:, :visible], backward, names, "SATNet", probabilities, couplings
        )
        return result[0] if probabilities.ndim == 1 else result

    def _instances(
        self, probabilities: torch.Tensor, given: Any, couplings: torch.Tensor
    ) -> Instances:
        """Check the arguments, and add the hidden variables to them."""
        shape, mask = tuple(probabilities.shape), to_array("given", given)
        if len(shape) not in (1, 2) or shape[-1] != self.variables:
            raise ValueError(
                f"probabilities must have shape ({self.variables},) or "
                f"(instances, {self.variables}), not {shape}"
            )
        if mask.shape not in (shape, shape[-1:]):
            raise ValueError(
                f"given must be a mask of the probabilities' shape, {shape}, or one row of it, "
                f"not of shape {mask.shape}"
            )
        if is_tracked(given):
            raise ValueError("SATNet has no gradient by given: detach it")
        if not ((mask == 0) | (mask == 1)).all():
            raise ValueError("given must be a mask: True or 1 where a variable is known, else 0")
        if not self.clauses.isfinite().all():
            raise ValueError("the clauses hold NaN or infinity: training may have diverged")
        rows = np.atleast_2d(np.where(mask, to_array("probabilities", probabilities), 0.5))
        known, held = np.zeros((2, len(rows), self._problem.size))
        known[:, : self.variables], held[:, : self.variables] = rows, mask
        values = {"probabilities": known, "given": held}
        values["directions"] = to_array("directions", self.directions)
        values["couplings"] = to_array("couplings", couplings)
        return self._problem.instances(values)

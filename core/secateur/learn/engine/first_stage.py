"""Which variables are fixed before the truth is known, and what may then be predicted."""

import copy
from typing import Any

import numpy as np

from ...arrays import Floats, Mask, read_only
from ...messages import choices
from ...problems.affine import AffineMap
from ...problems.base import Problem
from ...problems.fields import LinearData
from ...problems.parameters import FINITE, Parameter, Values
from ...problems.polyhedron import Polyhedral

#: The most entries, zeros included, of a matrix that is predicted whole.
_MOST_ENTRIES = 10**6


def as_mask(problem: Problem, first_stage: Any) -> Mask:
    """Mark the variables with these names, or `name[...]`; or check a flag for each variable."""
    if not isinstance(problem, Polyhedral):
        raise ValueError(f"first_stage needs a problem with rows and bounds, not {problem!r}")
    given = first_stage.tolist() if hasattr(first_stage, "tolist") else first_stage
    given = list(given) if isinstance(given, list | tuple | set | range) else [given]
    if all(isinstance(name, str) for name in given):
        wanted, names = set(given), problem.names
        stems = [name.rpartition("[")[0] if name.endswith("]") else name for name in names]
        for name in sorted(wanted.difference(names, stems)):
            known = dict.fromkeys([*stems, *names] if "[" in name else stems)
            raise ValueError(f"first_stage: there is no variable {name!r}: {choices(name, known)}")
        mask = np.array([not wanted.isdisjoint(pair) for pair in zip(names, stems, strict=True)])
    elif len(given) == problem.size and all(isinstance(flag, bool | np.bool_) for flag in given):
        mask = np.array(given)
    else:
        raise ValueError(
            f"first_stage must be names of variables, or True or False for each of the "
            f"{problem.size}, not {first_stage!r:.60}"
        )
    if not mask.any():
        raise ValueError("first_stage holds no variable, so predictions would decide nothing")
    return read_only(mask)


def check_objective_target(problem: Problem, target: str) -> None:
    """`problem.check_target`, whose error says what a target in the constraints needs."""
    try:
        problem.check_target(target)
    except ValueError as error:
        fields = problem.fields_set_by(target) if isinstance(problem, Polyhedral) else []
        if set(fields) <= {"cost", "offset"}:
            raise
        raise ValueError(
            f"{error}. To predict it, pass first_stage= (the names of the variables that are fixed "
            "before it is known) to RecourseLoss, TwoStage or regret"
        ) from None


def unlimited(parameter: Parameter) -> Parameter:
    """Return a copy that takes any number, as predictions out of range are moved into it."""
    parameter = copy.copy(parameter)
    parameter.low, parameter.high = min(parameter.low, -FINITE), max(parameter.high, FINITE)
    return parameter


def with_matrix_parameter(problem: Polyhedral) -> Polyhedral:
    """Return a problem in the standard parameters with one more: `A`, as a dense array."""
    from scipy import sparse

    (m, n), maps = problem.A.shape, dict[str, AffineMap]()
    if m * n > _MOST_ENTRIES:
        raise ValueError(
            f"target='A' predicts all {m * n:,} entries, and the limit is {_MOST_ENTRIES:,}: "
            "make those that are uncertain a parameter, by with_parameters"
        )
    for field in LinearData._fields:
        size = problem.parameter(field).default.size
        maps[field] = AffineMap(np.zeros(size), {field: sparse.eye_array(size)})
    maps["entries"] = _Flattened(m, n)
    parameters = [*problem.parameters.values(), Parameter("A", problem.A.toarray())]
    return problem.with_parameters(parameters, maps, np.divmod(np.arange(m * n), n))


class _Flattened(AffineMap):
    """The entries of the parameter `A`, row by row."""

    def __init__(self, *shape: int) -> None:
        super().__init__(np.zeros(np.prod(shape)), {})
        self.inputs, self._shape = frozenset("A"), shape

    def __call__(self, values: Values) -> Floats:
        return values["A"].reshape(*values["A"].shape[:-2], -1)

    def pull_back(self, name: str, weights: Floats, values: Values) -> Floats:
        return weights.reshape(*weights.shape[:-1], *self._shape)

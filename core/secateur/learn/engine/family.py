"""Problems of different structure, one for each example, seen as one problem.

Their targets and decisions are padded with zeros to the longest, and the parameter `problem` says
which one an instance is of. So methods keep their arithmetic on whole batches.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from ...arrays import Floats, Indices, Mask
from ...problems.base import Problem, checked_problem
from ...problems.identity import fingerprint
from ...problems.linear import LinearProblem
from ...problems.objective import LinearObjective
from ...problems.parameters import Instances, Parameter, Values
from .first_stage import as_mask, check_objective_target

#: The known parameter that holds each example's place in the list of problems.
WHICH = "problem"

Problems = Problem | Sequence[Problem]


class Family(Problem):
    """A list of problems with one sense, each with a flat parameter called `target`.

    Attributes:
        entries, sizes: The length of each one's target, and of its decisions.
        plain: Whether every objective is the target times x, plus a constant. Only then can this
            problem evaluate decisions; otherwise a batch has to be split up.
    """

    def __init__(self, members: Sequence[Problem], target: str) -> None:
        if not members:
            raise ValueError("the list of problems is empty")
        self.members, self.target, targets = tuple(members), target, []
        for index, member in enumerate(members):
            try:
                targets.append(checked_problem(member).parameter(target))
                if len(targets[-1].shape) != 1 or target == WHICH:
                    raise ValueError(f"{target} must be a flat array, not called {WHICH!r}")
                if member.sense != members[0].sense:
                    raise ValueError(f"its sense is {member.sense!r}, unlike the first one's")
            except ValueError as error:
                raise ValueError(f"problem {index} of the list: {error}") from None
        self.entries = np.array([parameter.shape[0] for parameter in targets])
        self.sizes = np.array([member.size for member in members])
        self.plain = target == "cost" and all(map(_has_plain_cost, members))
        self._offsets = np.array([getattr(m, "defaults", (0, 0))[1] for m in members], float)
        self._clips = np.array([type(member).clip is not Problem.clip for member in members])
        which = Parameter(WHICH, 0, low=0, high=len(members) - 1)
        padded = Parameter(target, np.zeros(self.entries.max()))
        super().__init__(int(self.sizes.max()), [padded, which], members[0].sense)

    def parameter(self, name: str) -> Parameter:
        if name not in self._parameters:
            raise ValueError(
                f"with a list of problems, {name!r} cannot be known: each problem holds its own "
                f"numbers, and {WHICH}= gives each example's place in the list"
            )
        return self._parameters[name]

    def places(self, given: Any, count: int | None) -> Indices:
        """Check the places in the list of `count` examples. None stands for the whole list."""
        if given is None:
            if count not in (None, len(self.members)):
                raise ValueError(
                    f"there are {count} examples and {len(self.members)} problems: pass "
                    f"{WHICH}=, each example's place in the list of problems"
                )
            return np.arange(len(self.members))
        if isinstance(given, list | tuple) and any(isinstance(one, Problem) for one in given[:1]):
            raise ValueError(f"{WHICH}= takes places in the list of problems, not the problems")
        values = self.parameter(WHICH).check_batch(given.cpu() if hasattr(given, "cpu") else given)
        places = values.astype(np.int64)
        if (places != values).any():
            raise ValueError(f"{WHICH} must hold whole numbers: places in the list of problems")
        if places.ndim and count not in (None, len(places)):
            raise ValueError(f"there are {count} examples, but {WHICH} has {len(places)} places")
        return places if places.ndim else np.full(count or 1, places)

    def first_stage(self, given: Any) -> Mask:
        """Mark each member's first stage, end to end."""
        return np.concatenate([as_mask(member, given) for member in self.members])

    def groups(self, instances: Instances) -> Iterator[tuple[int, list[int]]]:
        """Yield each member's place, with the rows that are its instances."""
        rows: dict[int, list[int]] = {}
        for row, place in enumerate(places_of(instances).tolist()):
            rows.setdefault(place, []).append(row)
        return iter(rows.items())

    def check_target(self, target: str) -> None:
        for member in () if self.plain else self.members:
            check_objective_target(member, target)

    def linear_in(self, target: str) -> bool:
        return self.plain or all(member.linear_in(target) for member in self.members)

    def objective(self, x: Floats, values: Values) -> float:
        assert self.plain
        return float(values[self.target] @ x + self._offsets[int(values[WHICH])])

    def objectives(self, x: Floats, instances: Instances) -> Floats:
        assert self.plain
        totals = np.einsum("ij,ij->i", instances.varying[self.target], x)
        return totals + self._offsets[places_of(instances)]

    def slopes(self, target: str, x: Floats, instances: Instances) -> Floats:
        return x

    def objective_gradient(self, x: Floats, instances: Instances) -> Floats:
        return instances.varying[self.target]

    def clip_each(self, target: str, predicted: Floats, instances: Instances) -> Floats:
        places, result = places_of(instances), predicted
        for row in self._clips[places].nonzero()[0].tolist():
            member = self.members[places[row]]
            if getattr(member, "acyclic", False):  # Every cost has an optimum.
                self._clips[places[row]] = False
                continue
            own = predicted[row, ..., : member.size]
            if (clipped := member.clip(target, own)) is not own:
                result = predicted.copy() if result is predicted else result
                result[row, ..., : member.size] = clipped
        return result

    def identity(self) -> Any:
        return list(map(fingerprint, self.members))

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # Problems are immutable, and there may be many.

    def __repr__(self) -> str:
        return f"a list of {len(self.members)} problems"


def members(problem: Problems) -> Sequence[Problem]:
    """Return the problems of a list or a family; or the one problem."""
    if isinstance(problem, list | tuple):
        return problem
    return problem.members if isinstance(problem, Family) else [problem]  # type: ignore[list-item]


def places_of(instances: Instances) -> Indices:
    """Return the place of each instance's problem."""
    return instances.varying[WHICH].astype(np.int64)


def _has_plain_cost(problem: Problem) -> bool:
    if isinstance(problem, LinearProblem):
        return problem.is_standard
    return isinstance(problem, LinearObjective)

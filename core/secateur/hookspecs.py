"""The hooks that a backend plugin can implement. Only `secateur_solve` is required.

A plugin is a module or an object whose functions carry `@secateur.hookimpl`. Each takes any
subset of its hook's arguments, by name and without defaults. Returning None means "not mine";
an infeasible instance is a result, not None.

Arguments that many hooks share:

- `problem`: the `Problem`, as it was passed to `secateur_open` or, since, to `secateur_follow`.
- `state`: what `Offer.start` returned, or None. One solver owns it, and one thread uses it at a
  time. After an exception it is thrown away, and `start` is called again.
- `values`: one checked instance, a read-only float64 array for every parameter. One that the user
  left out is the problem's own default array. Any other may be overwritten by the user once the
  solve returns, so copy what you keep.
- `instances`: a checked batch (`Instances`).
- `memory`: what has been learned (`Memory`). A wrong one may cost time, never correctness.
- `time_limit`: the seconds left for this instance; `math.inf` without a limit.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pluggy

from .arrays import Floats, Indices
from .contracts.change import Change
from .contracts.example import Example
from .contracts.memory import Memory
from .contracts.offer import Offer, Settings
from .contracts.solution import Batch, Solution
from .problems.base import Problem
from .problems.linear import LinearProblem
from .problems.parameters import Instances, Values

hookimpl = pluggy.HookimplMarker("secateur")
_hookspec = pluggy.HookspecMarker("secateur")(firstresult=True)


# Reading and choosing


@_hookspec
def secateur_load(source: Path | object, options: Mapping[str, Any]) -> Problem | None:
    """Turn a file or a foreign object into a problem, for `sc.load(source, **options)`.

    A file arrives as the `Path` of something that exists. Raise ValueError if the source is
    yours but cannot be read.
    """


@_hookspec
def secateur_write(problem: Problem, path: Path) -> bool | None:
    """Write a problem with its own numbers, and return True, if the path's ending is yours."""


@_hookspec
def secateur_open(problem: Problem, settings: Settings) -> Offer | None:
    """Say whether this backend takes the problem, and how well. Keep it cheap.

    A plugin without this hook is chosen by name, or where no other plugin makes an offer.
    Its universe, if it prunes, is the entries of `x`.
    """


@_hookspec
def secateur_follow(problem: Problem, state: Any, change: Change) -> bool | None:
    """Update the warm state to another problem, for `solver.follow` and `solve(A=...)`.

    The state remembers the old problem, and finds for itself which numbers differ. Return True
    if it now serves `problem`. Otherwise, or without this hook, core drops it and starts another.
    The new problem is of the same type, and has integer variables only if the old one had.

    If rows or columns changed, `secateur_open` has just made an offer for the new problem, and
    memories lose their `scratch`. If only entries did, nothing is asked, and after True memories
    stay whole: a `scratch` must then notice by itself that it was compiled from another matrix.
    """


# Solving


@_hookspec
def secateur_solve(
    problem: Problem, state: Any, values: Values, memory: Memory | None, time_limit: float
) -> Solution | None:
    """Solve one instance in full. The one required hook.

    Leave a warm start in `memory`, unless it is None. In training it belongs to one example, and
    returns with it every epoch. It may come back to another state of the same plugin, for a
    problem of the same shape whose matrix has other entries. For a MIP, `secateur.incumbents`
    finds the best earlier solution in it.
    """


@_hookspec
def secateur_solve_batch(
    problem: Problem,
    state: Any,
    instances: Instances,
    memories: Sequence[Memory] | None,
    time_limit: float,
) -> Batch | None:
    """Solve a batch in full. Without it, or on None, core loops over `secateur_solve`."""


@_hookspec
def secateur_solve_each(states: Sequence[Any], costs: Floats) -> Floats | None:
    """Solve several problems at once, each with another `cost` and otherwise as it was opened.

    Training on a list of problems calls it, if the offers have the outlook `NO_GAIN`. Row i of
    `costs` is for `states[i]`, and is padded with zeros. Return the optimal decisions, padded
    likewise; or None if any has none, and core then solves them one by one.
    """


# Pruning


@_hookspec
def secateur_solve_restricted(
    problem: Problem, state: Any, values: Values, memory: Memory, time_limit: float
) -> Solution | None:
    """Solve on the elements in `memory.kept` alone, which may be none at all.

    The status describes the restricted problem, and `x` has the size of the whole one.
    """


@_hookspec
def secateur_extract(
    problem: Problem, state: Any, values: Values, solution: Solution, memory: Memory
) -> Indices | None:
    """Name the elements that a right answer needs, so that a restricted solve finds it again.

    The solution comes from a full solve or from `secateur_certify`, and may have any status.
    Store what else it teaches (a basis, potentials) in `memory.arrays`.
    """


@_hookspec
def secateur_certify(
    problem: Problem,
    state: Any,
    values: Values,
    solution: Solution,
    memory: Memory,
    time_limit: float,
) -> Solution | Indices | None:
    """Check a restricted answer, of any status, against the whole problem. Return one of:

    - `solution` itself: it is proved right, within the tolerances that the backend states.
    - Another `Solution`: the repaired answer, equally proved.
    - The elements to add before the restricted problem is solved again. Numbers beyond the
      universe enlarge it. If none of them is new, core solves in full.
    """


@_hookspec
def secateur_solve_restricted_batch(
    problem: Problem, state: Any, instances: Instances, memory: Memory, time_limit: float
) -> Batch | None:
    """`secateur_solve_restricted` for a batch. Used together with `secateur_certify_batch`."""


@_hookspec
def secateur_certify_batch(
    problem: Problem,
    state: Any,
    instances: Instances,
    batch: Batch,
    memory: Memory,
    time_limit: float,
) -> Sequence[Solution | Indices] | None:
    """`secateur_certify` for a batch: one verdict per instance."""


@_hookspec
def secateur_screen_batch(
    problem: Problem,
    state: Any,
    instances: Instances,
    memory: Memory,
    out: Floats,
    solve: Callable[[int], None],
) -> Batch | None:
    """Answer, with proof, the instances that `memory` settles at once and learns nothing from.

    Give the others the status `failed`: core then solves them through the hooks above. `out` has a
    row for each decision. Filling it in, and making it the batch's `x`, saves a copy.
    `solve(row)` has core solve one of the others at once, so that the rest gain from what it
    teaches. That may change `memory`, and the row's status must still be `failed`.
    """


# Differentiation


@_hookspec
def secateur_relax(
    problem: Problem, state: Any, values: Values, max_cuts: int | None, time_limit: float
) -> LinearProblem | None:
    """Return a continuous relaxation of this instance; for a MIP, with its cutting planes.

    Cuts follow the problem's own rows. They, and any tightened bounds, must hold for all integer
    points of the instance.
    """


@_hookspec
def secateur_solve_smoothed(
    problem: Problem, state: Any, values: Values, gamma: Any, memory: Memory | None
) -> Solution | None:
    """Solve with the penalty `gamma * |x|^2`: the forward pass of a differentiable layer.

    `gamma` is a positive number. For a `QuadraticProblem` it may also be zero, or an array with
    one weight per variable. That type comes with its standard parameters, and without integers.
    For `SoftClauses`, whose relaxation is smooth as it is, it means nothing.

    Put what the backward pass needs in the solution's `evidence`, not in the state: other
    forward passes may come between the two. From a cluster the evidence is pickled, and comes to
    another state for the same problem.
    """


@_hookspec
def secateur_smoothed_vjp(
    problem: Problem, state: Any, solution: Solution, cotangent: Floats, names: Sequence[str]
) -> Mapping[str, Floats] | None:
    """Differentiate `cotangent @ solution.x` by each named parameter: the backward pass.

    Core derives the gradients by the matrices from those by the cost and the sides. For `A` it
    also names "duals": give the rows' multipliers there, with the signs of a full solve's.
    """


# Testing


@_hookspec
def secateur_examples() -> Iterable[Example] | None:
    """Return a list of small instances with known answers, for the conformance kit.

    They let it test a problem type, or a kind of file, that it has never seen. Give several
    with different answers for each problem, and find those answers without this backend.
    """

"""Formulas of parameters, such as `price[t] * efficiency`, compiled to run on whole arrays.

A reader of a modelling language states each number of a problem as a `Sum`. `compile_sums` turns
those of one field into the map that `with_parameters` takes, with its derivatives.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats, Mask
from ..messages import choices
from ..problems.affine import AffineMap
from ..problems.parameters import Values

__all__ = ["ONE", "Layout", "Sum", "apply", "compile_sums"]

ONE = -1
"""The key of a `Sum`'s constant term."""

Sum = dict["int | Operation", float]
"""A number, as the coefficients of its terms. `{ONE: 2.0, 0: 3.0}` is 2 plus 3 times leaf 0.

A key is `ONE`, a leaf or a key that `apply` made. A leaf is one entry of a parameter, numbered
from 0 as in the `Layout`. Sums are added and scaled term by term.
"""


class Rule(NamedTuple):
    """A function, its partial derivatives, and the arguments that it is affine in."""

    function: Callable[..., Any]
    partials: Callable[..., tuple[Any, ...]] = lambda *arguments: (0.0,) * len(arguments)
    affine: tuple[int, ...] = ()


RULES = {
    "*": Rule(np.multiply, lambda a, b: (b, a), (0, 1)),
    "/": Rule(np.divide, lambda a, b: (1 / b, -a / b**2), (0,)),
    "if": Rule(np.where, lambda test, a, b: (0.0, test != 0, test == 0), (1, 2)),
    "pow": Rule(np.power, lambda a, b: (b * a ** (b - 1), np.where(a, a**b * np.log(a), 0.0))),
    "max": Rule(np.maximum, lambda a, b: (a >= b, a < b)),
    "min": Rule(np.minimum, lambda a, b: (a <= b, a > b)),
    "<": Rule(np.less),
    "<=": Rule(np.less_equal),
    "==": Rule(np.equal),
    "!=": Rule(np.not_equal),
    "ceil": Rule(np.ceil),
    "floor": Rule(np.floor),
    "abs": Rule(np.abs, lambda a: (np.sign(a),)),
    "sqrt": Rule(np.sqrt, lambda a: (0.5 / np.sqrt(a),)),
    "exp": Rule(np.exp, lambda a: (np.exp(a),)),
    "log": Rule(np.log, lambda a: (1 / a,)),
    "log10": Rule(np.log10, lambda a: (1 / (a * np.log(10)),)),
    "sin": Rule(np.sin, lambda a: (np.cos(a),)),
    "cos": Rule(np.cos, lambda a: (-np.sin(a),)),
    "tan": Rule(np.tan, lambda a: (np.cos(a) ** -2,)),
    "asin": Rule(np.arcsin, lambda a: ((1 - a**2) ** -0.5,)),
    "acos": Rule(np.arccos, lambda a: (-((1 - a**2) ** -0.5),)),
    "atan": Rule(np.arctan, lambda a: (1 / (1 + a**2),)),
    "sinh": Rule(np.sinh, lambda a: (np.cosh(a),)),
    "cosh": Rule(np.cosh, lambda a: (np.sinh(a),)),
    "tanh": Rule(np.tanh, lambda a: (np.cosh(a) ** -2,)),
    "asinh": Rule(np.arcsinh, lambda a: ((a**2 + 1) ** -0.5,)),
    "acosh": Rule(np.arccosh, lambda a: ((a**2 - 1) ** -0.5,)),
    "atanh": Rule(np.arctanh, lambda a: (1 / (1 - a**2),)),
}


class Operation:
    """One of the `RULES`, applied to sums."""

    __slots__ = ("arguments", "depth", "rule")

    def __init__(self, rule: str, *arguments: Sum) -> None:
        self.rule, self.arguments = rule, arguments
        self.depth: int = 1 + max((inner.depth for inner in _operations(arguments)), default=0)


def apply(function: str, *arguments: Sum) -> Sum:
    """Return a function of sums. A result that several sums share is computed once.

    Args:
        function: With two arguments `*`, `/`, `pow`, `max`, `min`, or one of `<`, `<=`, `==` and
            `!=`, which give 1 or 0. With one `abs`, `ceil`, `floor`, `sqrt`, `exp`, `log`, `log10`,
            or `sin`, `cos` or `tan`, each also as in `asin`, `sinh` and `asinh`. With three `if`:
            a test, the result where that is not 0, and the result elsewhere.
        *arguments: The sums, which must not be changed afterwards.

    Raises:
        ValueError: If there is no such function.
    """
    if function not in RULES:
        raise ValueError(f"unknown function {function!r}: {choices(function, RULES)}")
    return {Operation(function, *arguments): 1.0}


class Layout(NamedTuple):
    """Where the leaves are found among a problem's parameters.

    Attributes:
        places: For each leaf, its parameter's name and its position in it; 0 in a scalar.
        shapes: Each parameter's shape, which is flat or `()`.
    """

    places: Sequence[tuple[str, int]]
    shapes: Mapping[str, tuple[int, ...]]


class Step(NamedTuple):
    """Computes the array `name`, which later steps read as if it were a parameter."""

    name: str
    rule: str
    arguments: list[AffineMap]


def compile_sums(sums: Sequence[Sum], layout: Layout) -> AffineMap:
    """Return the map from the parameters to an array that holds these sums.

    Like functions at one depth run as one NumPy call. A result outside a function's domain is NaN
    or infinite, which a problem refuses when it checks the instance.

    Args:
        sums: One for each entry of the result.
        layout: Where their leaves are found.
    """
    found = dict.fromkeys(_operations(sums))
    pending = list(found)
    groups: dict[tuple[int, str], list[Operation]] = defaultdict(list)
    while pending:
        operation = pending.pop()
        groups[operation.depth, operation.rule].append(operation)
        for inner in _operations(operation.arguments):
            if inner not in found:
                found[inner] = None
                pending.append(inner)

    computed: dict[Operation, tuple[str, int]] = {}
    shapes = dict(layout.shapes)

    def affine(sums: Sequence[Sum]) -> AffineMap:
        constant = [0.0] * len(sums)
        entries: dict[str, list[tuple[float, int, int]]] = defaultdict(list)
        for row, terms in enumerate(sums):
            for atom, coefficient in terms.items():
                if atom == ONE:
                    constant[row] = coefficient
                elif coefficient:
                    name, at = layout.places[atom] if isinstance(atom, int) else computed[atom]
                    entries[name].append((coefficient, row, at))
        matrices = {}
        for name, triples in entries.items():
            data, rows, columns = zip(*triples, strict=True)
            shape = len(sums), *(shapes[name] or (1,))
            matrices[name] = sparse.coo_array((data, (rows, columns)), shape, dtype=np.float64)
        scalars = [name for name in entries if not shapes[name]]
        return AffineMap(np.array(constant, dtype=np.float64), matrices, scalars)

    steps = []
    for depth, rule in sorted(groups):
        group, name = groups[depth, rule], f"<{rule} at depth {depth}>"
        arguments = zip(*(operation.arguments for operation in group), strict=True)
        steps.append(Step(name, rule, list(map(affine, arguments))))
        computed |= {operation: (name, at) for at, operation in enumerate(group)}
        shapes[name] = (len(group),)
    return Formula(steps, affine(sums)) if steps else affine(sums)


def _operations(sums: Sequence[Sum]) -> list[Operation]:
    return [atom for terms in sums for atom in terms if isinstance(atom, Operation)]


class Formula(AffineMap):
    """An affine map of the parameters and of the results of some steps."""

    def __init__(self, steps: Sequence[Step], last: AffineMap) -> None:
        super().__init__(last.constant, last.terms, last.scalars)
        self._steps, self._last = steps, last
        read = last.inputs.union(*(part.inputs for step in steps for part in step.arguments))
        self.inputs = read - {step.name for step in steps}

    def __call__(self, values: Values) -> Floats:
        with np.errstate(all="ignore"):  # The caller checks the result.
            return self._last(self._with_steps(values))

    def _with_steps(self, values: Values) -> Values:
        values = values.copy()
        for name, rule, arguments in self._steps:
            result = RULES[rule].function(*(argument(values) for argument in arguments))
            values[name] = result.astype(np.float64, copy=False)
        return values

    def pull_back(self, name: str, weights: Floats, values: Values) -> Floats:
        moved = self._reach(name)[0]
        gradients: dict[str, Any] = defaultdict(float)

        def spread(part: AffineMap, weights: Floats) -> None:
            for source in part.inputs & moved.keys():
                gradients[source] = gradients[source] + part.pull_back(source, weights, values)

        with np.errstate(all="ignore"):
            values = self._with_steps(values)
            spread(self._last, weights)
            for step, rule, arguments in reversed(self._steps):
                if step in gradients:
                    outer = gradients.pop(step)
                    partials = RULES[rule].partials(*(argument(values) for argument in arguments))
                    for argument, partial in zip(arguments, partials, strict=True):
                        spread(argument, np.where(outer == 0, 0.0, outer * partial))
        return gradients[name]

    def is_affine_in(self, name: str) -> bool:
        return not _touched(self._last, self._reach(name)[1]).any()

    def _reach(self, name: str) -> tuple[dict[str, Mask | None], dict[str, Mask | None]]:
        """Mark the steps' entries that depend on a parameter, and those not affine in it."""
        moved: dict[str, Mask | None] = {name: None}
        bent: dict[str, Mask | None] = {}
        for step, rule, arguments in self._steps:
            moves: Any = np.array([_touched(argument, moved) for argument in arguments])
            if moves.any():
                bends = moves.copy()
                for index in RULES[rule].affine:
                    bends[index] = _touched(arguments[index], bent)
                moved[step] = moves.any(axis=0)
                bent[step] = bends.any(axis=0) | (moves.all(axis=0) & (rule == "*"))
        return moved, bent


def _touched(part: AffineMap, marks: Mapping[str, Mask | None]) -> Mask:
    """Mark the results that read a marked entry. A mark of None covers a whole array."""
    touched = np.zeros(len(part.constant), dtype=bool)
    for name in part.inputs & marks.keys():
        matrix, mark = part.terms[name], marks[name]
        touched |= np.diff(matrix.indptr) > 0 if mark is None else abs(matrix) @ mark > 0
    return touched

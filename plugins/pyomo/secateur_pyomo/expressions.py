"""Expanding Pyomo expressions into variables with coefficients that are sums of Params.

Pyomo's own compilers fold Params into numbers, and do not say which named Expressions and fixed
variables a result rests on.
"""

from collections.abc import Generator, Iterable, MutableSequence
from contextlib import suppress
from functools import reduce
from math import nan
from typing import Any

from pyomo.common.numeric_types import native_numeric_types as NUMBERS
from pyomo.core import expr as nodes
from pyomo.core.base.param import ParamData
from pyomo.core.base.var import VarData
from pyomo.core.expr.relational_expr import NotEqualExpression

from secateur.toolkit.expressions import ONE, Sum, apply

#: Coefficients by a variable's `id`, or by a pair of those; the rest is under `CONSTANT`.
Terms = dict[Any, Sum]
CONSTANT = 0

#: Expressions, each with its factor.
Scaled = list[tuple[Any, float]]

#: A generator that yields the expressions whose terms it needs, so that depth costs no stack.
Expansion = Generator[Any, Terms, Terms]

_RULE_OF = {
    nodes.PowExpression: "pow",
    nodes.EqualityExpression: "==",
    NotEqualExpression: "!=",
    nodes.numeric_expr.MaxExpression: "max",
    nodes.numeric_expr.MinExpression: "min",
}


_MONOMIAL, _SUM = nodes.MonomialTermExpression, nodes.SumExpression


def split(
    expression: Any, variables: list[Any], factors: MutableSequence[float]
) -> tuple[float, Scaled]:
    """Append the terms that are a number times a variable. Return the constant, and the rest."""
    constant, rest, pending = 0.0, [], [(expression, 1.0)]
    for node, scale in pending:
        for term in node.args if isinstance(node, _SUM) else (node,):
            kind = term.__class__
            if kind is _MONOMIAL:
                factor, variable = term.args
                if factor.__class__ in NUMBERS and isinstance(variable, VarData):
                    variables.append(variable)
                    factors.append(scale * float(factor))
                else:
                    rest.append((term, scale))
            elif isinstance(term, VarData):
                variables.append(term)
                factors.append(scale)
            elif kind in NUMBERS:
                constant += scale * float(term)
            elif isinstance(term, _SUM):
                pending.append((term, scale))
            elif isinstance(term, nodes.NegationExpression):
                pending.append((term.arg(0), -scale))
            elif isinstance(term, nodes.ProductExpression) and term.arg(0).__class__ in NUMBERS:
                pending.append((term.arg(1), scale * float(term.arg(0))))
            else:
                rest.append((term, scale))
    return constant, rest


class _Unrepresentable(Exception):
    """Says what is wrong with an expression, to follow the name of its component."""


class Expander:
    """Expands expressions, and records everything that the results rest on.

    Args:
        live: Whether a fixed variable that must be read as a number, as in `fixed * x`, becomes
            a leaf like a Param. Otherwise its present value is used.

    Attributes:
        variables: The variables met, by `id`.
        leaves: The Params (and frozen variables) that the sums' numbers refer to.
        named: The named Expressions met, by `id`.
        frozen: Likewise the variables that were read one way because they are fixed, or are not.
    """

    def __init__(self, live: bool = False) -> None:
        self.variables: dict[int, Any] = {}
        self.leaves: list[Any] = []
        self.named: dict[int, Any] = {}
        self.frozen: dict[int, Any] = {}
        self._live = live
        self._numbers: dict[int, int] = {}
        self._known: dict[int, tuple[Any, Terms, list[int]]] = {}
        # What the work in hand rests on: the `id`s of named and frozen components, and of earlier
        # such lists. Those are kept in `_groups`, where each comes after all that it refers to.
        self.grounds: list[int] = []
        self._groups: list[list[int]] = []

    def terms(self, parts: Scaled, owner: Any) -> Terms:
        """Expand what `split` left of an expression of `owner`, or refuse it by that name."""
        return self._run(self._add_up(parts), owner)

    def number(self, expression: Any, owner: Any) -> Sum:
        """Expand an expression that must not vary, such as a bound."""
        if expression.__class__ in NUMBERS:
            return {ONE: float(expression)}
        if expression.__class__ is ParamData:
            return {self._leaf(expression): 1.0}
        try:
            return self._frozen(self._run(self._expand(expression), owner))
        except _Unrepresentable:
            raise ValueError(f"{describe(owner)} has a variable as its bound") from None

    def take_grounds(self, start: int = 0) -> int:
        """Take out what has been rested on from this point. Return the key that stands for it."""
        self._groups.append(self.grounds[start:])
        del self.grounds[start:]
        return id(self._groups[-1])

    def shaken_by(self, edited: Iterable[Any]) -> set[int]:
        """Return the keys of all that rests on these named or frozen components."""
        shaken = set(map(id, edited))
        for group in self._groups:
            if not shaken.isdisjoint(group):
                shaken.add(id(group))
        return shaken

    def finish(self) -> None:
        """Forget the shared subexpressions, since the model may be edited from here on."""
        self._known.clear()

    def _run(self, expansion: Expansion, owner: Any) -> Terms:
        stack = [expansion]
        result: Any = None
        while stack:
            try:
                inner = stack[-1].send(result)
            except StopIteration as done:
                stack.pop()
                result = done.value
            except _Unrepresentable as error:
                raise ValueError(f"{describe(owner)} {error}") from None
            else:
                stack.append(self._expand(inner))
                result = None
        return result

    def _expand(self, expression: Any) -> Expansion:
        variables: list[Any] = []
        factors: list[float] = []
        constant, rest = split(expression, variables, factors)
        terms = (yield from self._add_up(rest)) if rest else {}
        for variable, factor in zip(variables, factors, strict=True):
            self.variables[id(variable)] = variable
            number = terms.setdefault(id(variable), {})
            number[ONE] = number.get(ONE, 0.0) + factor
        if constant:
            add(terms.setdefault(CONSTANT, {}), {ONE: constant}, 1.0)
        return terms

    def _add_up(self, parts: Scaled) -> Expansion:
        terms: Terms = {}
        for node, scale in parts:
            key, atom = CONSTANT, ONE
            if node.__class__ is _MONOMIAL:  # Most are a Param times a variable.
                factor, variable = node.args
                if factor.__class__ is ParamData and isinstance(variable, VarData):
                    node, key = factor, id(variable)
                    self.variables[key] = variable
            if node.__class__ is ParamData or (
                isinstance(node, ParamData) and not node.is_constant()
            ):
                atom = self._leaf(node)
            elif not hasattr(node, "is_expression_type") and not isinstance(node, bool):
                raise _Unrepresentable(f"holds {node!r} where a number or an expression must be")
            elif isinstance(node, bool) or not node.is_expression_type():
                scale *= self._constant(node)
            elif not scale:  # As in `0 * x**2`, which is linear to Pyomo's own solvers.
                continue
            else:
                if id(node) not in self._known:
                    start = len(self.grounds)
                    inner = yield from self._apply(node)
                    grounds = [self.take_grounds(start)] if len(self.grounds) > start else []
                    self._known[id(node)] = node, inner, grounds
                _, inner, grounds = self._known[id(node)]
                self.grounds += grounds
                for key, coefficient in inner.items():
                    add(terms.setdefault(key, {}), coefficient, scale)
                continue
            if (coefficient := terms.get(key)) is None:  # type: ignore[assignment]
                terms[key] = {atom: scale}
            else:
                coefficient[atom] = coefficient.get(atom, 0.0) + scale
        return terms

    def _rest_on(self, kind: dict[int, Any], component: Any) -> None:
        kind[id(component)] = component
        self.grounds.append(id(component))

    def _constant(self, node: Any) -> float:
        """Evaluate an immutable Param, a unit or the like."""
        if not isinstance(node, bool) and node.is_potentially_variable():
            raise _Unrepresentable(f"holds {node}, which is not an ordinary Var")
        return float(nodes.value(node))

    def _apply(self, node: Any) -> Expansion:
        arguments = []
        for argument in node.args:
            arguments.append((yield argument))
        if node.is_named_expression_type():
            self._rest_on(self.named, node)
            return arguments[0]
        if isinstance(node, nodes.ProductExpression):
            # Freeze no variable unless both factors have one.
            factor, terms = arguments
            if _variables_in(factor) and not (_variables_in(terms) and self._is_fixed(factor)):
                factor, terms = terms, factor
            if not self._is_fixed(factor):
                return self._multiply(factor, terms)
            number = self._frozen(factor)
            return {key: _product(number, coefficient) for key, coefficient in terms.items()}
        if isinstance(node, nodes.PowExpression) and arguments[1] == {CONSTANT: {ONE: 2}}:
            return self._multiply(arguments[0], arguments[0])
        if isinstance(node, nodes.DivisionExpression):
            number = self._frozen(arguments[1])
            return {key: _quotient(part, number) for key, part in arguments[0].items()}
        if isinstance(node, nodes.Expr_ifExpression):
            test, (yes, no) = self._frozen(arguments[0]), arguments[1:]
            return {k: apply("if", test, yes.get(k, {}), no.get(k, {})) for k in yes | no}
        return {CONSTANT: _function(node, list(map(self._frozen, arguments)))}

    def _multiply(self, left: Terms, right: Terms) -> Terms:
        """Multiply out. Fixed variables count as numbers, so that they spoil no convexity."""
        left, right, product = self._free(left), self._free(right), Terms()
        for one, factor in left.items():
            for other, number in right.items():
                key = (min(one, other), max(one, other)) if one and other else one or other
                add(product.setdefault(key, {}), _product(factor, number), 1.0)
        return product

    def _free(self, terms: Terms) -> Terms:
        """Return linear terms with their fixed variables moved into the constant."""
        keys = _variables_in(terms)
        for key in keys:
            if key.__class__ is tuple:
                raise _Unrepresentable(f"is more than quadratic in {self.variables[key[0]].name!r}")
        free = {key: terms[key] for key in keys if not self.variables[key].fixed}
        for key in free:
            self._rest_on(self.frozen, self.variables[key])
        constant = self._frozen({key: terms[key] for key in terms if key not in free})
        return free | {CONSTANT: constant} if constant else free

    def _leaf(self, component: Any) -> int:
        number = self._numbers.setdefault(id(component), len(self.leaves))
        if number == len(self.leaves):
            self.leaves.append(component)
        return number

    def _is_fixed(self, terms: Terms) -> bool:
        keys = _variables_in(terms)
        return all(key.__class__ is int and self.variables[key].fixed for key in keys)

    def _frozen(self, terms: Terms) -> Sum:
        """Read terms as one number, which needs their variables to be fixed."""
        total = dict(terms.get(CONSTANT, {}))
        for key in _variables_in(terms):
            variable = self.variables[key[0] if key.__class__ is tuple else key]
            if not variable.fixed:
                raise _Unrepresentable(f"is not linear in {variable.name!r}")
            self._rest_on(self.frozen, variable)
            number: Sum = (
                {self._leaf(variable): 1.0} if self._live else {ONE: numbers_of([variable])[0]}
            )
            add(total, _product(number, terms[key]), 1.0)
        return total


def describe(component: Any) -> str:
    """Name a component for an error message, as in "Constraint 'line[3].limit'"."""
    kind = getattr(component.ctype, "__name__", "component")
    return f"{kind} {component.name!r}"


def number_of(component: Any) -> float:
    """Return the value of one Param or variable; NaN unless it has a numeric one."""
    held = component(exception=False)
    try:
        return float(nodes.value(held) if isinstance(held, nodes.NumericValue) else held)
    except (TypeError, ValueError):
        return nan


def numbers_of(components: list[Any]) -> list[float]:
    """Return the values of Params or variables, or raise ValueError naming one that has none."""
    numbers = list(map(number_of, components))
    for component, number in zip(components, numbers, strict=True):
        if number != number:
            raise ValueError(f"{describe(component)} must be a number, but is NaN or has no value")
    return numbers


def add(total: Sum, part: Sum, scale: float) -> Sum:
    """Add `scale * part` to `total`, in place."""
    for atom, coefficient in part.items():
        total[atom] = total.get(atom, 0.0) + scale * coefficient
    return total


def is_constant(number: Sum) -> bool:
    return len(number) == (ONE in number)


def _variables_in(terms: Terms) -> list[Any]:
    """List the variables whose coefficients are not plain zeros."""
    return [key for key, number in terms.items() if key != CONSTANT and any(number.values())]


def _product(left: Sum, right: Sum) -> Sum:
    if is_constant(left):
        return add({}, right, left.get(ONE, 0.0))
    return add({}, left, right.get(ONE, 0.0)) if is_constant(right) else apply("*", left, right)


def _quotient(top: Sum, bottom: Sum) -> Sum:
    if is_constant(bottom) and bottom.get(ONE):
        return {atom: coefficient / bottom[ONE] for atom, coefficient in top.items()}
    return apply("/", top, bottom)


def _function(node: Any, arguments: list[Sum]) -> Sum:
    """Apply what `node` does to numbers."""
    if isinstance(node, nodes.InequalityExpression):
        return apply("<" if node.strict else "<=", *arguments)
    if isinstance(node, nodes.RangedExpression):
        rules = ["<" if strict else "<=" for strict in node.strict]
        return apply("*", apply(rules[0], *arguments[:2]), apply(rules[1], *arguments[1:]))
    if isinstance(node, nodes.UnaryFunctionExpression):
        with suppress(ValueError):
            return apply(node.getname(), *arguments)
    for kind, rule in _RULE_OF.items():
        if isinstance(node, kind):
            return reduce(lambda left, right: apply(rule, left, right), arguments)
    raise _Unrepresentable(f"uses the function {node.getname()!r}, which Secateur cannot evaluate")

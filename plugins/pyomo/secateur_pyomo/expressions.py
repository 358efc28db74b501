"""Expanding Pyomo expressions into variables with coefficients that are sums of Params.

Pyomo's own compilers fold Params into numbers, and do not say which named Expressions and fixed
variables a result rests on.
"""

from collections.abc import Generator
from functools import reduce
from math import nan
from typing import Any

from pyomo.common.numeric_types import native_numeric_types as NUMBERS
from pyomo.core import expr as nodes
from pyomo.core.base.param import ParamData
from pyomo.core.base.var import VarData
from pyomo.core.expr.relational_expr import NotEqualExpression

from secateur.toolkit.expressions import ONE, RULES, Operation, Sum

#: Coefficients by a variable's `id`, or by a pair of those; the rest is under `CONSTANT`.
Terms = dict[Any, Sum]
CONSTANT = 0

#: A generator that yields the expressions whose terms it needs, so that depth costs no stack.
Expansion = Generator[Any, Terms, Terms]

_RULE_OF = {
    nodes.PowExpression: "pow",
    nodes.EqualityExpression: "==",
    NotEqualExpression: "!=",
    nodes.numeric_expr.MaxExpression: "max",
    nodes.numeric_expr.MinExpression: "min",
}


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
        named: The named Expressions met.
        frozen: The variables that were read one way because they are fixed, or are not.
    """

    def __init__(self, live: bool = False) -> None:
        self.variables: dict[int, Any] = {}
        self.leaves: list[Any] = []
        self.named: list[Any] = []
        self.frozen: list[Any] = []
        self._live = live
        self._numbers: dict[int, int] = {}
        self._known: dict[int, tuple[Any, Terms]] = {}

    def terms(self, expression: Any, owner: Any) -> Terms:
        """Expand an expression of the component `owner`, or refuse it by that name."""
        stack = [self._expand(expression)]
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

    def number(self, expression: Any, owner: Any) -> Sum:
        """Expand an expression that must not vary, such as a bound."""
        if expression.__class__ in NUMBERS:
            return {ONE: float(expression)}
        try:
            return self._frozen(self.terms(expression, owner))
        except _Unrepresentable:
            raise ValueError(f"{describe(owner)} has a variable as its bound") from None

    def finish(self) -> None:
        """Release what only further expansions would need."""
        self._known.clear()

    def _expand(self, expression: Any) -> Expansion:
        terms: Terms = {}
        pending = [(expression, 1.0)]
        while pending:
            node, scale = pending.pop()
            key, atom = CONSTANT, ONE
            if node.__class__ is nodes.MonomialTermExpression:  # Most nodes: spare them the rest.
                factor, variable = node.args
                if factor.__class__ in NUMBERS:
                    node, scale = variable, scale * float(factor)
                elif factor.__class__ is ParamData and isinstance(variable, VarData):
                    node, atom = variable, self._leaf(factor)
            if isinstance(node, VarData):
                key = id(node)
                self.variables[key] = node
            elif node.__class__ in NUMBERS:
                scale *= float(node)
            elif isinstance(node, ParamData) and not node.is_constant():
                atom = self._leaf(node)
            elif isinstance(node, nodes.SumExpression):
                pending.extend([(argument, scale) for argument in node.args])
                continue
            elif isinstance(node, nodes.NegationExpression):
                pending.append((node.arg(0), -scale))
                continue
            elif isinstance(node, nodes.ProductExpression) and node.arg(0).__class__ in NUMBERS:
                pending.append((node.arg(1), scale * float(node.arg(0))))
                continue
            elif not hasattr(node, "is_expression_type") and not isinstance(node, bool):
                raise _Unrepresentable(f"holds {node!r} where a number or an expression must be")
            elif isinstance(node, bool) or not node.is_expression_type():
                scale *= self._constant(node)
            elif not scale:  # As in `0 * x**2`, which is linear to Pyomo's own solvers.
                continue
            else:
                if id(node) not in self._known:
                    self._known[id(node)] = node, (yield from self._apply(node))
                for key, coefficient in self._known[id(node)][1].items():
                    add(terms.setdefault(key, {}), coefficient, scale)
                continue
            if (coefficient := terms.get(key)) is None:  # type: ignore[assignment]
                terms[key] = {atom: scale}
            else:
                coefficient[atom] = coefficient.get(atom, 0.0) + scale
        return terms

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
            self.named.append(node)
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
        self.frozen += map(self.variables.get, free)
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
            self.frozen.append(variable)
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


def apply(rule: str, *arguments: Sum) -> Sum:
    return {Operation(rule, *arguments): 1.0}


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
    if isinstance(node, nodes.UnaryFunctionExpression) and node.getname() in RULES:
        return apply(node.getname(), *arguments)
    for kind, rule in _RULE_OF.items():
        if isinstance(node, kind):
            return reduce(lambda left, right: apply(rule, left, right), arguments)
    raise _Unrepresentable(f"uses the function {node.getname()!r}, which Secateur cannot evaluate")

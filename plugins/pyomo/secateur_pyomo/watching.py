"""Noticing edits to a model, in a few nanoseconds for each thing that could have changed.

Pyomo announces no edits, but every edit replaces some object: expressions are immutable. So a
watch holds on to the objects that a result came from, and compares identities without running
any Python code per object.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from operator import attrgetter, is_, methodcaller
from typing import Any

import numpy as np

from secateur.arrays import Floats

from .expressions import Expander, numbers_of
from .parts import Survey

_DECLARED, _DATA, _VALUE = attrgetter("_decl_order"), attrgetter("_data"), attrgetter("_value")
_MEMBERS = methodcaller("values")


class Watch:
    """Remembers attributes of some objects. Each probe is (objects, attribute name or getter)."""

    def __init__(self, *probes: tuple[Sequence[Any], str | Callable[[Any], Any]]) -> None:
        self._probes = []
        for objects, attribute in probes:
            if objects:
                getter = attrgetter(attribute) if isinstance(attribute, str) else attribute
                self._probes.append((objects, getter, list(map(getter, objects))))

    def unchanged(self) -> bool:
        for objects, getter, seen in self._probes:
            if not all(map(is_, map(getter, objects), seen)):
                return False
        return True


def watch_expansion(expander: Expander, *probes: Any) -> Watch:
    """Watch these probes, and whatever else the expander's results rest on."""
    return Watch((expander.named, methodcaller("arg", 0)), (expander.frozen, "_fixed"), *probes)


def watch_constraints(constraints: list[Any]) -> tuple[list[Any], str | Callable[[Any], Any]]:
    """Return the probe for the constraints' expressions."""
    if not all(hasattr(constraint, "_expr") for constraint in constraints):
        return constraints, lambda constraint: object()  # Matrix rows are edited in place.
    return constraints, "_expr"


def watch_membership(members: list[Any]) -> Watch:
    """Watch for the deletion of these variables or constraints, or of a block around them."""
    data, containers, pending = {}, {}, list(members)
    while pending:
        member = pending.pop()
        if member is not None and id(member) not in data:
            data[id(member)] = member
            containers[id(member.parent_component())] = member.parent_component()
            pending.append(member.parent_block())
    holders = list(containers.values())
    return Watch((list(data.values()), "_component"), (holders, "_parent"), (holders, "_data"))


class Outline:
    """Watches which components a model has, and which of them are active."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        keyed = [c for c in survey.containers if isinstance(getattr(c, "_data", None), Mapping)]
        self._containers = keyed
        self._complete = len(keyed) == len(survey.containers)
        self._seen = self._contents()
        members = {id(m): m for m in chain(survey.blocks, survey.containers, self._members())}
        self._activity = Watch(([m for m in members.values() if hasattr(m, "_active")], "_active"))

    def _members(self) -> Iterable[Any]:
        return chain.from_iterable(map(_MEMBERS, map(_DATA, self._containers)))

    def _contents(self) -> list[Any]:
        return [*chain.from_iterable(map(_DECLARED, self.survey.blocks)), *self._members()]

    def unchanged(self) -> bool:
        return self._complete and same(self._contents(), self._seen) and self._activity.unchanged()


def same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    """Compare by identity: `==` on Pyomo's objects builds an expression."""
    return these is those or (len(these) == len(those) and all(map(is_, these, those)))


def read_values(components: list[Any]) -> Floats:
    """Return the values of Params or variables, or raise ValueError naming one that has none."""
    try:
        values = np.fromiter(map(_VALUE, components), np.float64, len(components))
        if not components or (smallest := values[values.argmin()]) == smallest:
            return values
    except (TypeError, ValueError):
        pass
    return np.array(numbers_of(components))

"""Noticing edits to a model, in a few nanoseconds for each thing that could have changed.

Pyomo announces no edits, but every edit replaces some object: expressions are immutable. So a
watch holds on to the objects that a result came from, and compares identities.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from operator import attrgetter, is_, is_not, methodcaller
from typing import Any

from pyomo.core import Constraint, Objective

from .expressions import Expander
from .survey import Survey, active


class Watch:
    """Remembers attributes of some objects. Each probe is (objects, attribute name or getter)."""

    def __init__(self, *probes: tuple[Iterable[Any], str | Callable[[Any], Any]]) -> None:
        self._probes = []
        for watched, attribute in probes:
            if objects := list(watched):
                getter = attrgetter(attribute) if isinstance(attribute, str) else attribute
                self._probes.append((objects, getter, list(map(getter, objects))))

    def edited(self) -> list[Any]:
        """List the objects whose attribute is no longer the one remembered."""
        edited: list[Any] = []
        for objects, getter, seen in self._probes:
            edited += compress(objects, map(is_not, map(getter, objects), seen))
        return edited


def watch_expansion(expander: Expander, *probes: Any) -> Watch:
    """Watch these probes, and whatever else the expander's results rest on."""
    named = expander.named.values(), methodcaller("arg", 0)
    return Watch(named, (expander.frozen.values(), "fixed"), *probes)


def watch_membership(members: list[Any]) -> Watch:
    """Watch for the deletion of these variables or constraints, or of a block around them."""
    data, containers, pending = {}, {}, list(members)
    while pending:
        member = pending.pop()
        if member is not None and id(member) not in data:
            data[id(member)] = member
            containers[id(member.parent_component())] = member.parent_component()
            pending.append(member.parent_block())
    holders = containers.values()
    return Watch((data.values(), "_component"), (holders, "_parent"), (holders, "_data"))


class Outline:
    """Watches a model's blocks and components, and lists what is active in them."""

    def __init__(self, model: Any) -> None:
        survey = Survey(model)
        self._model, self._blocks = model, survey.blocks
        containers = survey.containers
        #: References and compiled matrices keep their members elsewhere, so need Pyomo's search.
        self._plain = all(getattr(c, "_data", None).__class__ is dict for c in containers)
        self._of: dict[Any, list[Any]] = {Constraint: [], Objective: []}
        self._others: list[Any] = []
        for container in containers if self._plain else ():
            self._of.get(container.ctype, self._others).append(container)
        self._seen = self._contents()

    def _contents(self) -> list[Any]:
        contents = [self._model.active]
        for block in self._blocks:
            contents += block._decl_order
        for container in self._others:
            contents.append(container.active)
            for member in container._data.values():
                contents += member, getattr(member, "active", None)
        return contents

    def unchanged(self) -> bool:
        """Whether at most the members of Constraints and Objectives have been edited."""
        return self._plain and same(self._contents(), self._seen)

    def active(self, kind: Any) -> list[Any]:
        """List the active constraints or objectives."""
        if not self._plain:
            return active(self._model, kind)
        return [
            member
            for container in self._of[kind]
            if container._active
            for member in container._data.values()
            if member._active
        ]


def same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    """Compare by identity: `==` on Pyomo's objects builds an expression."""
    return these is those or (len(these) == len(those) and all(map(is_, these, those)))

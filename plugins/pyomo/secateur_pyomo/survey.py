"""Which components a model has, and what they are called."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from pyomo.core.base.block import BlockData
from pyomo.core.base.component_namer import index_repr

from .expressions import describe

#: Kinds of component that constrain nothing by themselves.
PASSIVE = frozenset(
    {"Var", "Param", "Expression", "Set", "SetOf", "RangeSet", "ContinuousSet", "Suffix"}
    | {"BuildAction", "BuildCheck", "ExternalFunction", "BooleanVar", "Port", "Connector"}
)
_UNDERSTOOD = ("Block", "Constraint", "Objective")


class Survey:
    """A model's components. Refuses by name whatever a linear problem cannot hold.

    Attributes:
        blocks: The active blocks.
        containers: Their components that can constrain, whether active or not.
    """

    def __init__(self, model: Any) -> None:
        if not isinstance(model, BlockData):
            raise ValueError(f"expected a Pyomo model or block, not a {type(model).__name__}")
        if not model.parent_component().is_constructed():
            raise ValueError(f"model {model.name!r} is abstract: pass what create_instance returns")
        if not model.active:
            raise ValueError(f"{describe(model)} is deactivated")
        self.blocks = list(model.block_data_objects(active=True))
        self.containers = []
        for block in self.blocks:
            for component in block.component_objects(descend_into=False):
                kind = component.ctype.__name__
                if kind not in PASSIVE:
                    self.containers.append(component)
                    if kind not in _UNDERSTOOD:
                        _refuse_if_active(component)
                elif kind == "Suffix" and component.local_name == "sosno":
                    raise ValueError(f"{describe(component)} declares SOS sets, which are refused")


def active(model: Any, kind: Any) -> list[Any]:
    """List a model's active constraints or objectives."""
    return list(model.component_data_objects(kind, active=True))


def sole(objectives: list[Any]) -> Any:
    """Return the one active objective, or None."""
    if len(objectives) > 1:
        names = ", ".join(repr(objective.name) for objective in objectives[:8])
        raise ValueError(f"several objectives are active ({names}): deactivate all but one")
    return objectives[0] if objectives else None


def _refuse_if_active(component: Any) -> None:
    for member in component.values() if component.is_indexed() else [component]:
        if component.active and getattr(member, "active", True):
            raise ValueError(
                f"{describe(member)} cannot be part of a linear problem: "
                "transform it into linear constraints, or deactivate it"
            )


def block_of(member: Any) -> Any:
    """Return the block around a member, or None. Pyomo fails once its component has been freed."""
    return None if member.parent_component() is None else member.parent_block()


def is_within(member: Any, top: Any) -> bool:
    """Whether this member is still part of that model."""
    while member is not None and member is not top:
        member = block_of(member)
    return member is top


def names_of(components: Iterable[Any]) -> list[str]:
    """Return Pyomo's names, spelling that of each indexed component only once."""
    names, stems = [], {}
    for component in components:
        parent = component.parent_component()
        if parent is component or parent is None:
            names.append(component.name)
            continue
        if id(parent) not in stems:
            stems[id(parent)] = parent.name
        names.append(stems[id(parent)] + index_repr(component.index()))
    return names


def distinct(names: list[str]) -> list[str]:
    """Number the names that recur, as those of components from different models may."""
    if len(set(names)) == len(names):
        return names
    numbered, seen = [], Counter[str]()
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return numbered

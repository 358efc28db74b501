"""Secateur for CVXPY problems. CVXPY is imported only when one of the names below is used."""

import importlib
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import secateur as sc

if TYPE_CHECKING:
    from .dropin import Secateur
    from .loading import columns, write_back

__all__ = ["Secateur", "columns", "write_back"]
_HOMES = {"Secateur": "dropin", "columns": "loading", "write_back": "loading"}

SECATEUR_READS = ("CVXPY problems",)

sc.require("cvxpy")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


@sc.hookimpl
def secateur_load(source: object, options: Mapping[str, Any]) -> sc.Problem | None:
    if not isinstance(source, getattr(sys.modules.get("cvxpy"), "Problem", ())):
        return None
    if options:
        raise ValueError(f"a CVXPY problem takes no {', '.join(options)}")
    from .loading import load

    return load(source)

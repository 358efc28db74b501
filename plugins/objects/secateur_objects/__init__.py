"""`sc.load` for the live models of highspy, gurobipy, PuLP and linopy."""

import importlib
import sys
from collections.abc import Mapping
from typing import Any

import secateur as sc

SECATEUR_READS = ("highspy models", "gurobipy models", "PuLP models", "linopy models")
#: Each library's classes of models. The module of the library's name in `readers` reads them.
MODELS = {
    "highspy": ("Highs", "HighsModel", "HighsLp"),
    "gurobipy": ("Model",),
    "pulp": ("LpProblem",),
    "linopy": ("Model",),
}


@sc.hookimpl
def secateur_load(source: object, options: Mapping[str, Any]) -> sc.Problem | None:
    for library, kinds in MODELS.items():
        module = sys.modules.get(library)  # Whoever holds a model has imported its library.
        if any(isinstance(source, getattr(module, kind, ())) for kind in kinds):
            if options:
                raise ValueError(f"a {library} model takes no {', '.join(options)}")
            return importlib.import_module(f"{__name__}.readers.{library}").read(source)
    return None

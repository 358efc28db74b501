"""The options and configuration of other Pyomo solvers, as arguments of `Pruner`."""

from collections.abc import Mapping
from typing import Any

from pyomo.common.config import ConfigValue, NonNegativeFloat
from pyomo.contrib.solver.common.config import PersistentBranchAndBoundConfig
from pyomo.opt import OptSolver

_ALIASES = {
    "backend": "backend",
    "policy": "policy",
    **dict.fromkeys(["threads", "Threads"], "threads"),
    **dict.fromkeys(
        ["gap", "mipgap", "MIPGap", "mip_rel_gap", "ratio", "ratioGap", "limits/gap"], "gap"
    ),
    **dict.fromkeys(
        ["time_limit", "timelimit", "TimeLimit", "tmlim", "seconds", "sec", "limits/time"],
        "time_limit",
    ),
}
#: The options that make a backend print its log.
_LOGGING: dict[str, dict[str, Any]] = {
    "highs": {"output_flag": True},
    "scip": {"display/verblevel": 4},
}
_CONFIGURED = {
    "time_limit": "time_limit",
    "rel_gap": "gap",
    "mip_gap": "gap",
    "abs_gap": "mip_abs_gap",
    "threads": "threads",
}


class Config(PersistentBranchAndBoundConfig):  # type: ignore[misc]
    """The configuration of Pyomo's `highs`, with the names that `appsi_highs` has for it."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.declare("mip_gap", ConfigValue(domain=NonNegativeFloat))
        self.declare("load_solution", ConfigValue(True, bool))
        for name in ("stream_solver", "warmstart", "warmstart_discrete_vars", "report_timing"):
            self.declare(name, ConfigValue(False, bool))


def configured(config: Any) -> dict[str, Any]:
    """Return the options that a configuration sets."""
    values = {name: getattr(config, name, None) for name in _CONFIGURED}
    options = {_CONFIGURED[name]: value for name, value in values.items() if value is not None}
    return options | config.solver_options.value()


def arguments_of(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Sort options into the arguments of `Pruner`, and `threads`. Later layers prevail."""
    arguments: dict[str, Any] = {"backend": None, "options": {}}
    for options in layers:
        for name, value in options.items():
            if name in _ALIASES:
                arguments[_ALIASES[name]] = _number(value)
            else:
                arguments["options"][name] = value
    return arguments


def for_backend(backend: str, log: bool, threads: Any) -> dict[str, Any]:
    """Return the options by which a backend prints its log and uses threads, where it can."""
    options = dict(_LOGGING.get(backend, {}) if log else {})
    if threads is not None and (
        backend.startswith("pyomo:") or (backend == "highs" and threads != 1)
    ):
        options["threads"] = int(threads)
    return options


def parse(text: str) -> dict[str, Any]:
    """Read options written as "mipgap=0.1 presolve=off"."""
    reader = OptSolver(type="secateur")
    reader.set_options(text)
    return dict(reader.options)


def _number(value: Any) -> Any:
    """Read a limit given as text, which command-line solvers accept. `Pruner` refuses the rest."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value

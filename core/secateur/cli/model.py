"""The arguments by which a command names a model and its solver."""

import argparse
from typing import Any

from ..loading import load
from ..problems.base import Problem
from ..problems.linear import LinearProblem


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=".mps, .lp, .graphml, .gr or .tntp; each also gzipped")
    parser.add_argument("--backend", help="a plugin's name (default: the best one installed)")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each solve")
    parser.add_argument("--gap", type=float, help="the relative gap at which a MIP may stop")
    parser.add_argument("--relax", action="store_true", help="drop integrality")
    parser.add_argument("--source", help="for a graph: the node where the route starts")
    parser.add_argument("--target", help="for a graph: the node where the route ends")
    parser.add_argument("--weight", help="for a graph: the edge attribute that holds the costs")


def problem_from(options: argparse.Namespace) -> Problem:
    given = {name: getattr(options, name) for name in ("source", "target", "weight")}
    problem = load(options.model, **{n: value for n, value in given.items() if value is not None})
    return problem.relax() if options.relax and isinstance(problem, LinearProblem) else problem


def solver_arguments(options: argparse.Namespace) -> dict[str, Any]:
    return {"backend": options.backend, "time_limit": options.time_limit, "gap": options.gap}

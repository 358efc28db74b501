"""The arguments by which a command names a model and its solver."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..loading import load
from ..problems.base import Problem
from ..problems.polyhedron import Polyhedral


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a file; `secateur plugins` lists the endings")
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
    return problem.relax() if options.relax and isinstance(problem, Polyhedral) else problem


def solver_arguments(options: argparse.Namespace) -> dict[str, Any]:
    return {"backend": options.backend, "time_limit": options.time_limit, "gap": options.gap}


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="solve on this Dask cluster")


@contextmanager
def connected(options: argparse.Namespace) -> Iterator[Any]:
    """Yield a client of the `--scheduler`, or None if there is none."""
    if options.scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ModuleNotFoundError("--scheduler needs: pip install distributed") from None
    with Client(options.scheduler, set_as_default=False) as client:
        if not client.nthreads():
            print(f"secateur: waiting for a worker to join {options.scheduler}", file=sys.stderr)
        yield client

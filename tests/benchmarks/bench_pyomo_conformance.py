"""Pyomo's own solver tests, run on Secateur's solver classes as they are.

The classes take the names of Pyomo's HiGHS interfaces while its tests for those run. The reference
models are those that check its classic interfaces; their answers are not in its releases.
"""

import logging
import os
import unittest
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from unittest.mock import patch

from report import have, row, table

NEWER = "pyomo.contrib.solver.tests.solvers"
APPSI = "pyomo.contrib.appsi.solvers.tests.test_persistent_solvers"


@contextmanager
def in_place_of_highs():
    from pyomo.contrib.solver.common.factory import SolverFactory as NewerFactory
    from pyomo.opt import SolverFactory

    newer, classic = NewerFactory.get_class("secateur"), SolverFactory.get_class("secateur")
    with (
        patch("pyomo.contrib.solver.solvers.highs.Highs", newer),
        patch.dict(NewerFactory._cls, highs=newer),
        patch.dict(SolverFactory._cls, highs=classic, highs_v2=classic, appsi_highs=classic),
    ):
        yield


def tests_in(path, ending="", only=""):
    module = import_module(path)
    if ending:  # These look into the private attributes of a class that is `Highs` itself.
        module.Highs = None
    for name, case in vars(module).items():
        if name.startswith(only or "Test"):
            for test in unittest.defaultTestLoader.getTestCaseNames(case):
                if test.endswith(ending):
                    yield test, case(test).debug


def reference_models():
    from pyomo.solvers.tests.models.base import all_models

    for name in all_models():
        kind = all_models(name)
        if (
            kind.capabilities <= {"linear", "integer", "quadratic_objective"}
            and "kernel" not in name
        ):
            yield name, partial(check_model, kind)


def check_model(kind):
    """Take the steps of Pyomo's `test_writers`, which saves files among Pyomo's own."""
    import pyomo.common.unittest

    case = kind()
    case.generate_model(["dual", "rc", "slack"])
    case.warmstart_model()
    solver, results = case.solve("secateur", "python", {}, {}, False, False)
    case.post_solve_test_validation(pyomo.common.unittest.TestCase(), results)
    if results.solver.termination_condition not in ("infeasible", "unbounded"):
        case.model.solutions.load_from(
            results, default_variable_value=solver.default_variable_value()
        )
        if not os.path.exists(case.results_file):
            raise unittest.SkipTest
        passed, why = case.validate_current_solution(suffixes=case.test_suffixes)
        assert passed, why


def run(options):
    if not have("pyomo", "parameterized"):
        return
    import pyomo.environ  # noqa: F401

    import secateur_pyomo  # noqa: F401

    logging.disable(logging.WARNING)
    with in_place_of_highs():
        run_tests(options)
    logging.disable(logging.NOTSET)


def run_tests(options):
    suites = {
        "`contrib.solver`, for every solver": tests_in(f"{NEWER}.test_solvers", "_highs"),
        "`contrib.solver`, for HiGHS": tests_in(f"{NEWER}.test_highs"),
        "`appsi`, through `SolverFactory`": tests_in(APPSI, "_highs", "TestLegacySolverInterface"),
        "Reference models": reference_models(),
    }
    suites = dict(list(suites.items())[2:3]) if options.quick else suites
    table("Pyomo's own solver tests", "suite", "passed", "skipped", "failed")
    failures = []
    for suite, tests in suites.items():
        passed, skipped, before = 0, 0, len(failures)
        for name, test in tests:
            try:
                test()
                passed += 1
            except unittest.SkipTest:
                skipped += 1
            except Exception as error:
                failures.append((name, " ".join(f"{type(error).__name__}: {error}".split())))
        row(suite, passed, skipped, len(failures) - before)
    table("Those that fail", "test", "why")
    for failure in failures:
        row(*failure)

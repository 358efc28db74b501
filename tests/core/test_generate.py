import numpy as np
import pytest

import secateur as sc
from secateur import generate
from support import assert_right


@pytest.mark.parametrize("sectors", [1, 4, 5])
@pytest.mark.parametrize("held", [None, 1, 2, 3, 8, 9])
def test_a_portfolio_is_feasible_or_refused(sectors, held):
    if held and not sectors / 2 <= held <= 8:
        with pytest.raises(ValueError, match=f"to all 8, not {held}"):
            generate.portfolio(8, held, sectors)
    else:
        weights = sc.Solver(generate.portfolio(8, held, sectors)).solve().x[:8]
        assert weights.sum() == pytest.approx(1) and (weights > 1e-9).sum() <= (held or 8)


@pytest.mark.parametrize("side", [2, 7])
def test_a_power_grid_meets_each_hours_load(side):
    problem, hours = generate.power_grid(side, 30)
    solver, plants = sc.Solver(problem), max(side * side // 6, 2)
    for load, wind in zip(hours["load"][::6], hours["wind"][::6], strict=True):
        solution = solver.solve(load=load, wind=wind)
        assert_right(problem, solution, load=load, wind=wind)
        assert solution.x[: plants + side * side].sum() == pytest.approx(load.sum())
        assert solution.x[:plants].sum() > 0.9 * load.sum()
    assert np.ptp(hours["load"].sum(axis=1)) > 0.3 * hours["load"].sum(axis=1).mean()


@pytest.mark.parametrize(("side", "hours"), [(1, 5), (3, 0)])
def test_a_power_grid_without_lines_or_hours_is_refused(side, hours):
    with pytest.raises(ValueError, match=f"not {side} and {hours}"):
        generate.power_grid(side, hours)

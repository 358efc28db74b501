import pytest

import secateur as sc
from secateur import generate


@pytest.mark.parametrize("sectors", [1, 4, 5])
@pytest.mark.parametrize("held", [None, 1, 2, 3, 8, 9])
def test_a_portfolio_is_feasible_or_refused(sectors, held):
    if held and not sectors / 2 <= held <= 8:
        with pytest.raises(ValueError, match=f"to all 8, not {held}"):
            generate.portfolio(8, held, sectors)
    else:
        weights = sc.Solver(generate.portfolio(8, held, sectors)).solve().x[:8]
        assert weights.sum() == pytest.approx(1) and (weights > 1e-9).sum() <= (held or 8)

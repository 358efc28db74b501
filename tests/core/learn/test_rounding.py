import numpy as np
import pytest

from secateur.learn.methods.rounding import pipage


@pytest.mark.parametrize("x", [[0.1, 0.9, 0.5, 0.5, 0, 1], [0.3, 0.8, 0.85, 0.2, 0.45], [0.25]])
def test_draws_keep_the_marginals_and_the_sum(x):
    given, random = np.array(x), np.random.default_rng(0)
    draws = np.array([pipage(given, random) for _ in range(2000)])
    assert given.tolist() == x
    assert set(draws.ravel()) == {0, 1}
    assert set(draws.sum(axis=1)) == {np.floor(sum(x) + 1e-9), np.ceil(sum(x) - 1e-9)}
    assert draws.mean(axis=0) == pytest.approx(x, abs=0.04)


def test_a_whole_sum_survives_many_small_entries():
    random = np.random.default_rng(0)
    assert {pipage(7 * random.dirichlet(np.ones(5000)), random).sum() for _ in range(20)} == {7}


def test_coverage_is_no_worse_than_with_independent_draws():
    random = np.random.default_rng(0)
    x, covers = random.dirichlet(np.ones(8) * 5) * 2, random.random((8, 20))

    def coverage(x):
        return (1 - np.prod(1 - x[:, None] * covers, axis=0)).sum()

    assert np.mean([coverage(pipage(x, random)) for _ in range(500)]) > coverage(x)


@pytest.mark.parametrize("x", [[1.5], [-0.1], [np.nan], [[0.5]]])
def test_anything_but_a_vector_of_probabilities_is_refused(x):
    with pytest.raises(ValueError, match="between 0 and 1"):
        pipage(np.array(x), np.random.default_rng(0))

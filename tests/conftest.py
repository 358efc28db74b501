from math import inf

import pytest


@pytest.fixture(scope="session", autouse=True)
def kernels_are_due():
    """Let LP pruners load their kernels at once, so that no test depends on those before it."""
    from secateur_highs.state import Kernels

    Kernels.seconds = inf

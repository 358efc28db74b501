"""Two seeded families of MIPs that people re-solve as prices move."""

import numpy as np
from scipy import sparse

import secateur as sc


def facility_location(sites, customers, seed=0):
    """Open capacitated sites and serve every customer (after Cornuejols, Sridharan and Thizy)."""
    random = np.random.default_rng(seed)
    demand, capacity = random.integers(5, 36, customers), random.integers(10, 161, sites)
    opening = random.uniform(100, 110, sites) * capacity**0.5 + random.uniform(0, 90, sites)
    capacity = np.ceil(capacity * 3 * demand.sum() / capacity.sum())
    distance = np.linalg.norm(random.random((sites, 1, 2)) - random.random((customers, 2)), axis=2)
    per_site, per_customer = sparse.eye_array(sites), sparse.eye_array(customers)
    A = sparse.block_array(
        [
            [None, sparse.kron(np.ones((1, sites)), per_customer)],
            [-sparse.diags_array(capacity), sparse.kron(per_site, demand[None])],
            [-sparse.kron(per_site, np.ones((customers, 1))), sparse.eye_array(distance.size)],
        ]
    )
    served = np.arange(A.shape[0]) < customers
    return sc.LinearProblem(
        np.r_[opening, (10 * distance * demand).ravel()],
        A,
        np.where(served, 1, -np.inf),
        np.where(served, 1, 0),
        upper=1,
        integer=np.arange(A.shape[1]) < sites,
    )


def set_cover(elements, sets, density=0.03, seed=0):
    """Cover every element at least cost (after Balas and Ho)."""
    random = np.random.default_rng(seed)
    covers = random.random((elements, sets)) < density
    covers[np.arange(elements), random.integers(sets, size=elements)] = True
    return sc.LinearProblem(random.integers(1, 101, sets), covers, 1, upper=1, integer=True)

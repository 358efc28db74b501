"""A convex quadratic form as a sum of squares, for backends."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpstrf
from scipy.sparse.csgraph import connected_components

#: With Q's diagonal scaled to 1, a curvature below this is a rounding error.
FLAT = 1e-13


def square_root(Q: Any) -> Any:
    """Return a CSR array R with independent rows and `R.T @ R == Q`, but for rounding.

    Q is sparse and positive semidefinite. Each of its separate blocks is factorised as a dense
    matrix, by Cholesky's method with pivoting.
    """
    roots = np.sqrt(Q.diagonal())
    labels = connected_components(Q, directed=False)[1]
    counts = np.bincount(labels)
    alone = (counts[labels] == 1) & (roots > 0)
    parts = [sparse.diags_array(roots, format="csr")[np.flatnonzero(alone)]]
    blocks, ends = np.argsort(labels, kind="stable"), counts.cumsum()
    for label in np.flatnonzero(counts > 1):
        block = blocks[ends[label] - counts[label] : ends[label]]
        scaled = Q[block][:, block].toarray() / roots[block] / roots[block, None]
        factor, order, rank, _ = dpstrf(scaled, FLAT)
        factor, columns = np.triu(factor[:rank]), block[order - 1]
        part = sparse.coo_array(factor * (np.abs(factor) > FLAT) * roots[columns])
        parts.append(
            sparse.csr_array((part.data, (part.row, columns[part.col])), (rank, len(roots)))
        )
    return sparse.csr_array(sparse.vstack(parts))

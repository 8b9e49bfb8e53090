"""Random linear models, and their loss and gradient in plain NumPy."""

import numpy as np
import scipy.sparse
import scipy.special


def problem(rng, rows, columns, outputs, dtype=np.float64, soft=False, density=1.0):
    """X, y, coef and intercept, with scores of about unit size."""
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    classes = max(outputs, 2)
    y = rng.dirichlet(np.ones(classes), rows) if soft else rng.integers(0, classes, rows)
    coef = rng.normal(size=(outputs, columns)) / np.sqrt(columns)
    return X.astype(dtype), y, coef.astype(dtype), rng.normal(size=outputs).astype(dtype)


def dense(X):
    return np.array(X.toarray() if scipy.sparse.issparse(X) else X, float)


def losses_and_residuals(scores, y):
    """Each row's loss, and its derivative by the scores. A single score stands for (0, score)."""
    outputs = scores.shape[1]
    log_p = scipy.special.log_softmax(scores if outputs > 1 else np.hstack([0 * scores, scores]), 1)
    if y.ndim == 1:
        y = np.eye(outputs)[y.astype(int)] if outputs > 1 else np.column_stack([1.0 - y, y])
    return -(y * log_p).sum(1), (np.exp(log_p) - y)[:, -outputs:]


def with_wide_indices(X):
    X = scipy.sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_and_repeated(X):
    """Each row holds half of its entries, and then the other half, backwards."""
    indices = [np.concatenate([found, found[::-1]]) for found in map(np.flatnonzero, X)]
    values = np.concatenate([row[found] / 2 for row, found in zip(X, indices, strict=True)])
    indptr = np.cumsum([0, *map(len, indices)])
    return scipy.sparse.csr_array((values, np.concatenate(indices), indptr), X.shape)


SPARSE = {
    "csr": scipy.sparse.csr_array,
    "csr matrix": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_array,
    "coo": scipy.sparse.coo_array,
    "lil": scipy.sparse.lil_array,
    "wide indices": with_wide_indices,
    "unsorted and repeated": unsorted_and_repeated,
}

# A field of a full 6 x 4 CSR matrix, a position in it, and a value that does not belong there.
CSR_FAULTS = [
    ("indices", -1, 4),
    ("indices", 0, -1),
    ("indptr", 0, 1),
    ("indptr", 2, 1),
    ("indptr", 3, -1),
    ("indptr", -1, 25),
]

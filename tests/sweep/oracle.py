"""Separation by linear programming, and the optimum by Newton's method. It shares no code with wlogit.

x has a column of ones first. A pair is a row and a class other than its label. Parameters are a matrix with a row for
each class but the first, whose own are zero.
"""

import numpy as np
from scipy import linalg, optimize, sparse, special

# Pairs that join the linear programme at a time.
BATCH = 2_500
LP_SECONDS = 10
MOST_ROUNDS = 25


def logits(x, theta):
    return np.column_stack([np.zeros(x.shape[0]), x @ theta.T])


def margins(x, y, direction):
    z = logits(x, direction)
    return z[np.arange(len(y)), y][:, None] - z


def pair_matrix(x, y, pairs):
    """A row for each pair that is marked, whose product with the parameters is its margin."""
    rows, others = np.nonzero(pairs)
    signs = [(y[rows] == k) * 1.0 - (others == k) for k in range(1, pairs.shape[1])]
    return sparse.hstack([sparse.diags(sign) @ sparse.csr_matrix(x[rows]) for sign in signs]).tocsr()


def split_columns(a):
    """Independent columns of a, and an orthonormal basis of its null space."""
    gram = (a.T @ a).toarray()
    sizes = np.sqrt(np.diag(gram))
    sizes[sizes == 0] = 1
    factor, order, rank, _ = linalg.lapack.dpstrf(gram / np.outer(sizes, sizes), tol=1e-12)
    null = np.zeros((len(gram), len(gram) - rank))
    null[order[rank:] - 1] = np.eye(len(gram) - rank)
    if 0 < rank < len(gram):
        null[order[:rank] - 1] = -linalg.solve_triangular(factor[:rank, :rank], factor[:rank, rank:])
    return np.sort(order[:rank] - 1), np.linalg.qr(null / sizes[:, None])[0]


def most_separating(a):
    """A direction that gives as many rows of a as can be a margin of 1, and the others 0."""
    pairs, size = a.shape
    # The dual: the most weights that can be 1 or more, in a combination of the rows that is zero.
    costs = np.r_[-np.ones(pairs), np.zeros(pairs)]
    bounds = [(0, 1)] * pairs + [(0, None)] * pairs
    constraints = {"A_eq": sparse.hstack([a.T, a.T]), "b_eq": np.zeros(size), "bounds": bounds}
    for method in ["highs-ds", "highs-ipm"]:
        found = optimize.linprog(costs, **constraints, method=method, options={"time_limit": LP_SECONDS})
        if found.status == 0:
            return -found.eqlin.marginals
    raise ArithmeticError(f"the linear programme failed: {found.message}")


def separated_pairs(x, y, classes):
    """Marks them. Also gives the parameters that the others determine, and the directions that they do not.

    The programme has a sample of the pairs, and grows until its answer settles every other pair too.
    """
    rng = np.random.default_rng(0)
    undecided = y[:, None] != np.arange(classes)
    chosen = np.zeros_like(undecided)
    along = np.zeros(chosen.shape)
    for _ in range(MOST_ROUNDS):
        # Half are drawn at random, and half are those that the last direction suits least.
        candidates = rng.permutation(np.flatnonzero(undecided))
        count = max(BATCH, 3 * x.shape[1] * classes) // 2
        chosen.flat[candidates[:count]] = True
        chosen.flat[candidates[::-1][np.argsort(along.flat[candidates[::-1]], kind="stable")[:count]]] = True
        a = pair_matrix(x, y, chosen)
        a = sparse.diags(1 / np.sqrt(abs(a).max(axis=1).toarray().ravel())) @ a
        direction = most_separating(a)
        independent, null = split_columns(a[a @ direction < 0.5])
        probe = (null @ rng.standard_normal(null.shape[1])).reshape(classes - 1, -1)
        is_spanned = np.abs(margins(x, y, probe)) < 1e-7
        along = margins(x, y, direction.reshape(classes - 1, -1))
        is_separated = (along > 0.01) & ~is_spanned
        undecided = ~is_spanned & ~is_separated & ~chosen
        if not undecided.any():
            return is_separated, independent, null
    raise ArithmeticError("the linear programme did not settle")


def derivatives(x, y, theta, is_separated):
    """The summed loss without the separated pairs, its gradient and the probabilities."""
    z = np.where(is_separated, -np.inf, logits(x, theta))
    totals = special.logsumexp(z, axis=1)
    p = np.exp(z - totals[:, None])
    residuals = p - (y[:, None] == np.arange(z.shape[1]))
    return (totals - z[np.arange(len(y)), y]).sum(), (x.T @ residuals[:, 1:]).T.ravel(), p


def hessian(x, p):
    outputs = range(1, p.shape[1])
    blocks = {}
    for k in outputs:
        for other in range(k, p.shape[1]):
            block = x.T @ (
                sparse.diags(p[:, k] * (np.delete(p, k, axis=1).sum(axis=1) if k == other else -p[:, other])) @ x
            )
            blocks[k, other] = blocks[other, k] = block.toarray() if sparse.issparse(block) else block
    return np.block([[blocks[k, other] for other in outputs] for k in outputs])


def optimum(x, y, start, is_separated, independent):
    """The least summed loss, its parameters, and their covariance. Only the independent ones move."""
    theta = start.copy()
    covariance = np.zeros((theta.size, theta.size))
    for _ in range(50):
        loss, gradient, p = derivatives(x, y, theta, is_separated)
        h = hessian(x, p)[np.ix_(independent, independent)]
        sizes = np.outer(*[np.sqrt(np.diag(h)) + 1e-100] * 2)
        covariance[np.ix_(independent, independent)] = np.linalg.inv(h / sizes + 1e-14 * np.eye(len(h))) / sizes
        step = -(covariance @ gradient).reshape(theta.shape)
        if abs(gradient @ step.ravel()) < 1e-9:
            return loss, theta + step, covariance
        while derivatives(x, y, theta + step, is_separated)[0] > loss * (1 + 1e-12):
            step /= 2
        theta += step
    raise ArithmeticError("Newton's method did not converge")


def ridge_optimum(x, y, start, ridge):
    """The least of the mean loss plus ½ Σ ridge·θ², where θ has a row for every class, or one row for two."""

    def objective(flat):
        theta = flat.reshape(start.shape)
        relative = theta if len(theta) == 1 else theta[1:] - theta[0]
        loss, gradient, _ = derivatives(x, y, relative, False)
        gradient = gradient.reshape(relative.shape)
        if len(theta) > 1:
            gradient = np.vstack([-gradient.sum(axis=0), gradient])
        return loss / len(y) + 0.5 * (ridge * theta**2).sum(), (gradient / len(y) + ridge * theta).ravel()

    limits = {"maxiter": 60, "ftol": 1e-13, "gtol": 0}
    return optimize.minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=limits).fun

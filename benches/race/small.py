"""The Python estimator against scikit-learn's on small inputs, where the cost of a call counts. Prints leads."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model

import wlogit


def lead(ours: Callable[[], Any], theirs: Callable[[], Any]) -> str:
    """The two take turns, and each keeps its best time."""
    number = max(1, int(0.02 / timeit.timeit(theirs, number=1)))
    times = np.array([[timeit.timeit(call, number=number) / number for call in (ours, theirs)] for _ in range(9)]).min(
        0
    )
    return f"{1e3 * times[0]:9.3f} ms {1e3 * times[1]:9.3f} ms {times[1] / times[0]:5.1f}x"


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 20))
    y = (rng.logistic(size=1000) < X[:1000] @ rng.standard_normal(20) / 2).astype(int)
    ours, theirs = wlogit.LogisticRegression(), linear_model.LogisticRegression()
    print(f"{'':40}{'wlogit':>12} {'scikit-learn':>12}")
    print(f"{'fit, 1000 x 20':40}{lead(partial(ours.fit, X[:1000], y), partial(theirs.fit, X[:1000], y))}")
    for dtype in (np.float64, np.float32):
        for rows in (1, 100, 1_000, 10_000, 100_000, 1_000_000):
            part = X[:rows].astype(dtype)
            name = f"predict_proba, {rows} x 20, {part.dtype}"
            print(f"{name:40}{lead(partial(ours.predict_proba, part), partial(theirs.predict_proba, part))}")


if __name__ == "__main__":
    main()

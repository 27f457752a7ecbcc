"""Peers that are stopped at the first point that reaches the goal, so that no tolerance has to be searched for."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np
from generators import Array
from workloads import Problem

# A peer's own f32 value of the objective may be too high by this share.
ROUNDING = 3e-6
MEMORY = 10


class Reached(Exception):
    pass


class Watch:
    """Sees every point that a peer evaluates. The time that it takes to check one is not the peer's."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.seconds = 0.0
        self.theta = np.empty((0, 0))  # a row for each output, with the intercept last

    def see(self, theta: Array, value: float) -> None:
        self.theta = theta
        if value > self.problem.goal * (1 + ROUNDING):
            return
        start = time.perf_counter()
        exact = self.problem.objective(theta[:, :-1], theta[:, -1])
        self.seconds += time.perf_counter() - start
        if exact <= self.problem.goal:
            raise Reached


def sklearn(p: Problem, solver: str, dtype: Any) -> Callable[[Watch], None]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.linear_model._linear_loss import LinearModelLoss

    X = p.X.astype(dtype, copy=False)

    def fit(watch: Watch) -> None:
        def watching(name: str) -> Any:
            original = getattr(LinearModelLoss, name)

            def method(loss: Any, coef: Array, *args: Any, **kwargs: Any) -> Any:
                result = original(loss, coef, *args, **kwargs)
                value = result[0] if name == "loss_gradient" else result
                watch.see(coef.reshape((-1, X.shape[1] + 1), order="F"), value)
                return result

            return patch.object(LinearModelLoss, name, method)

        with watching("loss"), watching("loss_gradient"):
            LogisticRegression(C=p.workload.C, solver=solver, tol=1e-14, max_iter=100_000).fit(X, p.y)

    return fit


def numpy_lbfgs(p: Problem) -> Callable[[Watch], None]:
    """Plain L-BFGS in f32, with two matrix products for each evaluation."""
    labels = p.y.astype(int)
    rows, classes = np.arange(len(labels)), labels.max() + 1
    outputs = 1 if classes == 2 else classes

    def evaluate(theta: Array) -> tuple[float, Array]:
        w = theta[:-1]
        z = p.X @ w + theta[-1]
        if outputs == 1:
            z = np.hstack([np.zeros_like(z), z])
        z -= z.max(axis=1, keepdims=True)
        own = z[rows, labels]
        residuals = np.exp(z, out=z)
        total = residuals.sum(axis=1)
        residuals /= total[:, None]
        residuals[rows, labels] -= 1
        residuals = residuals[:, -outputs:]
        gradient = np.vstack([p.X.T @ residuals, residuals.sum(axis=0)]) / len(labels)
        gradient[:-1] += p.strength * w
        penalty = p.strength / 2 * np.square(w).sum(dtype=float)
        return float((np.log(total) - own).mean(dtype=float) + penalty), gradient

    def fit(watch: Watch) -> None:
        theta = np.zeros((p.X.shape[1] + 1, outputs), np.float32)
        value, gradient = evaluate(theta)
        pairs: deque[tuple[Array, Array, Any]] = deque(maxlen=MEMORY)
        while True:
            step = two_loop_step(gradient, pairs)
            for _ in range(30):
                new_value, new_gradient = evaluate(theta + step)
                if new_value <= value + 1e-4 * np.vdot(gradient, step):
                    break
                step /= 2
            else:
                return
            change = new_gradient - gradient
            if (curvature := np.vdot(step, change)) > 0:
                pairs.append((step, change, curvature))
            theta, value, gradient = theta + step, new_value, new_gradient
            watch.see(theta.T, value)

    return fit


def two_loop_step(gradient: Array, pairs: deque[tuple[Array, Array, Any]]) -> Array:
    if not pairs:
        return -gradient / np.linalg.norm(gradient)
    step, shares = -gradient, []
    for move, change, curvature in reversed(pairs):
        shares.append(np.vdot(move, step) / curvature)
        step -= shares[-1] * change
    _, change, curvature = pairs[-1]
    step *= curvature / np.vdot(change, change)
    for move, change, curvature in pairs:
        step += (shares.pop() - np.vdot(change, step) / curvature) * move
    return step

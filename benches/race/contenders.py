"""One function for each trainer on the CPU.

Each takes a problem, puts the data into the form that the trainer likes best (not timed), and returns a fit: a
function of the tolerance (timed). That returns a function that hands over the answer (not timed).
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from workloads import Problem

THREADS = len(os.sched_getaffinity(0))
WLOGIT = os.environ.get("WLOGIT", "wlogit")


@dataclass
class Answer:
    coefficients: Any
    intercepts: Any
    remark: str = ""


Fit = Callable[[float], Callable[[], Answer]]


def estimator(make: Callable[[float], Any], X: Any, y: Any) -> Fit:
    def fit(tol: float) -> Callable[[], Answer]:
        model = make(tol).fit(X, y)
        return lambda: Answer(model.coef_, model.intercept_)

    return fit


def sklearn(p: Problem, solver: str, dtype: Any = np.float32) -> Fit:
    from sklearn.linear_model import LogisticRegression

    options = dict(C=p.workload.C, l1_ratio=p.workload.l1_ratio, solver=solver, max_iter=10_000)
    return estimator(lambda tol: LogisticRegression(tol=tol, **options), p.X.astype(dtype, copy=False), p.y)


def sklearnex(p: Problem, solver: str) -> Fit:
    from sklearnex.linear_model import LogisticRegression

    X = np.ascontiguousarray(p.X, np.float32)
    return estimator(lambda tol: LogisticRegression(C=p.workload.C, solver=solver, tol=tol, max_iter=10_000), X, p.y)


def glum(p: Problem, dtype: Any = np.float32) -> Fit:
    from glum import GeneralizedLinearRegressor

    options = dict(family="binomial", alpha=p.strength, l1_ratio=p.workload.l1_ratio)
    X = np.asfortranarray(p.X, dtype)
    return estimator(lambda tol: GeneralizedLinearRegressor(gradient_tol=tol, **options), X, p.y.astype(dtype))


def skglm(p: Problem) -> Fit:
    from skglm import SparseLogisticRegression

    X = np.asfortranarray(p.X, np.float64)
    SparseLogisticRegression(alpha=p.strength, tol=1e-2).fit(np.asfortranarray(X[:2000]), p.y[:2000])  # compiles it
    return estimator(lambda tol: SparseLogisticRegression(alpha=p.strength, tol=tol), X, p.y)


def snapml(p: Problem, dual: bool) -> Fit:
    from snapml import LogisticRegression

    # Its intercept is penalised: a large constant column makes that negligible, but stalls the dual solver.
    options = dict(regularizer=1 / p.workload.C, fit_intercept=True, intercept_scaling=1.0 if dual else 100.0)
    solver = dict(penalty="l1" if p.workload.l1_ratio else "l2", dual=dual, n_jobs=THREADS, max_iter=10_000)
    return estimator(lambda tol: LogisticRegression(tol=tol, **options, **solver), p.X, p.y)


def liblinear(p: Problem) -> Fit:
    from liblinear.liblinearutil import parameter, problem, train

    data = problem(2 * p.y.astype(float) - 1, sp.csr_matrix(p.X, dtype=float), bias=1)
    flags = f"-s {6 if p.workload.l1_ratio else 0} -c {p.workload.C} -B 1 -R -q -m {THREADS}"

    def fit(tol: float) -> Callable[[], Answer]:
        model = train(data, parameter(f"{flags} -e {tol}"))
        w = np.ctypeslib.as_array(model.w, (p.X.shape[1] + 1,)).copy()
        return lambda: Answer(w[:-1], w[-1])

    return fit


def liblinear_command(p: Problem) -> Fit:
    """From the file to a saved model. Debian's liblinear-tools has it, without the flag that frees the intercept."""
    folder = tempfile.TemporaryDirectory()

    def fit(tol: float) -> Callable[[], Answer]:
        output = f"{folder.name}/model"
        subprocess.run(
            ["liblinear-train", *f"-s 0 -c {p.workload.C} -B 1 -q -e {tol}".split(), p.path, output], check=True
        )

        def answer() -> Answer:
            with open(output) as file:
                head, weights = file.read().split("\nw\n")
            w = np.array(weights.split(), float) * (1 if "label 1 " in head else -1)
            return Answer(w[:-1], w[-1])

        return answer

    return fit


def wlogit_arguments(p: Problem) -> list[str]:
    spec = p.workload
    target = {"array": ["--labels", p.stem + ".y.npy"], "libsvm": []}[spec.form]
    return [p.path, *target, "--C", str(spec.C), *(["--l1-ratio", str(spec.l1_ratio)] if spec.l1_ratio else [])]


def wlogit_command(p: Problem) -> Fit:
    """The whole process, from opening the files to writing the model."""
    folder = tempfile.TemporaryDirectory()

    def fit(_: float) -> Callable[[], Answer]:
        output = f"{folder.name}/model.json"
        subprocess.run([WLOGIT, "train", *wlogit_arguments(p), "--quiet", "-o", output], check=True)

        def answer() -> Answer:
            with open(output) as file:
                model = json.load(file)
            os.remove(output)
            found = Answer(model["coefficients"], model["intercepts"])
            return replace(found, remark=f"{model['fit']['passes']:.1f} passes on {model['fit']['device']}")

        return answer

    return fit


CONTENDERS: dict[str, Callable[[Problem], Fit]] = {
    "wlogit": wlogit_command,
    "sklearn-lbfgs": partial(sklearn, solver="lbfgs"),
    "sklearn-lbfgs-f64": partial(sklearn, solver="lbfgs", dtype=np.float64),
    "sklearn-newton-cholesky": partial(sklearn, solver="newton-cholesky"),
    "sklearn-newton-cholesky-f64": partial(sklearn, solver="newton-cholesky", dtype=np.float64),
    "sklearn-newton-cg": partial(sklearn, solver="newton-cg"),
    "sklearn-newton-cg-f64": partial(sklearn, solver="newton-cg", dtype=np.float64),
    "sklearn-saga": partial(sklearn, solver="saga"),
    "sklearnex-lbfgs": partial(sklearnex, solver="lbfgs"),
    "sklearnex-newton-cg": partial(sklearnex, solver="newton-cg"),
    "glum": glum,
    "glum-f64": partial(glum, dtype=np.float64),
    "skglm": skglm,
    "snapml": partial(snapml, dual=False),
    "snapml-dual": partial(snapml, dual=True),
    "liblinear": liblinear,
    "liblinear-command": liblinear_command,
}

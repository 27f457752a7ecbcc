"""One function for each trainer on the CPU.

Each takes a problem, puts the data into the form that the trainer likes best (not timed), and returns a fit: a
function of the tolerance (timed). That returns a function that hands over the answer (not timed).
"""

import json
import os
import re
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


def glum_model(p: Problem, tol: float) -> Any:
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(
        family="binomial", alpha=p.strength, l1_ratio=p.workload.l1_ratio, gradient_tol=tol
    )


def glum(p: Problem, dtype: Any = np.float32) -> Fit:
    glum_model(p, 1.0)  # imports it
    return estimator(partial(glum_model, p), np.asfortranarray(p.X, dtype), p.y.astype(dtype, copy=False))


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


def by_name(p: Problem, names: list[str], coefficients: Any) -> Any:
    """Puts a table's coefficients into the order of X. Each name ends in its column's number."""
    w = np.zeros(p.X.shape[1])
    w[[int(re.findall(r"\d+", name)[-1]) for name in names]] = coefficients
    return w


def after_polars(p: Problem, peer: str) -> Fit:
    """From the file to a model: polars reads it, with the types given, and the peer fits it."""
    import pandas as pd
    import polars as pl

    scan: Any = pl.scan_csv if p.workload.form == "csv" else pl.scan_parquet
    types = {name: pl.Categorical if name[0] == "c" else pl.Float32 for name in scan(p.path).collect_schema()}
    fields = [name for name in types if name[0] == "c"]

    def fit(tol: float) -> Callable[[], Answer]:
        table = (
            pl.read_csv(p.path, schema=types)
            if p.workload.form == "csv"
            else pl.read_parquet(p.path).cast(pl.Schema(types))
        )
        y, numbers = table["y"].to_numpy(), table.drop("y", *fields)
        X: Any = numbers.to_numpy(order="fortran" if peer == "glum" else "c")
        if not fields:
            return CONTENDERS[peer](replace(p, X=X, y=y))(tol)
        if peer == "glum":  # takes categories as they are
            frame: pd.DataFrame = table.drop("y").to_pandas()
            model = glum_model(p, tol).fit(
                frame.apply(lambda c: c.cat.remove_unused_categories() if c.name in fields else c), y
            )
            return lambda: Answer(by_name(p, model.feature_names_, model.coef_), model.intercept_)
        # All fields share one list of levels, so their codes are column numbers already.
        names = numbers.columns + list(table[fields[0]].cat.get_categories())
        codes = table.select(pl.col(fields).to_physical().cast(pl.Int32) + X.shape[1]).to_numpy(order="c")
        indices = np.hstack([np.broadcast_to(np.arange(X.shape[1], dtype=np.int32), X.shape), codes])
        values = np.hstack([X, np.ones(codes.shape, np.float32)])
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        X = sp.csr_matrix((values.ravel(), indices.ravel(), starts), shape=(len(y), len(names)))
        hand_over = CONTENDERS[peer](replace(p, X=X, y=y))(tol)
        return lambda: Answer(by_name(p, names, np.ravel(hand_over().coefficients)), hand_over().intercepts)

    return fit


def wlogit_arguments(p: Problem) -> list[str]:
    spec = p.workload
    target = {"array": ["--labels", p.stem + ".y.npy"], "libsvm": []}.get(spec.form, ["--target", "y"])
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
            w = by_name(p, model["features"], model["coefficients"][0]) if model["features"] else model["coefficients"]
            return Answer(w, model["intercepts"], f"{model['fit']['passes']:.1f} passes on {model['fit']['device']}")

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
CONTENDERS |= {f"polars+{peer}": partial(after_polars, peer=peer) for peer in list(CONTENDERS)}

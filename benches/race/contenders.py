"""One function for each trainer on the CPU.

Each takes a problem, puts the data into the form that the trainer likes best (not timed), and returns a fit: a
function of the tolerance (timed). That returns a function that hands over the answer (not timed).
"""

import contextlib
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
import watched
from workloads import Problem

THREADS = len(os.sched_getaffinity(0))
WLOGIT = os.environ.get("WLOGIT", "wlogit")


@dataclass
class Answer:
    coefficients: Any
    intercepts: Any
    remark: str = ""
    held_out_loss: float | None = None  # after cross-validation, this is the answer
    uncounted: float = 0.0  # seconds of the fit that were spent on watching it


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


def until_goal(p: Problem, prepare: Callable[..., Callable[[watched.Watch], None]], **options: Any) -> Fit:
    run = prepare(p, **options)

    def fit(_: float) -> Callable[[], Answer]:
        watch = watched.Watch(p)
        with contextlib.suppress(watched.Reached):
            run(watch)
        return lambda: Answer(watch.theta[:, :-1], watch.theta[:, -1], uncounted=watch.seconds)

    return fit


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

    def by_column(X: Any) -> Any:
        return X.astype(float).tocsc() if sp.issparse(X) else np.asfortranarray(X, np.float64)

    X, few = by_column(p.X), slice(None, None, 1 + len(p.y) // 2000)
    SparseLogisticRegression(alpha=p.strength, tol=1e-2).fit(by_column(p.X[few]), p.y[few])  # compiles it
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
    types = {name: pl.Categorical() if name[0] == "c" else pl.Float32() for name in scan(p.path).collect_schema()}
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
        names = numbers.columns + [level or "" for level in pl.Categories()]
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
    strength = ["--cv", str(spec.folds)] if spec.folds else ["--C", str(spec.C)] if spec.C < np.inf else []
    return [p.path, *target, *strength, *(["--l1-ratio", str(spec.l1_ratio)] if spec.l1_ratio else [])]


def glum_errors(p: Problem) -> Fit:
    X, y = np.asfortranarray(p.X, np.float64), p.y.astype(np.float64)  # its standard errors refuse f32

    def fit(tol: float) -> Callable[[], Answer]:
        model = glum_model(p, tol).fit(X, y)
        model.std_errors(X, y, robust=False, expected_information=True, dispersion=1)
        return lambda: Answer(model.coef_, model.intercept_)

    return fit


def statsmodels(p: Problem) -> Fit:
    from statsmodels.api import Logit, add_constant

    X = add_constant(p.X.astype(float))

    def fit(tol: float) -> Callable[[], Answer]:
        result = Logit(p.y, X, check_rank=False).fit(method="newton", tol=tol, disp=False)
        return lambda: Answer(result.params[1:], result.params[0], f"standard errors to {result.bse.max():.2g}")

    return fit


def path_of(p: Problem) -> Any:
    """The 20 values of λ that wlogit tries, and glmnet too. The columns have unit variance already."""
    first = np.abs((p.y - p.y.mean()) @ p.X).max() / len(p.y)
    return np.geomspace(first, 1e-4 * first, 20)


def glmnet_cv(p: Problem) -> Fit:
    """R is started, and has the data, before the clock is. The folds run on all cores. Debian has r-cran-glmnet."""
    script = f"""suppressMessages(library(glmnet)); input <- file("/dev/stdin", "rb", raw = TRUE); n <- {len(p.y)}
        X <- matrix(readBin(input, "double", n * {p.X.shape[1]}, 4), n); y <- readBin(input, "double", n, 4)
        lambda <- c({",".join(map(repr, path_of(p).tolist()))}); fold <- seq_len(n) %% {p.workload.folds}
        one <- function(k) {{
            model <- glmnet(X[fold != k, ], y[fold != k], "binomial", lambda = lambda, thresh = tol)
            if (k < 0) return(0 * lambda)
            z <- predict(model, X[fold == k, ]); colSums(log1p(exp(z)) - y[fold == k] * z) / n }}
        cat("ready\\n")
        while (length(tol <- readBin(input, "double"))) {{
            losses <- parallel::mclapply(-1:{p.workload.folds - 1}, one, mc.cores = {THREADS})
            cat(format(min(Reduce(`+`, losses)), digits = 12), "\\n") }}"""
    with tempfile.NamedTemporaryFile("w", suffix=".R") as file:
        file.write(script)
        file.flush()
        r: Any = subprocess.Popen(["Rscript", file.name], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        r.stdin.write(p.X.tobytes(order="F") + p.y.tobytes())
        r.stdin.flush()
        r.stdout.readline()

    def fit(tol: float) -> Callable[[], Answer]:
        r.stdin.write(np.float64(tol * 1e-3).tobytes())
        r.stdin.flush()
        loss = float(r.stdout.readline())
        return lambda: Answer(None, None, held_out_loss=loss)

    return fit


def glum_cv(p: Problem) -> Fit:
    from glum import GeneralizedLinearRegressorCV

    X, options = np.asfortranarray(p.X), dict(family="binomial", l1_ratio=1.0, alphas=path_of(p), cv=p.workload.folds)

    def fit(tol: float) -> Callable[[], Answer]:
        model = GeneralizedLinearRegressorCV(gradient_tol=tol, **options).fit(X, p.y)
        return lambda: Answer(None, None, held_out_loss=model.deviance_path_.mean(0).min() / 2)

    return fit


def sklearn_cv(p: Problem) -> Fit:
    from sklearn.linear_model import LogisticRegressionCV

    options = dict(Cs=1 / (path_of(p) * len(p.y)), l1_ratios=[1], cv=p.workload.folds, solver="saga", n_jobs=THREADS)

    def fit(tol: float) -> Callable[[], Answer]:
        model = LogisticRegressionCV(tol=tol, scoring="neg_log_loss", use_legacy_attributes=False, **options).fit(
            p.X, p.y
        )
        return lambda: Answer(None, None, held_out_loss=-model.scores_.mean(0).max())

    return fit


def wlogit_python(p: Problem) -> Fit:
    from wlogit import LogisticRegression, LogisticRegressionCV

    spec = p.workload
    if spec.folds:
        search = LogisticRegressionCV(Cs=1 / (path_of(p) * len(p.y)), l1_ratios=[spec.l1_ratio], cv=spec.folds)
        return lambda _: partial(Answer, None, None, held_out_loss=-search.fit(p.X, p.y).scores_.mean(0).max())
    return estimator(lambda _: LogisticRegression(C=spec.C, l1_ratio=spec.l1_ratio), p.X, p.y)


def wlogit_command(p: Problem, flags: str = "") -> Fit:
    """The whole process, from opening the files to writing the model."""
    folder = tempfile.TemporaryDirectory()

    def fit(_: float) -> Callable[[], Answer]:
        output = f"{folder.name}/model.json"
        subprocess.run([WLOGIT, "train", *wlogit_arguments(p), *flags.split(), "--quiet", "-o", output], check=True)

        def answer() -> Answer:
            with open(output) as file:
                model = json.load(file)
            os.remove(output)
            w = by_name(p, model["features"], model["coefficients"][0]) if model["features"] else model["coefficients"]
            remark = f"{model['fit']['passes']:.1f} passes on {model['fit']['device']}"
            return Answer(w, model["intercepts"], remark, model["path"] and min(model["path"]["log_loss"]))

        return answer

    return fit


CONTENDERS: dict[str, Callable[[Problem], Fit]] = {
    "wlogit": wlogit_command,
    "wlogit-python": wlogit_python,
    "wlogit-tight": partial(wlogit_command, flags="--tol 1e-10 --device cpu"),
    "glum-errors": glum_errors,
    "statsmodels": statsmodels,
    "glmnet-cv": glmnet_cv,
    "glum-cv": glum_cv,
    "sklearn-cv": sklearn_cv,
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
CONTENDERS["watched-numpy-lbfgs"] = partial(until_goal, prepare=watched.numpy_lbfgs)
CONTENDERS |= {
    f"watched-{solver}{suffix}": partial(until_goal, prepare=watched.sklearn, solver=solver, dtype=dtype)
    for solver in ["lbfgs", "newton-cg", "newton-cholesky"]
    for suffix, dtype in [("", np.float32), ("-f64", np.float64)]
}
CONTENDERS |= {f"polars+{peer}": partial(after_polars, peer=peer) for peer in list(CONTENDERS)}

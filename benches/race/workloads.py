"""The workloads, the peers that run on each, and their files."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import generators as make
import numpy as np
import real
import scipy.sparse as sp
from generators import Array, Data
from numpy.random import Generator
from scipy.special import logsumexp

DENSE = "sklearn-newton-cholesky sklearnex-newton-cg sklearn-lbfgs sklearn-newton-cg liblinear"
SPARSE = "liblinear sklearn-newton-cg sklearn-lbfgs-f64 sklearn-saga"


@dataclass(frozen=True)
class Workload:
    data: str  # names its files, which workloads may share
    rows: int
    generate: Callable[[Generator, int], Data]
    fastest: str  # the peers that always run
    others: str = DENSE  # those that run with --all
    judge: str = "sklearn-newton-cholesky-f64"  # finds the optimum
    C: float = 1.0  # infinity means no flags: no penalty, and standard errors
    folds: int = 0  # with folds, C is chosen among 20
    l1_ratio: float = 0.0
    form: str = "array"  # the file that trainers start from: "array", "libsvm", "csv" or "parquet"
    known: float | None = None  # the optimum at scale 1 and seed 0, which takes the judge minutes


def shape(name: str, rows: int, generate: Callable[[Generator, int], Data]) -> Workload:
    return Workload(name, rows, generate, "sklearnex-lbfgs sklearn-newton-cholesky glum")


def wide_shape(name: str, rows: int, columns: int) -> Workload:
    peers = "sklearnex-newton-cg sklearnex-lbfgs sklearn-newton-cg"
    return Workload(name, rows, lambda r, n: make.factors(r, n, columns), peers, judge="sklearn-newton-cg-f64", C=0.1)


TALL = Workload("tall", 4_000_000, lambda r, n: make.dense(r, n, 28), "sklearnex-lbfgs glum", known=0.4619102429988116)
TABLE = Workload(
    "table", 1_000_000, lambda r, n: make.dense(r, n, 200, raw=True, shift=-3.0), "glum", known=0.25345352380388875
)
WIDE = Workload(
    "wide",
    100_000,
    lambda r, n: make.dense(r, n, 2000),
    "snapml-dual sklearnex-lbfgs",
    C=0.01,
    known=0.4549707944478253,
)
CLICKS = Workload("clicks", 1_000_000, make.clicks, "snapml-dual", SPARSE, "liblinear", C=0.1, known=0.4270756922281935)
TEXT = Workload("text", 500_000, make.text, "snapml-dual", SPARSE, "liblinear", C=4.0, known=0.39295700109719833)
MIXED = Workload("mixed", 4_000_000, make.mixed, "polars+glum polars+snapml-dual", "polars+liblinear", "wlogit-tight")
CLASSES = Workload(
    "classes",
    200_000,
    lambda r, n: make.dense(r, n, 256, classes=10),
    "sklearnex-newton-cg",
    "sklearnex-lbfgs sklearn-newton-cg sklearn-lbfgs",
    "sklearn-newton-cg-f64",
    known=1.3906065201246425,
)
LASSO = Workload(
    "lasso",
    200_000,
    lambda r, n: make.dense(r, n, 500, active=0.1),
    "glum",
    "liblinear skglm snapml sklearn-saga",
    "glum-f64",
    C=0.005,
    l1_ratio=1.0,
    known=0.4755876215037503,
)
INFERENCE: dict[str, Any] = dict(
    C=np.inf, fastest="glum-errors statsmodels", others="", judge="statsmodels", known=None
)
GENERATED = {
    "tall": replace(TALL, others=DENSE + " snapml-dual"),
    "table": replace(TABLE, others=DENSE + " sklearn-newton-cholesky-f64 snapml-dual"),
    "wide": replace(WIDE, others=DENSE + " glum"),
    "5-columns": shape("5-columns", 10_000_000, lambda r, n: make.dense(r, n, 5)),
    "61-columns": shape("61-columns", 2_000_000, lambda r, n: make.dense(r, n, 61)),
    "700-columns": shape("700-columns", 200_000, lambda r, n: make.dense(r, n, 700)),
    "f64": shape("f64", 2_000_000, lambda r, n: make.in_f64(make.dense(r, n, 40))),
    "column-order": shape("column-order", 2_000_000, lambda r, n: make.by_column(make.dense(r, n, 40))),
    "sorted": shape("sorted", 2_000_000, lambda r, n: make.by_label(make.dense(r, n, 40))),
    "rare": shape("rare", 2_000_000, lambda r, n: make.dense(r, n, 40, shift=-8.9)),
    "more-columns": wide_shape("more-columns", 1_000, 10_000),
    "4096-columns": wide_shape("4096-columns", 20_000, 4_096),
    "text": TEXT,
    "clicks": CLICKS,
    "classes": CLASSES,
    "lasso": LASSO,
    "tall-errors": replace(TALL, **INFERENCE),
    "table-errors": replace(TABLE, **INFERENCE),
    "lasso-cv": replace(LASSO, folds=5, fastest="glmnet-cv glum-cv sklearn-cv", others=""),
    "text-libsvm": replace(TEXT, form="libsvm", fastest="liblinear-command", others=""),
    "tall-csv": replace(TALL, form="csv", fastest="polars+glum polars+sklearnex-lbfgs", others=""),
    "tall-parquet": replace(TALL, form="parquet", fastest="polars+glum polars+sklearnex-lbfgs", others=""),
    "mixed-csv": replace(MIXED, form="csv"),
    "mixed-parquet": replace(MIXED, form="parquet"),
}

WATCHED = "watched-newton-cg watched-lbfgs watched-numpy-lbfgs watched-newton-cg-f64"
BOTH_METHODS = "watched-numpy-lbfgs watched-newton-cg"
FEW_PARAMETERS = "watched-newton-cholesky watched-newton-cholesky-f64"
DENSE_MANY = WATCHED + " sklearnex-newton-cg sklearnex-lbfgs"
SPARSE_TWO = WATCHED + " liblinear snapml-dual"
L1_TWO = "liblinear skglm snapml sklearn-saga"


def real_data(name: str, load: Callable[[], Data], fastest: str, others: str, **settings: Any) -> Workload:
    """No peer reaches ten digits on these in useful time, so wlogit is the judge. A peer below it shows as a gap."""
    return Workload(name, 0, lambda _rng, _rows: load(), fastest, others, "wlogit-tight", **settings)


def shirts() -> Data:
    return real.one_against_rest(real.fashion(), 6)


def intents() -> Data:
    return real.tf_idf(real.clinc(), ngram_range=(1, 2), min_df=2)


def glosses() -> Data:
    return real.tf_idf(real.wordnet(), min_df=2)


def persons() -> Data:
    return real.one_against_rest(real.tf_idf(real.wordnet(), ngram_range=(1, 2)), 18)


def letters() -> Data:
    return real.uci_table("LetterRecognition", "lettr")


# C is scikit-learn's default, or near what validation chooses.
REAL = {
    "fashion": real_data("fashion", real.fashion, "watched-newton-cg", DENSE_MANY),
    "shirts": real_data("shirts", shirts, "watched-newton-cholesky", DENSE_MANY + " glum snapml-dual"),
    "letters": real_data("letters", letters, FEW_PARAMETERS, DENSE_MANY),
    "probe": real_data("probe", real.sentence_embeddings, "watched-numpy-lbfgs", DENSE_MANY, C=100.0),
    "tokens": real_data("tokens", real.next_tokens, "watched-numpy-lbfgs", DENSE_MANY, C=0.1),
    "intents": real_data("intents", intents, "watched-numpy-lbfgs", WATCHED, C=30.0),
    "glosses": real_data("glosses", glosses, "watched-newton-cg", WATCHED, C=10.0),
    "persons": real_data("persons", persons, "liblinear", SPARSE_TWO, C=100.0),
    "persons-l1": real_data("persons", persons, "liblinear", L1_TWO, C=10.0, l1_ratio=1.0),
    "flights": real_data("flights", real.flights, "liblinear", SPARSE_TWO),
}
OTHER_STRENGTHS = {
    f"{name}-{suffix}": replace(workload, C=factor * workload.C)
    for name, workload in REAL.items()
    for suffix, factor in [("weak", 10), ("strong", 0.1)]
}
MORE_REAL = {
    "mnist": real_data("mnist", real.mnist, BOTH_METHODS + " watched-lbfgs", DENSE_MANY),
    "shuttle": real_data("shuttle", lambda: real.uci_table("Shuttle", "Class"), FEW_PARAMETERS, DENSE_MANY),
    "satellite": real_data("satellite", lambda: real.uci_table("Satellite", "classes"), FEW_PARAMETERS, DENSE_MANY),
    "occupations": real_data("occupations", real.occupations, FEW_PARAMETERS, WATCHED),
    "last-words": real_data("last-words", real.last_words, BOTH_METHODS, WATCHED, C=10.0),
    "shirts-l1": replace(REAL["shirts"], fastest="glum liblinear", others=L1_TWO, C=0.1, l1_ratio=1.0),
    "intents-l1": replace(REAL["intents"], fastest="sklearn-saga", others="", C=10.0, l1_ratio=1.0),
    "mnist-elastic": real_data("mnist", real.mnist, "sklearn-saga", "", C=0.01, l1_ratio=0.5),
}
GROUPS = {"real": REAL, "other-strengths": OTHER_STRENGTHS, "more-real": MORE_REAL, "generated": GENERATED}
WORKLOADS = REAL | OTHER_STRENGTHS | MORE_REAL | GENERATED


@dataclass
class Problem:
    workload: Workload
    X: Any
    y: Array
    stem: str  # FOLDER/NAME, for trainers that read files
    goal: float = 0.0  # the objective at which a trainer has finished

    @property
    def strength(self) -> float:
        return 1 / (self.workload.C * len(self.y))

    @property
    def path(self) -> str:
        if self.workload.form != "array":
            return f"{self.stem}.{self.workload.form}"
        return self.stem + (".X.npz" if sp.issparse(self.X) else ".X.npy")

    def objective(self, coefficients: Any, intercepts: Any) -> float:
        """Recomputed in f64, whatever the trainer says."""
        W = np.atleast_2d(np.asarray(coefficients, float))
        b = np.atleast_1d(np.asarray(intercepts, float))
        loss = 0.0
        for start in range(0, len(self.y), make.BLOCK):
            z = self.X[start : start + make.BLOCK].astype(float) @ W.T + b
            y = self.y[start : start + make.BLOCK].astype(int)
            if len(W) == 1:
                loss += np.sum(np.logaddexp(0, z[:, 0]) - y * z[:, 0])
            else:
                loss += np.sum(logsumexp(z, axis=1) - z[np.arange(len(y)), y])
        ratio = self.workload.l1_ratio
        return float(loss / len(self.y) + self.strength * (ratio * np.abs(W).sum() + (1 - ratio) / 2 * np.sum(W**2)))


def prepare(workload: Workload, folder: Path, scale: float, seed: int) -> None:
    """Writes the workload's files, unless they are there."""
    stem = folder / workload.data
    if not Path(f"{stem}.y.npy").exists():
        X, y = workload.generate(np.random.default_rng(seed), int(workload.rows * scale))
        folder.mkdir(parents=True, exist_ok=True)
        if sp.issparse(X):
            sp.save_npz(f"{stem}.X.npz", X, compressed=False)
        else:
            np.save(f"{stem}.X.npy", X)
        np.save(f"{stem}.y.npy", y)
    if workload.form != "array" and not Path(f"{stem}.{workload.form}").exists():
        write_file(load(workload, folder))


def write_file(p: Problem) -> None:
    if p.workload.form == "libsvm":
        from sklearn.datasets import dump_svmlight_file

        dump_svmlight_file(p.X, p.y, p.path, zero_based=False)
        return
    import polars as pl

    numbers = p.X[:, : make.MIXED_NUMBERS].toarray() if sp.issparse(p.X) else p.X
    table = pl.DataFrame({f"x{j}": numbers[:, j] for j in range(numbers.shape[1])})
    if sp.issparse(p.X):
        # Each level is named after its column in X.
        columns = p.X[:, make.MIXED_NUMBERS :].indices.reshape(len(p.y), -1) + make.MIXED_NUMBERS
        names = pl.Series([f"lv{column:05}" for column in range(p.X.shape[1])])
        table = table.with_columns(
            **{f"c{field}": names.gather(columns[:, field]) for field in range(columns.shape[1])}
        )
    table = table.with_columns(y=p.y.astype(np.int8))
    if p.workload.form == "csv":
        table.write_csv(p.path)
    else:
        table.write_parquet(p.path)


def load(workload: Workload, folder: Path) -> Problem:
    stem = str(folder / workload.data)
    X = sp.load_npz(f"{stem}.X.npz") if Path(f"{stem}.X.npz").exists() else np.load(f"{stem}.X.npy")
    return Problem(workload, X, np.load(f"{stem}.y.npy"), stem)

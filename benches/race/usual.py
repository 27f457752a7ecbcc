"""What a user would otherwise run: polars to read and encode, scikit-learn at its defaults, and matplotlib."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
from matplotlib.figure import Figure
from sklearn import calibration, metrics
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler


def read(path: Path) -> tuple[Any, Any]:
    if path.suffix == ".libsvm":
        return tuple(load_svmlight_file(str(path), zero_based=False))
    if path.suffix in (".npy", ".npz"):
        return (np.load if path.suffix == ".npy" else sp.load_npz)(path), np.load(path.with_suffix(".labels.npy"))
    readers: dict[str, Any] = {".csv": pl.read_csv, ".parquet": pl.read_parquet, ".arrow": pl.read_ipc}
    table = readers[path.suffix](path)
    return table.drop("y"), table["y"]


class Usual:
    """Each operation takes X and y, and leaves its files in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def encode(self, X: Any) -> Any:
        if not isinstance(X, pl.DataFrame):
            return X
        columns = [pl.col(name).fill_null(mean) for name, mean in self.means.items()]
        columns += [
            (pl.col(name) == level).cast(pl.Float32).alias(name + level)
            for name, levels in self.levels.items()
            for level in levels
        ]
        return X.select(columns).to_numpy()

    def train(self, X: Any, y: Any) -> None:
        if isinstance(X, pl.DataFrame):
            self.means = {column.name: column.mean() for column in X if column.dtype.is_numeric()}
            self.levels = {column.name: column.unique() for column in X if column.name.startswith("text")}
        scaler = None if sp.issparse(X) else StandardScaler()
        X = self.encode(X)
        self.model = LogisticRegression().fit(scaler.fit_transform(X) if scaler else X, np.asarray(y))
        if scaler:
            # So that prediction pays for no scaling.
            self.model.coef_ /= scaler.scale_
            self.model.intercept_ -= self.model.coef_ @ scaler.mean_
        (self.folder / "usual.pickle").write_bytes(pickle.dumps(self.model))

    def probabilities(self, X: Any, y: Any = None) -> Any:
        return self.model.predict_proba(self.encode(X))

    def predict(self, X: Any, y: Any) -> None:
        p = self.probabilities(X)
        table = pl.DataFrame(p[:, 1:] if p.shape[1] == 2 else p)
        labels = pl.Series(self.model.classes_.tolist()).gather(p.argmax(axis=1))
        table.insert_column(0, labels.alias("prediction")).write_csv(self.folder / "usual.csv")

    def scored(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Each row's class as a number, which makes scikit-learn's metrics much quicker, and its probabilities."""
        classes = self.model.classes_.tolist()
        return pl.Series(y).replace_strict(classes, list(range(len(classes)))).to_numpy(), self.probabilities(X)

    def measure(self, y: Any, p: Any) -> list[Any]:
        found = [metrics.log_loss(y, p, labels=range(p.shape[1])), metrics.confusion_matrix(y, p.argmax(axis=1))]
        ranking = [metrics.roc_auc_score, metrics.average_precision_score, metrics.brier_score_loss]
        return found + [metric(y, p[:, 1]) for metric in ranking if p.shape[1] == 2]

    def evaluate(self, X: Any, y: Any) -> None:
        self.measure(*self.scored(X, y))

    def summary(self, X: Any = None, y: Any = None) -> str:
        w = pickle.loads((self.folder / "usual.pickle").read_bytes()).coef_.ravel()
        return str(pd.DataFrame({"estimate": w, "odds": np.exp(w)}).nlargest(2_100, "estimate").to_string())

    def plot(self, X: Any, y: Any) -> None:
        y, p = self.scored(X, y)
        (self.folder / "usual.svg").write_text(picture(*metrics.roc_curve(y == 1, p[:, 1])[:2]))

    def report(self, X: Any, y: Any) -> None:
        y, p = self.scored(X, y)
        curves = [metrics.roc_curve, metrics.precision_recall_curve, calibration.calibration_curve]
        pictures = [picture(*curve(y == 1, p[:, 1])[:2]) for curve in curves]
        (self.folder / "usual.html").write_text("".join([self.summary(), str(self.measure(y, p)), *pictures]))


def picture(x: Any, y: Any) -> str:
    figure, text = Figure(), io.StringIO()
    figure.subplots().plot(x, y)
    figure.savefig(text, format="svg")
    return text.getvalue()

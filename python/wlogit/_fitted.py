"""What a fitted estimator can do. Predictions follow `coef_`, `intercept_` and `classes_`, even once assigned."""

import io
import json
import warnings
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from . import _core, _inputs

ADVICE = {
    "max_iter": "it ran out of steps. Raise max_iter",
    "stalled": "no step helped any more. Lower C",
    "separated": "the classes are separated, so there is no finite optimum. Give C a finite value",
}
Parameters = tuple[NDArray[Any], NDArray[Any]]


def parameters_of(model: _core.Model) -> Parameters:
    intercepts = np.array(model.intercepts)
    return np.frombuffer(model.coefficients()).reshape(len(intercepts), -1), intercepts


def with_parameters(model: _core.Model | None, classes: NDArray[Any], coef: Any, intercept: Any) -> _core.Model:
    """A model with these parameters, which makes its features as `model` does."""
    coef = np.ascontiguousarray(coef.toarray() if sp.issparse(coef) else coef, np.float64)
    intercepts = np.broadcast_to(np.asarray(intercept, float), coef.shape[:1]).tolist()
    return _core.with_parameters(model, _inputs.spelt(classes), coef, intercepts)


def warn_of(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=4)


class Fitted(ClassifierMixin, BaseEstimator):
    coef_: Any
    intercept_: Any
    classes_: NDArray[Any]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _adopt(self, model: _core.Model, notes: list[str], classes: Any = None, dtype: Any = np.float64) -> Self:
        facts = json.loads(model.facts())
        own = _inputs.typed(facts["classes"], facts["class_type"]) if classes is None else classes
        order = np.argsort(own, kind="stable")
        coef, intercept = parameters_of(model)
        is_as_it_was = dtype == np.float64 and (order[1:] > order[:-1]).all()
        if len(own) == 2 and order[0]:
            coef, intercept = -coef, -intercept
        elif len(own) > 2 and not (is_as_it_was and facts["fit"]["parameters"] is None):
            coef, intercept = coef[order], intercept[order]
            if facts["fit"]["parameters"] is not None:
                # The model holds its first class at zero. In scikit-learn the classes sum to zero.
                coef, intercept, is_as_it_was = coef - coef.mean(axis=0), intercept - intercept.mean(), False
        self.classes_ = own[order]
        self.coef_, self.intercept_ = coef.astype(dtype, copy=False), intercept.astype(dtype, copy=False)
        self._model = model
        self._scorer = model if is_as_it_was else with_parameters(model, self.classes_, coef, intercept)
        self._known = (self.coef_.copy(), self.intercept_.copy())

        columns = facts["columns"]
        self.features_, self.penalty_, self.notes_ = facts["features"], facts["penalty"], notes
        self.status_ = facts["fit"]["status"]
        self.n_iter_ = np.array([facts["fit"]["iterations"]], np.int32)
        self.n_features_in_ = len(columns) if columns else coef.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if columns:
            self.feature_names_in_ = np.array(columns, object)
        if self.status_ != "converged":
            warnings.warn(f"the fit did not converge: {ADVICE[self.status_]}", ConvergenceWarning, stacklevel=4)
        if facts["left_out"]:
            warn_of([f"left out as ids: {facts['left_out']}"])
        return self

    def _models(self) -> tuple[_core.Model, _core.Model]:
        """The model as it is saved, and one with the same probabilities whose logits are those of `coef_`."""
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        coef = self.coef_.toarray() if sp.issparse(self.coef_) else self.coef_
        known = getattr(self, "_known", None)
        if known and np.array_equal(known[0], coef) and np.array_equal(known[1], self.intercept_):
            return self._model, self._scorer
        model = with_parameters(getattr(self, "_model", None), np.asarray(self.classes_), coef, self.intercept_)
        return model, model

    def _predict(self, X: Any, what: str) -> NDArray[Any]:
        model = self._models()[1]
        data = _inputs.features(X, rows_as_dicts=True)
        if data.names is None and data.columns not in (None, model.width):
            raise ValueError(
                f"X has {data.columns} features, but {type(self).__name__} "
                f"is expecting {model.width} features as input."
            )
        is_short = data.is_f32 and getattr(self.coef_, "dtype", None) == np.float32
        width = {"logits": len(model.intercepts), "classes": 1}.get(what, len(self.classes_))
        out = np.empty((model.count_rows(data), width), np.float32 if is_short else np.float64)
        warn_of(model.predict(data, what, out))
        return out[:, 0] if width == 1 else out

    def decision_function(self, X: Any) -> NDArray[Any]:
        """The logits: a vector with two classes, else one column for each class."""
        return self._predict(X, "logits")

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row. Of two, that is the second from p = 0.5 up."""
        indices = self._predict(X, "classes").astype(np.intp)
        return np.asarray(self.classes_)[indices]

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """One column for each of `classes_`. A dict is one row."""
        return self._predict(X, "probabilities")

    def predict_log_proba(self, X: Any) -> NDArray[Any]:
        """From the logits, so that a tiny probability keeps a finite logarithm."""
        return self._predict(X, "log probabilities")

    def reasons(self, X: Any, count: int = 3) -> list[list[str]]:
        """For each row, the terms that raise its logit most above their mean in training."""
        return self._models()[1].reasons(_inputs.features(X, rows_as_dicts=True), count)

    def sparsify(self) -> Self:
        """Makes `coef_` a sparse matrix."""
        self._models()
        self.coef_ = sp.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Makes `coef_` an array."""
        self._models()
        if sp.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self

    def summary(self, format: str = "text") -> str:
        """What `wlogit summary` prints: text, markdown, csv or latex. Standard errors need `C=numpy.inf`."""
        return self._models()[0].summary(format)

    def summary_table(self) -> Any:
        """The coefficients, errors and intervals as a pandas DataFrame."""
        import pandas as pd

        text = io.StringIO(self.summary("csv"))
        return pd.read_csv(text, dtype={"term": str, "class": str}, keep_default_na=False, na_values=[""])

    def tests(self) -> list[dict[str, Any]]:
        """Wald's joint test of each term."""
        return list(json.loads(self._models()[0].tests()))

    def margins(self, X: Any) -> list[dict[str, Any]]:
        """The average marginal effects of `wlogit margins`."""
        effects, notes = self._models()[0].margins(_inputs.features(X))
        warn_of(notes)
        return list(json.loads(effects))

    def compare(self, bigger: "Fitted") -> dict[str, Any]:
        """The likelihood-ratio test against a bigger model of the same rows."""
        return dict(json.loads(self._models()[0].compare(bigger._models()[0])))

    def evaluate(
        self, X: Any, y: Any = None, threshold: float | None = None, top_k: int | None = None
    ) -> dict[str, Any]:
        """The metrics of `wlogit evaluate --json`, from one read of X. Without y, X holds the target."""
        metrics, notes = self._models()[1].evaluate(_inputs.examples(X, y), threshold, top_k)
        warn_of(notes)
        return dict(json.loads(metrics))

    def plot(self, kind: str, path: str | PathLike[str], X: Any = None, y: Any = None) -> None:
        """Writes a picture of `wlogit plot`, as SVG or PNG. The boundary and the curves need X and y."""
        self._models()[0].plot(kind, path, None if X is None else _inputs.examples(X, y))

    def report(self, path: str | PathLike[str], X: Any = None, y: Any = None) -> None:
        """Writes the page of `wlogit report`. X and y add metrics, curves and the boundary."""
        self._models()[0].report(path, None if X is None else _inputs.examples(X, y))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model file that the command reads, and `wlogit.load` too."""
        self._models()[0].save(path)

    def to_sql(self, dialect: str, table: str) -> str:
        """The query of `wlogit export --to sql`, for duckdb, postgres or sqlite."""
        return self._models()[0].to_sql(dialect, table)

    def to_onnx(self, path: str | PathLike[str]) -> None:
        """Writes the file of `wlogit export --to onnx`."""
        self._models()[0].to_onnx(Path(path))

    def set_callbacks(self, *callbacks: Any) -> Self:
        """The solver runs without the interpreter, so it can call none."""
        if callbacks:
            raise NotImplementedError("wlogit does not call callbacks")
        return self

"""What both estimators do: fit through the native part, and predict from its model."""

import json
import warnings
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from . import _core, _inputs

ADVICE = {
    "max_iter": "it ran out of steps. Raise max_iter",
    "stalled": "no step helped any more. Lower C",
    "separated": "the classes are separated, so there is no finite optimum. Give C a finite value",
}


class Estimator(ClassifierMixin, BaseEstimator):
    penalty: str | None
    tol: float
    fit_intercept: bool
    class_weight: Any
    random_state: Any
    max_iter: int
    device: str
    formula: str | None
    text: Any
    ngram_range: tuple[int, int]
    min_count: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _options(self, c: list[float], l1_ratio: float | None, folds: int | None = None, **columns: Any) -> str:
        ratios = {"deprecated": l1_ratio or 0, "elasticnet": l1_ratio, "l1": 1, "l2": 0, None: 0}
        if (ratio := ratios.get(self.penalty)) is None:
            raise ValueError(
                f"penalty must be 'l1', 'l2', None, or 'elasticnet' with an l1_ratio, not {self.penalty!r}"
            )
        candidates = [] if self.penalty is None or c == [np.inf] else [float(value) for value in c]
        penalty: dict[str, Any] = {"c": candidates[0]} if candidates else {"lambda": 0}
        if folds:
            penalty = {"cross_validated": {"folds": folds, "candidates": candidates}}
        if self.formula:
            columns |= {"formula": self.formula, "target": None}
        if self.text is not None:
            columns |= {"text": _inputs.listed(self.text), "ngrams": self.ngram_range}
        options = {
            "columns": columns | {"min_count": int(self.min_count)},
            "penalty": penalty,
            "standardize": False,
            "l1_ratio": float(ratio),
            "intercept": bool(self.fit_intercept),
            "balance_classes": isinstance(self.class_weight, str),
            "tolerance": min(max(float(self.tol), 1e-15), 1e-6),
            # scikit-learn's default is meant for its looser tolerance.
            "max_iterations": int(self.max_iter if self.max_iter < 100 else max(self.max_iter, 1000)),
            "seed": int(self.random_state) if isinstance(self.random_state, Integral) else 0,
            "device": self.device,
        }
        return json.dumps(options)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        c: list[float],
        l1_ratios: list[Any],
        cv: Any = None,
        groups: Any = None,
        validation: Any = None,
    ) -> list[Any]:
        """Fits at each L1 ratio, and keeps the model with the least held-out loss. Returns the paths."""
        data, columns = _inputs.features(X)
        if y is None and self.formula and data.names:
            y = X[_core.target_of(self.formula)]
        labels, classes = _inputs.labels(y, data.rows)
        weights = _inputs.weights(sample_weight, self.class_weight, y, data.rows)
        count, folds = (
            (cv and int(cv), None)
            if groups is None and isinstance(cv, Integral | None)
            else _inputs.folds(cv, X, y, groups, data.rows)
        )
        names, target = data.names, getattr(y, "name", None)
        if folds is not None and names and weights is not None:
            folds = folds[weights > 0]  # a table loses its rows of weight zero
        more: dict[str, Any] = {
            "folds": count,
            "target": target if names and target and isinstance(target, str) else None,
        }
        text = ([str(name) for name in classes], _inputs.arrow_type(classes))
        judge = None if validation is None else _inputs.examples(*validation)
        fits = [
            _core.train(data, labels, text, weights, folds, judge, self._options(c, ratio, **more))
            for ratio in l1_ratios
        ]
        paths = [json.loads(model.facts())["path"] for model, _ in fits] if count else []
        self._adopt(*fits[min(range(len(paths)), key=lambda i: min(paths[i]["log_loss"]), default=0)])
        self.classes_, self.n_features_in_ = classes, columns
        if names:
            self.feature_names_in_ = np.array(names, object)
        return paths

    def _adopt(self, model: _core.Model, notes: list[str]) -> Self:
        facts = json.loads(model.facts())
        columns, intercepts, fit = facts["columns"], facts["intercepts"], facts["fit"]
        self.features_, self.penalty_ = facts["features"], facts["penalty"]
        self._model, self.notes_, self.status_ = model, notes, fit["status"]
        self.classes_ = _inputs.typed(facts["classes"], facts["class_type"])
        self.intercept_ = np.array(intercepts)
        self.coef_ = np.frombuffer(model.coefficients()).reshape(len(intercepts), -1)
        self.n_iter_ = np.array([fit["iterations"]], np.int32)
        self.n_features_in_ = len(columns) if columns else self.coef_.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if columns:
            self.feature_names_in_ = np.array(columns, object)
        if self.status_ != "converged":
            warnings.warn(f"the fit did not converge: {ADVICE[self.status_]}", ConvergenceWarning, stacklevel=4)
        if facts["left_out"]:
            warnings.warn(f"left out as ids: {facts['left_out']}", stacklevel=4)
        return self

    def _fitted(self) -> _core.Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self._model

    def _predict(self, X: Any, what: str) -> NDArray[np.float64]:
        model, (data, columns) = self._fitted(), _inputs.features(X)
        if columns != self.n_features_in_ and data.names is None:
            raise ValueError(
                f"X has {columns} features, but {type(self).__name__} "
                f"is expecting {self.n_features_in_} features as input."
            )
        width = {"logits": len(self.intercept_), "classes": 1}.get(what, len(self.classes_))
        out = np.empty((data.rows, width))
        for note in model.predict(data, what, out):
            warnings.warn(note, stacklevel=3)
        return out[:, 0] if width == 1 else out

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The logits: a vector with two classes, else one column for each class."""
        return self._predict(X, "logits")

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row."""
        indices = self._predict(X, "classes").astype(np.intp)
        return self.classes_[indices]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """One column for each of `classes_`."""
        return self._predict(X, "probabilities")

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """From the logits, so that a tiny probability keeps a finite logarithm."""
        return self._predict(X, "log probabilities")

    def summary(self) -> str:
        """The table of `wlogit summary`. Standard errors need a fit without a penalty: `C=numpy.inf`."""
        return self._fitted().summary()

    def evaluate(self, X: Any, y: Any, threshold: float | None = None, top_k: int | None = None) -> dict[str, Any]:
        """The metrics of `wlogit evaluate --json`, from one read of X."""
        metrics, notes = self._fitted().evaluate(_inputs.examples(X, y), threshold, top_k)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return dict(json.loads(metrics))

    def plot(self, kind: str, path: str | PathLike[str], X: Any = None, y: Any = None) -> None:
        """Writes a picture of `wlogit plot`, as SVG or PNG. The boundary and the curves need X and y."""
        self._fitted().plot(kind, path, None if X is None else _inputs.examples(X, y))

    def report(self, path: str | PathLike[str], X: Any = None, y: Any = None) -> None:
        """Writes the page of `wlogit report`. X and y add metrics, curves and the boundary."""
        self._fitted().report(path, None if X is None else _inputs.examples(X, y))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model file that the command reads, and `wlogit.load` too."""
        self._fitted().save(path)

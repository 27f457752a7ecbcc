"""What both estimators do to fit: check their parameters, and hand the data to the native part."""

import json
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.class_weight import compute_class_weight

from . import _core, _inputs
from ._fitted import Fitted, parameters_of, with_parameters

CHOICES: dict[str, list[Any]] = {
    "penalty": ["deprecated", "l1", "l2", "elasticnet", None],
    "solver": ["lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"],
    "errors": ["hessian", "robust", "sampling"],
    "missing": ["impute", "drop", "error"],
    **dict.fromkeys(["dual", "fit_intercept", "warm_start", "refit", "firth"], [True, False]),
    "use_legacy_attributes": ["warn", True, False],
}
# The logit of a class without any weight, whose optimum is at minus infinity.
NEVER = -50.0


@dataclass
class Problem:
    """Labelled data. Without `labels`, X holds the target, and `columns` name it."""

    X: Any
    data: _core.Data
    labels: _core.Labels | None = None
    classes: Any = None
    weights: NDArray[np.float64] | None = None
    clusters: NDArray[np.uint64] | None = None
    columns: dict[str, Any] = field(default_factory=dict)


class Estimator(Fitted):
    penalty: str | None
    solver: str
    tol: float
    fit_intercept: bool
    intercept_scaling: float
    class_weight: Any
    random_state: Any
    max_iter: int
    device: str
    memory: int | str | None
    formula: str | None
    text: Any
    ngram_range: tuple[int, int]
    min_count: int
    categorical: Any
    reference: dict[str, Any] | None
    offset: str | None
    missing: str

    def _check_parameters(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name, choices[0])
            if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {value!r}")
        if not (isinstance(self.class_weight, dict | None) or self.class_weight == "balanced"):
            raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {self.class_weight!r}")
        for name, kind in [("tol", Real), ("max_iter", Integral), ("min_count", Integral), ("intercept_scaling", Real)]:
            value = getattr(self, name)
            if not isinstance(value, kind) or not getattr(self, name) >= 0:
                raise ValueError(f"{name} must be a{' whole' * (kind is Integral)} number of 0 or more, not {value!r}")
        for name in ["formula", "offset"]:
            if not isinstance(getattr(self, name), str | None):
                raise ValueError(f"{name} must be a string that names columns of X, not values")
        if not isinstance(self.random_state, Integral | None):
            check_random_state(self.random_state)

    def _ratio(self, l1_ratio: Any) -> float:
        ratios = {"deprecated": l1_ratio or 0, "elasticnet": l1_ratio, "l1": 1, "l2": 0, None: 0}
        if (ratio := ratios[self.penalty]) is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        if not isinstance(l1_ratio, Real | None) or not 0 <= float(l1_ratio or 0) <= 1:
            raise ValueError(f"l1_ratio must be a number from 0 to 1, not {l1_ratio!r}")
        return float(ratio)

    def _penalises_intercept(self) -> bool:
        return self.solver == "liblinear" and self.fit_intercept

    def _columns(self) -> dict[str, Any]:
        columns = {
            "formula": self.formula,
            "offset": self.offset,
            "min_count": int(self.min_count),
            "missing": self.missing,
            "categorical": _inputs.listed(self.categorical),
            "references": [(name, str(level)) for name, level in (self.reference or {}).items()],
        }
        return columns | (
            {"text": _inputs.listed(self.text), "ngrams": self.ngram_range} if self.text is not None else {}
        )

    def _options(self, penalty: dict[str, Any], ratio: float, columns: dict[str, Any], **more: Any) -> str:
        options = {
            "columns": self._columns() | columns,
            "penalty": penalty,
            "standardize": False,
            "l1_ratio": ratio,
            "intercept": bool(self.fit_intercept) and not self._penalises_intercept(),
            "balance_classes": isinstance(self.class_weight, str),
            "tolerance": min(max(float(self.tol), 1e-15), 1e-6),
            # scikit-learn's default is meant for its looser tolerance.
            "max_iterations": int(self.max_iter if self.max_iter < 100 else max(self.max_iter, 1000)),
            "seed": int(self.random_state) if isinstance(self.random_state, Integral) else 0,
            "device": self.device,
            "memory": None if self.memory is None else _core.size_of(str(self.memory)),
        }
        return json.dumps(options | more)

    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        self._check_parameters()
        problem = Problem(X, _inputs.features(X))
        names = problem.data.names
        if self.missing == "drop" and problem.data.columns is not None:
            raise ValueError("missing='drop' needs X to be a table. Take the rows with NaN out of an array yourself")
        is_plain = not self.formula and not isinstance(y, str) and self.offset is None
        # With LIBLINEAR's constant column, a frame becomes an array.
        names = None if is_plain and self._penalises_intercept() else names
        if names and is_plain and _inputs.is_numeric(X):
            # As in scikit-learn, each column of numbers has its coefficient, even one that counts the rows.
            problem.columns["features"] = names
        if isinstance(sample_weight, str):
            problem.columns["weights"], sample_weight = sample_weight, None
        if isinstance(y, str) or (y is None and self.formula):
            if isinstance(self.class_weight, dict) or (sample_weight is not None and _inputs.is_path(X)):
                raise ValueError("class_weight as a dict needs y itself, and a path needs the name of its weights")
            problem.weights = _inputs.weights(sample_weight, problem.data.rows)
            problem.columns["target"] = y
            return problem
        problem.labels, problem.classes = _inputs.labels(y, problem.data.rows)
        problem.weights = _inputs.weights(sample_weight, problem.data.rows)
        if isinstance(self.class_weight, dict):
            by_class = compute_class_weight(self.class_weight, classes=problem.classes, y=problem.classes)
            problem.weights = by_class[_inputs.codes(problem.labels)] * (
                1 if problem.weights is None else problem.weights
            )
        if names and not self.formula and isinstance(getattr(y, "name", None), str):
            problem.columns["target"] = y.name or None
        if self.solver == "liblinear" and len(problem.classes) > 2:
            raise ValueError("The 'liblinear' solver does not support multiclass classification. Use another solver")
        return problem

    def _train(self, problem: Problem, options: str, init: Any = None, folds: Any = None) -> tuple[Any, list[str], Any]:
        """The model, its notes, and the parameters of each fold along the path."""
        data = problem.data
        if self._penalises_intercept():
            data, init = _inputs.features(_with_constant(problem.X, self.intercept_scaling)), None
        classes = None if problem.labels is None else _inputs.spelt(problem.classes)
        model, notes, paths = _core.train(
            data, problem.labels, classes, problem.weights, problem.clusters, folds, init, options
        )
        if self._penalises_intercept():
            coef, _ = parameters_of(model)
            model = model.with_intercept(coef[0, :-1].tolist(), coef[0, -1] * self.intercept_scaling)
        return model, notes, np.frombuffer(paths)

    def _adopt_fit(self, problem: Problem, model: _core.Model, notes: list[str]) -> None:
        self._adopt(
            model,
            notes,
            problem.classes,
            np.float32 if problem.data.is_f32 and self.solver != "liblinear" else np.float64,
        )
        names = problem.data.names or _inputs.names_of(problem.X)
        if names and problem.labels is not None:
            self.n_features_in_, self.feature_names_in_ = len(names), np.array(names, object)

    def _fit_classes_with_weight(self, problem: Problem, options: str, init: Any) -> None:
        """A class without weight is kept, and never predicted."""
        if problem.weights is not None and problem.labels is not None and not problem.weights.all():
            codes = _inputs.codes(problem.labels)
            has_weight = np.bincount(codes, problem.weights, len(problem.classes)) > 0
            if not has_weight.all():
                return self._fit_some_classes(problem, options, codes, has_weight)
        self._adopt_fit(problem, *self._train(problem, options, init)[:2])

    def _fit_some_classes(self, problem: Problem, options: str, codes: Any, has_weight: Any) -> None:
        kept = np.flatnonzero(has_weight)
        if len(kept) < 2:
            intercepts = np.where(has_weight, 0, NEVER)
            intercepts = np.diff(intercepts) if len(intercepts) == 2 else intercepts
            coef = np.zeros((len(intercepts), problem.data.columns or len(problem.data.names or [])))
            return self._adopt_fit(problem, with_parameters(None, problem.classes, coef, intercepts), [])
        if len(kept) == 2:
            options = _as_softmax(options)
        rows = np.flatnonzero(has_weight[codes])
        X = _safe_indexing(problem.X.tocsr() if sp.issparse(problem.X) else problem.X, rows)
        weights = None if problem.weights is None else problem.weights[rows]
        clusters = None if problem.clusters is None else problem.clusters[rows]
        labels = _core.Labels(np.searchsorted(kept, codes[rows]))
        rest = replace(problem, X=X, data=_inputs.features(X), labels=labels, classes=problem.classes[kept])
        model, notes, _ = self._train(replace(rest, weights=weights, clusters=clusters), options)
        found = np.column_stack(parameters_of(model))
        theta = np.zeros((len(has_weight), found.shape[1]))
        theta[:, -1] = NEVER
        theta[kept] = found if len(kept) > 2 else np.vstack([-found / 2, found / 2])
        self._adopt_fit(problem, with_parameters(model, problem.classes, theta[:, :-1], theta[:, -1]), notes)


def _as_softmax(options: str) -> str:
    """A softmax of two classes has the coefficients ±w/2, whose squares add up to half of w's."""
    settings = json.loads(options)
    if "c" in settings["penalty"]:
        share = (1 + settings["l1_ratio"]) / 2
        settings["penalty"]["c"] /= share
        settings["l1_ratio"] /= share
    return json.dumps(settings)


def _with_constant(X: Any, value: float) -> Any:
    """LIBLINEAR's intercept is the coefficient of one more column, which is penalised like any other."""
    if sp.issparse(X):
        return sp.hstack([X, np.full((X.shape[0], 1), value, X.dtype)], format="csr")
    X = np.asarray(X)
    if X.dtype.kind not in "fiub":
        raise ValueError("solver='liblinear' needs X to be numbers. Use another solver")
    return np.column_stack([X, np.full(len(X), value, np.result_type(X.dtype, np.float32))])

"""The estimator for one penalty, with scikit-learn's parameters and defaults."""

import json
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np

from . import _core, _inputs
from ._base import Estimator
from ._fitted import warn_of


class LogisticRegression(Estimator):
    """Logistic regression, fitted to its exact optimum, with no need to scale the columns.

    X may be a NumPy array, a SciPy sparse matrix, a pandas, polars or Arrow table, or a path.
    `tol` can only tighten the default of 1e-6 on the objective. A `max_iter` from 100 up allows at least 1,000 steps.
    The parameters from `device` on are new, and are those of the command.
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str = "auto",
        memory: int | str | None = None,
        formula: str | None = None,
        text: Any = None,
        ngram_range: tuple[int, int] = (1, 1),
        min_count: int = 0,
        categorical: Any = None,
        reference: dict[str, Any] | None = None,
        offset: str | None = None,
        missing: str = "impute",
        trials: str | None = None,
        errors: str = "hessian",
        firth: bool = False,
    ) -> None:
        # scikit-learn finds each parameter as an attribute of the same name.
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    C: float
    l1_ratio: float | None
    warm_start: bool
    trials: str | None
    errors: str
    firth: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags

    def _is_unpenalised(self) -> bool:
        if not isinstance(self.C, Real) or not self.C > 0:
            raise ValueError(f"C must be a number above 0, not {self.C!r}")
        return self.penalty is None or self.C == np.inf or self.firth

    def _own_options(self, columns: dict[str, Any]) -> str:
        ratio = self._ratio(self.l1_ratio)
        if self.penalty is None and self.C != 1:
            warn_of(["Setting penalty=None will ignore the C and l1_ratio parameters"])
        elif self.penalty in ("l1", "l2") and self.l1_ratio not in (ratio, None):
            warn_of([f"Inconsistent values: penalty={self.penalty} with l1_ratio={self.l1_ratio}. The penalty counts"])
        penalty = {"lambda": 0} if self._is_unpenalised() else {"c": float(self.C)}
        columns = columns | {"trials": self.trials}
        if self.errors == "sampling":
            columns["sampling_weights"] = columns.pop("weights", None) or "sample_weight"
        return self._options(penalty, ratio, columns, robust=self.errors == "robust", firth=bool(self.firth))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, clusters: Any = None) -> Self:
        """Fits the model. A weight of k counts as k copies of its row. `clusters` gives clustered standard errors.

        For a table or a path, each of `y`, `sample_weight` and `clusters` may be the name of a column.
        """
        problem = self._problem(X, y, sample_weight)
        if self.trials is not None and problem.labels is not None:
            raise ValueError("with trials, y must be the name of the column of successes")
        if self.errors == "sampling" and sample_weight is None:
            raise ValueError("errors='sampling' needs a sample_weight")
        if isinstance(clusters, str):
            problem.columns["cluster"] = clusters
        elif clusters is not None:
            problem.clusters = _inputs.clusters(clusters, problem.data.rows)
        if isinstance(clusters, str) or isinstance(sample_weight, str):
            problem.columns.pop("features", None)
        if self._is_unpenalised():
            problem.columns["usual_references"] = _inputs.first_categories(X)
        init = self._models()[1] if self.warm_start and hasattr(self, "coef_") else None
        self._fit_classes_with_weight(problem, self._own_options(problem.columns), init)
        return self


def load(path: str | PathLike[str]) -> LogisticRegression:
    """Opens a model that `save` or `wlogit train -o` wrote."""
    model = _core.Model.load(path)
    facts = json.loads(model.facts())
    penalty = facts["penalty"]
    c = 1 / (penalty["lambda"] * facts["fit"]["observations"]) if penalty["lambda"] else np.inf
    return LogisticRegression(C=c, l1_ratio=penalty["l1_ratio"])._adopt(model, [])

"""The two estimators, with scikit-learn's parameters and defaults."""

import json
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np

from . import _core
from ._base import Estimator


class LogisticRegression(Estimator):
    """Logistic regression, fitted to its exact optimum, with no need to scale the columns.

    X may be a NumPy array, a SciPy sparse matrix, or a pandas, polars or Arrow table with text columns and gaps.
    `device` is "auto", "cpu", "gpu" or "gpu:N". `tol` can only tighten the default of 1e-6 on the objective.
    A `max_iter` from 100 up allows at least the 1,000 steps that the command does.
    `dual`, `intercept_scaling`, `solver`, `verbose`, `warm_start` and `n_jobs` are accepted, and have no effect.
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
        formula: str | None = None,
        text: Any = None,
        ngram_range: tuple[int, int] = (1, 1),
        min_count: int = 0,
    ) -> None:
        self.formula, self.text, self.ngram_range, self.min_count = formula, text, ngram_range, min_count
        self.penalty, self.C, self.l1_ratio, self.tol, self.max_iter = penalty, C, l1_ratio, tol, max_iter
        self.fit_intercept, self.class_weight, self.random_state = fit_intercept, class_weight, random_state
        self.dual, self.intercept_scaling, self.solver, self.verbose = dual, intercept_scaling, solver, verbose
        self.warm_start, self.n_jobs, self.device = warm_start, n_jobs, device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fits the model. A weight of k counts as k copies of its row."""
        self._fit(X, y, sample_weight, [self.C], [self.l1_ratio])
        return self


class LogisticRegressionCV(Estimator):
    """Logistic regression whose C and L1 ratio are chosen by held-out log loss. The folds share each read of the data.

    `scoring`, `refit`, `use_legacy_attributes`, `dual`, `intercept_scaling`, `solver`, `verbose` and `n_jobs` are
    accepted, and have no effect. `C_` and `l1_ratio_` are numbers, and `scores_` has the negated log loss by fold,
    L1 ratio and C.
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = "warn",
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str | None = "deprecated",
        scoring: Any = "warn",
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: Any = "warn",
        device: str = "auto",
        formula: str | None = None,
        text: Any = None,
        ngram_range: tuple[int, int] = (1, 1),
        min_count: int = 0,
    ) -> None:
        self.formula, self.text, self.ngram_range, self.min_count = formula, text, ngram_range, min_count
        self.Cs, self.l1_ratios, self.cv, self.penalty, self.tol, self.max_iter = (
            Cs,
            l1_ratios,
            cv,
            penalty,
            tol,
            max_iter,
        )
        self.fit_intercept, self.class_weight, self.random_state = fit_intercept, class_weight, random_state
        self.dual, self.intercept_scaling, self.solver, self.verbose = dual, intercept_scaling, solver, verbose
        self.scoring, self.refit, self.use_legacy_attributes = scoring, refit, use_legacy_attributes
        self.n_jobs, self.device = n_jobs, device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, validation: Any = None) -> Self:
        """Cross-validates, then fits all rows at the best setting. `validation=(X, y)` takes the place of folds."""
        candidates = (
            np.logspace(-4, 4, int(self.Cs)) if isinstance(self.Cs, Integral) else np.sort(np.asarray(self.Cs, float))
        )
        ratios = [0.0] if self.l1_ratios is None or isinstance(self.l1_ratios, str) else list(self.l1_ratios)
        paths = self._fit(
            X, y, sample_weight, list(candidates), ratios, 5 if self.cv is None else self.cv, groups, validation
        )
        best = min(paths, key=lambda path: min(path["log_loss"]))
        self.Cs_, self.C_ = candidates, float(candidates[best["chosen"]])
        self.l1_ratios_, self.l1_ratio_ = np.array(ratios), self.penalty_["l1_ratio"]
        self.scores_ = -np.stack([path["fold_log_loss"] for path in paths], axis=1)
        return self


def load(path: str | PathLike[str]) -> LogisticRegression:
    """Opens a model that `save` or `wlogit train -o` wrote."""
    model = _core.Model.load(path)
    facts = json.loads(model.facts())
    penalty, fit = facts["penalty"], facts["fit"]
    c = 1 / (penalty["lambda"] * fit["observations"]) if penalty["lambda"] else np.inf
    return LogisticRegression(C=c, l1_ratio=penalty["l1_ratio"])._adopt(model, [])

"""The estimator that chooses its penalty. The native part fits many splits from each read of the data."""

import copy
import inspect
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from . import _core, _inputs
from ._base import Estimator, Problem
from ._estimators import LogisticRegression
from ._fitted import with_parameters

FOLDS_AT_ONCE = 20
NO_FOLD = 255
# Stands for C = inf, which a path cannot reach.
LARGEST_C = 1e15


def _rounds(trains: list[Any], rows: int) -> Iterator[tuple[NDArray[np.uint8], int, Any]]:
    """Splits that leave out different rows go together. A round has folds, their count, and any repeats."""
    folds, count = np.full(rows, NO_FOLD, np.uint8), 0
    for train in trains:
        repeats = np.bincount(train, minlength=rows)
        is_plain = repeats.max(initial=0) <= 1
        if count and (count == FOLDS_AT_ONCE or not is_plain or (folds[repeats == 0] != NO_FOLD).any()):
            yield folds, count, None
            folds, count = np.full(rows, NO_FOLD, np.uint8), 0
        if is_plain:
            folds[repeats == 0] = count
            count += 1
        else:
            yield np.where(repeats == 0, 0, NO_FOLD).astype(np.uint8), 1, np.maximum(repeats, 1)
    if count:
        yield folds, count, None


class LogisticRegressionCV(Estimator):
    """Logistic regression whose C and L1 ratio are chosen by `scoring` on held-out rows, as scikit-learn's are."""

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
        memory: int | str | None = None,
        formula: str | None = None,
        text: Any = None,
        ngram_range: tuple[int, int] = (1, 1),
        min_count: int = 0,
        categorical: Any = None,
        reference: dict[str, Any] | None = None,
        offset: str | None = None,
        missing: str = "impute",
    ) -> None:
        # scikit-learn finds each parameter as an attribute of the same name.
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    Cs: Any
    l1_ratios: Any
    cv: Any
    scoring: Any
    refit: bool
    use_legacy_attributes: Any

    def _scoring(self) -> Any:
        return "accuracy" if self.scoring in (None, "warn") else self.scoring

    def _given_ratios(self) -> Any:
        return None if isinstance(self.l1_ratios, str) and self.l1_ratios == "warn" else self.l1_ratios

    def get_metadata_routing(self) -> Any:
        """Sends `groups` and the like to the splitter, and weights to the scorer."""
        to_scorer = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(scorer=get_scorer(self._scoring()), method_mapping=to_scorer)
        return router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def _routed(self, method: str, sample_weight: Any, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """What the splitter gets, and what the scorer does."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if sklearn.get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **weights, **params)
            return routed.splitter.get("split", {}), routed.scorer.score
        if params.keys() - {"groups"}:
            raise ValueError(
                f"Passing extra keyword arguments to {method} is only supported if enable_metadata_routing=True"
            )
        return params, weights

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """By `scoring`."""
        return float(get_scorer(self._scoring())(self, X, y, **self._routed("score", sample_weight, params)[1]))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Scores every setting on every split, then fits all rows at the best.

        `groups=` keeps each group within one fold. `validation=(X, y)` is scored in place of any split.
        """
        if _inputs.is_path(X):
            raise ValueError("cross-validation needs X in memory. For a file, use `wlogit train --cv`")
        if isinstance(sample_weight, str):
            X, sample_weight = _inputs.without(X, sample_weight), np.asarray(X[sample_weight])
        if isinstance(params.get("groups"), str):
            X, params["groups"] = _inputs.without(X, params["groups"]), np.asarray(X[params["groups"]])
        if isinstance(y, str) or (y is None and self.formula):
            name = y or _core.target_of(self.formula or "")
            X, y = _inputs.without(X, name), X[name]
        validation = params.pop("validation", None)
        problem = self._problem(X, y, sample_weight)
        assert problem.labels is not None
        if isinstance(self.class_weight, dict) and not self.class_weight.keys() <= set(problem.classes):
            raise ValueError(
                f"The given class_weight dict must have the class labels as keys; classes={problem.classes}"
            )
        self.Cs_ = np.logspace(-4, 4, int(self.Cs)) if isinstance(self.Cs, Integral) else np.asarray(self.Cs, float)
        given = self._given_ratios()
        ratios = [self._ratio(ratio) for ratio in ([None] if given is None else given)]
        if not len(self.Cs_) or not ratios or self.penalty is None:
            raise ValueError("Cs and l1_ratios must each have a value, and penalty cannot be None")

        trains, tests = self._splits(problem, validation, *self._routed("fit", sample_weight, params))
        fits = [self._paths(problem, trains, ratio) for ratio in ratios]
        # By split, L1 ratio and C.
        paths = np.stack([paths for _, _, paths in fits], axis=1)
        scores = np.array(
            [self._scores(fits[0][0], problem, thetas, *test) for thetas, test in zip(paths, tests, strict=True)]
        )
        self._choose(problem, fits, ratios, paths, scores)
        self._describe(paths, scores)
        return self

    def _splits(self, problem: Problem, validation: Any, for_splitter: Any, for_scorer: Any) -> tuple[list[Any], Any]:
        """The training rows of each split. Also its X, y and what else the scorer takes, made when needed."""
        rows = problem.data.rows or 0
        if validation is not None:
            return [np.arange(rows)], [(validation[0], np.asarray(validation[1]), {})]
        X = problem.X.tocsr() if sp.issparse(problem.X) else problem.X
        X = X if hasattr(X, "shape") else np.asarray(X)
        y = problem.classes[_inputs.codes(problem.labels)]
        cv = self.cv
        if "groups" in for_splitter and isinstance(cv, Integral | None):
            cv = StratifiedGroupKFold(cv or 5)
        splits = list(check_cv(cv, y, classifier=True).split(X, y, **for_splitter))
        tests = (
            (
                _safe_indexing(X, test),
                y[test],
                {name: _rows_of(value, test, rows) for name, value in for_scorer.items()},
            )
            for _, test in splits
        )
        return [np.arange(rows)[train] for train, _ in splits], tests

    def _paths(self, problem: Problem, trains: list[Any], ratio: float) -> tuple[_core.Model, list[str], NDArray[Any]]:
        """A model of all rows, its notes and, by split and C, each output's coefficients and intercept."""
        candidates, position = np.unique(np.minimum(self.Cs_, LARGEST_C), return_inverse=True)
        found = []
        for folds, count, repeats in _rounds(trains, problem.data.rows or 0):
            weights = problem.weights
            if repeats is not None:
                weights = repeats * (1.0 if weights is None else weights)
            if problem.data.names and weights is not None and not self._penalises_intercept():
                folds = folds[weights > 0]  # a table loses its rows of weight zero
            penalty = {"cross_validated": {"folds": count, "candidates": candidates.tolist()}}
            options = self._options(penalty, ratio, problem.columns, keeps_fold_fits=True)
            model, notes, flat = self._train(replace(problem, weights=weights), options, folds=folds)
            thetas = np.roll(flat.reshape(count, len(candidates), len(model.intercepts), -1)[:, position], -1, axis=-1)
            if self._penalises_intercept():
                thetas = thetas[..., :-1]
                thetas[..., -1] *= self.intercept_scaling
            found.append(thetas)
        return model, notes, np.concatenate(found)

    def _scores(self, model: _core.Model, problem: Problem, thetas: Any, X: Any, y: Any, params: Any) -> NDArray[Any]:
        """The score of each of these parameters."""
        settings, outputs = thetas.shape[:2], thetas.shape[2]
        if self._scoring() not in ("accuracy", "neg_log_loss") or params.keys() - {"sample_weight"}:
            scorer, estimator = _knowing(get_scorer(self._scoring()), problem.classes), LogisticRegression()
            estimator._model, estimator.classes_ = model, problem.classes
            scores = []
            for theta in thetas.reshape(-1, *thetas.shape[2:]):
                estimator.coef_, estimator.intercept_ = theta[:, :-1], theta[:, -1]
                scores.append(scorer(estimator, X, y, **params))
            return np.reshape(scores, settings)

        # One read of X gives the logits of all.
        stack = thetas.reshape(-1, thetas.shape[-1])
        logits: Any = np.empty((len(y), len(stack)))
        model.with_outputs(np.ascontiguousarray(stack[:, :-1]), stack[:, -1].tolist()).predict(
            _inputs.features(X), "logits", logits
        )
        logits = logits.reshape(len(y), -1, outputs)
        own = np.searchsorted(problem.classes, y).clip(max=len(problem.classes) - 1)
        if (problem.classes[own] != y).any():
            raise ValueError("the validation data has a label that training does not")
        if self._scoring() == "accuracy":
            values = (logits[..., 0] >= 0 if outputs == 1 else logits.argmax(axis=-1)) == own[:, None]
        elif outputs == 1:
            values = -np.logaddexp(0, logits[..., 0] * (1 - 2 * own[:, None]))
        else:
            values = log_softmax(logits, axis=-1)[np.arange(len(y)), :, own]
        return np.average(values, axis=0, weights=params.get("sample_weight")).reshape(settings)

    def _choose(self, problem: Problem, fits: list[Any], ratios: list[float], paths: Any, scores: Any) -> None:
        """Of equal scores, that of the first C wins."""
        by_c = scores.transpose(0, 2, 1)
        if not self.refit:
            cs, chosen = np.unravel_index(by_c.reshape(len(by_c), -1).argmax(axis=1), by_c.shape[1:])
            theta = paths[np.arange(len(paths)), chosen, cs].mean(axis=0)
            self.C_, self.l1_ratio_ = self.Cs_[cs].mean(), np.take(ratios, chosen).mean()
            model, notes, _ = fits[0]
            return self._adopt_fit(problem, with_parameters(model, problem.classes, theta[:, :-1], theta[:, -1]), notes)
        c, ratio = np.unravel_index(by_c.sum(axis=0).argmax(), by_c.shape[1:])
        self.C_, self.l1_ratio_ = self.Cs_[c], ratios[ratio]
        earlier = fits[ratio][0]
        penalty = {"c": float(self.C_)} if self.C_ < np.inf else {"lambda": 0}
        model, notes, _ = self._train(problem, self._options(penalty, self.l1_ratio_, problem.columns), earlier)
        self._adopt_fit(problem, model.with_path_of(earlier), notes)

    def _describe(self, paths: Any, scores: Any) -> None:
        """Sets the attributes of the search, in either of scikit-learn's two layouts."""
        given = self._given_ratios()
        paths = paths if self.fit_intercept else paths[..., :-1]
        steps = np.full(scores.shape, self.n_iter_[0], np.int32)
        self.l1_ratios_ = np.asarray([None] if given is None else given)
        if not self.use_legacy_attributes:
            self.C_, self.l1_ratio_ = float(self.C_), float(self.l1_ratio_)
            self.coefs_paths_, self.scores_, self.n_iter_ = paths, scores, steps
            return

        def by_c(values: Any) -> Any:
            return values[:, 0] if given is None else values.swapaxes(1, 2)

        classes = self.classes_[-paths.shape[3] :]
        self.C_, self.l1_ratio_ = np.full(len(classes), self.C_), np.full(len(classes), self.l1_ratio_)
        self.coefs_paths_ = {name: by_c(paths[:, :, :, output]) for output, name in enumerate(classes)}
        self.scores_ = {name: by_c(scores) for name in classes}
        self.n_iter_ = by_c(steps)[None]


def _knowing(scorer: Any, classes: NDArray[Any]) -> Any:
    """A split may lack some classes, so one of scikit-learn's scorers is told of them all."""
    if not hasattr(scorer, "_score_func"):
        return scorer
    facts = {"labels": classes} | ({"pos_label": classes[1]} if len(classes) == 2 else {})
    takes = inspect.signature(scorer._score_func).parameters
    scorer = copy.copy(scorer)
    scorer._kwargs = {name: value for name, value in facts.items() if name in takes} | scorer._kwargs
    return scorer


def _rows_of(value: Any, chosen: Any, rows: int) -> Any:
    return np.asarray(value)[chosen] if np.asarray(value).shape[:1] == (rows,) else value

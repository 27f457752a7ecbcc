"""Hands Python's containers to the native part, without a copy where their layout allows it."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d

from . import _core

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def features(X: Any) -> tuple[_core.Data, int]:
    """The data, and its number of columns."""
    if type(X) is not np.ndarray and (table := as_table(X)):
        return table, len(table.names or [])
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in FLOATS):
        X = check_array(X, accept_sparse=["csr", "csc"], dtype=[np.float64, np.float32], ensure_all_finite=False)
    if sp.issparse(X):
        indices = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
        data = _core.Data.sparse(
            X.indptr.astype(np.uint64), indices, np.ascontiguousarray(X.data), X.shape, X.format == "csr"
        )
        return data, X.shape[1]
    if not (X.flags.forc and X.flags.aligned):
        X = np.array(X, order="C")
    return _core.Data.dense(X, X.shape[0], X.shape[1], X.flags.c_contiguous), X.shape[1]


def as_table(X: Any) -> _core.Data | None:
    if not hasattr(X, "__arrow_c_stream__") or getattr(X, "ndim", 2) != 2:
        return None
    if not hasattr(X, "reset_index"):
        return _core.Data.table(X)
    # For pandas, the index is no feature, and numbers under names such as 0, 1, 2 are an array.
    is_numeric = all(dtype.kind in "fiub" for dtype in X.dtypes)
    if is_numeric and not any(isinstance(name, str) for name in X.columns):
        return None
    return _core.Data.table(X.rename(columns=str).reset_index(drop=True))


def labels(y: Any, rows: int) -> tuple[_core.Labels, NDArray[Any]]:
    """The labels, and the sorted classes."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None")
    # These columns of text are Arrow's already: polars's, and pandas's where it has pyarrow.
    dtype = getattr(y, "dtype", None)
    if (type(dtype).__name__ == "String" or getattr(dtype, "storage", None) == "pyarrow") and len(y) == rows:
        if (table := hasattr(y, "to_frame") and as_table(y.to_frame(name="y"))) and (
            found := _core.Labels.of_text(table)
        ):
            return found, np.array(found.names, object)
    if not (type(y) is np.ndarray and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    if len(y) != rows:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: [{rows}, {len(y)}]")
    if y.dtype.kind in "iu" or y.dtype in FLOATS:
        found = _core.Labels(np.ascontiguousarray(y, y.dtype.newbyteorder("=")))
        classes = np.array(found.names).astype(y.dtype)
    elif y.dtype.kind in "OU":
        # NumPy would sort all the rows.
        distinct = set(cells := y.tolist())
        if not all(isinstance(label, str) for label in distinct):
            raise ValueError("Unknown label type: y holds objects that are not all strings. Look for missing labels")
        classes = np.array(sorted(distinct), y.dtype)
        code_of = {name: code for code, name in enumerate(classes.tolist())}
        found = _core.Labels(np.fromiter(map(code_of.__getitem__, cells), np.int32, rows))
    else:
        classes, codes = np.unique(y, return_inverse=True)
        found = _core.Labels(codes)
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise ValueError("Unknown label type: continuous. The target must be a class")
    return found, classes


def examples(X: Any, y: Any) -> _core.Examples:
    data, _ = features(X)
    found, classes = labels(y, data.rows)
    return _core.Examples(data, found, [str(name) for name in classes])


def weights(sample_weight: Any, class_weight: Any, y: Any, rows: int) -> NDArray[np.float64] | None:
    if sample_weight is not None:
        sample_weight = np.asarray(sample_weight, np.float64)
        if sample_weight.shape not in [(), (rows,)]:
            raise ValueError(f"sample_weight.shape == {sample_weight.shape}, expected {(rows,)}")
        if not sample_weight.any():
            raise ValueError("Sample weights must contain at least one non-zero number.")
        sample_weight = np.ascontiguousarray(np.broadcast_to(sample_weight, rows))
    if isinstance(class_weight, dict):
        from sklearn.utils.class_weight import compute_sample_weight

        by_class: NDArray[np.float64] = compute_sample_weight(class_weight, column_or_1d(y))
        return by_class if sample_weight is None else by_class * sample_weight
    if class_weight not in (None, "balanced"):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}")
    return sample_weight


def folds(cv: Any, X: Any, y: Any, groups: Any, rows: int) -> tuple[int, NDArray[np.uint8]]:
    """The number of splits, and the one whose test set holds each row."""
    from sklearn.model_selection import StratifiedGroupKFold, check_cv

    if groups is not None and isinstance(cv, Integral):
        cv = StratifiedGroupKFold(cv)
    fold_of, count = np.full(rows, 255, np.uint8), 0
    for count, (train, test) in enumerate(check_cv(cv, y, classifier=True).split(X, y, groups), 1):
        if len(train) + len(test) != rows or (fold_of[test] != 255).any() or count > 100:
            raise ValueError("cv must make at most 100 splits, test each row at most once, and train on all other rows")
        fold_of[test] = count - 1
    return count, fold_of


def listed(names: Any) -> list[str]:
    """One name, or several."""
    return [names] if isinstance(names, str) else [str(name) for name in names]


def arrow_type(classes: NDArray[Any]) -> str:
    """Arrow's name for the type of these classes."""
    family = {"i": "Int", "u": "UInt", "f": "Float"}.get(classes.dtype.kind)
    if family:
        return f"{family}{8 * classes.dtype.itemsize}"
    return "Boolean" if classes.dtype.kind == "b" else "Utf8"


def typed(names: list[str], arrow_type: str) -> NDArray[Any]:
    """The classes of a model file, in the type that they had in training."""
    if arrow_type == "Boolean":
        return np.array([name.lower() == "true" for name in names])
    if arrow_type.startswith(("Int", "UInt", "Float")) and not arrow_type.startswith("Interval"):
        return np.array(names).astype(arrow_type.lower())
    return np.array(names, object)

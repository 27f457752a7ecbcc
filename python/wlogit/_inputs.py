"""Hands Python's containers to the native part, without a copy where their layout allows it."""

import importlib.util
from os import PathLike
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d

from . import _core

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
HAS_PYARROW = importlib.util.find_spec("pyarrow") is not None


def is_path(X: Any) -> bool:
    return isinstance(X, str | PathLike)


def is_pandas(X: Any) -> bool:
    return hasattr(X, "reset_index") and getattr(X, "ndim", None) == 2


def is_numeric(table: Any) -> bool:
    """Whether a pandas, polars or Arrow table has only numbers and truths."""
    if is_pandas(table):
        return all(dtype.kind in "fiub" for dtype in table.dtypes)
    types = table.dtypes if hasattr(table, "dtypes") else table.schema.types if hasattr(table, "schema") else [None]
    return all(str(kind).lower().startswith(("float", "double", "half", "int", "uint", "bool")) for kind in types)


def names_of(X: Any) -> list[str] | None:
    return list(X.columns) if is_pandas(X) and all(isinstance(name, str) for name in X.columns) else None


def without(table: Any, name: str) -> Any:
    return table.drop(columns=name) if is_pandas(table) else table.drop([name])


def first_categories(X: Any) -> list[tuple[str, str]]:
    """The first category that occurs, for each of pandas's categorical columns."""
    columns = X.select_dtypes("category").items() if is_pandas(X) else []
    used = [(str(name), column.cat.remove_unused_categories().cat.categories) for name, column in columns]
    return [(name, str(categories[0])) for name, categories in used if len(categories)]


def features(X: Any, rows_as_dicts: bool = False) -> _core.Data:
    if type(X) is not np.ndarray:
        if is_path(X):
            return _core.Data.path(X)
        if rows_as_dicts and type(X) is dict:
            return _core.Data.row(X)
        if is_pandas(X) and hasattr(X, "sparse") and X.shape[1]:
            X = check_array(X, accept_sparse=True, ensure_all_finite=False)
        elif table := as_table(X):
            return table
    is_ready = type(X) is np.ndarray or (sp.issparse(X) and X.format in ("csr", "csc"))
    if not (is_ready and X.ndim == 2 and all(X.shape) and X.dtype in FLOATS):
        X = check_array(X, accept_sparse=["csr", "csc"], dtype=[np.float64, np.float32], ensure_all_finite=False)
    if sp.issparse(X):
        indices = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
        values = np.ascontiguousarray(X.data)
        return _core.Data.sparse(X.indptr.astype(np.uint64), indices, values, X.shape, X.format == "csr")
    if not (X.flags.forc and X.flags.aligned):
        X = np.array(X, order="C")
    return _core.Data.dense(X, X.shape[0], X.shape[1], X.flags.c_contiguous)


def as_table(X: Any) -> _core.Data | None:
    if not is_pandas(X):
        return _core.Data.table(X) if hasattr(X, "__arrow_c_stream__") and getattr(X, "ndim", 2) == 2 else None
    # The index is no feature, and numbers under names such as 0, 1, 2 are an array.
    if is_numeric(X) and not any(isinstance(name, str) for name in X.columns):
        return None
    if is_numeric(X) and not HAS_PYARROW:
        return _core.Data.named(np.asfortranarray(X.to_numpy(float, na_value=np.nan)), [*map(str, X.columns)])
    return _core.Data.table(X.rename(columns=str).reset_index(drop=True))


def labels(y: Any, rows: int | None) -> tuple[_core.Labels, NDArray[Any]]:
    """The labels, and the sorted classes."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None")
    if rows is None:
        raise ValueError("where X is a path, y must be the name of a column")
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


def codes(labels: Any) -> NDArray[np.intp]:
    """Each row's index into the classes."""
    return np.frombuffer(labels.codes(), np.float32).astype(np.intp)


def examples(X: Any, y: Any) -> _core.Examples:
    data = features(X)
    if y is None or isinstance(y, str):
        return _core.Examples(data, None, [], y)
    found, classes = labels(y, data.rows)
    return _core.Examples(data, found, spelt(classes)[0], None)


def weights(sample_weight: Any, rows: int | None) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    values = np.asarray(sample_weight, np.float64)
    if values.shape not in [(), (rows,)]:
        raise ValueError(f"sample_weight.shape == {values.shape}, expected {(rows,)}")
    if not values.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return np.ascontiguousarray(np.broadcast_to(values, rows or 0))


def clusters(values: Any, rows: int | None) -> NDArray[np.uint64]:
    values = column_or_1d(values)
    if len(values) != rows or (values != values).any():
        raise ValueError("clusters must have a value for each row, or be the name of a column")
    return (values if values.dtype.kind in "iu" else np.unique(values, return_inverse=True)[1]).astype(np.uint64)


def listed(names: Any) -> list[str]:
    """No name, one, or several."""
    return [] if names is None else [names] if isinstance(names, str) else [str(name) for name in names]


def spelt(classes: NDArray[Any]) -> tuple[list[str], str]:
    """The classes as a model has them, and their type."""
    return [str(name) for name in classes], arrow_type(classes)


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

"""A table's features and labels, rebuilt with pandas from the types that a model gave its columns."""

import numpy as np
import pandas as pd
from scipy import sparse


def numbers(cells, date_format):
    if date_format == "%H:%M":
        return (
            pd.to_timedelta(cells.replace(r"^(\d+:\d+)$", r"\1:00", regex=True), errors="coerce").dt.total_seconds()
            / 86_400
        ).to_numpy()
    if date_format:
        is_day_first = date_format.startswith("%d")
        dates = pd.to_datetime(cells, format="mixed", dayfirst=is_day_first, errors="coerce", utc=True)
        return (dates.dt.tz_localize(None).to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    plain = cells.str.replace(r"[$£€,%]", "", regex=True).str.replace(r"^(.+)-$|^\((.+)\)$", r"-\1\2", regex=True)
    values = pd.to_numeric(plain, errors="coerce").to_numpy(float)
    return np.where(cells.str.endswith("%"), values / 100, values)


def levels(cells, names):
    """By spelling, or else as whole numbers. What is left is a gap, whose level is last."""
    codes = pd.Index(names).get_indexer(cells)
    codes = np.where(codes < 0, pd.Index(names).get_indexer(cells.str.replace(r"\.0+$", "", regex=True)), codes)
    assert codes.min() >= 0 or names[-1] == "(missing)"
    return codes


def rebuild(path, target, model):
    """The matrix with a column of ones first, and each row's class."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False).rename(columns=str.strip)
    table = table.apply(lambda cells: cells.str.replace("\xa0", " ").str.strip().str.rstrip("\x1a"))
    classes = pd.Index(model["classes"])
    y = classes.get_indexer(table[target.strip()])
    if len(classes) == 2:
        y = np.where(y < 0, classes.str.lower().get_indexer(table[target.strip()].str.lower()), y)
    table = table[y >= 0]
    parts = [np.ones((len(table), 1))]
    for column, variable in zip(model["encoder"]["columns"], model["encoder"]["variables"], strict=True):
        cells, kind, coding = table[column["name"]], column["kind"], variable["coding"]
        if "levels" in coding:
            names = coding["levels"]["names"]
            parts.append(sparse.eye(len(names), format="csr")[levels(cells, names)])
            continue
        if kind == "flag":
            cells = cells.str.lower().replace({"true": "1", "t": "1", "false": "0", "f": "0"})
        values = numbers(cells, kind["date"] if "date" in kind else None)
        is_gap = np.isnan(values)
        parts.append(np.where(is_gap, 0 if is_gap.all() else np.nanmean(values), values)[:, None])
        if coding["numbers"]["has_gaps"]:
            parts.append(is_gap[:, None] * 1.0)
    return sparse.hstack([sparse.csc_matrix(part) for part in parts]).tocsc(), y[y >= 0]


def standardize(x):
    """Columns of size 1, centred unless they are mostly zeros. Also the map of their coefficients to those of x."""
    rows, width = x.shape
    columns = []
    to_data = sparse.lil_matrix(sparse.eye(width))
    for j in range(width):
        column = x[:, j]
        if j > 0 and column.nnz > rows / 2:
            values = column.toarray()
            centre = np.sort(values, axis=None)[rows // 2]
            column = sparse.csc_matrix(values - centre)
            to_data[0, j] = -centre
        size = np.median(np.abs(column.data)) if column.nnz else 1
        columns.append(column / size)
        to_data[0, j] /= size
        to_data[j, j] = 1 / size
    scaled = sparse.hstack(columns).tocsr()
    return scaled.toarray() if scaled.nnz > rows * width / 5 else scaled, to_data.tocsr()


def penalty_scales(x):
    """As the manual defines them: the standard deviation or, for a flag or mostly zeros, that of the other values."""
    rows = x.shape[0]
    scales = np.zeros(x.shape[1])
    for j in range(1, x.shape[1]):
        values = x.data[x.indptr[j] : x.indptr[j + 1]]
        if len(values) and (len(values) < rows / 2 or (values == 1).all()):
            scales[j] = np.sqrt(np.mean(values**2))
        else:
            scales[j] = x[:, j].toarray().std()
    return scales

"""Every operation on every format, through the command, the Rust library and Python, beside the usual tools.

Prints wlogit's time and its lead. The command is timed as a whole process, and the usual tools without starting
Python or importing. The command and the library start from the file. Python starts from memory, on both sides.
$WLOGIT names the command, and $WLOGIT_LIBRARY the program of benches/library.rs.
"""

import argparse
import os
import subprocess
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import generators as make
import numpy as np
import polars as pl
import scipy.sparse as sp
from numpy.random import Generator
from sklearn.datasets import dump_svmlight_file
from usual import Usual, read

import wlogit

OPERATIONS = ["train", "predict", "evaluate", "summary", "plot", "report"]
FILES = ["numbers.csv", "orders.csv", "orders.parquet", "orders.arrow", "kinds.csv", "numbers.npy"]
FILES += ["words.npz", "words.libsvm"]


def orders(rng: Generator, rows: int) -> pl.DataFrame:
    """An id, 11 numbers in raw units, of which one has gaps, 4 text columns, and words as labels."""
    X, y = make.dense(rng, rows, 11, raw=True)
    table = pl.DataFrame(X.astype(float).round(3)).with_columns(
        pl.when(pl.Series(rng.random(rows) > 0.1)).then(pl.col("column_2")).alias("column_2"),
        order=pl.format("order-{}", pl.Series(rng.integers(1 << 62, size=rows))),
        **{f"text{size}": pl.format("level {}", pl.Series(make.zipf(rng, size, rows))) for size in (2, 5, 12, 30)},
    )
    return table.with_columns(y=pl.Series(["kept", "returned"]).gather(y.astype(int)))


def write(path: Path, rows: int) -> None:
    rng = np.random.default_rng(7)
    if path.stem == "orders":
        X, y = orders(rng, rows), None
    elif path.stem == "words":
        X, y = make.text(rng, max(rows // 5, 500), words=20_000)
    else:
        X, y = make.dense(rng, rows, 19, classes=25 if path.stem == "kinds" else 2)
    if path.suffix in (".npy", ".npz"):
        (np.save if path.suffix == ".npy" else sp.save_npz)(path, X)
        np.save(path.with_suffix(".labels.npy"), np.asarray(y, int))
    elif path.suffix == ".libsvm":
        dump_svmlight_file(X, y, str(path), zero_based=False)
    else:
        table = X if y is None else pl.DataFrame(X).with_columns(y=y.astype(int))
        # pandas is what most Parquet comes from, and it makes large row groups.
        parquet = partial(table.write_parquet, use_pyarrow=True, compression="snappy")
        writers: dict[str, Any] = {".csv": table.write_csv, ".parquet": parquet, ".arrow": table.write_ipc}
        writers[path.suffix](path)


def best(work: Callable[[], Any]) -> float:
    """The least of up to seven runs, within about two seconds. Work that returns a float has timed itself."""
    times: list[float] = []
    while len(times) < 7 and sum(times) < 2:
        start, result = time.perf_counter(), work()
        times.append(result if isinstance(result, float) else time.perf_counter() - start)
    return min(times)


def run(*arguments: Any) -> str:
    return subprocess.run(list(map(str, arguments)), check=True, capture_output=True, text=True).stdout


def leads(path: Path, operations: list[str]) -> None:
    folder, labels = path.parent, path.with_suffix(".labels.npy")
    model, beside = folder / "model.json", ["--labels", labels] if path.suffix in (".npy", ".npz") else []
    target = [] if beside or path.suffix == ".libsvm" else ["--target", "y"]
    commands: dict[str, list[Any]] = {
        "train": ["train", path, *beside, *target, "--C", 1, "-o", model],
        "predict": ["predict", model, path, "-o", folder / "out.csv"],
        "evaluate": ["evaluate", model, path, *beside],
        "summary": ["summary", model],
        "plot": ["plot", "roc", model, path, *beside, "-o", folder / "out.svg"],
        "report": ["report", model, path, *beside, "-o", folder / "out.html"],
    }
    (X, y), usual, ours = read(path), Usual(folder), wlogit.LogisticRegression()
    in_python: dict[str, Callable[[], Any]] = {
        "train": lambda: ours.fit(X, y),
        "predict": lambda: ours.predict_proba(X),
        "evaluate": lambda: ours.evaluate(X, y),
        "summary": ours.summary,
        "plot": lambda: ours.plot("roc", folder / "out.svg", X, y),
        "report": lambda: ours.report(folder / "out.html", X, y),
    }

    def library(operation: str) -> float:
        return float(run(os.environ["WLOGIT_LIBRARY"], operation, path, "--model", model, *beside))

    reading = best(lambda: read(path))
    for operation in dict.fromkeys(["train", *operations]):
        work = best(partial(getattr(usual, operation), X, y))
        # The libraries return their predictions, and write no file.
        unwritten = best(partial(usual.probabilities, X)) if operation == "predict" else work
        before = 0 if operation == "summary" else reading
        times = {
            "command": (best(partial(run, os.environ["WLOGIT"], *commands[operation])), before + work),
            "Rust": (best(partial(library, operation)), before + unwritten),
            "Python": (best(in_python[operation]), unwritten),
        }
        cells = [f"{name} {mine:7.4f} s {theirs / mine:5.1f}x" for name, (mine, theirs) in times.items()]
        print(f"{folder.name:>12} {path.name:15} {operation:9}", *cells, sep="  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 200_000, 2_000_000])
    parser.add_argument("--files", nargs="+", default=FILES, choices=FILES)
    parser.add_argument("--operations", nargs="+", default=OPERATIONS, choices=OPERATIONS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for rows in args.rows:
        for name in args.files:
            if not (path := args.folder / f"{rows}-rows" / name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                write(path, rows)
            leads(path, args.operations)


if __name__ == "__main__":
    main()

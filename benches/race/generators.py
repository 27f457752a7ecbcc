"""Seeded data for the race: correlated and unscaled, as real tables are."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
# A dense array or a CSR matrix, and the labels.
Data = tuple[Any, Array]
BLOCK = 50_000


def labels(rng: Generator, z: Array, strength: float, shift: float = 0.0) -> Array:
    z = (z - z.mean(0)) / z.std(0) * strength
    if z.ndim == 2:
        return np.asarray(np.argmax(z + rng.gumbel(size=z.shape), axis=1), np.float32)
    return np.asarray(rng.logistic(size=len(z)) < z + shift, np.float32)


def dense(
    rng: Generator,
    rows: int,
    columns: int,
    classes: int = 2,
    raw: bool = False,
    active: float = 1.0,
    shift: float = 0.0,
) -> Data:
    """Correlated columns with a power-law spectrum. `raw` adds skew, rare flags, units and offsets."""
    spectrum = np.arange(1, columns + 1) ** -0.6
    mix = spectrum[:, None] * np.linalg.qr(rng.standard_normal((columns, columns)))[0]
    mix = (mix / np.linalg.norm(mix, axis=0)).astype(np.float32)
    X = np.empty((rows, columns), np.float32)
    for start in range(0, rows, BLOCK):
        block = X[start : start + BLOCK]
        np.matmul(rng.standard_normal(block.shape, np.float32), mix, out=block)
        if raw:
            block[:, 0::4] = np.exp(block[:, 0::4])
            block[:, 1::7] = block[:, 1::7] > 2.5
    beta = rng.standard_normal((columns, classes) if classes > 2 else (columns,))
    beta[rng.random(columns) >= active] = 0
    y = labels(rng, (X @ beta.astype(np.float32)).astype(np.float64), 2.0, shift)
    if raw:
        X += (rng.random(columns) < 0.5) * rng.uniform(0, 5, columns).astype(np.float32)
        X *= 10 ** rng.uniform(-1, 2, columns).astype(np.float32)
    return X, y


def factors(rng: Generator, rows: int, columns: int) -> Data:
    """30 factors run through all columns, beside noise: gene expression, or embeddings."""
    loadings = rng.standard_normal((30, columns)) * np.arange(1, 31)[:, None] ** -0.7
    X = (rng.standard_normal((rows, 30)) @ loadings + rng.standard_normal((rows, columns))).astype(np.float32)
    return X, labels(rng, X[:, :50].sum(axis=1), 2.0)


def in_f64(data: Data) -> Data:
    return data[0].astype(np.float64), data[1]


def by_column(data: Data) -> Data:
    return np.asfortranarray(data[0]), data[1]


def by_label(data: Data) -> Data:
    order = np.argsort(data[1], kind="stable")
    return data[0][order], data[1][order]


def zipf(rng: Generator, levels: int, size: int) -> Array:
    weights = np.cumsum(np.arange(1, levels + 1) ** -1.1)
    return np.asarray(np.searchsorted(weights, rng.random(size) * weights[-1]), np.int32)


def one_hot(rng: Generator, rows: int, sizes: Array) -> Any:
    """One field for each size. Fields depend on one another, as site and publisher do."""
    starts = np.concatenate([[0], np.cumsum(sizes)])
    indices = np.empty((rows, len(sizes)), np.int32)
    for field, size in enumerate(sizes):
        level = zipf(rng, size, rows)
        if field >= 3:
            parent = indices[:, field - 3] - starts[field - 3]
            level = np.where(rng.random(rows) < 0.5, parent, level)
        indices[:, field] = starts[field] + level
    row_starts = np.arange(0, indices.size + 1, len(sizes))
    return sp.csr_matrix((np.ones(indices.size, np.float32), indices.ravel(), row_starts), shape=(rows, starts[-1]))


def clicks(rng: Generator, rows: int) -> Data:
    """39 one-hot fields of 4 to 300,000 levels, about a million columns: a click log."""
    X = one_hot(rng, rows, np.geomspace(4, 300_000, 39).astype(int))
    return X, labels(rng, X @ rng.standard_normal(X.shape[1]), 1.5, -1.5)


def text(rng: Generator, rows: int, words: int = 50_000, topics: int = 20) -> Data:
    """TF-IDF rows of unit length over a Zipf vocabulary, with uneven row lengths."""
    lengths = np.clip(rng.lognormal(4.4, 0.7, rows), 3, 3000).astype(int)
    word = zipf(rng, words, lengths.sum())
    topic = np.repeat(rng.integers(topics, size=rows), lengths)
    word = np.where(rng.random(len(word)) < 0.4, (word + 2_477 * topic) % words, word)
    X = sp.csr_matrix(
        (np.ones(len(word), np.float32), word.astype(np.int32), np.concatenate([[0], np.cumsum(lengths)])),
        shape=(rows, words),
    )
    X.sum_duplicates()
    idf = np.log(rows / (1 + np.bincount(X.indices, minlength=words))).astype(np.float32) + 1
    X.data = (1 + np.log(X.data)) * idf[X.indices]
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    return X, labels(rng, X @ rng.standard_normal(words), 3.0)


MIXED_NUMBERS = 10
MIXED_LEVELS = np.geomspace(3, 1000, 20).astype(int)


def mixed(rng: Generator, rows: int) -> Data:
    """10 numeric columns, then 20 one-hot fields of 3 to 1,000 levels, which files hold as text."""
    numbers = dense(rng, rows, MIXED_NUMBERS)[0]
    X = sp.hstack([sp.csr_matrix(numbers), one_hot(rng, rows, MIXED_LEVELS)], format="csr")
    return X, labels(rng, X @ rng.standard_normal(X.shape[1]), 2.0)


def embeddings(rng: Generator, rows: int, columns: int, classes: int) -> Data:
    """Rows of unit length around a centre for each class, with a falling spectrum. Nearly all can be told apart."""
    spectrum = (10.0 + np.arange(columns, dtype=np.float32)) ** -0.75
    rotation = np.linalg.qr(rng.standard_normal((columns, columns)))[0].astype(np.float32)
    # A centre lies 2 deviations past the largest that noise gives to any other class. It is in the leading directions.
    centres = rng.standard_normal((classes, columns), np.float32) * np.sqrt(spectrum)
    centres *= (np.sqrt(2 * np.log(classes)) + 2) / np.linalg.norm(centres, axis=1, keepdims=True)
    y = rng.permutation(rows) % classes
    X = np.empty((rows, columns), np.float32)
    for start in range(0, rows, BLOCK):
        labels = y[start : start + BLOCK]
        block = ((rng.standard_normal((len(labels), columns), np.float32) + centres[labels]) * spectrum) @ rotation
        X[start : start + BLOCK] = block / np.linalg.norm(block, axis=1, keepdims=True)
    return X, y.astype(np.float32)

"""Logistic regression on large data, on any GPU or the CPU, with scikit-learn's interface."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._estimators import LogisticRegression, LogisticRegressionCV, load

__all__ = ["LogisticRegression", "LogisticRegressionCV", "load"]


def __getattr__(name: str) -> Any:
    """scikit-learn takes a second to import, which the command should not wait for."""
    if name == "ray":
        return importlib.import_module(".ray", __name__)
    if name in __all__:
        return getattr(importlib.import_module("._estimators", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

"""Logistic regression on large data, on any GPU or the CPU, with scikit-learn's interface."""

import importlib
import os
import tempfile
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._cross_validation import LogisticRegressionCV
    from ._estimators import LogisticRegression, load

__all__ = ["LogisticRegression", "LogisticRegressionCV", "load"]

# Mesa prints errors when this is unset, as it is in most containers.
if os.name == "posix":
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())


def __getattr__(name: str) -> Any:
    """scikit-learn takes a second to import, which the command should not wait for."""
    if name == "ray":
        return importlib.import_module(".ray", __name__)
    if name in __all__:
        module = "._cross_validation" if name == "LogisticRegressionCV" else "._estimators"
        return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

import subprocess
import sys

import numpy as np
import pytest


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 6))
    return X, (rng.logistic(size=600) < X @ [1, -1, 0.5, 0, 0, 2]).astype(int)


@pytest.fixture
def command(tmp_path):
    def run(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "wlogit", *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

from wlogit import LogisticRegression, LogisticRegressionCV

PRELUDE = """
import os, sys, numpy as np
from wlogit import LogisticRegression, LogisticRegressionCV
rng = np.random.default_rng(0)
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or getrusage")


def run(script, **options):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("estimator", [LogisticRegression, LogisticRegressionCV])
def test_threads_give_the_same_bits(data, estimator):
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: estimator().fit(*data), range(12)):
            assert_array_equal(model.coef_, estimator().fit(*data).coef_)


@posix
@pytest.mark.skipif("WLOGIT_REQUIRE_GPU" not in os.environ, reason="needs an adapter: run tests/run")
def test_a_child_forked_after_the_gpu_was_used():
    script = """
X, y = rng.standard_normal((200_000, 8)), rng.integers(2, size=200_000)
parent = LogisticRegression(device="gpu").fit(X, y)
if os.fork() == 0:
    for device in ["auto", "gpu"]:
        print(np.allclose(LogisticRegression(device=device).fit(X, y).coef_, parent.coef_, atol=2e-3), flush=True)
    os._exit(0)
print(os.wait()[1], LogisticRegression(device="gpu").fit(X, y).status_)
"""
    assert run(PRELUDE + script).split() == ["True", "True", "0", "converged"]


@posix
def test_other_threads_run_during_a_fit_and_ctrl_c_stops_it():
    script = """
import signal, threading
X, y = rng.standard_normal((40_000, 300)), rng.integers(40, size=40_000)
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    LogisticRegressionCV(Cs=3000, device="reference").fit(X, y)
except KeyboardInterrupt:
    print("stopped", LogisticRegression().fit(X[:99, :2], y[:99] > 20).status_)
"""
    assert run(PRELUDE + script).split() == ["stopped", "converged"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
@pytest.mark.parametrize("by_row", [True, False])
def test_arrays_are_not_copied(by_row):
    script = f"""
import resource
X, y = rng.standard_normal((1_000_000, 100), np.float32), rng.integers(2, size=1_000_000)
X = X if {by_row} else X.reshape(100, -1).T
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
LogisticRegression().fit(X, y)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / X.nbytes)
"""
    assert float(run(PRELUDE + script)) < 0.5

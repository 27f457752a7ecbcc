"""The manual's Python examples and cluster commands run."""

import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import wlogit


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (Path(__file__).parents[2] / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples(page, tmp_path):
    assert subprocess.check_output([sys.executable, "-c", "\n".join(blocks(page, "python"))], cwd=tmp_path)


def test_the_python_page_needs_no_library_of_tables(tmp_path):
    for name in ["pandas", "polars", "pyarrow"]:
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    script = "\n".join(blocks("docs/python.md", "python"))
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="Ray's clusters need Linux")
def test_the_cluster(data, tmp_path):
    table = pd.DataFrame(data[0], columns=list("abcdef")).assign(clicked=data[1])
    (tmp_path / "clicks").mkdir()
    table.to_parquet(tmp_path / "clicks" / "part.parquet")
    (tmp_path / "fit.py").write_text(*blocks("docs/scale.md", "python"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    lines = blocks("docs/scale.md", "sh")[-1].replace("HEAD", "127.0.0.1").replace("6379", port).splitlines()
    *nodes, fit = [line.partition("#")[0] for line in lines]

    with ExitStack() as stack:
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)),
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        shell = {"shell": True, "cwd": tmp_path, "env": environment, "text": True}
        for node in nodes:
            # Each stays in the foreground, in a group of its own, so that only these processes are ended.
            small = f"{node} --block --num-cpus 1 --object-store-memory {100 << 20}"
            process = stack.enter_context(subprocess.Popen(small, stdout=subprocess.PIPE, process_group=0, **shell))
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
            assert any("Ray runtime started" in line for line in process.stdout)
        assert "round_trips" in subprocess.check_output(fit, timeout=300, **shell)

    alone = wlogit.LogisticRegression(C=0.1).fit(*data)
    assert_allclose(wlogit.load(tmp_path / "model.json").coef_, alone.coef_, atol=1e-5)

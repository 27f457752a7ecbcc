"""Exports give the model's own probabilities in DuckDB, SQLite, PostgreSQL and ONNX Runtime."""

import glob
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import psycopg
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import wlogit

pytestmark = pytest.mark.filterwarnings("ignore:.*training did not have", "ignore:left out")
ODD = 'it\'s "odd"; --'
LEVELS = ["Köln", "O'Hare", 'say "hi"', "back\\slash", "'); DROP TABLE rows; --", "?"]


@pytest.fixture(scope="module")
def postgres():
    """A server of its own, which listens only on a socket in its folder."""
    programs = [shutil.which("initdb"), *glob.glob("/usr/lib/postgresql/*/bin/initdb")]
    if not any(programs):
        assert "WLOGIT_REQUIRE_POSTGRES" not in os.environ, "PostgreSQL is not installed"
        pytest.skip("PostgreSQL is not installed")
    programs = Path(next(filter(None, programs))).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        # The server refuses to run as root.
        user = "nobody" if os.getuid() == 0 else None
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=tester", "--encoding=UTF8", "--locale=C", "--no-sync")
        run(
            "pg_ctl", "-l", f"{folder}/log", "-o", f"-k {folder} -c listen_addresses='' -c timezone=Asia/Tokyo", "start"
        )
        try:
            with psycopg.connect(host=folder, user="tester", dbname="postgres", autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def in_database(dialect, request, model, table):
    query = model.to_sql(dialect, "my rows")
    table = table.assign(position=range(len(table)))
    if dialect == "duckdb":
        connection = duckdb.connect()
        connection.register("my rows", pa.Table.from_pandas(table, preserve_index=False))
    elif dialect == "sqlite":
        connection = sqlite3.connect(":memory:")
        table.to_sql("my rows", connection, index=False)
    else:
        connection = request.getfixturevalue("postgres")
        types = {"f": "double precision", "i": "bigint", "b": "boolean", "M": "timestamp", "O": "text"}
        columns = [
            f"{psycopg.sql.Identifier(name).as_string()} {types[kind.kind]}" for name, kind in table.dtypes.items()
        ]
        connection.execute(f'DROP TABLE IF EXISTS "my rows"; CREATE TABLE "my rows" ({", ".join(columns)})')
        with connection.cursor().copy('COPY "my rows" FROM STDIN') as copy:
            for row in table.astype(object).where(table.notna(), None).itertuples(index=False):
                copy.write_row(row)
    cursor = connection.execute(query)
    found = pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])
    names = ["probability"] if len(model.classes_) == 2 else [f"probability_{name}" for name in model.classes_]
    assert list(found) == [*table, *names]
    return found.sort_values("position")[names].to_numpy(float)


def in_onnx(model, table, folder):
    model.to_onnx(folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [*map(str, model.classes_)]
    inputs = {}
    for port in session.get_inputs():
        column = table[port.name]
        if port.type == "tensor(string)":
            column = column.astype(object).where(column.notna(), "").map(str)
        elif column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)) / pd.Timedelta(days=1)
        inputs[port.name] = column.to_numpy(object if port.type == "tensor(string)" else float)[:, None]
    return session.run(["probabilities"], inputs)[0]


@pytest.fixture(params=["duckdb", "sqlite", "postgres", "onnx"])
def check(request, tmp_path):
    def check(model, table):
        found = (
            in_onnx(model, table, tmp_path)
            if request.param == "onnx"
            else in_database(request.param, request, model, table)
        )
        assert_allclose(found, model.predict_proba(table)[:, -found.shape[1] :], rtol=0, atol=1e-9, equal_nan=False)

    return check


def awkward(rows, seed):
    """The second seed has gaps in every column, and new levels."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.lognormal(size=rows).round(2),
            ODD: rng.normal(size=rows) * (1 + seed),
            "town": rng.choice(LEVELS + ["new"] * seed, rows),
            "code": rng.integers(4 + seed, size=rows).astype(float),
            "flag": rng.random(rows) < 0.5,
            "at": pd.Timestamp("1968-01-01") + pd.to_timedelta(rng.integers(20 * 10**8, size=rows), "s"),
        }
    )
    for name in ["x", ODD, "town", "code", "at"] if seed else ["x", "town"]:
        table[name] = table[name].mask(rng.random(rows) < 0.1)
    return table


@pytest.mark.parametrize("classes", [["no", "yes"], ["a'b", 'c"d', "e"]])
@pytest.mark.parametrize(
    "formula",
    [
        None,
        f"y ~ log(x) * town + sqrt(abs(`{ODD}`)) + I(exp(-x) / (1 + log1p(x))^2 - (x >= 1)) + C(x != 1):flag",
        f"y ~ bs(x, df=6) * code + bins(`{ODD}`, 5):town + town:code:x + bs(`{ODD}`, 3):bs(at, 4)",
        "y ~ weekday(at) + month(at):flag + hour(at) + I(hour(at)) + bins(x, 3)",
    ],
)
def test_formulas_on_gaps_new_levels_and_awkward_names(check, classes, formula):
    train = awkward(600, 0)
    y = np.random.default_rng(2).choice(classes, 600)
    check(wlogit.LogisticRegression(formula=formula, categorical="code").fit(train, y), awkward(200, 1))


def test_offsets_and_logits_that_would_overflow(check):
    table = pd.DataFrame({"x": [-1, 0, 1, 2.0], "o": [0.5, 0, 1, 2]})
    far = pd.DataFrame({"x": [-1e9, 1e9, 1], "o": 1.0})
    check(wlogit.LogisticRegression(formula="y ~ x + offset(2 * o)", offset="o").fit(table, [0, 1, 0, 1]), far)
    check(wlogit.LogisticRegression().fit(table, [0, 1, 2, 1]), far)


def test_ten_thousand_levels(check):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": [f"shop {row % 10_100}" for row in range(20_200)], "x": rng.normal(size=20_200)})
    train = table[table.index % 10_100 < 10_000]
    check(wlogit.LogisticRegression().fit(train, rng.random(len(train)) < 0.3), table)


@pytest.mark.parametrize("terms", ["shop", "C(code)", "shop:C(half)", "shop:x"])
def test_sqlite_finds_levels_by_an_index(terms):
    rows = np.arange(2_000)
    table = pd.DataFrame({"code": rows % 200, "half": rows // 1_000, "x": rows % 7 / 2, "y": rows % 3 == 0})
    table["shop"] = "shop " + table.code.astype(str)
    query = wlogit.LogisticRegression(formula=f"y ~ {terms}").fit(table).to_sql("sqlite", "t")
    connection = sqlite3.connect(":memory:")
    table.to_sql("t", connection)
    steps = [step[3] for step in connection.execute(f"EXPLAIN QUERY PLAN {query}")]
    assert any(step.startswith("SEARCH wlogit_table") for step in steps)
    assert not any(step.startswith("SCAN wlogit_table") for step in steps)


@pytest.mark.skipif("WLOGIT_TEST_DATA" not in os.environ, reason="WLOGIT_TEST_DATA is not set")
@pytest.mark.parametrize(("name", "target"), [("titanic.csv", "Survived"), ("Telco-Customer-Churn.csv", "Contract")])
def test_real_tables(check, name, target):
    table = pd.read_csv(Path(os.environ["WLOGIT_TEST_DATA"]) / "tables" / name, na_values=" ")
    check(wlogit.LogisticRegression().fit(table[:500], target), table.drop(columns=target))


@pytest.mark.parametrize("classes", [2, 3])
def test_an_array_in_onnx(data, classes, tmp_path):
    X, y = data[0], data[1] + (data[0][:, 3] > 0) * (classes - 2)
    model = wlogit.LogisticRegression().fit(X, y)
    model.to_onnx(tmp_path / "model.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], {"X": X})
    assert_allclose(found, model.predict_proba(X), atol=1e-12)


def test_what_a_target_cannot_express_is_refused_by_name(tmp_path):
    model = wlogit.LogisticRegression(text="note").fit(pd.DataFrame({"note": ["good day", "bad day"]}), [0, 1])
    for export in [lambda: model.to_sql("duckdb", "t"), lambda: model.to_onnx(tmp_path / "model.onnx")]:
        with pytest.raises(ValueError, match='"note" is text'):
            export()


def test_a_word_among_numbers_is_an_error_in_sqlite(request):
    model = wlogit.LogisticRegression().fit(pd.DataFrame({"x": [0, 1, 2.0]}), [0, 1, 1])
    with pytest.raises(sqlite3.OperationalError, match="no number"):
        in_database("sqlite", request, model, pd.DataFrame({"x": ["2", "NA", "two"]}))

"""Each parameter does what scikit-learn documents or what the command's flag does."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

import wlogit
from wlogit import LogisticRegression, LogisticRegressionCV

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
EXACT = {"solver": "newton-cholesky", "tol": 1e-12}
ROWS = np.arange(600)


@pytest.fixture
def table(data):
    X, y = data
    return pd.DataFrame(
        {"x": X[:, 0], "z": X[:, 1], "town": np.where(X[:, 5] > 0, "Ayr", "Ely"), "y": y, "id": ROWS // 6}
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": TimeSeriesSplit(3), "scoring": "neg_log_loss", "class_weight": "balanced"},
        {
            "cv": ShuffleSplit(3, test_size=0.2, train_size=0.5, random_state=0),
            "scoring": "balanced_accuracy",
            "refit": False,
        },
        {"cv": RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), "fit_intercept": False, "l1_ratios": [0]},
        {"cv": [(np.r_[0:300, 0:50], ROWS[300:])], "scoring": "neg_log_loss", "use_legacy_attributes": False},
    ],
)
def test_cross_validation_has_scikit_learns_attributes(data, classes, options):
    X, y = data[0], data[1] + (data[0][:, 3] > 0) * (classes - 2)
    options = {"Cs": [1, 0.003, 0.05], **EXACT, **options}
    theirs = linear_model.LogisticRegressionCV(**options).fit(X, y, ROWS % 3 + 1)
    ours = LogisticRegressionCV(**options).fit(X, y, ROWS % 3 + 1)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for name in ["C_", "Cs_", "coef_", "intercept_", "scores_", "coefs_paths_"]:
        found, expected = (getattr(model, name) for model in [ours, theirs])
        if isinstance(expected, dict):
            assert list(found) == list(expected)
            found, expected = [*found.values()], [*expected.values()]
        assert np.shape(found) == np.shape(expected)
        assert_allclose(found, expected, atol=1e-5, err_msg=name)


def test_groups_reach_the_splitter(data):
    expected = LogisticRegressionCV(cv=list(GroupKFold(3).split(*data, ROWS // 9))).fit(*data).scores_[1]
    assert_allclose(LogisticRegressionCV(cv=GroupKFold(3)).fit(*data, groups=ROWS // 9).scores_[1], expected)


def test_liblinears_intercept_and_classes_that_sum_to_zero(data):
    X, y = data
    liblinear = {"solver": "liblinear", "C": 0.01, "intercept_scaling": 3, "tol": 1e-10}
    for options, labels in [
        (liblinear, X[:, 0] > 1),
        ({"C": np.inf, "solver": "newton-cg", "tol": 1e-10}, y + ROWS % 2),
    ]:
        theirs = linear_model.LogisticRegression(**options).fit(X, labels)
        assert_allclose(
            LogisticRegression(**options).fit(X, labels).decision_function(X), theirs.decision_function(X), atol=1e-5
        )


def test_assigned_parameters_count(data):
    X, y = data
    model = LogisticRegression().fit(X, y)
    model.coef_[0, 1:] = 0
    assert_allclose(model.decision_function(X), X[:, 0] * model.coef_[0, 0] + model.intercept_)
    blank = LogisticRegression()
    blank.coef_, blank.intercept_, blank.classes_ = np.ones((1, 6)), np.zeros(1), np.array(["a", "b"])
    assert_allclose(blank.decision_function(X), X.sum(axis=1))


def test_frames_of_numbers_keep_a_coefficient_for_each_column(data):
    frame = pd.get_dummies(pd.DataFrame({"n": ROWS, "x": data[0][:, 0], "town": np.where(ROWS % 3, "a", "b")}))
    expected = linear_model.LogisticRegression(**EXACT).fit(frame, data[1])
    for X in [frame, frame.astype(float).astype(pd.SparseDtype(float, 0))]:
        model = LogisticRegression().fit(X, data[1])
        assert_allclose(model.coef_, expected.coef_, atol=1e-7)
        assert model.feature_names_in_.tolist() == list(frame)


def test_a_frame_of_numbers_needs_no_pyarrow():
    code = """import sys; sys.modules["pyarrow"] = None
import pandas, wlogit
X = pandas.DataFrame({"a": [0, 1, 2, 3], "b": [True, False, True, True]})
print(wlogit.LogisticRegression().fit(X, [0, 0, 1, 1]).predict(X[["b", "a"]]))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[0 0 1 1]\n"


def test_a_class_without_weight_is_never_predicted(data):
    X, y = data[0], data[1] + 2 * (ROWS % 5 == 0) * (1 - data[1])
    model = LogisticRegression(class_weight={2: 0}).fit(sp.csr_matrix(X), y)
    expected = linear_model.LogisticRegression(class_weight={2: 0}, tol=1e-9, max_iter=999).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)
    assert LogisticRegression(class_weight={0: 0}).fit(*data).predict(X).all()


def test_a_loaded_model_has_sorted_classes_of_their_own_type(table, command, tmp_path):
    table.to_csv(tmp_path / "d.csv", index=False)
    command("train", "d.csv", "--formula", "y ~ x", "--positive", "0", "-o", "m.json")
    loaded, expected = wlogit.load(tmp_path / "m.json"), LogisticRegression(C=np.inf).fit(table[["x"]], table.y)
    assert loaded.classes_.tolist() == [0, 1]
    assert_allclose(
        [loaded.decision_function(table), loaded.predict(table)],
        [expected.decision_function(table), expected.predict(table)],
    )
    for y in [table.y.astype(str), table.y > 0, table.y.astype(np.int8)]:
        LogisticRegression().fit(table[["x"]], y).save(tmp_path / "m.json")
        assert [*map(repr, wlogit.load(tmp_path / "m.json").classes_.tolist())] == [*map(repr, sorted(set(y)))]


def test_the_commands_inference_from_a_table_or_a_path(table, command, tmp_path):
    path = tmp_path / "d.csv"
    table.assign(w=table.id / 7 + 1).to_csv(path, index=False)
    formula = "y ~ x * town + offset(z)"
    for flags, options, extras in [
        (["--cluster=id"], {}, {"clusters": table.id}),
        (["--sampling-weights=w"], {"errors": "sampling"}, {"sample_weight": table.id / 7 + 1}),
        (["--robust", "--reference=town=Ely"], {"errors": "robust", "reference": {"town": "Ely"}}, {}),
        (["--firth", "--memory=1MB"], {"firth": True, "memory": "1MB"}, {}),
    ]:
        command("train", "d.csv", "--formula", formula, *flags, "-o", "m.json")
        expected = wlogit.load(tmp_path / "m.json")
        model = LogisticRegression(C=np.inf, formula=formula, **options).fit(table, **extras)
        pd.testing.assert_frame_equal(model.summary_table(), expected.summary_table(), rtol=1e-6)
    from_path = LogisticRegression(firth=True, formula=formula).fit(path)
    assert_allclose(from_path.predict_proba(path), expected.predict_proba(table), rtol=1e-7)
    effects = json.loads(command("margins", "m.json", "d.csv", "--json"))["effects"]
    assert_allclose(
        [effect["effect"] for effect in model.margins(table)], [effect["effect"] for effect in effects], rtol=1e-6
    )


def test_trials_and_a_first_category():
    doses = pd.DataFrame({"dose": pd.Categorical(["high", "low"], ["none", "low", "high"]), "k": [6, 2], "n": [8, 8]})
    model = LogisticRegression(C=np.inf, trials="n").fit(doses, "k")
    assert dict(zip(model.features_, model.coef_[0], strict=True)) == {
        "dose=high": pytest.approx(np.log(9)),
        "dose=low": 0,
    }


def test_one_row_as_a_dict(table):
    table = table.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(ROWS % 90, "D"), big=table.z > 0)
    table.loc[::7, ["x", "town"]] = None
    model = LogisticRegression().fit(table, "y")
    rows = table[:9].to_dict("records")
    assert_allclose(np.vstack([model.predict_proba(row) for row in rows]), model.predict_proba(table[:9]), rtol=1e-12)
    assert [model.reasons(row, 2)[0] for row in rows] == model.reasons(table[:9], 2)


def test_misspelt_values_raise_and_messages_name_parameters(table):
    for options in [{"solver": "lbgfs"}, {"class_weight": "balance"}, {"errors": "hc0"}, {"fit_intercept": "no"}]:
        with pytest.raises(ValueError, match=next(iter(options))):
            LogisticRegression(**options).fit(table, "y")
    with pytest.raises(ValueError, match="scoring"):
        LogisticRegressionCV(scoring="acuracy").fit(table, "y")
    with pytest.raises(ValueError, match="^reference: "):
        LogisticRegression(reference={"town": "Oz"}).fit(table, "y")


def test_liblinear_takes_a_frame_of_numbers(table):
    X = table[["x", "z"]]
    ours = LogisticRegression(solver="liblinear").fit(X, table.y)
    theirs = linear_model.LogisticRegression(solver="liblinear", tol=1e-10).fit(X, table.y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    assert list(ours.feature_names_in_) == ["x", "z"]


def test_a_search_takes_groups_and_weights_by_name(table):
    table = table.assign(w=1 + ROWS % 3)
    by_name = LogisticRegressionCV(Cs=3).fit(table, "y", sample_weight="w", groups="id")
    by_value = LogisticRegressionCV(Cs=3).fit(table[["x", "z", "town"]], table.y, table.w, groups=table.id)
    assert_allclose(by_name.coef_, by_value.coef_)


@pytest.mark.parametrize("classes", [2, 3, 20])
def test_sparse_rows_out_of_order_or_repeated_are_scored_as_their_sums(classes):
    rng = np.random.default_rng(classes)
    starts = np.r_[0, np.cumsum(rng.integers(0, 6, 3000))]
    X = sp.csr_matrix((rng.normal(size=starts[-1]), rng.integers(30, size=starts[-1]), starts), (3000, 30))
    dense, y = X.toarray(), rng.integers(classes, size=3000)
    model = LogisticRegression().fit(X, y)
    assert_allclose(model.coef_, linear_model.LogisticRegression(**EXACT).fit(dense, y).coef_, atol=1e-3)
    assert_allclose(model.decision_function(X), np.squeeze(dense @ model.coef_.T + model.intercept_), atol=1e-12)


@pytest.mark.parametrize("deltas", [True, False])
def test_dictionaries_of_a_stream_may_grow_or_be_replaced(tmp_path, deltas):
    import pyarrow as pa

    rng, path = np.random.default_rng(0), tmp_path / "a.arrow"
    schema = pa.schema({"c": pa.dictionary(pa.int32(), pa.string()), "y": pa.int64()})
    with pa.ipc.new_stream(path, schema, options=pa.ipc.IpcWriteOptions(emit_dictionary_deltas=deltas)) as writer:
        for levels in ["ab", "abc", "abcde", "xa", "xab"]:
            c = pa.DictionaryArray.from_arrays(rng.integers(len(levels), size=60, dtype="i4"), list(levels))
            writer.write_batch(pa.record_batch([c, rng.integers(2, size=60)], schema=schema))
    plain = pa.ipc.open_stream(path).read_pandas().astype({"c": str})
    assert_allclose(LogisticRegression().fit(path, "y").coef_, LogisticRegression().fit(plain, "y").coef_, atol=1e-9)

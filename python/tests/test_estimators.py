import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import wlogit
from wlogit import LogisticRegression, LogisticRegressionCV


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [LogisticRegression(), LogisticRegressionCV(cv=3)])
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 50
    assert [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"] == []


@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV"])
def test_takes_every_parameter_of_scikit_learn(name):
    assert set(getattr(linear_model, name)().get_params()) <= set(getattr(wlogit, name)().get_params())


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 0.02, "l1_ratio": 1},
        {"C": 0.1, "l1_ratio": 0.5},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {0: 3}},
    ],
)
def test_gives_scikit_learns_model(classes, options):
    X, y = make_classification(
        400, 6, n_informative=4, n_redundant=0, n_classes=classes, weights=[0.2] * (classes - 1), random_state=0
    )
    weights = np.arange(400) % 3 + 0.5
    solver = "saga" if "l1_ratio" in options else "newton-cholesky"
    theirs = linear_model.LogisticRegression(tol=1e-11, max_iter=10_000, solver=solver, **options).fit(X, y, weights)
    ours = LogisticRegression(**options).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    for method in ["predict_proba", "predict_log_proba"]:
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=3e-4)
    assert ours.score(X, y) == theirs.score(X, y)


def test_grid_search_in_workers_gives_scikit_learns_scores(data):
    def scores(estimator):
        grid = {"logisticregression__C": [0.01, 1, 100]}
        search = GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, scoring="neg_log_loss", n_jobs=2)
        return search.fit(*data).cv_results_["mean_test_score"]

    assert_allclose(scores(LogisticRegression()), scores(linear_model.LogisticRegression(tol=1e-10)), rtol=1e-6)


def test_cross_validation_gives_scikit_learns_scores(data):
    options = dict(cv=StratifiedKFold(3), Cs=[0.01, 0.1, 1], l1_ratios=[0], scoring="neg_log_loss")
    theirs = linear_model.LogisticRegressionCV(tol=1e-10, use_legacy_attributes=False, **options).fit(*data)
    ours = LogisticRegressionCV(use_legacy_attributes=False, **options).fit(*data)
    assert_allclose(ours.scores_, theirs.scores_, atol=1e-3)
    assert ours.C_ == theirs.C_
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


def test_every_container_gives_the_same_model(data):
    X, y = data[0].astype(np.float32).astype(float), data[1]
    expected = linear_model.LogisticRegression(tol=1e-12, solver="newton-cholesky").fit(X, y)
    frame = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(600)[::-1])
    arrays = [X, X.astype(np.float32), np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2], X.astype(">f8"), X.tolist()]
    tables = [frame, pd.DataFrame(X), pl.from_pandas(frame), pa.Table.from_pandas(frame, preserve_index=False)]
    for container in [*arrays, *tables, sp.csr_matrix(X), sp.csc_array(X), sp.coo_matrix(X)]:
        model = LogisticRegression().fit(container, y)
        assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
        assert_allclose(model.decision_function(container), expected.decision_function(X), atol=1e-7)


def test_classes_keep_their_type_and_order(data):
    X, y = data
    for classes in [["10", "9"], ["NA", "na"], [False, True], [-1.0, 4.0], [2**60, 2**60 + 1]]:
        model = pickle.loads(pickle.dumps(LogisticRegression().fit(X, np.array(classes)[y])))
        assert model.classes_.tolist() == classes and model.coef_[0, 0] > 0
        assert model.predict([[9, 0, 0, 0, 0, 0]]).tolist() == classes[1:]


def test_models_pass_between_python_and_the_command(data, command, tmp_path):
    X, y = data
    table = pd.DataFrame({"x": np.where(X[:, 1] > 1, np.nan, X[:, 0]), "town": np.where(X[:, 5] > 0, "a", "b")})
    table.loc[:20, "town"] = None
    table.assign(y=y).to_csv(tmp_path / "d.csv", index=False)
    ours = LogisticRegression().fit(table, pd.Series(y, name="y"))
    assert ours.features_ == ["x", "x=(missing)", "town=a", "town=b", "town=(missing)"]
    ours.save(tmp_path / "python.json")
    command("train", "d.csv", "--target", "y", "--C", "1", "-o", "command.json")
    command("evaluate", "python.json", "d.csv")
    for name in ["python.json", "command.json"]:
        loaded, printed = wlogit.load(tmp_path / name), pd.read_csv(io.StringIO(command("predict", name, "d.csv")))
        assert_allclose(printed["probability"], ours.predict_proba(table)[:, 1], rtol=1e-9)
        assert_allclose(
            loaded.predict_proba(pl.from_pandas(table[["town", "x"]])), ours.predict_proba(table), rtol=1e-9
        )
        assert loaded.predict(table).tolist() == printed["prediction"].tolist()
        assert loaded.summary().strip() == command("summary", name).strip()


def test_faults_raise_and_unfinished_fits_warn(data):
    X, y = data
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LogisticRegression(max_iter=1).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="separated"):
        LogisticRegression(C=np.inf).fit(X, X[:, 0] > 0)
    for options in [{"C": -1}, {"l1_ratio": 2}, {"device": "tpu"}, {"penalty": "l3"}, {"max_iter": -1}]:
        with pytest.raises(ValueError):
            LogisticRegression(**options).fit(X, y)
    with pytest.raises(ValueError, match="single class"):
        LogisticRegression().fit(X, np.ones(600))
    with pytest.raises(FileNotFoundError):
        wlogit.load("absent.json")
    X[4, 2] = np.nan
    with pytest.raises(ValueError, match="row 5, column 3: NaN"):
        LogisticRegression().fit(X, y)


@pytest.mark.parametrize("as_table", [False, True])
def test_evaluate_plot_and_report(data, as_table, tmp_path):
    X = pd.DataFrame(data[0], columns=list("abcdef")) if as_table else data[0]
    y = np.array(["no", "yes"])[data[1]]
    model = wlogit.LogisticRegression().fit(X, y)
    found, p = model.evaluate(X, y), model.predict_proba(X)[:, 1]
    assert_allclose([found["log_loss"], found["auc"]], [metrics.log_loss(y, p), metrics.roc_auc_score(y, p)])
    assert found["confusion"] == metrics.confusion_matrix(y, model.predict(X)).tolist()
    assert model.evaluate(X[y == "yes"], y[y == "yes"])["confusion"] == [[0, 0], found["confusion"][1]]

    model.plot("roc", tmp_path / "roc.svg", X, y)
    assert f"AUC {found['auc']:.3f}" in (tmp_path / "roc.svg").read_text()
    model.report(tmp_path / "report.html", X, y)
    assert f"{found['auc']:.4f}" in (tmp_path / "report.html").read_text()
    with pytest.raises(ValueError, match="maybe"):
        model.evaluate(X[:2], ["no", "maybe"])
    with pytest.raises(ValueError, match="calibration"):
        model.plot("pie", tmp_path / "pie.svg")


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, lambda y: pd.Series(y, dtype=object)])
def test_text_labels_in_any_container(data, container):
    X, names = data[0], ["zebra", "Émile", "ant"]
    y = [names[code] for code in data[1] + (X[:, 3] > 0)]
    ours = wlogit.LogisticRegression().fit(X, container(y))
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert ours.classes_.tolist() == theirs.classes_.tolist()
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    with pytest.raises(ValueError):
        wlogit.LogisticRegression().fit(X, container([None, *y[1:]]))

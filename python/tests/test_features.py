"""Formulas, text and embeddings, against what scikit-learn and NumPy make of the same columns."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, log_loss, top_k_accuracy_score

import wlogit

REQUESTS = Path(__file__).parents[2] / "examples" / "requests.csv"
ODD = [
    "İstanbul'da ÇAY, ΟΔΟΣ straße ǅ ½½ x²",
    "naïve nai\u0308ve 東京 タワー हिन्दी भाषा",
    "a_b __ 3.14 I'm ⒶⒷ o'clock\tnew\nline",
]


def check_text(train, test, column, target, **options):
    vectorizer = TfidfVectorizer(ngram_range=options.get("ngram_range", (1, 1)), min_df=options.get("min_count", 1))
    vectorizer.fit(train[column])
    model = wlogit.LogisticRegression(C=10, text=column, **options).fit(train[[column]], train[target])
    assert model.features_ == [f"{column}={phrase}" for phrase in vectorizer.get_feature_names_out()]
    logits = vectorizer.transform(test[column]) @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(test), logits, atol=1e-11)
    metrics = model.evaluate(test, test[target], top_k=2)
    assert metrics["macro_f1"] == pytest.approx(f1_score(test[target], model.predict(test), average="macro"))
    assert metrics["top_k_accuracy"] == pytest.approx(top_k_accuracy_score(test[target], logits, k=2))


@pytest.mark.parametrize("options", [{}, {"ngram_range": (1, 2), "min_count": 2}, {"ngram_range": (2, 3)}])
def test_text_is_scikit_learns_tf_idf(options):
    table = pd.concat([pd.DataFrame({"message": ODD * 2, "team": "account"}), pd.read_csv(REQUESTS)])
    check_text(table[:150], table, "message", "team", **options)


@pytest.mark.skipif("WLOGIT_TEST_DATA" not in os.environ, reason="WLOGIT_TEST_DATA is not set")
def test_real_text():
    folder = Path(os.environ["WLOGIT_TEST_DATA"]) / "text"
    train, test = (pd.read_csv(folder / f"clinc150_{part}.csv") for part in ["train", "test"])
    check_text(train, test, *train.columns, ngram_range=(1, 2))


def test_a_formula_takes_its_target_from_the_table_or_from_y(data):
    table = pd.DataFrame(data[0], columns=list("abcdef")).assign(y=data[1])
    by_hand = np.column_stack([table.a, table.b, table.c**2, table.a * table.b])
    expected = wlogit.LogisticRegression(tol=1e-12).fit(by_hand, data[1]).predict_proba(by_hand)
    model = wlogit.LogisticRegression(formula="y ~ a * b + I(c^2)", tol=1e-12)
    for arguments in [(table,), (table.drop(columns="y"), data[1])]:
        assert_allclose(model.fit(*arguments).predict_proba(table), expected, atol=1e-6)


def test_embeddings(data):
    X, y = data[0].astype(np.float32), data[1]
    table = pa.table({"e": pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])})
    expected = wlogit.LogisticRegression(tol=1e-12).fit(X, y).predict_proba(X)
    assert_allclose(wlogit.LogisticRegression(tol=1e-12).fit(table, y).predict_proba(table), expected, atol=1e-6)


def test_validation_data_chooses():
    table = pd.read_csv(REQUESTS)
    X, y, Cs = table[["message"]], table.team, [0.1, 10, 1e4]
    losses = []
    for C in Cs:
        model = wlogit.LogisticRegression(C=C, text="message").fit(X[:150], y[:150])
        losses.append(log_loss(y[150:], model.predict_proba(X[150:])))
    chosen = wlogit.LogisticRegressionCV(Cs=Cs, scoring="neg_log_loss", text="message").fit(
        X[:150], y[:150], validation=(X[150:], y[150:])
    )
    assert_allclose(chosen.C_, Cs[np.argmin(losses)])

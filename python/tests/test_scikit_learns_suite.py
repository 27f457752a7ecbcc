"""The installed scikit-learn's own tests of logistic regression, with wlogit's estimators in the place of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

EXEMPT = {
    "it calls scikit-learn's private functions or callbacks": [
        "get_default_scorer",
        "logistic_cv_multinomial_score",
        "logreg_predict_proba_multinomial",
        "logistic_regression_callback_fitted_estimator",
        "logistic_regression_callback_support",
        "logistic_regression_callback_support_warning",
    ],
    "it expects the words of a message, or a warning of scikit-learn's deprecations": [
        "nan",
        "max_iter",
        "l1_ratio_None_deprecated",
        "l1_ratio_non_elasticnet",
        "logisticregression_warns_with_n_jobs",
        "logisticregressioncv_warns_with_use_legacy_attributes",
        "lr_cv_scores_differ_when_sample_weight_is_requested",
        "lr_scoring_warns",
        "penalty_deprecated",
    ],
    "it expects one of scikit-learn's solvers to refuse what wlogit can fit": [
        "check_solver_option",
        "large_sparse_matrix",
        "liblinear_with_large_values",
    ],
    "it follows the path of one of those solvers, short of the optimum": [
        "liblinear_dual_random_state",
        "newton_cholesky_fallback_to_lbfgs",
        "warm_start_newton_solver",
        "zero_max_iter",
    ],
    "a prediction is positive from p = 0.5 up": ["liblinear_decision_function_zero"],
}


def test_all_pass_but_those_with_a_reason(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
    options = ["-q", "--tb=no", "-rfE", "-p", "swapped", "--pyargs", "sklearn.linear_model.tests.test_logistic"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert int(re.findall(r"(\d+) passed", run.stdout)[0]) > 200
    failed = set(re.findall(r"^(?:FAILED|ERROR) \S*?::test_(\w+)", run.stdout, re.MULTILINE))
    assert failed - {name for names in EXEMPT.values() for name in names} == set()

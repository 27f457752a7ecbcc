"""A pytest plugin that puts wlogit's estimators in the place of scikit-learn's."""

from sklearn import linear_model

import wlogit

linear_model.LogisticRegression = wlogit.LogisticRegression
linear_model.LogisticRegressionCV = wlogit.LogisticRegressionCV

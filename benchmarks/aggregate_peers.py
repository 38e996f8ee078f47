"""The aggregate's peers, each at its best. A peer takes X, y and queries.

For classes it returns probabilities. For numbers it returns the mean and deviation of a normal law, which
`losses` also fits to log y.
"""

import numpy as np
from scipy.stats import norm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel
from sklearn.linear_model import BayesianRidge, LogisticRegressionCV
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

_CATBOOST = {
    "depth": 4,
    "learning_rate": 0.05,
    "iterations": 1000,
    "early_stopping_rounds": 30,
    "thread_count": 1,
    "verbose": False,
    "allow_writing_files": False,
}
_FOLDS = 3


def _is_number(y):
    return y.dtype.kind == "f"


def catboost(X, y, queries):
    """The mean of three folds' models, each stopped early on its left-out rows."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    folds = (KFold if _is_number(y) else StratifiedKFold)(_FOLDS, shuffle=True, random_state=0)
    found, residuals = [], []
    for kept, out in folds.split(X, y):
        model = (CatBoostRegressor if _is_number(y) else CatBoostClassifier)(**_CATBOOST)
        model.fit(X[kept], y[kept], eval_set=(X[out], y[out]))
        predict = model.predict if _is_number(y) else model.predict_proba
        found.append(predict(queries, thread_count=1))
        if _is_number(y):
            residuals.extend(y[out] - predict(X[out], thread_count=1))
    mean = np.mean(found, axis=0)
    return (mean, np.sqrt(np.mean(np.square(residuals)))) if _is_number(y) else mean


def ngboost(X, y, queries):
    """Stopped early on a quarter of the rows."""
    from ngboost import NGBClassifier, NGBRegressor
    from ngboost.distns import k_categorical

    settings = {"minibatch_frac": 0.7, "verbose": False, "random_state": 0}
    if _is_number(y):
        model = NGBRegressor(learning_rate=0.04, **settings)
    else:  # with the natural gradient or a greater rate, one step overshoots, and the loss is many nats
        model = NGBClassifier(
            k_categorical(y.max() + 1), natural_gradient=False, learning_rate=0.005, **settings
        )
    X, X_out, y, y_out = train_test_split(X, y, random_state=0, stratify=None if _is_number(y) else y)
    model.fit(X, y, X_out, y_out, early_stopping_rounds=10)
    law = model.pred_dist(queries, max_iter=model.best_val_loss_itr + 1)
    return (law.loc, law.scale) if _is_number(y) else law.class_probs()


def forest(X, y, queries):
    """Calibrated on left-out rows."""
    if _is_number(y):
        model = RandomForestRegressor(100, max_features=0.5, oob_score=True, random_state=0).fit(X, y)
        return model.predict(queries), np.sqrt(np.mean((y - model.oob_prediction_) ** 2))
    trees = RandomForestClassifier(100, random_state=0)
    model = CalibratedClassifierCV(trees, cv=_FOLDS, ensemble=False)
    return model.fit(X, y).predict_proba(queries)


def gaussian_process(X, y, queries, relevances=False):
    d = X.shape[1]
    smooth = ConstantKernel(1, (1e-3, 1e3)) * Matern(np.full(d if relevances else 1, d**0.5), (0.5, 1e3), 2.5)
    if not _is_number(y):
        return GaussianProcessClassifier(smooth).fit(X, y).predict_proba(queries)
    kernel = smooth + ConstantKernel(0.3 / d) * DotProduct(1, "fixed") + WhiteKernel(0.3, (1e-4, 10))
    return GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y).predict(queries, return_std=True)


def linear(X, y, queries):
    if _is_number(y):
        return BayesianRidge().fit(X, y).predict(queries, return_std=True)
    return LogisticRegressionCV(scoring="neg_log_loss", cv=_FOLDS).fit(X, y).predict_proba(queries)


PEERS = {
    "CatBoost": catboost,
    "NGBoost": ngboost,
    "Calibrated forest": forest,
    "Gaussian process": gaussian_process,
    "Gaussian process with relevances": lambda X, y, queries: gaussian_process(X, y, queries, True),
    "Tuned linear model": linear,
}
NUMBERS_ONLY = {"Gaussian process with relevances"}


def losses(peer, X, y, queries, outcomes, logarithm=False):
    """The peer's log loss on each query, from standardised columns."""
    centre, scale = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
    found = peer((X - centre) / scale, np.log(y) if logarithm else y, (queries - centre) / scale)
    if not _is_number(y):
        # scikit-learn's own log_loss clips like this, which can only help the peer.
        return -np.log(np.maximum(found[np.arange(len(outcomes)), outcomes], np.finfo(float).eps))
    if logarithm:
        return np.log(outcomes) - norm.logpdf(np.log(outcomes), *found)
    return -norm.logpdf(outcomes, *found)

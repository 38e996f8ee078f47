"""A user's own methods and scenarios, which the tests of the harness name by import path."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from compare.scenarios import designs, responses
from compare.scenarios.law import Law
from condmodel.errors import FitError
from condmodel.predictive import Normal

PATH = "tests.compare.own"


class Shrunk:
    """Least squares times a factor, with unit noise."""

    def __init__(self, factor=1.0):
        self.factor = factor

    def fit(self, X, y):
        self.theta = self.factor * np.linalg.lstsq(X, y)[0]

    def predict_dist(self, X):
        return Normal(X @ self.theta, np.ones(len(X)))


class Logged(Shrunk):
    """Appends its process and the first response of each sample to a file."""

    def __init__(self, log, pause=0.0, factor=1.0):
        self.log, self.pause, self.factor = log, pause, factor

    def fit(self, X, y):
        with open(self.log, "a") as file:
            print(os.getpid(), y[0], file=file)
        time.sleep(self.pause)
        super().fit(X, y)


def logged(log):
    """The processes and the distinct samples that a `Logged` method has seen."""
    lines = [line.split() for line in Path(log).read_text().splitlines()] if Path(log).exists() else []
    return {int(line[0]) for line in lines}, {line[1] for line in lines}


class Picky(Shrunk):
    """Does not exist when the first response is positive."""

    def fit(self, X, y):
        if y[0] > 0:
            raise FitError("The first response is positive.")
        super().fit(X, y)


class Broken(Shrunk):
    """Raises for as long as a file exists."""

    def __init__(self, switch):
        self.switch, self.factor = switch, 1.0

    def fit(self, X, y):
        if Path(self.switch).exists():
            raise MemoryError("no room")
        super().fit(X, y)


class Fatal(Shrunk):
    """Ends its own process on the sample with a given first response, for as long as a file exists."""

    def __init__(self, switch, first):
        self.switch, self.first, self.factor = switch, first, 1.0

    def fit(self, X, y):
        if y[0] == self.first and Path(self.switch).exists():
            os.kill(os.getpid(), signal.SIGKILL)
        super().fit(X, y)


class Vandal(Shrunk):
    def fit(self, X, y):
        super().fit(X, y)
        X[:], y[:] = 0, 0


def shrunk_by_n(setting, power=1.0):
    return Shrunk(1 - setting.n**-power) if setting.model == "gaussian" else None


def law(n, d=2):
    return Law(designs.Normal(d), responses.Regression(np.ones((d, 1))))


def logistic_model(X, y=None):
    import numpyro
    from numpyro import distributions

    theta = numpyro.sample("theta", distributions.Normal(0, 1).expand([X.shape[1]]).to_event(1))
    numpyro.sample("y", distributions.Bernoulli(logits=X @ theta), obs=y)


def inspect_worker(_):
    from threadpoolctl import threadpool_info

    threads = {library["num_threads"] for library in threadpool_info()}
    return os.getpid(), threads, os.environ["PJRT_NPROC"], "jax" in sys.modules


def study(*methods, **changes):
    return {"sizes": [10], "replicates": 6, "queries": 5, "scenario": "linear", "method": methods} | changes


def risks(results):
    return results.trials()[["scenario", "method", "n", "replicate", "failed", "log_loss", "excess_risk"]]

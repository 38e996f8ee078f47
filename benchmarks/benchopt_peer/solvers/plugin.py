from benchopt import BaseSolver

from benchmarks.harness import METHODS
from compare.methods.builtin import build


class Solver(BaseSolver):
    name = "plugin"
    parameters = {"method": METHODS}  # noqa: RUF012

    def set_objective(self, setting, X, y, queries):
        self.estimator, self.X, self.y, self.queries = build(self.method, setting), X, y, queries

    def run(self, _):
        X, y = self.queries
        self.estimator.fit(self.X, self.y).predict_dist(X).log_prob(y)

    def get_result(self):
        return {"estimator": self.estimator}

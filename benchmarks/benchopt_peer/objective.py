from benchopt import BaseObjective


class Objective(BaseObjective):
    """The excess risk of klrisk's cheap study, as a benchopt benchmark."""

    name = "excess risk"
    sampling_strategy = "run_once"

    def set_data(self, setting, sample, queries):
        self.setting, self.sample, self.queries = setting, sample, queries

    def get_objective(self):
        return {"setting": self.setting, "X": self.sample.X, "y": self.sample.y, "queries": self.queries}

    def evaluate_result(self, estimator):
        return {"value": self.sample.score(estimator).excess_risk}

    def get_one_result(self):
        return {"estimator": None}

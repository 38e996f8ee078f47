from benchopt import BaseDataset

from benchmarks.harness import N, replicate
from compare import scenarios
from compare.study.simulation import Simulation

SOURCE = Simulation(scenarios.build("linear"))


class Dataset(BaseDataset):
    name = "linear"
    parameters = {"number": list(range(1000))}  # noqa: RUF012

    def get_data(self):
        sample, queries = replicate(SOURCE, self.number)
        return {"setting": SOURCE.setting(N), "sample": sample, "queries": queries}

"""The base of the rivals that are defined for two classes only."""

from sklearn.utils import Tags

from condmodel.errors import InputError
from condmodel.estimator import ConditionalClassifier
from condmodel.problem import Problem
from condmodel.validation import Sample


class BinaryOnly(ConditionalClassifier):
    """Refuses a third class."""

    def _pose(self, sample: Sample, reduce: bool | None = True) -> Problem:
        problem = super()._pose(sample, reduce)
        if len(self.classes_) > 2:
            raise InputError(f"Only binary classification is supported by {type(self).__name__}.")
        return problem

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

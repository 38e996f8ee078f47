"""The `kernel` keyword: from what a user gave to the problem in that kernel's space."""

from dataclasses import replace
from typing import Any

import numpy as np

from condmodel import kernels
from condmodel.errors import InputError
from condmodel.kernelmap import in_span
from condmodel.problem import Problem
from condmodel.tuning import lengths
from condmodel.tuning.shapes import without_constants

NAMES = ("matern", "additive")
_LEAST_RANK = 20
_IDLE = 0.03  # a tuned kernel drops directions whose signal, over all the rows, is this share of the noise


def check_kernel(name: str, kernel: Any) -> None:
    """Refuse what is neither a kernel's name nor a function."""
    if not (
        kernel in NAMES if isinstance(kernel, str) else callable(kernel) and not isinstance(kernel, type)
    ):
        raise InputError(f'{name} must be None, "matern", "additive" or a function k(A, B), not {kernel!r}.')


def with_kernel(problem: Problem, kernel: Any, tune: bool, learns_noise: bool, coefficients: int) -> Problem:
    """A problem on the scaled columns, moved to the kernel's space. Only a named kernel is tuned."""
    check_kernel("kernel", kernel)
    family, floor, d = problem.family, 0.0, len(problem.design.weight)
    if isinstance(kernel, str) and tune:
        problem = without_constants(problem) if problem.design.standardized else problem
        learnt = lengths.learn(problem, lengths.Matern if kernel == "matern" else lengths.Additive)
        kernel, floor = learnt.kernel, _IDLE * learnt.noise
        problem = replace(problem, design=replace(problem.design, optimism=learnt.optimism))
    elif isinstance(kernel, str):
        kernel = lengths.Matern(np.full(d, np.sqrt(d))) if kernel == "matern" else kernels.additive
    absorbs = family.response == "class" or (learns_noise and family.scale is not None)
    return in_span(problem, kernel, max(coefficients // family.outputs, _LEAST_RANK), floor, absorbs)

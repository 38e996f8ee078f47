"""Methods that exit, hang or swell. Workers import them, so this module imports little."""

import itertools
import os
import sys
import time

from tests.compare.own import Shrunk, logged


class Exits(Shrunk):
    def fit(self, X, y):
        sys.exit(0)


class Waits(Shrunk):
    """Its first fit ends only once another method has logged six samples."""

    def __init__(self, other):
        self.other, self.factor = other, 1.0

    def fit(self, X, y):
        deadline = time.monotonic() + 120
        while len(logged(self.other)[1]) < 6:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        super().fit(X, y)


class Spins(Shrunk):
    """On one sample it never ends, and never lets another thread of Python run."""

    def __init__(self, first):
        self.first, self.factor = first, 1.0

    def fit(self, X, y):
        if y[0] == self.first:
            sum(itertools.repeat(0))
        super().fit(X, y)


def grow(_):
    grow.kept = [*getattr(grow, "kept", []), b"x" * (2 * 10**8)]
    time.sleep(1.1)  # loky looks at memory once a second
    return os.getpid()

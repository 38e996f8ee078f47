"""Simulated laws of (X, Y), each composed of a design and a response law.

`build` makes a scenario of the catalogue. For one of your own, give `Scenario` a function that returns a
`compare.scenarios.law.Law`, made of parts from `designs`, `finite` and `responses`.
"""

from compare.scenarios.scenario import Scenario, build

__all__ = ["Scenario", "build"]

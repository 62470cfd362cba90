"""Tells a geneticist which variants matter, and why."""

from varweigh._version import __version__
from varweigh.errors import VarweighError

# Lazy, so that `varweigh --help` does not load polars.
lazy from varweigh.mediator.blocking import rank
lazy from varweigh.mediator.core import Mediator
lazy from varweigh.mediator.results.loading import load
lazy from varweigh.mediator.results.result import Result
lazy from varweigh.mediator.tasks.priors import priors
lazy from varweigh.mediator.tasks.query import query
lazy from varweigh.reports.notebook import plot
lazy from varweigh.scoring.reliability import reliability

__all__ = [
    "Mediator",
    "Result",
    "VarweighError",
    "__version__",
    "load",
    "plot",
    "priors",
    "query",
    "rank",
    "reliability",
]

"""s-t reliability: the probability that a node is operational and connected to the source."""

from varweigh.scoring.reliability.graphs import Reliability, reliability
from varweigh.scoring.reliability.records import compute_record_reliability

__all__ = ["Reliability", "compute_record_reliability", "reliability"]

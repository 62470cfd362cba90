"""Reliability, context relevance, evidence scoring and evaluation. Performs no I/O."""

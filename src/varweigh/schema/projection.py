"""The part of the `Consequence` records on which a ranked table depends."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ConsequenceProjection:
    """Of an allele's records that agree on `fields`, only the one that is preferred is required.

    Every record that has one of the `retained_terms` is required too. A term that is not in
    `read_terms` is required only where it is the most severe on its transcript.
    """

    fields: frozenset[str]
    retained_terms: frozenset[str]
    read_terms: frozenset[str]
    """Both sets are in lower case."""

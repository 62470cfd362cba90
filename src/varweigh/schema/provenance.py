"""Source metadata and the log of lookups."""

from typing import Literal

from varweigh.schema.validation import StrictModel

KeyKind = Literal["rsid", "hgvs", "region", "allele", "gene"]
Outcome = Literal["answered", "nothing_there", "not_covered", "not_asked", "failed"]

CONCLUSIVE_OUTCOMES = ("answered", "nothing_there")
"""Only these outcomes let a rule conclude that something is absent."""

UNANSWERED_OUTCOMES = ("failed", "not_asked")
"""Outcomes after which the source may still have records for the key."""


class About(StrictModel):
    """The metadata of a source."""

    title: str
    release: str | None = None
    licence: str | None = None
    commercial: bool = True
    """False where the licence forbids commercial use."""
    citation: str | None = None
    homepage: str | None = None
    upstream: str | None = None
    """The originating database of all its records, in lower case: 'clinvar'."""
    imports: tuple[str, ...] = ()
    """Other databases whose data it includes. Agreement with them is not independent evidence."""


class Lookup(StrictModel):
    """The query of one key at one source, and its outcome."""

    source: str
    offer: str
    """The name of the offer that served the lookup."""
    gives: str
    """The requested entities, joined by commas."""
    kind: KeyKind
    key: str
    subject: str | None = None
    """The id of the allele or gene that the key represents. None during input resolution."""
    outcome: Outcome
    reason: str | None = None
    """The cause of an inconclusive outcome, or a note on the response."""
    time: str | None = None
    stale: bool = False
    """Whether an expired cache entry was used because the source was unavailable."""
    flags: int | None = None
    """A bit set of `varweigh.schema.flags.Flag`."""

"""Notes on the displayed consequence, for the `reason` column."""

import polars as pl

from varweigh.schema.inputs import join_reasons
from varweigh.schema.terms import DISRUPTIVE_TERMS

NOTE_FIELDS = ("alternative_term", "minor_transcript")
"""The `Consequence` fields that `format_consequence_note` reads, besides `term`."""


def format_consequence_note() -> pl.Expr:
    """Return a note if an indel's placements disagree, or if only a minor transcript changes."""
    alternative = pl.col("alternative_term").cast(pl.String)
    is_disruptive = pl.col("term").cast(pl.String).is_in(DISRUPTIVE_TERMS)
    return join_reasons(
        pl.when(alternative.is_in(DISRUPTIVE_TERMS)).then(
            "ambiguous placement: an equivalent position of this indel gives " + alternative
        ),
        pl.when(is_disruptive, "minor_transcript").then(
            pl.lit("the consequence is on a minor transcript only")
        ),
    )

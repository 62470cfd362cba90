"""`Frequency` records for the alleles that a service's large studies do not list."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from varweigh.wrappers.mapping.frequency_absence import build_annotation_absences
from varweigh.wrappers.mapping.frequency_fields import CohortFields
from varweigh.wrappers.runtime.web import Batch


class UnlistedAllele(NamedTuple):
    key: str
    variant: str
    terms: str = ""
    """The allele's consequence terms, which determine whether an exome study covers it."""


def add_absences(batch: Batch, alleles: Sequence[UnlistedAllele], studies: Sequence[str]) -> None:
    """Add a record for each of `alleles` and each of `studies` that is assumed to cover it."""
    if not alleles:
        return
    columns = {"request_key": pl.String, "key": pl.String, "Consequence": pl.String}
    entries = pl.DataFrame(alleles, columns, orient="row").with_columns(frequency=pl.lit(""))
    cohorts = [CohortFields(study, "ALL", "frequency", None, None) for study in studies]
    absences = build_annotation_absences(entries.with_columns(alts=1), cohorts).join(
        entries.select("key", "request_key"), on="key", maintain_order="left_right"
    )
    for record in absences.rename({"key": "variant"}).iter_rows(named=True):
        batch.add("Frequency", record.pop("request_key"), **record)

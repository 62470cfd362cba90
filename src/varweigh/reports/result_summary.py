"""The view model of a whole result: its settings, warnings, sources and unranked rows."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, get_args

import polars as pl

from varweigh.mediator.results.result import Result
from varweigh.reports.figures.locus import get_ld_population
from varweigh.reports.source_outcomes import SourceOutcome, summarize_result_sources
from varweigh.schema.provenance import Outcome


@dataclass(frozen=True)
class ResultSummary:
    """Each member is computed on access, since a page reads only some of them."""

    result: Result
    outcomes = get_args(Outcome)

    @property
    def warnings(self) -> list[str]:
        return [*self.result.warnings, *self.result.caveats]

    @property
    def sources(self) -> list[SourceOutcome]:
        return summarize_result_sources(self.result)

    @property
    def excluded_sources(self) -> list[str]:
        return json.loads(self.result.run.configuration).get("without") or []

    @property
    def ld_population(self) -> str:
        return get_ld_population(self.result)

    @property
    def populated_columns(self) -> set[str]:
        return {column.name for column in self.result.rows if column.count()}

    @property
    def phenotype_names(self) -> list[str]:
        """The patient's phenotypes, with each id replaced by its name if that is known."""
        diseases = self.result.diseases
        names = dict(diseases.terms.select("phenotype", "name").unique().rows()) if diseases else {}
        return [names.get(term) or term for term in self.result.options.hpo or ()]

    @property
    def rejected_rows(self) -> pl.DataFrame:
        """The rows that were refused or not found, the refused ones first."""
        rows = self.result.rows
        return pl.concat(rows.filter(status=status) for status in ("refused", "not_found"))

    @property
    def unranked_counts(self) -> dict[str, int]:
        """The number of rows without a rank, by their filter, or else by their status."""
        rows = self.result.rows.filter(pl.col("rank").is_null(), pl.col("status") != "filtered")
        counts = rows.group_by(pl.col("status").str.replace("_", " "), maintain_order=True).len()
        return dict(counts.rows()) | self.result.filter_counts

    def get_allele_rows(self, variants: Iterable[str | None]) -> dict[str, dict[str, Any]]:
        """Map each of `variants` to its first row in the ranked table."""
        rows = self.result.rows.filter(pl.col("variant").is_in(list(filter(None, variants))))
        return {row["variant"]: row for row in rows.reverse().iter_rows(named=True)}

    def select_ranked_genes(self, genes: pl.Series) -> set[str]:
        """Return the `genes` that have a row in the gene table."""
        ranked_genes = self.result.gene_ranking.rows["gene"]
        return set(ranked_genes.filter(ranked_genes.is_in(genes.implode())))

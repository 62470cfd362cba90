"""The interface of a gene ranking, and the default: each gene scores as its best allele."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Protocol

import polars as pl
from pydantic import BaseModel, ConfigDict

from varweigh.formats.outputs import notebook
from varweigh.schema.frames import cast_to_schema
from varweigh.schema.gene_results import GeneRow

MAX_LISTED_ALLELES = 5
_CORE_COLUMNS = ("rank", "gene", "score", "evidence", "alleles")


class GeneTerm(BaseModel):
    """One contribution to a gene's score."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    section: str
    """The heading that it is listed under."""
    label: str
    value: float | None = None
    variant: str | None = None
    details: list[str] = []


class GeneExplanation(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    row: GeneRow
    summary: str
    """How `terms` combine into the score."""
    terms: list[GeneTerm] = []

    def _repr_html_(self) -> str:
        sections = (
            notebook.render_table(section, [term.model_dump(exclude={"section"}) for term in terms])
            for section, terms in groupby(self.terms, lambda term: term.section)
        )
        return notebook.render_block(
            notebook.render_heading(self.row.gene, self.row.disease, self.row.inheritance),
            notebook.render_table("Row", [self.row.model_dump()]),
            notebook.render_notes([self.summary]),
            *sections,
        )


class GeneRanking(Protocol):
    """The gene ranking of one kind of study."""

    @property
    def rows(self) -> pl.DataFrame:
        """Every `GeneRow` with every column, best first."""
        ...

    def explain_row(self, row: GeneRow) -> GeneExplanation: ...


@dataclass(frozen=True)
class BestAlleleRanking:
    allele_rows: pl.DataFrame
    """The ranked table, with the columns of `RankedRow`."""

    @cached_property
    def _alleles(self) -> pl.DataFrame:
        alleles = self.allele_rows.select("rank", "variant", "gene", "score", "evidence")
        return alleles.drop_nulls(["rank", "gene"]).sort(-pl.col("score"), maintain_order=True)

    @cached_property
    def rows(self) -> pl.DataFrame:
        genes = self._alleles.group_by("gene", maintain_order=True).agg(
            pl.first("score", "evidence"), alleles=pl.col("variant").head(MAX_LISTED_ALLELES)
        )
        return cast_to_schema(GeneRow, genes.with_row_index("rank", offset=1))

    def explain_row(self, row: GeneRow) -> GeneExplanation:
        alleles = self._alleles.filter(gene=row.gene).head(MAX_LISTED_ALLELES)
        terms = [
            GeneTerm(section="Alleles", label=evidence or "no finding", value=score, variant=allele)
            for allele, score, evidence in alleles.select("variant", "score", "evidence").rows()
        ]
        return GeneExplanation(row=row, summary="The score is its best allele's.", terms=terms)


def format_term_value(value: float) -> str:
    """Format `value` with three decimals, or with five if three would give one digit or none."""
    return f"{value:.5f}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


def build_gene_table(rows: pl.DataFrame, top: int | None) -> pl.DataFrame:
    """Limit the `GeneRow` frame `rows` to `top`, and drop its empty optional columns."""
    rows = rows.filter(pl.col("rank") <= top) if top else rows
    return rows.drop(c.name for c in rows if c.name not in _CORE_COLUMNS and not c.count())


def explain_gene(ranking: GeneRanking, gene: str) -> list[GeneExplanation]:
    """Explain each row of `ranking` whose symbol is `gene`, in any letter case."""
    rows = ranking.rows.filter(pl.col("gene").str.to_lowercase() == gene.strip().lower())
    return [ranking.explain_row(GeneRow(**row)) for row in rows.iter_rows(named=True)]

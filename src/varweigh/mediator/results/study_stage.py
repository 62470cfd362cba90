"""The study stage: the table that the partitions' scores give with the user's own data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from varweigh.io.frame_batches import decode_categoricals, map_in_threads, split_batches
from varweigh.io.stored_frame import BatchedFrame, FrameSpool
from varweigh.io.tabix import copy_strings
from varweigh.mediator.execution.partitions import PartitionResult, concat_annotations
from varweigh.mediator.ranking.ordering import sort_rows
from varweigh.mediator.ranking.overlapping_genes import add_other_genes, is_in_panel
from varweigh.mediator.ranking.ranked_table import RankedTable
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.ranking.table import build_rows
from varweigh.mediator.resolution.sorted_entries import SortedEntries
from varweigh.mediator.study.family.calls import Family
from varweigh.mediator.study.rare_disease.diseases import DiseaseEvidence
from varweigh.mediator.study.rare_disease.patient_options import should_rank_candidates
from varweigh.rules import RuleSet, parse_rules
from varweigh.schema.frames import RowStatus
from varweigh.schema.results import RankingOptions
lazy from varweigh.mediator.study.family.segregation import (
    IS_POLYMORPHISM,
    Segregation,
    select_partners,
)
lazy from varweigh.mediator.study.rare_disease.candidate_ranking import (
    CandidateSet,
    RankedCandidates,
    merge_best_by_gene,
)
lazy from varweigh.mediator.study.rare_disease.candidate_scoring import select_best

_IS_UNFILTERED = pl.col("status") != RowStatus.FILTERED


@dataclass(frozen=True, eq=False, repr=False)
class StudyStage:
    """Builds the table one batch of `entries` at a time. The fields are those of `Result`.

    Only a compound heterozygote depends on other batches, through its gene's few partners.
    """

    ranker: Ranker
    entries: SortedEntries
    partitions: Sequence[PartitionResult]
    family: Family | None
    diseases: DiseaseEvidence | None

    @property
    def options(self) -> RankingOptions:
        return self.ranker.options

    @property
    def has_filters(self) -> bool:
        return bool(self.options.where or self.options.panel_genes)

    @property
    def lacks_evidence(self) -> bool:
        """Whether the run has alleles, and no source gave evidence for any of them."""
        has_evidence = any(partition.has_evidence for partition in self.partitions)
        return self.entries.allele_count > 0 and not has_evidence

    @cached_property
    def other_genes(self) -> pl.DataFrame:
        return pl.concat(partition.other_genes for partition in self.partitions)

    @cached_property
    def candidate_rules(self) -> RuleSet | None:
        """None if the run does not rank candidates."""
        text = self.options.candidate_rules_text
        if (
            not (text and self.diseases and should_rank_candidates(self.options))
            or self.lacks_evidence
        ):
            return None
        return parse_rules(text, self.ranker.catalogue, name="candidates", allow_files=False)

    @property
    def gene_alleles(self) -> pl.DataFrame:
        """The `gene_alleles` of all batches."""
        return pl.concat(batch.gene_alleles for batch in self._iter_batches())

    @cached_property
    def segregation(self) -> Segregation | None:
        """The inheritance models of all alleles at once."""
        return _build_segregation(self.family, self.gene_alleles) if self.family else None

    def _find_partners(self) -> pl.DataFrame | None:
        """Return the `gene_alleles` that another batch may pair with; None for one batch."""
        if (family := self.family) is None or len(self.entries.allele_counts) == 1:
            return None

        def select_batch_partners(batch: _Batch) -> pl.DataFrame:
            alleles = batch.gene_alleles
            segregation = _build_segregation(family.select(alleles["variant"]), alleles)
            return copy_strings(select_partners(segregation.pairable_alleles))

        partners = pl.concat(map(select_batch_partners, self._iter_batches()))
        return select_partners(partners).drop("index")

    def _iter_batches(self, partners: pl.DataFrame | None = None) -> Iterator[_Batch]:
        annotations = concat_annotations(self.partitions).iter_batches()
        return (
            _Batch(self, entries, rows, partners)
            for entries, rows in zip(
                self.entries.frame.iter_batches(),
                split_batches(annotations, self.entries.allele_counts),
                strict=True,
            )
        )

    @cached_property
    def ranking(self) -> tuple[RankedTable, RankedCandidates | None]:
        spool = FrameSpool(self.entries.frame.height)
        rankable, unrankable = [], []
        best_by_allele, best_by_gene, best_alleles = [], [], []
        for batch in map_in_threads(_Batch.evaluate, self._iter_batches(self._find_partners())):
            rankable.append(spool.add(batch.rows[0]))
            unrankable.append(spool.add(batch.rows[1]))
            if (candidates := batch.select_ranked_candidates()) is not None:
                best_by_allele.append(spool.add(candidates.unique("variant", keep="first")))
                genes = select_best(candidates.drop_nulls("gene"), "gene")
                best_by_gene.append(copy_strings(genes))
                best_alleles.append(
                    copy_strings(batch.eligible_rows.filter(_is_in(genes, "variant")))
                )
        table = RankedTable.from_batches(rankable, unrankable, self.options)
        if not (self.candidate_rules and self.diseases):
            return table, None
        alleles = pl.concat(best_alleles)
        alleles = sort_rows(alleles, self.options) if self.has_filters else alleles
        genes = merge_best_by_gene(pl.concat(best_by_gene), alleles)
        return table, RankedCandidates(
            BatchedFrame(best_by_allele), genes, self.diseases, self.candidate_rules
        )


@dataclass(frozen=True, eq=False, repr=False)
class _Batch:
    stage: StudyStage
    entries: pl.DataFrame
    annotations: pl.DataFrame
    partners: pl.DataFrame | None

    def evaluate(self) -> Self:
        """Compute `rows`, and so the other cached properties, on the calling thread."""
        _ = self.rows
        return self

    @cached_property
    def eligible_rows(self) -> pl.DataFrame:
        """The alleles that pass the filters. One that fails them is nobody's partner."""
        stage = self.stage
        if not stage.has_filters:
            return self.annotations
        family = stage.family and stage.family.select(self.entries["variant"])
        # The inheritance columns are null here, so a condition on them excludes nothing.
        rows, _ = build_rows(
            self.entries, self.annotations, stage.options, family, other_genes=stage.other_genes
        )
        return sort_rows(rows, stage.options).filter(_IS_UNFILTERED)

    @cached_property
    def gene_alleles(self) -> pl.DataFrame:
        """The `eligible_rows`, once for each gene that they affect."""
        rows = self.eligible_rows.select("variant", "gene", "consequence", "score", "max_frequency")
        rows = add_other_genes(decode_categoricals(rows), self.stage.other_genes)
        genes = self.stage.options.panel_genes
        return rows.filter(is_in_panel(genes)) if genes else rows

    @cached_property
    def _alleles_and_partners(self) -> pl.DataFrame:
        alleles, partners = self.gene_alleles, self.partners
        if partners is None:
            return alleles
        partners = partners.filter(_is_in(alleles, "gene")).filter(~_is_in(alleles, "variant"))
        return pl.concat([alleles, partners])

    @cached_property
    def _segregation(self) -> Segregation | None:
        if (family := self.stage.family) is None:
            return None
        alleles = self._alleles_and_partners
        variants = pl.concat([self.entries["variant"], alleles["variant"]])
        return _build_segregation(family.select(variants), alleles)

    @cached_property
    def _candidates(self) -> CandidateSet | None:
        rules, diseases = self.stage.candidate_rules, self.stage.diseases
        if not (rules and diseases):
            return None
        return CandidateSet(self._alleles_and_partners, self._segregation, diseases, rules)

    @cached_property
    def rows(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The result of `build_rows`."""
        stage, annotations, segregation = self.stage, self.annotations, self._segregation
        if stage.lacks_evidence:
            # Scores of 0 would pass for a ranking.
            annotations = annotations.with_columns(
                score=pl.lit(None, pl.Float64),
                probability=pl.lit(None, pl.Float64),
                caveat=pl.coalesce("caveat", pl.lit("no source has evidence for it")),
            )
        if self._candidates:
            annotations = self._candidates.add_columns(annotations)
        family = segregation.family if segregation else None
        return build_rows(
            self.entries, annotations, stage.options, family, segregation, stage.other_genes
        )

    def select_ranked_candidates(self) -> pl.DataFrame | None:
        """Return the best candidate of each ranked allele and gene, best first."""
        if not self._candidates:
            return None
        ranked = self.rows[0].select("variant", "status").filter(_IS_UNFILTERED)
        return self._candidates.best_by_allele.filter(_is_in(ranked, "variant"))


def _build_segregation(family: Family, gene_alleles: pl.DataFrame) -> Segregation:
    return Segregation(family, gene_alleles.filter(~IS_POLYMORPHISM))


def _is_in(frame: pl.DataFrame, column: str) -> pl.Expr:
    return pl.col(column).is_in(frame[column].implode())

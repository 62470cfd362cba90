"""Ranking of signals' genes in batches of loci, which bounds the memory that their paths use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from varweigh.mediator.study.association.gene_graph import build_gene_graph
from varweigh.mediator.study.association.signal_genes import SignalGeneRanking
from varweigh.mediator.study.gene_ranking import GeneExplanation
from varweigh.rules import RuleSet
from varweigh.schema.derivation import Derivation
from varweigh.schema.gene_results import GeneRow
from varweigh.schema.graph import Graph
from varweigh.scoring.context import Context

BATCH_SIZE = 4_000
"""The approximate allele count of a batch. Each allele has a path to dozens of genes."""


@dataclass(frozen=True)
class BatchedGeneRanking:
    alleles: pl.DataFrame
    """The output of `select_signal_alleles`."""
    graph: Graph
    rules: RuleSet
    derive: Callable[[RuleSet, Graph], Derivation]
    context: Context

    @cached_property
    def rows(self) -> pl.DataFrame:
        batch = pl.col("index").min().over("locus") // BATCH_SIZE
        alleles = self.alleles.with_row_index().with_columns(index=batch)
        batches = alleles.partition_by("index", include_key=False) or [self.alleles]
        return pl.concat(self.rank_batch(batch).rows for batch in batches)

    def explain_row(self, row: GeneRow) -> GeneExplanation:
        return self.rank_batch(self.alleles.filter(locus=row.locus)).explain_row(row)

    def rank_batch(self, alleles: pl.DataFrame) -> SignalGeneRanking:
        """Rank the genes of the loci in `alleles`, a subset of `self.alleles`."""
        graph = build_gene_graph(self.graph, alleles["variant"], self.rules)
        return SignalGeneRanking(alleles, graph, self.derive(self.rules, graph), self.context)

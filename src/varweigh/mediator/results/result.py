"""A ranking, and the operations on it that query no source."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

import polars as pl

from varweigh.errors import UsageError
from varweigh.mediator.execution.partitions import (
    MAX_PARTITION_SIZE,
    PartitionResult,
    check_graph_limit,
    concat_annotations,
    summarize_partition,
)
from varweigh.mediator.ranking.ranked_table import ALL_COLUMNS, RankedTable
from varweigh.mediator.ranking.ranker import Ranker, ScoredGraph
from varweigh.mediator.ranking.table import (
    format_filter_reason,
)
from varweigh.mediator.resolution.sorted_entries import SortedEntries
from varweigh.mediator.results.exports import export_result, get_input_alleles
from varweigh.mediator.results.study_stage import StudyStage
from varweigh.mediator.retrieval.planner import DESCRIPTIVE_ENTITIES
from varweigh.mediator.study.family.calls import Family
from varweigh.mediator.study.rare_disease.diseases import DiseaseEvidence, detach_diseases
from varweigh.schema.derivation import Fact
from varweigh.schema.entities import FAMILY_ENTITIES
from varweigh.schema.frames import RowStatus, cast_to_schema
from varweigh.schema.graph import Graph
from varweigh.schema.provenance import UNANSWERED_OUTCOMES
from varweigh.schema.results import (
    InputRecord,
    RankedRow,
    RankingOptions,
    RunMetadata,
    ScoredFinding,
)
lazy from varweigh.formats.outputs import notebook
lazy from varweigh.formats.outputs.archive import write_archive
lazy from varweigh.formats.outputs.pandas_export import convert_to_pandas
lazy from varweigh.mediator.results.explainer import Explainer
lazy from varweigh.mediator.results.explanation import Explanation
lazy from varweigh.mediator.results.partitioned_run import (
    PackedEvidence,
    score_packed_graphs,
)
lazy from varweigh.mediator.results.rescoring import rebuild_ranker
lazy from varweigh.mediator.study.association.locus_batches import BatchedGeneRanking
lazy from varweigh.mediator.study.association.locus_summary import summarize_loci
lazy from varweigh.mediator.study.association.signal_genes import select_signal_alleles
lazy from varweigh.mediator.study.family.records import (
    attach_family,
    build_family_records,
    detach_family,
)
lazy from varweigh.mediator.study.family.segregation import Segregation
lazy from varweigh.mediator.study.gene_ranking import (
    BestAlleleRanking,
    GeneExplanation,
    GeneRanking,
    build_gene_table,
    explain_gene,
)
lazy from varweigh.mediator.study.rare_disease.candidate_ranking import CandidateRanking
lazy from varweigh.schema.document import Document, build_frame
lazy from varweigh.schema.gene_results import GeneRow, LocusRow

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    run: RunMetadata
    ranker: Ranker
    sorted_entries: SortedEntries
    partitions: Sequence[PartitionResult]
    retained_evidence: ScoredGraph | None
    files: tuple[Path, ...] = ()
    """The files that the run read, which no output may overwrite."""
    vcf: Path | None = None
    """The input, if it was one VCF file."""
    is_input_rejected: bool = False
    """Whether nothing was ranked because the input is invalid."""
    evidence_by_allele: Mapping[str, ScoredGraph | None] = field(default_factory=dict)
    """The evidence of the alleles listed in `explain`, when `retained_evidence` is None."""
    family: Family | None = None
    """The calls of the proband and their relatives, if the input has any."""
    diseases: DiseaseEvidence | None = None
    """The genes' diseases and their match to the patient, with a pedigree or phenotypes."""

    signal_graph: Graph | None = None
    """The records that the gene rules read, when `retained_evidence` is None."""

    @classmethod
    def from_graph(
        cls,
        run: RunMetadata,
        ranker: Ranker,
        entries: pl.DataFrame,
        graph: Graph,
        files: tuple[Path, ...] = (),
        family: Family | None = None,
    ) -> Result:
        """Score `graph` with `ranker`, as a single partition that retains its evidence."""
        graph, diseases = detach_diseases(graph)
        graph, stored_family = detach_family(graph)
        sorted_entries = SortedEntries.from_frame(entries)
        alleles = sorted_entries.collect_alleles()["id"]

        def score_graph(graph: Graph) -> Result:
            scored = ranker.score(graph)
            partitions = [summarize_partition(scored, ranker, alleles)]
            return cls(
                run,
                ranker,
                sorted_entries,
                partitions,
                scored,
                files,
                family=family or stored_family,
                diseases=diseases,
            )

        result = score_graph(graph)
        # Compound heterozygotes depend on the scored genes, so such rules need a second pass.
        if ranker.entities & FAMILY_ENTITIES and result.segregation:
            return score_graph(attach_family(graph, result.segregation))
        return result

    @property
    def options(self) -> RankingOptions:
        return self.ranker.options

    @cached_property
    def entries(self) -> pl.DataFrame:
        """Each input and the alleles that it resolved to, with the columns of `InputRecord`."""
        return self.sorted_entries.collect()

    @cached_property
    def study_stage(self) -> StudyStage:
        return StudyStage(
            self.ranker, self.sorted_entries, self.partitions, self.family, self.diseases
        )

    @property
    def segregation(self) -> Segregation | None:
        """The inheritance models of each allele. None without calls."""
        return self.study_stage.segregation

    @cached_property
    def candidate_ranking(self) -> CandidateRanking | None:
        """The genes by their best candidates. None without a pedigree or phenotypes."""
        if (candidates := self.study_stage.ranking[1]) is None:
            return None
        return CandidateRanking(
            candidates, self.family, self._find_allele_rows, self._list_allele_findings
        )

    def _find_allele_rows(self, variant: str | None) -> pl.DataFrame:
        return self.ranked_table.filter(pl.col("variant") == variant).collect()

    def _list_allele_findings(self, variant: str) -> list[str]:
        if not (
            self.retained_evidence or self._packed_evidence or variant in self.evidence_by_allele
        ):
            return []
        findings = self._explainer.explain_variant(variant)[0].get_counted_findings()
        return [f"{finding.points:+6.2f} {finding.label}" for finding in findings]

    @property
    def lacks_evidence(self) -> bool:
        """Whether the run has alleles, and no source gave evidence for any of them."""
        return self.study_stage.lacks_evidence

    @property
    def ranked_table(self) -> RankedTable:
        """`rows`, in a form that can be filtered and written without building all of them."""
        return self.study_stage.ranking[0]

    @cached_property
    def top_table(self) -> RankedTable:
        """`ranked_table`, limited to `top`."""
        table, top = self.ranked_table, self.options.top
        top_table = table.filter_ranks(pl.col("rank") <= top) if top else table
        return top_table if top_table.height else table

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Every `RankedRow` with every column, regardless of `top`."""
        return self.ranked_table.collect()

    @cached_property
    def table(self) -> pl.DataFrame:
        """`rows`, limited to `top` and without empty optional columns."""
        table = self.top_table
        return (self.rows if table is self.ranked_table else table.collect()).select(
            table.output_columns
        )

    @cached_property
    def gene_ranking(self) -> GeneRanking:
        """The gene ranking that suits the kind of study."""
        if self.candidate_ranking:
            return self.candidate_ranking
        if (rules := self.ranker.gene_rules) and self.sorted_entries.has_signals:
            alleles = select_signal_alleles(self.entries)
            graph, ranker = self.signal_graph or self.graph, self.ranker
            return BatchedGeneRanking(alleles, graph, rules, ranker.derive, ranker.context)
        return BestAlleleRanking(
            self.ranked_table.collect(("rank", "variant", "gene", "score", "evidence"))
        )

    @cached_property
    def loci(self) -> pl.DataFrame:
        """The locus summary: a `LocusRow` for each signal. Empty if the input has none."""
        if not self.sorted_entries.has_signals:
            return cast_to_schema(LocusRow, pl.DataFrame())
        return summarize_loci(self.rows, self.gene_ranking.rows)

    @cached_property
    def genes(self) -> pl.DataFrame:
        """The `GeneRow` table, limited to `top` and without empty optional columns."""
        return build_gene_table(self.gene_ranking.rows, self.options.top)

    @property
    def output_table(self) -> pl.DataFrame:
        """`table` or `genes`, as the `by` option selects."""
        return self.genes if self.options.by == "gene" else self.table

    def iter_output_batches(self) -> Iterator[pl.DataFrame]:
        """Yield `output_table` in slices, in which text columns can be categorical."""
        if self.options.by == "gene":
            return iter([self.genes])
        return self.top_table.iter_batches(self.top_table.output_columns)

    @cached_property
    def counts(self) -> dict[str, int]:
        """The row count of each status."""
        return self.ranked_table.count_values(pl.col("status"))

    @property
    def filter_counts(self) -> dict[str, int]:
        """The number of filtered rows, by the reason that excluded them."""
        if RowStatus.FILTERED not in self.counts:
            return {}
        filtered = self.ranked_table.filter(pl.col("status") == RowStatus.FILTERED)
        return filtered.count_values(format_filter_reason(self.options))

    @property
    def is_partial(self) -> bool:
        """Whether any lookup went unanswered, including one that failed for a filtered row."""
        has_partial_allele = concat_annotations(self.partitions).evaluate(pl.col("partial")).any()
        if has_partial_allele and self.options.where:
            # A lookup that push-down skipped matters only if its row is not filtered.
            has_partial_allele = RowStatus.PARTIAL in self.counts or any(
                partition.outcome_counts["outcome"].is_in(UNANSWERED_OUTCOMES).any()
                for partition in self.partitions
            )
        return (
            has_partial_allele
            or self.sorted_entries.frame.evaluate(pl.col("status") == RowStatus.PARTIAL).any()
        )

    @property
    def warnings(self) -> list[str]:
        # A context name is unknown only if the records of every partition lack it.
        first, *others = (partition.warnings for partition in self.partitions)
        shared_warnings = [
            warning for warning in first if all(warning in other for other in others)
        ]
        if self.lacks_evidence:
            shared_warnings.append(
                "No source gave evidence for any allele, so none is scored. Check that the sources "
                "cover the input and its assembly, and that one of them gives consequences."
            )
        return [*self.run.warnings, *shared_warnings, *self._list_unfetched_entity_warnings()]

    @property
    def caveats(self) -> list[str]:
        """The limitations of the ranking that follow from the evidence that its sources lack."""
        return [*self._list_unannotated_caveats(), *self._list_frequency_caveats()]

    def _list_unannotated_caveats(self) -> list[str]:
        if RowStatus.NOT_FOUND not in self.counts:
            return []
        rows = self.ranked_table.filter(pl.col("status") == RowStatus.NOT_FOUND)
        is_unannotated = pl.col("reason").str.contains("not covered by input:", literal=True)
        variants = rows.collect(["variant", "reason"]).filter(is_unannotated)["variant"]
        if variants.is_empty():
            return []
        return [
            f"Alleles that are not ranked because the input does not annotate them and no gene "
            f"models cover them: {variants.n_unique():,}, such as {variants[0]}. Add a gene-models "
            f"source, or run: varweigh data install base --assembly {self.run.assembly}"
        ]

    def _list_frequency_caveats(self) -> list[str]:
        if self.options.rules_name != "mendelian":
            return []
        frequencies = (
            self.ranked_table.filter_ranks(pl.col("rank").is_not_null())
            .collect(["frequency"])
            .to_series()
        )
        if frequencies.null_count() <= len(frequencies) / 2:
            return []
        return [
            f"No source has a frequency for {frequencies.null_count():,} of the ranked alleles, "
            "so common alleles among them are not penalized."
        ]

    def _list_unfetched_entity_warnings(self) -> list[str]:
        missing_entities = self.ranker.entities - DESCRIPTIVE_ENTITIES - set(self.run.entities)
        missing_entities -= FAMILY_ENTITIES if self.family else frozenset()
        names = ", ".join(sorted(missing_entities))
        return (
            [f"This run never requested {names}, so these remain unknown."]
            if missing_entities
            else []
        )

    @cached_property
    def _packed_evidence(self) -> PackedEvidence | None:
        is_packed = self.partitions[0].packed_graph
        return PackedEvidence(self.partitions, self.ranker) if is_packed else None

    def _get_evidence(self, allele_id: str) -> ScoredGraph:
        if evidence := self.evidence_by_allele.get(allele_id):
            return evidence
        packed = self._packed_evidence
        return packed.score_allele(allele_id) if packed else self.scored

    @property
    def scored(self) -> ScoredGraph:
        if self.retained_evidence is None:
            if self._packed_evidence:
                check_graph_limit(self.sorted_entries.allele_count)
            raise UsageError(
                f"Above {MAX_PARTITION_SIZE:,} alleles, or on a cluster, evidence is not retained. "
                "Rank with keep=True, or list the variants to explain in explain=[...]."
            )
        return self.retained_evidence

    @property
    def graph(self) -> Graph:
        return self.scored.graph

    def to_pandas(self, table: Literal["alleles", "genes", "loci"] | None = None) -> Any:
        """Convert `table`, by default `output_table`, to a `pandas.DataFrame`."""
        members = {None: "output_table", "alleles": "table", "genes": "genes", "loci": "loci"}
        if table not in members:
            raise UsageError(f"table must be 'alleles', 'genes' or 'loci', got {table!r}.")
        return convert_to_pandas(getattr(self, members[table]))

    def to_networkx(self) -> "nx.MultiDiGraph[int]":  # noqa: UP037
        """Convert the evidence graph to NetworkX, joining the query node to the input alleles."""
        from varweigh.formats.outputs.graph_export import to_networkx

        return to_networkx(self.graph, get_input_alleles(self.entries))

    def explain(self, variant: str) -> list[Explanation]:
        """Explain the rank of each allele that `variant` (an rsID, allele or input) matches."""
        explanations = self._explainer.explain_variant(variant)
        if not (ranking := self.candidate_ranking):
            return notebook.HtmlList(explanations)
        return notebook.HtmlList(
            item.model_copy(update={"candidate": ranking.explain_allele(item.row.variant)})
            for item in explanations
        )

    def explain_gene(self, gene: str) -> list[GeneExplanation]:
        """Explain each row of the gene table for the symbol `gene`. Empty if it has none."""
        return notebook.HtmlList(explain_gene(self.gene_ranking, gene))

    def find_alleles(self, variants: Iterable[str]) -> pl.Series:
        """Return the allele ids of the rows that match any of `variants`."""
        filters = map(self._explainer.build_variant_filter, variants)
        return self.ranked_table.filter(pl.any_horizontal(filters)).collect(["variant"]).to_series()

    @property
    def _explainer(self) -> Explainer:
        return Explainer(
            self.ranked_table,
            self.sorted_entries,
            self.options.method,
            self._get_evidence,
        )

    def rescore(self, *, max_rows: int | None = None, **options: Any) -> Result:
        """Score the same evidence with other `options`: rules, method, context or filters."""
        if packed := self._packed_evidence:
            ranker = rebuild_ranker(self.options, self._shared_graph, options, max_rows)
            partitions = score_packed_graphs(
                packed.graphs, ranker, self.family, self.sorted_entries.allele_count
            )
            return replace(self, ranker=ranker, partitions=partitions, evidence_by_allele={})
        ranker = rebuild_ranker(self.options, self.graph, options, max_rows)
        rescored = Result.from_graph(self.run, ranker, self.entries, self.graph, family=self.family)
        return replace(
            self,
            ranker=ranker,
            partitions=rescored.partitions,
            retained_evidence=rescored.retained_evidence,
        )

    def to_document(self) -> Document:
        graph = self.graph
        if self.segregation and "Genotype" not in graph.records:
            # Facts are numbered after the graph's records, so these follow the facts.
            records = build_family_records(self.segregation, graph.size + self.scored.facts.height)
            graph = replace(graph, records={**graph.records, **records})
        if self.diseases:
            first_node = max(graph.size, self.graph.size + self.scored.facts.height)
            graph = self.diseases.attach(graph, first_node)
        facts, ledger = self.scored.facts, self.scored.score_result.ledger
        return self._build_document(graph, facts, ledger, self.table, self.entries)

    def write_saved_run(self, stream: IO[bytes]) -> None:
        """Write `to_document()`, or above its limit a document with the evidence attached."""
        if not (packed := self._packed_evidence):
            write_archive(self.to_document(), stream)
            return
        graph = self._shared_graph
        if self.diseases:
            graph = self.diseases.attach(graph, graph.size)
        empty = pl.DataFrame()
        document = self._build_document(graph, build_frame(Fact, []), empty, empty, empty)
        write_archive(
            replace(document, attachments=packed.build_attachments(self.family)),
            stream,
            results=self.top_table.iter_batches(ALL_COLUMNS),
            inputs=(
                cast_to_schema(InputRecord, rows) for rows in self.sorted_entries.iter_batches()
            ),
        )

    @property
    def _shared_graph(self) -> Graph:
        """The records that belong to no partition."""
        return self.signal_graph or Graph.from_records(
            {}, catalogue=self.ranker.catalogue, assembly=self.run.assembly
        )

    def _build_document(
        self,
        graph: Graph,
        facts: pl.DataFrame,
        ledger: pl.DataFrame,
        table: pl.DataFrame,
        entries: pl.DataFrame,
    ) -> Document:
        return Document.from_graph(
            self.run,
            self.options,
            graph,
            results=cast_to_schema(RankedRow, table),
            genes=cast_to_schema(GeneRow, self.genes),
            loci=self.loci,
            inputs=entries,
            facts=facts,
            findings=cast_to_schema(ScoredFinding, ledger),
        )

    def write(self, path: Path | str, format: str | None = None) -> None:
        """Write the result atomically to `path`. `format` defaults to that of the path's suffix."""
        export_result(self, Path(path), format)

    def save(self, path: Path | str) -> None:
        """Save the run to one file, which `varweigh.load` can rescore without any source."""
        self.write(path, "run")

    def __repr__(self) -> str:
        return repr(self.output_table)

    def _repr_html_(self) -> str:
        has_genes = self.options.by == "gene" or self.candidate_ranking or self.loci.height
        counts = (f"{count:,} {status.replace('_', ' ')}" for status, count in self.counts.items())
        warnings = (f"Warning: {text}" for text in (*self.warnings, *self.caveats))
        return notebook.render_block(
            notebook.render_heading(
                *counts, self.run.assembly, self.options.method, f"{self.options.rules_name} rules"
            ),
            notebook.render_notes([*self.run.notices, *warnings]),
            notebook.render_frame("Loci", self.loci),
            notebook.render_frame("Genes", self.genes) if has_genes else "",
            "" if self.options.by == "gene" else notebook.render_frame("Alleles", self.table),
        )

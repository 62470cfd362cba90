"""The gene ranking of a run with a pedigree or phenotypes: each gene's best candidate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from varweigh.io.stored_frame import BatchedFrame
from varweigh.mediator.study.family.calls import Family
from varweigh.mediator.study.family.segregation import Segregation
from varweigh.mediator.study.gene_ranking import GeneExplanation, GeneTerm
from varweigh.mediator.study.rare_disease.candidate_genotypes import build_genotypes
from varweigh.mediator.study.rare_disease.candidate_scoring import ScoredCandidates, select_best
from varweigh.mediator.study.rare_disease.diseases import DiseaseEvidence
from varweigh.rules import RuleSet
from varweigh.schema.frames import cast_to_schema
from varweigh.schema.gene_ids import strip_qualifiers
from varweigh.schema.gene_results import GeneRow
from varweigh.scoring.candidates import add_diseases

_SECTIONS = ("allele", "genotype", "phenotype")
_BATCH_SIZE = 50_000
"""Bounds the rule engine's row count and memory."""
_MAX_LISTED_FINDINGS = 4
_CALL_LABELS = {"depth": "depth", "quality": "GQ", "allele_balance": "allele balance"}


@dataclass(frozen=True, eq=False, repr=False)
class CandidateSet:
    """Every candidate of the scored `alleles`."""

    alleles: pl.DataFrame
    segregation: Segregation | None
    evidence: DiseaseEvidence
    rule_set: RuleSet

    @cached_property
    def best_by_allele(self) -> pl.DataFrame:
        """The fields of `Candidate`, `score` and `name` of each allele and gene, best first."""
        diseases = self.evidence.diseases.with_columns(strip_qualifiers(pl.col("gene")))
        candidates = add_diseases(build_genotypes(self.alleles, self.segregation), diseases)
        batches = list(candidates.iter_slices(_BATCH_SIZE)) or [candidates]
        scored = pl.concat(ScoredCandidates(batch, self.rule_set).rows for batch in batches)
        best = select_best(scored, "variant", "gene")
        names = diseases.select("disease", "name").unique("disease")
        return best.join(names, on="disease", how="left", maintain_order="left")

    def add_columns(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add `candidate_score` and `disease` to the allele `rows`."""
        columns = self.best_by_allele.unique("variant", keep="first").select(
            "variant", candidate_score="score", disease=pl.coalesce("name", "disease")
        )
        return rows.join(columns, on="variant", how="left", maintain_order="left")


@dataclass(frozen=True, eq=False, repr=False)
class RankedCandidates:
    """The best candidates of the ranked alleles, as rows of `CandidateSet.best_by_allele`."""

    best_by_allele: BatchedFrame
    """One row for each allele."""
    best_by_gene: pl.DataFrame
    """One row for each gene, best first."""
    evidence: DiseaseEvidence
    rule_set: RuleSet


def merge_best_by_gene(candidates: pl.DataFrame, alleles: pl.DataFrame) -> pl.DataFrame:
    """Return each gene's best of the `candidates` of several batches, best first.

    Ties are in the order in which one `CandidateSet` of all the `alleles` lists its candidates.
    """
    alleles = alleles.select("variant", own_score="score").unique(
        "variant", keep="first", maintain_order=True
    )
    is_pair = pl.col("second_allele").is_not_null()
    pair_keys = (pl.col("fit") != "yes", -pl.col("own_score"), pl.col("variant"))
    keys = [
        pl.col("disease").is_null(),
        is_pair,
        *(pl.when(is_pair).then(key) for key in pair_keys),
        ~is_pair & pl.col("milder_effect").is_not_null(),  # Set only for an overlapping gene.
        pl.col("index"),
    ]
    rows = candidates.join(alleles.with_row_index(), on="variant", maintain_order="left")
    return select_best(rows.sort(keys, maintain_order=True).select(candidates.columns), "gene")


@dataclass(frozen=True, eq=False, repr=False)
class CandidateRanking:
    candidates: RankedCandidates
    family: Family | None
    find_allele_rows: Callable[[str | None], pl.DataFrame]
    """Returns the rows of the ranked table that have an allele id."""
    list_allele_findings: Callable[[str], Sequence[str]]
    """Returns the lines that add up to the score of an allele id."""

    @cached_property
    def rows(self) -> pl.DataFrame:
        return _build_gene_rows(
            ScoredCandidates(self.candidates.best_by_gene, self.candidates.rule_set)
        )

    def format_summary(self) -> list[str]:
        """Count the ranked alleles and genes that remain after each further condition."""
        genes, alleles = self.candidates.best_by_gene, self.candidates.best_by_allele
        conditions = {
            "have a best candidate that fits the calls": pl.col("fit").ne_missing("no"),
            "of those have alleles with positive evidence": pl.col("allele_score") > 0,
            "of those have a known disease of that inheritance": pl.col("disease").is_not_null()
            & pl.col("mode_fits").ne_missing(False),
        }
        if genes["log_ratio"].count():
            conditions["of those match the phenotypes"] = pl.col("log_ratio") > 0
        lines = [f"{genes.height:,} genes have the {alleles.height:,} ranked alleles:"]
        width = len(f"{genes.height:,}")
        for label, condition in conditions.items():
            genes = genes.filter(condition)
            lines.append(f"  {genes.height:>{width},}  {label}")
        return lines

    def explain_row(self, row: GeneRow) -> GeneExplanation:
        return self._explain_candidate(self.candidates.best_by_gene.filter(gene=row.gene), row)

    def explain_allele(self, variant: str | None) -> GeneExplanation | None:
        """Explain the best candidate of the allele id `variant`; None if it is not ranked."""
        candidate = self.candidates.best_by_allele.filter(pl.col("variant").eq_missing(variant))
        if candidate.is_empty():
            return None
        scored = ScoredCandidates(candidate, self.candidates.rule_set)
        rank = self.find_allele_rows(variant)["rank"].min()
        row = _build_gene_rows(scored).with_columns(pl.col("gene").fill_null(""), rank=rank)
        return self._explain_candidate(candidate, GeneRow(**row.row(0, named=True)))

    def _explain_candidate(self, candidate: pl.DataFrame, row: GeneRow) -> GeneExplanation:
        rule_set = self.candidates.rule_set
        findings = ScoredCandidates(candidate, rule_set).findings
        reasons = {weight.rule: weight.because for weight in rule_set.scheme.weighings}
        context = {
            "allele": self._describe_alleles(row.alleles or [], row.gene or None),
            "genotype": self._describe_calls(row.alleles or []),
            "phenotype": self._describe_disease(candidate.row(0, named=True)),
        }
        terms = []
        for section in _SECTIONS:
            title = f"{section.capitalize()} points"
            for finding in findings.filter(section=section).iter_rows(named=True):
                value = "" if finding["value"] is None else f", at {finding['value']:.3g}"
                label = f"{finding['label']} (rule {finding['rule']}{value})"
                details = [f"because: {reason}"] if (reason := reasons[finding["rule"]]) else []
                terms.append(
                    GeneTerm(section=title, label=label, value=finding["points"], details=details)
                )
            terms += [
                GeneTerm(section=title, label=label, variant=variant, details=details)
                for variant, label, details in context[section]
            ]
        summary = "The score is the sum of the allele, genotype and phenotype points."
        return GeneExplanation(row=row, summary=summary, terms=terms)

    def _describe_alleles(
        self, variants: Sequence[str], gene: str | None
    ) -> Iterator[_Description]:
        for variant in variants:
            row = self.find_allele_rows(variant).row(0, named=True)
            names = filter(None, (row["consequence"], row["hgvs_c"], row["protein_change"]))
            if row["gene"] != gene:
                names = filter(None, (*names, f"in the overlapping gene {row['gene']};"))
            details = self.list_allele_findings(variant) or filter(None, [row["evidence"]])
            yield variant, "  ".join([*names, f"score {row['score']:.2f}"]), list(details)

    def _describe_calls(self, variants: Sequence[str]) -> Iterator[_Description]:
        if self.family:
            for variant in variants:
                calls = self.family.select(pl.Series([variant])).genotypes
                yield variant, "segregation", list(map(_format_call, calls.iter_rows(named=True)))

    def _describe_disease(self, candidate: dict[str, Any]) -> Iterator[_Description]:
        evidence, disease = self.candidates.evidence, candidate["disease"]
        links = evidence.diseases.filter(pl.col("gene").eq_missing(candidate["gene"]))
        if disease is None:
            label = "no known disease"
            yield None, f"{label} of the gene scores better" if links.height else label, []
            return
        origins = links.filter(disease=disease)["origins"].explode().drop_nulls().unique().sort()
        values = (disease, candidate["name"], candidate["mode"], candidate["validity"], *origins)
        yield None, "; ".join(filter(None, values)), []
        matches = evidence.terms.filter(disease=disease).sort(-pl.col("log_ratio"), "phenotype")
        if matches.height:
            label = f"the terms' ln likelihood ratios add up to {candidate['log_ratio']:+.2f}"
            yield None, label, list(map(_format_match, matches.iter_rows(named=True)))


type _Description = tuple[str | None, str, list[str]]
"""The `variant`, `label` and `details` of a `GeneTerm` that has no points."""


def _build_gene_rows(scored: ScoredCandidates) -> pl.DataFrame:
    points = pl.col("points")
    phrase = pl.when(points > 0).then("label").otherwise("against: " + pl.col("label"))
    totals = (
        scored.findings.with_columns(phrase=phrase)
        .group_by("index")
        .agg(
            evidence=pl.col("phrase").head(_MAX_LISTED_FINDINGS),
            **{f"{s}_points": (points * (pl.col("section") == s)).sum() for s in _SECTIONS},
        )
    )
    rows = scored.candidates.with_row_index().join(
        totals, on="index", how="left", maintain_order="left"
    )
    rows = rows.with_columns(
        pl.col("^.*_points$").fill_null(0).round(6) + 0.0,
        pl.col("evidence").list.join("; "),
        rank=pl.col("index") + 1,
        alleles=pl.concat_list("variant", "second_allele").list.drop_nulls(),
        disease=pl.coalesce("name", "disease"),
        disease_id="disease",
        inheritance="model",
    )
    return cast_to_schema(GeneRow, rows)


def _format_call(call: dict[str, Any]) -> str:
    status = {True: "affected", False: "unaffected", None: "status unknown"}[call["affected"]]
    values = [f"{label} {call[n]:.3g}" for n, label in _CALL_LABELS.items() if call[n] is not None]
    values += [] if call["reliable"] else ["unreliable"]
    return ", ".join([f"{call['call']} in {call['sample']} ({call['role']}, {status})", *values])


def _format_match(match: dict[str, Any]) -> str:
    outcome = {
        "exact": "matched",
        "related": f"related through {match['shared_term']}",
        "none": "unmatched",
    }[match["match"]]
    return f"{match['log_ratio']:+6.2f} {match['phenotype']} {match['name']}: {outcome}"

"""The ranking of each signal's genes by the gene rules."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from varweigh.mediator.resolution.rows import IS_CANDIDATE
from varweigh.mediator.study.gene_ranking import (
    MAX_LISTED_ALLELES,
    GeneExplanation,
    GeneTerm,
    format_term_value,
)
from varweigh.schema.derivation import Derivation
from varweigh.schema.frames import cast_to_schema
from varweigh.schema.gene_ids import strip_qualifiers
from varweigh.schema.gene_results import GeneRow
from varweigh.schema.graph import Graph
from varweigh.scoring.context import Context
from varweigh.scoring.evidence import ODDS_PER_POINT
from varweigh.scoring.gene_links import (
    build_gene_findings,
    build_links,
    compute_path_reliabilities,
    mark_counted,
    score_genes,
)

# A signal's remaining alleles would multiply the paths, and change a score by about 1%.
_POSTERIOR_COVERAGE = 0.99
_MAX_SIGNAL_ALLELES = 200
_MAX_EXPLAINED_ALLELES = 10
_MAX_LABELS = 3
_MIN_LABEL_FRACTION = 0.1
"""The `evidence` column omits a link with less than this fraction of the strongest one's effect."""
_DETAIL_FORMATS = dict.fromkeys(("term", "protein_change", "kind", "tissue", "study"), "{}") | {
    "direction": "direction {:+}",
    "source": "from {}",
}
_weight, _effect = pl.col("weight"), pl.col("effect")
_path_value = _weight * pl.col("link_reliability")


def select_signal_alleles(entries: pl.DataFrame) -> pl.DataFrame:
    """Return `locus variant weight` for the alleles that hold each signal's posterior.

    `weight` is the statistical posterior, on which the link strengths were fitted: the functional
    posterior would count a coding change twice. It is rescaled if a signal's sum exceeds 1.
    """
    posterior = pl.col("posterior")
    members = entries.filter(IS_CANDIDATE, pl.col("posterior_method").is_not_null(), posterior > 0)
    members = members.group_by("locus", "variant").agg(posterior.max())
    preceding_fraction = (posterior.cum_sum() - posterior) / posterior.sum()
    is_selected = (preceding_fraction < _POSTERIOR_COVERAGE) & (
        pl.int_range(pl.len()) < _MAX_SIGNAL_ALLELES
    )
    return (
        members.sort("locus", -posterior, "variant")
        .with_columns(weight=posterior / posterior.sum().over("locus").clip(1))
        .filter(is_selected.over("locus"))
        .select("locus", "variant", "weight")
    )


@dataclass(frozen=True)
class SignalGeneRanking:
    alleles: pl.DataFrame
    """The output of `select_signal_alleles`."""
    graph: Graph
    derivation: Derivation
    """The result of the gene rules on `graph`."""
    context: Context

    @cached_property
    def links(self) -> pl.DataFrame:
        """One row for each locus, allele and link."""
        links = build_links(self.graph, self.derivation, self.context)
        # A colocalization is a property of the signal, so it links every allele of its locus.
        tests = self.graph["Colocalization"]
        test_locus = pl.element().replace_strict(tests["node"], tests["locus"], default=None)
        locus = pl.col("records").list.eval(test_locus).list.max() if tests.height else pl.lit(None)
        links = links.with_columns(locus=locus.cast(pl.Int64))
        allele_links = links.filter(pl.col("locus").is_null()).drop("locus")
        signal_links = links.drop_nulls("locus").drop("variant")
        frames = [
            allele_links.join(self.alleles, on="variant"),
            signal_links.join(self.alleles, on="locus"),
        ]
        return mark_counted(pl.concat(frames, how="diagonal"), self.derivation.scheme)

    @cached_property
    def gene_findings(self) -> pl.DataFrame:
        return build_gene_findings(self.graph, self.derivation, self.context)

    @cached_property
    def _paths(self) -> pl.DataFrame:
        return compute_path_reliabilities(self.links).sort(
            -_path_value.round_sig_figs(8), "variant"
        )

    @cached_property
    def _scores(self) -> pl.DataFrame:
        return score_genes(self._paths, self.gene_findings).with_columns(
            rank=pl.int_range(1, pl.len() + 1).over("locus")
        )

    @cached_property
    def _labels(self) -> dict[str, str]:
        weighings = self.derivation.scheme.weighings
        return {weighing.rule: weighing.label or weighing.rule for weighing in weighings}

    @cached_property
    def rows(self) -> pl.DataFrame:
        key = ["locus", "gene"]
        alleles = self._paths.group_by(key).agg(alleles=pl.col("variant").head(MAX_LISTED_ALLELES))
        label = pl.col("rule").replace(self._labels).alias("label")
        link_labels = (
            self.links.filter("counted")
            .group_by(*key, label)
            .agg(effect=(_weight * _effect).sum().round_sig_figs(8))
            .filter(_effect >= _MIN_LABEL_FRACTION * _effect.max().over(key))
            .sort(-_effect, "label")
            .group_by(key)
            .agg(links=pl.col("label").head(_MAX_LABELS).str.join("; "))
        )
        signed_label = pl.when(_effect < 0).then("against: " + label).otherwise(label)
        gene_labels = (
            self.gene_findings.filter("counted")
            .sort(-_effect.abs(), "rule")
            .group_by("gene")
            .agg(findings=signed_label.unique(maintain_order=True).str.join("; "))
        )
        rows = (
            self._scores.join(alleles, on=key, maintain_order="left")
            .join(link_labels, on=key, maintain_order="left")
            .join(gene_labels, on="gene", how="left", maintain_order="left")
            .with_columns(
                strip_qualifiers(pl.col("gene")),
                evidence=pl.concat_str("links", "findings", separator="; ", ignore_nulls=True),
            )
        )
        return cast_to_schema(GeneRow, rows)

    def explain_row(self, row: GeneRow) -> GeneExplanation:
        scores = self._scores.filter(locus=row.locus, rank=row.rank).row(0, named=True)
        key = {"locus": row.locus, "gene": scores["gene"]}
        terms = self._explain_paths(self._paths.filter(**key), self.links.filter(**key))
        terms += [
            GeneTerm(section="Points of the gene", label=label, value=effect if counted else None)
            for label, effect, counted in self._describe(
                self.gene_findings.filter(gene=key["gene"])
            )
        ]
        summary = f"The paths add up to a reliability of {scores['reliability']:.3g}"
        if points := scores["points"]:
            summary += f", which the gene's points multiply by {ODDS_PER_POINT**points:.3g}"
        summary += ".\nThe probability is the score's share of the locus's total."
        return GeneExplanation(row=row, summary=summary, terms=terms)

    def _explain_paths(self, paths: pl.DataFrame, links: pl.DataFrame) -> list[GeneTerm]:
        section = "Paths: signal -> allele -> link -> gene"
        terms = [
            GeneTerm(
                section=section,
                variant=variant,
                label=f"posterior {weight:.3g} x parallel links {reliability:.3g}",
                value=weight * reliability,
                details=[
                    f"{format_term_value(effect):<7}  {label}"
                    for label, effect, _ in self._describe(links.filter(variant=variant))
                ],
            )
            for variant, weight, reliability in paths.head(_MAX_EXPLAINED_ALLELES)
            .select("variant", "weight", "link_reliability")
            .rows()
        ]
        if (others := paths[_MAX_EXPLAINED_ALLELES:]).height:
            value = others.select(_path_value.sum()).item()
            terms.append(GeneTerm(section=section, label=f"{others.height} more", value=value))
        return terms

    def _describe(self, findings: pl.DataFrame) -> list[tuple[str, float, bool]]:
        """Return each distinct finding's description and effect, and whether it is counted."""
        descriptions = []
        findings = findings.sort(~pl.col("counted"), -_effect.abs(), "rule", "origin")
        distinct = findings.unique(["rule", "counted", "origin", "relevance"], maintain_order=True)
        for finding in distinct.to_dicts():
            parts = [] if finding["value"] is None else [f"{round(finding['value'], 4):,.10g}"]
            parts += self._describe_records(finding["records"])
            parts += [f"relevance {finding['relevance']:.2g}"] * (finding["relevance"] < 1)
            text = self._labels[finding["rule"]] + (f" ({', '.join(parts)})" if parts else "")
            if not finding["counted"]:
                reason = "its line counts a stronger one" if finding["effect"] else "no effect"
                text += f"; not counted: {reason}"
            descriptions.append((text, finding["effect"], finding["counted"]))
        return descriptions

    def _describe_records(self, nodes: list[int]) -> list[str]:
        return [
            template.format(record[name])
            for entity, records in self.graph.records.items()
            if entity != "Proximity"
            for record in records.filter(pl.col("node").is_in(nodes)).to_dicts()
            for name, template in _DETAIL_FORMATS.items()
            if record.get(name) not in (None, "", "query")
        ]

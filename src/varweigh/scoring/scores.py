"""The result of a ranking method: scores, and a lazily computed breakdown by finding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from varweigh.schema.derivation import ScoringScheme
from varweigh.schema.encoding import encode_text
from varweigh.schema.graph import Graph
from varweigh.schema.indexes import Array, find_group_maxima
from varweigh.schema.supporting_records import SupportingRecords
from varweigh.schema.text_columns import decode_text, to_categorical
from varweigh.scoring.labels import POPULATION_PLACEHOLDER, build_labels

_TARGET_ENTITIES = ("Qtl", "Association", "RegulatoryFeature")
_MAX_REASONS = 3


@dataclass(frozen=True)
class ScoreResult:
    encoded_scores: pl.DataFrame
    """`variant score`. Here and in the breakdown, text may be encoded."""
    graph: Graph
    schemes: tuple[ScoringScheme, ...]
    build_breakdown: Callable[[], pl.DataFrame]
    """Builds the findings with `relevance worth points counted exclusion_reason consequence`."""
    terms: pl.DataFrame | None = None
    """`variant Ps Pr C L`, for the paper's methods."""
    build_contributions: Callable[[], pl.DataFrame] | None = None
    """Builds only the part of the breakdown that `summary` reads, which is faster."""

    @cached_property
    def scores(self) -> pl.DataFrame:
        return decode_text(self.encoded_scores)

    @cached_property
    def _breakdown(self) -> pl.DataFrame:
        return self.build_breakdown()

    def _build_labels(self, findings: pl.DataFrame) -> pl.Series:
        labels = {w.rule: w.label for s in self.schemes for w in s.weighings if w.label}
        rules = encode_text(findings["rule"])
        templates = [labels.get(rule, rule.replace("_", " ")) for rule in rules.values.drop_nulls()]
        frequencies = self.graph.get_encoded("Frequency")
        if not any(POPULATION_PLACEHOLDER in template for template in templates):
            frequencies = frequencies.clear()
        populations = _find_first_values(findings, frequencies, "population")
        return build_labels(templates, rules.codes, encode_text(populations))

    @cached_property
    def ledger(self) -> pl.DataFrame:
        """Every finding, with `label relevance worth points counted reason`.

        `worth` is the finding's standalone value and `points` its contribution, so an allele's
        points sum to its score. `reason` explains an exclusion.
        """
        return (
            decode_text(self._breakdown.with_columns(label=self._build_labels(self._breakdown)))
            .drop("consequence")
            .rename({"exclusion_reason": "reason"})
        )

    @cached_property
    def summary(self) -> pl.DataFrame:
        """`variant consequence target reason`, for the ranked table.

        `consequence` is the node of the scored Consequence, and `target` the gene of the strongest
        counted QTL, association or regulatory feature. Either may be null.
        """
        findings = self.build_contributions() if self.build_contributions else self._breakdown
        findings = findings.select("variant", "rule", "records", "points", "consequence")
        findings = findings.filter((pl.col("points") != 0) | pl.col("consequence").is_not_null())
        alleles = self.graph.encoding.alleles.encode(findings["variant"])
        points, labels = findings["points"].to_numpy(), self._build_labels(findings)
        texts = cast(pl.Enum, labels.dtype).categories
        label_codes = labels.to_physical().to_numpy().astype(np.int64)
        priority = (abs(points) * 1e9).astype(np.int64) * texts.len() - label_codes
        summary_rows = find_group_maxima(alleles)

        def find_strongest(is_eligible: Array) -> Array:
            """Return each allele's strongest eligible row, or the row count if it has none."""
            rows = np.flatnonzero(is_eligible)
            rows = rows[find_group_maxima(alleles[rows], priority[rows])]
            rows_by_allele = np.full(alleles.max(initial=0) + 1, findings.height)
            rows_by_allele[alleles[rows]] = rows
            return rows_by_allele

        def get_strongest_values(values: pl.Series, is_eligible: Array | bool = True) -> pl.Series:
            rows = find_strongest(values.is_not_null().to_numpy() & is_eligible)
            return values.extend_constant(None, 1)[rows[alleles[summary_rows]]]

        phrases = pl.concat([texts, "against: " + texts]).extend_constant(None, 1)
        phrase_codes = np.append(label_codes + (points < 0) * texts.len(), phrases.len() - 1)
        is_unlisted, top_phrases = points != 0, []
        for _ in range(_MAX_REASONS):
            strongest = phrase_codes[find_strongest(is_unlisted)]
            is_unlisted &= phrase_codes[:-1] != strongest[alleles]
            top_phrases.append(strongest[alleles[summary_rows]])
        return findings.select("variant")[summary_rows].with_columns(
            consequence=get_strongest_values(findings["consequence"]),
            target=get_strongest_values(self._find_target_genes(findings), points > 0),
            reason=_join_phrases(phrases, top_phrases),
        )

    def _find_target_genes(self, findings: pl.DataFrame) -> pl.Series:
        frames = [
            decode_text(self.graph.get_encoded(entity).select("node", "gene").drop_nulls())
            for entity in _TARGET_ENTITIES
        ]
        return _find_first_values(findings, pl.concat(frames), "gene")


def _join_phrases(phrases: pl.Series, code_columns: list[Array]) -> pl.Series:
    """Join the `phrases` that each row of `code_columns` selects. Equal rows share one string."""
    combined = np.ravel_multi_index(code_columns, [phrases.len()] * len(code_columns))
    _, first_rows, inverse = np.unique(combined, return_index=True, return_inverse=True)
    parts = [pl.lit(phrases[codes[first_rows]]) for codes in code_columns]
    joined = pl.concat_str(parts, separator="; ", ignore_nulls=True).replace("", None)
    return to_categorical(pl.select(joined).to_series()).gather(inverse)


def _find_first_values(findings: pl.DataFrame, records: pl.DataFrame, field: str) -> pl.Series:
    """Return for each finding the `field` of the first of `records` that supports it, or null."""
    if records.is_empty():
        return records[field].clear(findings.height)
    rows = SupportingRecords(findings).compute_minima(
        records["node"], np.arange(records.height), records.height
    )
    return records[field].extend_constant(None, 1)[rows]

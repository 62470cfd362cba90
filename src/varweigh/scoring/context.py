"""The relevance of a record's tissue, species, condition and assay to the query context."""

from difflib import get_close_matches

import polars as pl
from pydantic import field_validator

from varweigh.schema.entities import CONTEXT_FIELDS
from varweigh.schema.graph import Graph
from varweigh.schema.validation import StrictModel
from varweigh.scoring.profile import MatchKind, Profile, normalize_name


class Context(StrictModel):
    """The biological context of a query. An unspecified dimension is ignored."""

    tissue: str | None = None
    species: str | None = None
    condition: str | None = None
    assay: str | None = None
    profile: Profile | None = None
    """None selects the default profile."""
    hard: bool = False
    """Whether to exclude records with a mismatched or missing value in any dimension."""

    @field_validator(*CONTEXT_FIELDS)
    @classmethod
    def _normalize_blank(cls, name: str | None) -> str | None:
        return (name or "").strip() or None

    @property
    def specified_dimensions(self) -> dict[str, str]:
        return {field: getattr(self, field) for field in CONTEXT_FIELDS if getattr(self, field)}

    @property
    def floor(self) -> float:
        return self._profile.floor

    @property
    def _profile(self) -> Profile:
        return self.profile or Profile.load_default()

    def compare(self, dimension: str, value: str | None) -> tuple[MatchKind, float]:
        """Return the match kind and relevance factor of a record's `value` in `dimension`."""
        if dimension not in self.specified_dimensions:
            return "match", 1.0
        settings = self._profile[dimension]
        match_kind, factor = settings.compare(self.specified_dimensions[dimension], value)
        excluded = (self.hard or settings.hard) and match_kind in ("mismatch", "unknown")
        return match_kind, 0.0 if excluded else factor

    def compute_relevance(self, records: pl.DataFrame) -> pl.Series:
        """Return per record the product of the factors of the specified dimensions that it has."""
        product = pl.repeat(1.0, records.height, eager=True)
        for dimension in self._get_applicable_dimensions(records):
            values = records[dimension].cast(pl.String).fill_null("")
            factors = {value: self.compare(dimension, value)[1] for value in values.unique()}
            product *= values.replace_strict(factors, return_dtype=pl.Float64)
        return product.round(12).alias("relevance")

    def _get_applicable_dimensions(self, records: pl.DataFrame) -> list[str]:
        return [
            field
            for field in self.specified_dimensions
            if field in records.columns and records.height
        ]

    def compute_weights(self, graph: Graph) -> pl.DataFrame:
        """Return `node entity relevance weight is_retained` for records with context fields.

        `weight` is belief times relevance: a model input, not a probability of correctness.
        """
        frames = [
            records.select(
                "node",
                entity=pl.lit(entity),
                relevance=self.compute_relevance(records),
                weight="belief",
            )
            for entity, records in self._select_applicable_records(graph)
        ]
        relevance = pl.col("relevance")
        return pl.concat([pl.DataFrame(schema=_WEIGHT_SCHEMA), *frames]).with_columns(
            weight=pl.col("weight") * relevance,
            is_retained=(relevance >= self.floor) & (relevance > 0),
        )

    def _select_applicable_records(self, graph: Graph) -> list[tuple[str, pl.DataFrame]]:
        return [
            (entity, graph[entity])
            for entity, records in graph.encoded_records.items()
            if self._get_applicable_dimensions(records)
        ]

    def summarize_matches(self, graph: Graph) -> pl.DataFrame:
        """Return `entity dimension value records match factor` for each distinct value."""
        rows = [
            (entity, dimension, value, count, *self.compare(dimension, value))
            for entity, records in self._select_applicable_records(graph)
            for dimension in self._get_applicable_dimensions(records)
            for value, count in records.group_by(pl.col(dimension).cast(pl.String)).len().rows()
        ]
        return pl.DataFrame(rows, schema=_MATCH_SCHEMA, orient="row").sort(
            "entity", "dimension", -pl.col("factor"), "value", nulls_last=True
        )

    def find_warnings(self, graph: Graph) -> list[str]:
        """Return warnings if the context matches few or none of the records in `graph`."""
        matches = self.summarize_matches(graph)
        warnings = [
            self._check_dimension(dimension, matches.filter(dimension=dimension))
            for dimension in self.specified_dimensions
        ]
        weights = self.compute_weights(graph)
        if (excluded_count := weights.filter(~pl.col("is_retained")).height) > weights.height / 2:
            warnings.append(
                f"The context excludes {excluded_count:,} of the {weights.height:,} records "
                "to which it applies."
            )
        return [warning for warning in warnings if warning]

    def _check_dimension(self, dimension: str, matches: pl.DataFrame) -> str | None:
        query_value, settings = self.specified_dimensions[dimension], self._profile[dimension]
        record_values = matches["value"].drop_nulls().unique().sort().to_list()
        if matches["match"].is_in(("match", "partial")).any():
            missing_count = matches.filter(match="unknown")["records"].sum()
            if missing_count > matches["records"].sum() / 2:
                return (
                    f"{missing_count:,} records state no {dimension}, "
                    "and count as mismatches at best."
                )
            return None
        suffix = ", ..." if record_values[8:] else "."
        values_message = f"The records have: {', '.join(record_values[:8])}{suffix}"
        if not settings.has_name(query_value):
            display_names = {
                normalize_name(name): name for name in (*settings.list_names(), *record_values)
            }
            close_matches = get_close_matches(
                normalize_name(query_value), display_names, n=1, cutoff=0.7
            )
            advice = (
                f"Did you mean '{display_names[close_matches[0]]}'?"
                if close_matches
                else values_message
                if record_values
                else ""
            )
            message = f"Neither the profile nor any record has {dimension} '{query_value}'."
            return f"{message} {advice}".strip()
        if record_values:
            return f"No record has {dimension} '{query_value}' or a partial match. {values_message}"
        return f"No record states its {dimension}, so none matches '{query_value}'."


_WEIGHT_SCHEMA = pl.Schema(
    {"node": pl.Int64, "entity": pl.String, "relevance": pl.Float64, "weight": pl.Float64}
)
_MATCH_SCHEMA = pl.Schema(
    dict.fromkeys(("entity", "dimension", "value"), pl.String)
    | {"records": pl.Int64, "match": pl.String, "factor": pl.Float64}
)

"""Schemas of the frames that pass between stages, and casting of frames to a schema."""

from collections.abc import Iterable
from enum import StrEnum, auto
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import polars as pl
from pydantic import BaseModel

from varweigh.schema.flags import FLAGS_DTYPE
from varweigh.schema.inputs import INPUT_COLUMNS
from varweigh.schema.provenance import Lookup
from varweigh.schema.results import InputRecord, RankedRow
from varweigh.schema.text_columns import build_text, is_encoded

_DTYPES: dict[Any, pl.DataType] = {
    str: pl.String(),
    int: pl.Int64(),
    float: pl.Float64(),
    bool: pl.Boolean(),
    list[str]: pl.List(pl.String),
    tuple[str, ...]: pl.List(pl.String),
    list[int]: pl.List(pl.Int64),
}


def _strip_optional(annotation: Any) -> Any:
    if get_origin(annotation) in (Union, UnionType):
        return next(arg for arg in get_args(annotation) if arg is not NoneType)
    return annotation


def get_allowed_values(model: type[BaseModel], field: str) -> tuple[str, ...]:
    """Return the values of a `Literal` field, or an empty tuple for any other field."""
    annotation = _strip_optional(model.model_fields[field].annotation)
    return get_args(annotation) if get_origin(annotation) is Literal else ()


@cache
def get_frame_schema(model: type[BaseModel]) -> pl.Schema:
    """Return the frame schema that stores one instance of `model` per row."""
    return pl.Schema(
        (
            name,
            pl.String()
            if get_allowed_values(model, name)
            else _DTYPES[_strip_optional(field.annotation)],
        )
        for name, field in model.model_fields.items()
    )


def cast_to_schema(
    model: type[BaseModel], frame: pl.DataFrame, *, keep_encoded: bool = False
) -> pl.DataFrame:
    """Return `frame` with exactly the columns and types of `model`, filling in defaults.

    With `keep_encoded`, encoded text columns are not converted to `String`.
    """
    if "p_value" in model.model_fields:
        frame = _complete_p_values(frame)
    schema, input_schema = get_frame_schema(model), frame.schema
    if frame.is_empty():
        return pl.DataFrame(schema=schema)
    # Unlike `frame[name]`, this does not expand a constant column to the frame's height.
    null_counts = frame.null_count().row(0, named=True)
    changes = []
    for name, default in _build_defaults(model).items():
        if name not in input_schema:
            changes.append(default)
        elif null_counts[name] and _has_default(model, name):
            changes.append(pl.col(name).cast(schema[name]).fill_null(default))
        elif is_encoded(input_schema[name]) and schema[name] == pl.String:
            changes += [] if keep_encoded else [build_text(name, input_schema[name])]
        elif input_schema[name] != schema[name]:
            changes.append(pl.col(name).cast(schema[name]))
    return frame.with_columns(changes).select(schema.names())


def _has_default(model: type[BaseModel], name: str) -> bool:
    field = model.model_fields[name]
    return not field.is_required() and field.default is not None


@cache
def _build_defaults(model: type[BaseModel]) -> dict[str, pl.Expr]:
    return {
        name: pl.lit(
            model.model_fields[name].default if _has_default(model, name) else None, dtype
        ).alias(name)
        for name, dtype in get_frame_schema(model).items()
    }


def _complete_p_values(frame: pl.DataFrame) -> pl.DataFrame:
    p, neg_log = (
        (pl.col(name) if name in frame.columns else pl.lit(None)).cast(pl.Float64)
        for name in ("p_value", "neg_log_p")
    )
    return frame.with_columns(
        p_value=pl.coalesce(p, 10.0**-neg_log),
        neg_log_p=pl.coalesce(neg_log, pl.when(p > 0).then(0.0 - p.log10().round(12))),
    )


class InputKind(StrEnum):
    """Values of the `kind` column of input rows, which `INPUT_COLUMNS` describes."""

    ALLELE = auto()
    PAIR = auto()
    POSITION = auto()
    RSID = auto()
    EDIT = auto()
    HGVS = auto()
    REGION = auto()
    GENE = auto()
    REFUSED = auto()


class RowStatus(StrEnum):
    """Values of the `status` column of entries and ranked rows."""

    RANKED = auto()
    PARTIAL = auto()
    FILTERED = auto()
    NOT_FOUND = auto()
    REFUSED = auto()


class LookupOutcome(StrEnum):
    """Values of the `outcome` column of lookups."""

    ANSWERED = auto()
    NO_RECORDS = "nothing_there"
    NOT_COVERED = auto()
    SKIPPED = "not_asked"
    FAILED = auto()


RESOLUTION_SCHEMA = pl.Schema(
    {"row": pl.UInt32()}  # index of the input row; its alleles share it
    | dict(INPUT_COLUMNS)
    | {
        "input_index": pl.Int32(),  # index of the parsed input
        "variant": pl.String(),
        "status": pl.String(),
        "sign": pl.Int8(),  # +1 if the effect allele is ALT, -1 if it is REF
        "reverse": pl.Boolean(),  # whether the input's alleles are on the reverse strand
        "matches_assembly": pl.Boolean(),  # null if the row could not be checked
        "input_alt": pl.String(),  # ALT before normalization
    }
)
"""Input rows during resolution to alleles."""

ENTRY_SCHEMA = pl.Schema(dict(get_frame_schema(InputRecord)) | {"flags": FLAGS_DTYPE})
"""The result of resolution: one row per input and allele."""

ALLELE_SCHEMA = pl.Schema(
    {"id": pl.String, "chrom": pl.String, "pos": pl.Int64}
    | dict.fromkeys(("ref", "alt", "rsid"), pl.String)
)
"""Normalized alleles to query. `pos` is 1-based."""

MATCH_SCHEMA = pl.Schema({"key": pl.String, "id": pl.String})
"""The allele or gene ids that a lookup key resolved to."""

LOOKUP_SCHEMA = pl.Schema(
    dict(get_frame_schema(Lookup)) | {"gives": pl.List(pl.String), "flags": FLAGS_DTYPE}
)
"""One row per key and source. `gives` is a list here, and comma-separated in `Lookup`."""

OUTCOME_COUNT_SCHEMA = pl.Schema(
    dict.fromkeys(("source", "outcome"), pl.String)
    | dict.fromkeys(("key_count", "stale_count", "no_consent_count"), pl.UInt32)
    | {"reason": pl.String}
)
"""Lookups counted by source and outcome, with one example `reason`."""

ANNOTATION_SCHEMA = pl.Schema(
    dict.fromkeys(("variant", "rsid", "evidence", "gene", "transcript"), pl.String)
    | dict.fromkeys(("protein_change", "consequence", "candidate_genes", "caveat"), pl.String)
    | dict.fromkeys(("score", "frequency", "probability"), pl.Float64)
    | {"max_frequency": pl.Float64}
    | dict.fromkeys(("max_frequency_population", "frequency_filter"), pl.String)
    | dict.fromkeys(("hgvs_c", "exon", "intron"), pl.String)
    | {"partial": pl.Boolean}
)
"""The result of scoring: one row per allele."""

RANKED_ROW_SCHEMA = pl.Schema(
    dict(get_frame_schema(RankedRow)) | {"flags": FLAGS_DTYPE, "failed_condition": pl.String()}
)
"""The ranked table. `failed_condition` is the first `where` condition that the row failed."""


def cast_to_entries(frame: pl.DataFrame) -> pl.DataFrame:
    return _cast_to_extended_schema(InputRecord, ENTRY_SCHEMA, frame)


def cast_to_lookups(frame: pl.DataFrame, *, keep_encoded: bool = False) -> pl.DataFrame:
    return _cast_to_extended_schema(Lookup, LOOKUP_SCHEMA, frame, keep_encoded)


def _cast_to_extended_schema(
    model: type[BaseModel], schema: pl.Schema, frame: pl.DataFrame, keep_encoded: bool = False
) -> pl.DataFrame:
    """Cast `frame` to `schema`, which adds or retypes columns of `model`. These default to null."""
    if frame.is_empty():
        return schema.to_frame()
    model_schema = get_frame_schema(model)
    extensions = {name: dtype for name, dtype in schema.items() if model_schema.get(name) != dtype}
    rows = cast_to_schema(model, frame.drop(extensions, strict=False), keep_encoded=keep_encoded)
    # Selecting a constant column, unlike indexing it, does not expand it to the frame's height.
    given = frame.select(pl.col(n).cast(dtype) for n, dtype in extensions.items() if n in frame)
    if given.width:
        rows = pl.concat([rows.drop(given.columns, strict=False), given], how="horizontal")
    absent = (pl.lit(None, dtype).alias(n) for n, dtype in extensions.items() if n not in frame)
    return rows.with_columns(absent).select(schema.names())


def serialize_lookups(lookups: pl.DataFrame) -> pl.DataFrame:
    """Convert a `LOOKUP_SCHEMA` frame to rows of `Lookup`."""
    return cast_to_schema(Lookup, lookups.with_columns(pl.col("gives").list.join(",")))


def gives_any(entities: Iterable[str]) -> pl.Expr:
    """Return whether a lookup requested at least one of `entities`."""
    return pl.any_horizontal(False, *(pl.col("gives").list.contains(name) for name in entities))


def gives_other_than(entities: Iterable[str]) -> pl.Expr:
    """Return whether a lookup requested any entity that is not in `entities`."""
    gives = pl.col("gives").list
    return gives.len() > pl.sum_horizontal(0, *(gives.contains(name) for name in set(entities)))

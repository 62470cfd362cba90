"""Conversion of a source's response to validated records with a subject and provenance."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import polars as pl

from varweigh.errors import SourceError
from varweigh.genomics.normalization import IS_SEQUENCE, normalize_alleles
from varweigh.io.fasta import Genome
from varweigh.mediator.configuration.source_set import SourceSet, get_source_metadata
from varweigh.mediator.retrieval.planner import DESCRIPTIVE_ENTITIES, PlanStep
from varweigh.schema.entities import Observation, Record
from varweigh.schema.entity_registry import get_reference_fields
from varweigh.schema.frames import (
    LookupOutcome,
    cast_to_schema,
    get_allowed_values,
)
from varweigh.schema.identifiers import (
    format_allele_id,
    is_rsid,
    normalize_contig_column,
    parse_allele_id,
    strip_ensembl_version,
)
from varweigh.schema.text_columns import decode_text, find_distinct_text, replace_text
from varweigh.wrappers.source import Reply

KEY_STATUS_SCHEMA = pl.Schema(
    {"key": pl.String, "outcome": pl.String, "reason": pl.String, "stale": pl.Boolean}
)


def extract_record_frames(reply: Reply, step: PlanStep) -> dict[str, pl.DataFrame]:
    """Return the requested and descriptive records of `reply` by entity, each with `key`."""
    frames = {}
    for entity, rows in reply.records.items():
        if entity in step.entities | DESCRIPTIVE_ENTITIES and len(rows):
            frame = rows if isinstance(rows, pl.DataFrame) else _build_frame(rows)
            if "key" not in frame.columns and entity in step.observations:
                raise SourceError(f"its {entity} records have no `key` column")
            frame = frame if step.uses_encoded_text else _remove_encodings(frame)
            frames[entity] = _add_missing_columns(frame, "key")
    return frames


def _remove_encodings(frame: pl.DataFrame) -> pl.DataFrame:
    """Decode dictionary columns, and drop structs, which would be mistaken for text in parts."""
    return decode_text(frame.drop(pl.selectors.struct()))


def _build_frame(rows: Any) -> pl.DataFrame:
    return pl.DataFrame(rows, infer_schema_length=None, strict=False)


def extract_key_statuses(reply: Reply) -> pl.DataFrame:
    """Return the remarks of `reply` as a `KEY_STATUS_SCHEMA` frame, with one row per key."""
    if not isinstance(reply.remarks, pl.DataFrame):
        statuses = pl.DataFrame(
            [asdict(remark) for remark in reply.remarks], schema=KEY_STATUS_SCHEMA
        )
    else:
        statuses = (
            _add_missing_columns(reply.remarks, *KEY_STATUS_SCHEMA)
            .select(KEY_STATUS_SCHEMA.names())
            .cast({name: dtype for name, dtype in KEY_STATUS_SCHEMA.items() if name != "key"})
        )
    if statuses["key"].n_unique() == statuses.height:
        return statuses
    # If a key has several statuses, a failure takes precedence.
    return statuses.sort(pl.col("outcome") != LookupOutcome.FAILED, maintain_order=True).unique(
        "key", keep="first"
    )


def _add_missing_columns(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    absent = [name for name in names if frame.schema.get(name, pl.Null) == pl.Null]
    return frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)


def normalize_record_alleles(
    records: dict[str, pl.DataFrame], step: PlanStep, genome: Genome | None
) -> dict[str, pl.DataFrame]:
    """Normalize every allele id in `records`, and drop the records of invalid alleles."""
    records = dict(records)
    if "Variant" in records:
        records["Variant"] = _identify_variants(records["Variant"], step, genome)
    for entity, frame in records.items():
        allele_columns = ["proxy"] if step.offer.takes == "allele" else ["proxy", "variant"]
        for name in (name for name in allele_columns if frame.schema.get(name) == pl.String):
            source_alleles = frame.select(source_id=name).drop_nulls().unique()
            if name == "proxy":  # resolve_proxy_rsids handles rsIDs later
                source_alleles = source_alleles.filter(~is_rsid(pl.col("source_id")))
            normalized = _add_normalized_ids(
                source_alleles.with_columns(parse_allele_id(pl.col("source_id"))), genome
            )
            frame = frame.with_columns(
                pl.col(name).replace(normalized["source_id"], normalized["id"])
            )
            records[entity] = frame = frame.filter(
                records[entity][name].is_null() | frame[name].is_not_null()
            )
    return records


def _identify_variants(
    variants: pl.DataFrame, step: PlanStep, genome: Genome | None
) -> pl.DataFrame:
    """Return the valid `variants`, with their normalized `id`."""
    variants = variants.cast({"chrom": pl.String, "pos": pl.Int64})
    is_key = (
        format_allele_id().eq_missing(pl.col("key").cast(pl.String)) & pl.col("key").is_not_null()
    )
    if step.offer.takes == "allele" and variants.select(is_key.all()).item():
        return variants.with_columns(id="key")  # A key is a normalized allele.
    variants = decode_text(variants).with_columns(normalize_contig_column(pl.col("chrom")))
    return _add_normalized_ids(variants, genome).drop_nulls("id")


def _add_normalized_ids(alleles: pl.DataFrame, genome: Genome | None) -> pl.DataFrame:
    """Add `id`, which is null if the allele is not a sequence change or mismatches `genome`."""
    alleles = normalize_alleles(alleles.cast({"pos": pl.Int64}), genome)
    is_allele = IS_SEQUENCE & (pl.col("ref") != pl.col("alt")) & pl.col("genome_ref").is_null()
    return alleles.with_columns(id=pl.when(is_allele).then(format_allele_id()))


def assign_subjects(
    frame: pl.DataFrame, subject: str, step: PlanStep, subjects: pl.DataFrame
) -> pl.DataFrame:
    """Fill the `subject` field of observations from the requested `key subject` pairs."""
    if step.offer.takes == "allele" and subject == "variant":
        return frame.with_columns(variant="key")
    if subject == "gene":
        frame = _add_missing_columns(frame, "gene")
        return frame.with_columns(
            gene=pl.coalesce("gene", "key" if step.offer.takes == "gene" else None)
        )
    frame = _add_missing_columns(frame, "variant", "alt", "match")
    by_allele = frame.filter(pl.col("variant").is_not_null())
    if step.offer.takes != "gene":
        by_allele = by_allele.filter(pl.col("variant").is_in(subjects["subject"].implode()))
    by_site = (
        frame.filter(pl.col("variant").is_null())
        .join(subjects, on="key", maintain_order="left_right")
        .filter(pl.col("alt").is_null() | pl.col("subject").str.ends_with(":" + pl.col("alt")))
        .with_columns(
            variant="subject",
            match=pl.coalesce("match", pl.when(pl.col("alt").is_null()).then(pl.lit("rsid"))),
        )
    )
    return pl.concat([by_allele, by_site.drop("subject")])


def add_provenance(
    frame: pl.DataFrame, entity: str, step: PlanStep, source_set: SourceSet, retrieval_time: str
) -> pl.DataFrame:
    """Add provenance and belief columns, validate the records, and keep the permitted ones."""
    model, source = source_set.catalogue[entity], step.source
    metadata, record_columns = get_source_metadata(source), set(frame.columns)

    def fill_default(name: str, value: object) -> pl.Expr:
        return pl.col(name).fill_null(pl.lit(value)) if name in record_columns else pl.lit(value)

    defaults = {
        "upstream": metadata.upstream,
        "release": metadata.release,
        "licence": metadata.licence,
        "retrieved": retrieval_time,
    }
    values = {
        name: fill_default(name, value) for name, value in defaults.items() if value is not None
    }
    values |= {
        "source": pl.lit(source.name),
        "reporters": pl.lit(source.name),
        "commercial": fill_default("commercial", True) & metadata.commercial,
        "belief": fill_default("confidence", 1.0)
        * _get_prior_belief(source.settings.belief, entity, model),
    }
    if issubclass(model, Observation):
        join_belief = pl.col("r2") if entity == "Linkage" else fill_default("join", 1.0)
        values["join"] = join_belief * source.settings.join_belief
    if entity == "Variant":
        values["assembly"] = pl.lit(source_set.assembly)
    frame = cast_to_schema(model, frame.with_columns(**values), keep_encoded=True)
    _validate_records(frame, entity, model, record_columns)
    return source_set.filter_permitted_records(
        _strip_accession_versions(frame, entity, model), source
    )


def _get_prior_belief(
    belief: float | Mapping[str, float] | None, entity: str, model: type[Record]
) -> float:
    if isinstance(belief, Mapping):
        return belief.get(entity, model.prior)
    return model.prior if belief is None else belief


def _strip_accession_versions(
    frame: pl.DataFrame, entity: str, model: type[Record]
) -> pl.DataFrame:
    versioned = ("Gene", "Transcript")
    names = [
        name
        for name, referenced_entity in get_reference_fields(model).items()
        if referenced_entity in versioned
    ]
    names += {"Gene": ["id", "ensembl_id"], "Transcript": ["id"]}.get(entity, [])
    for name in names:
        ids = find_distinct_text(frame[name])
        ids = ids.filter(ids.str.contains(".", literal=True))
        stripped = pl.select(strip_ensembl_version(pl.lit(ids))).to_series()
        if replacements := {old: new for old, new in zip(ids, stripped, strict=True) if old != new}:
            frame = frame.with_columns(replace_text(frame[name], replacements))
    return frame


def _validate_records(
    frame: pl.DataFrame, entity: str, model: type[Record], source_columns: set[str]
) -> None:
    null_counts = frame.null_count().row(0, named=True)
    for name, field in model.model_fields.items():
        if field.is_required() and null_counts[name]:
            raise SourceError(f"some of its {entity} records have no {name}")
        allowed = get_allowed_values(model, name) if name in source_columns else ()
        if allowed and (unknown := set(find_distinct_text(frame[name])) - set(allowed)):
            raise SourceError(f"its {entity} records have the unknown {name} '{min(unknown)}'")
    if not frame.select(pl.col("belief").is_between(0, 1).all()).item():
        raise SourceError(f"its {entity} records have a confidence outside 0 to 1")

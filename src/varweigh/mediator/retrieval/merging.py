"""Merging of stored records into a graph with one node per distinct statement."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import polars as pl

from varweigh.mediator.retrieval.gene_identity import build_gene_symbol_map
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.entities import Assembly, Record, Variant
from varweigh.schema.entity_registry import EntityRegistry, get_reference_fields
from varweigh.schema.frames import (
    cast_to_schema,
)
from varweigh.schema.graph import Graph, number_records
from varweigh.schema.identifiers import parse_allele_id
from varweigh.schema.provenance import About
from varweigh.schema.text_columns import (
    concat_encoded,
    decode_text,
    find_distinct_text,
    replace_text,
    to_categorical,
)


def merge_records(
    store: RecordStore,
    alleles: pl.DataFrame,
    catalogue: EntityRegistry,
    assembly: Assembly,
    sources: Mapping[str, About],
) -> Graph:
    """Merge `store` into a graph. It contains `alleles` even if no source has records of them."""
    symbols = build_gene_symbol_map(store)
    records = {}
    for entity, frames in store.records.items():
        if frames := [frame for frame in frames if frame.height]:
            model = catalogue[entity]
            frame = concat_encoded(frames)
            for field in _get_gene_fields(entity, model):
                frame = _rename_genes(frame, store.get_distinct_values(entity, field), symbols)
            if entity == "ClinicalAssertion":
                frame = _mark_superseded(frame)
            records[entity] = _merge_duplicates(frame, model.identity)
    records["Variant"] = _add_query_alleles(records.get("Variant"), alleles, assembly)
    _add_referenced_entities(records, catalogue, assembly)
    batches = [
        batch
        if batch.head(1)["kind"].is_in(["allele", "rsid"]).all()
        else _rename_genes(batch, find_distinct_text(batch["subject"]), symbols)
        for batch in store.lookups
    ]
    return Graph(catalogue, assembly, number_records(records, catalogue), batches, sources)


def _get_gene_fields(entity: str, model: type[Record]) -> list[str]:
    fields = [
        field
        for field, referenced_entity in get_reference_fields(model).items()
        if referenced_entity == "Gene"
    ]
    return ["id"] if entity == "Gene" else fields


def _rename_genes(frame: pl.DataFrame, names: pl.Series, symbols: dict[str, str]) -> pl.DataFrame:
    """Apply `symbols` to the column `names.name`, whose distinct gene names are `names`."""
    replacements = {name: symbols[name] for name in names.to_list() if name in symbols}
    return (
        frame.with_columns(replace_text(frame[names.name], replacements)) if replacements else frame
    )


def _mark_superseded(assertions: pl.DataFrame) -> pl.DataFrame:
    """Mark all but a database's latest release `superseded`. An undated copy inherits its date."""
    date, database = pl.col("date"), ("variant", "upstream")
    has_upstream = pl.col("upstream").is_not_null()
    assertions = assertions.with_columns(
        date=pl.coalesce(
            date, pl.when(has_upstream).then(date.max().over(*database, "significance"))
        )
    )
    return assertions.with_columns(
        superseded=has_upstream & date.ne_missing(date.max().over(database))
    )


def _merge_duplicates(frame: pl.DataFrame, identity: tuple[str, ...]) -> pl.DataFrame:
    """Merge records with equal `identity`. The highest belief wins, and others fill its nulls."""
    # Hashing by column is twice as fast as by row. A collision costs time, not correctness.
    hashes = (pl.col(name).to_physical().hash(seed) for seed, name in enumerate(identity))
    row_hashes = frame.select(reduce(pl.Expr.xor, hashes)).to_series()
    sorted_hashes = np.sort(row_hashes.to_numpy())
    if (sorted_hashes[1:] != sorted_hashes[:-1]).all():
        return frame
    frame, is_duplicate = decode_text(frame, exclude=identity), row_hashes.is_duplicated()
    aggregations: dict[str, pl.Expr] = {
        "reporters": pl.col("source").unique().sort().str.join(","),
        "commercial": pl.col("commercial").any(),
    }
    if "origins" in frame.columns and "origins" not in identity:
        aggregations["origins"] = pl.col("origins").explode().drop_nulls().unique().sort()
    if "match" in frame.columns:
        # 'allele' sorts first: one allele-level match is sufficient.
        aggregations["match"] = pl.col("match").min()
    weight = pl.col("belief") * (pl.col("join") if "join" in frame.columns else 1.0)
    value_columns = [name for name in frame.columns if name not in (*identity, *aggregations)]
    # The retrieval time must affect neither the values nor the order of records.
    sort_columns = [name for name in value_columns if name != "retrieved"]
    merged = (
        frame.filter(is_duplicate)
        .sort(-weight, "source", *sort_columns, nulls_last=True, maintain_order=True)
        .group_by(identity, maintain_order=True)
        .agg(pl.col(value_columns).drop_nulls().first(), **aggregations)
    )
    if "origins" in aggregations:
        merged = merged.with_columns(pl.when(pl.col("origins").list.len() > 0).then("origins"))
    return pl.concat([frame.filter(~is_duplicate), merged.select(frame.columns)])


def _add_query_alleles(
    variant_records: pl.DataFrame | None, alleles: pl.DataFrame, assembly: Assembly
) -> pl.DataFrame:
    """Add each row of `alleles` that `variant_records` lacks.

    A source's `rsid` overrides the input's, which may be obsolete or invalid.
    """
    query = pl.lit("query")
    ids = to_categorical(alleles["id"])
    query_records = alleles.with_columns(
        ids, assembly=pl.lit(assembly), belief=Variant.prior, source=query, reporters=query
    )
    if variant_records is None:
        return cast_to_schema(Variant, query_records, keep_encoded=True)
    records = variant_records.cast({"id": ids.dtype})
    if (input_rsids := query_records.select("id", input_rsid="rsid").drop_nulls()).height:
        records = records.join(input_rsids, on="id", how="left", maintain_order="left")
        records = records.with_columns(rsid=pl.coalesce("rsid", "input_rsid")).drop("input_rsid")
    novel = query_records.filter(~ids.is_in(records["id"].implode()))
    return concat_encoded([records, cast_to_schema(Variant, novel, keep_encoded=True)])


def _add_referenced_entities(
    records: dict[str, pl.DataFrame], catalogue: EntityRegistry, assembly: Assembly
) -> None:
    """Add a minimal record to `records` for each referenced id that no source describes."""
    references: dict[str, list[pl.DataFrame]] = {}
    for entity, frame in sorted(records.items()):
        for field, referenced_entity in get_reference_fields(catalogue[entity]).items():
            ids = find_distinct_text(frame[field].clear() if field == "variant" else frame[field])
            if referenced_entity in records and len(ids):
                ids = ids.filter(~ids.is_in(records[referenced_entity]["id"].implode()))
            if len(ids):
                pairs = frame.select("source", id=field).filter(pl.col("id").is_in(ids.implode()))
                references.setdefault(referenced_entity, []).append(decode_text(pairs))
    for referenced_entity, frames in references.items():
        minimal_records = pl.concat(frames).group_by("id").agg(pl.min("source")).sort("id")
        if referenced_entity == "Variant":
            minimal_records = minimal_records.with_columns(
                *parse_allele_id(pl.col("id")), assembly=pl.lit(assembly)
            )
        model = catalogue[referenced_entity]
        minimal_records = cast_to_schema(
            model, minimal_records.with_columns(reporters="source", belief=model.prior)
        )
        records[referenced_entity] = (
            concat_encoded([records[referenced_entity], minimal_records])
            if referenced_entity in records
            else minimal_records
        )

"""Read a table source in full, and report the problems that make rows unusable."""

from collections import Counter

import polars as pl

from varweigh.schema.identifiers import format_allele_id
from varweigh.wrappers.check_report import FileReport
from varweigh.wrappers.files.base import SAMPLE_KEY_COUNT
from varweigh.wrappers.files.table.reader import TableReader
from varweigh.wrappers.mapping.key_matching import filter_valid_alleles
from varweigh.wrappers.mapping.mapper import KEY_SCHEMA, RecordMapper


def check_table(reader: TableReader, mapper: RecordMapper, has_genome: bool) -> FileReport:
    row_count, mismatch_count, keyless_count, notes = 0, 0, 0, []
    record_counts: Counter[str] = Counter()
    unsearchable_count = 0
    hashes: list[pl.Series] = []
    sample_keys: list[str] = []
    can_compare_ref = (
        has_genome
        and "pos" in mapper.key_fields
        and bool({"ref", "effect_allele"} & mapper.key_fields)
    )
    for batch in reader.iter_batches():
        row_count += batch.height
        if key_columns := [name for name in ("chrom", "pos", "start", "end") if name in batch] or (
            ["rsid"] if "rsid" in batch else []
        ):
            keyless_count += batch.height - batch.drop_nulls(key_columns).height
        rows = reader.normalize_rows(batch)
        unsearchable_count += rows.filter(~pl.col("is_searchable"))["line"].n_unique()
        if can_compare_ref:
            mismatches = rows.filter(pl.col("genome_ref").is_not_null().all().over("line"))
            if mismatches.height and not mismatch_count:
                notes.append(_format_first_mismatch(mismatches))
            mismatch_count += mismatches["line"].n_unique()
        # A line with an effect allele is expanded to several orientations; count it once.
        distinct_rows = (
            rows.unique("line", keep="first", maintain_order=True) if "flip" in rows else rows
        )
        for entity in mapper.entities:
            records = reader.build_records(entity, distinct_rows, *KEY_SCHEMA)
            record_counts[entity] += records.height
            if entity not in ("Transcript", "Trait", "Pathway"):
                hashes.append(records.with_columns(entity=pl.lit(entity)).hash_rows())
            sample_keys = sample_keys or _sample_keys(rows, records)
    if keyless_count:
        notes.append(f"Rows with a missing variant key: {keyless_count:,}.")
    if unsearchable_count:
        notes.append(
            "Rows that are ignored because normalization moves them too far from their indexed "
            f"position: {unsearchable_count:,}. Trim and left-align them."
        )
    notes += [
        f"No row yields a record of {entity}."
        for entity, count in record_counts.items()
        if not count
    ]
    record_hashes = pl.concat(hashes)
    return FileReport(
        row_count,
        dict(record_counts),
        len(record_hashes) - record_hashes.n_unique(),
        mismatch_count if can_compare_ref else None,
        tuple(notes),
        tuple(sample_keys),
    )


def _format_first_mismatch(mismatches: pl.DataFrame) -> str:
    row = mismatches.sort("line", maintain_order=True).row(0, named=True)
    return (
        f"Line {row['line']} has {row['ref']} at {row['chrom']}:{row['pos']}, where the genome has "
        f"{row['genome_ref']}. If many rows differ, check the source's `assembly`."
    )


def _sample_keys(rows: pl.DataFrame, records: pl.DataFrame) -> list[str]:
    """Return evenly spaced keys from `rows`, formatted as inputs to `rank`."""
    if "genome_ref" in rows.columns:
        keys = filter_valid_alleles(rows).select(format_allele_id())
    elif "start" in rows.columns:
        keys = rows.select(pl.format("{}:{}-{}", "chrom", "start", "end"))
    elif "rsid" in rows.columns:
        keys = rows.select("rsid")
    else:
        keys = records.select("gene" if "gene" in records.columns else "id")
    distinct = keys.to_series().drop_nulls().unique(maintain_order=True)
    return (
        distinct.gather_every(max(len(distinct) // SAMPLE_KEY_COUNT, 1))
        .head(SAMPLE_KEY_COUNT)
        .to_list()
    )

"""Writer of an annotated copy of the input VCF, with each allele's result in INFO."""

import re
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl

from varweigh.errors import InputError
from varweigh.formats.inputs.vcf import is_vcf
from varweigh.formats.inputs.vcf_records import COLUMN_LINE, format_input_label
from varweigh.formats.outputs.tables import flatten_columns
from varweigh.io import vcf
from varweigh.io.resource import LocalResource
from varweigh.io.text import open_text

PREFIX = "VW_"
_FIELD_DESCRIPTIONS = {
    "rank": "rank among the inputs, 1 being the best",
    "variant": "the normalised allele, as chrom:pos:ref:alt",
    "gene": "the gene that the scored evidence is about",
    "consequence": "the Sequence Ontology term that was scored",
    "status": "ranked, partial, filtered, not_found or refused",
    "reason": "why it has its score or status",
}
_text, _line = pl.col("text"), pl.col("line")


def write_vcf(source: Path, table: pl.DataFrame, links: pl.DataFrame, stream: IO[bytes]) -> None:
    """Copy the VCF or BCF `source` as VCF, with a Number=A INFO field per column of `table`.

    `links` maps the input's `file line alt` to `variant`. An allele without a variant is matched
    to `table` by `input`. Fields from an earlier run are replaced.
    """
    table = flatten_columns(table)
    keys = {name: PREFIX + re.sub(r"[^A-Z0-9_]", "_", name.upper()) for name in table.columns}
    keys = {name: key for key, name in {k: n for n, k in keys.items() if n != "input"}.items()}
    if links["file"].n_unique() > 1:
        links = links.filter(pl.col("file") == str(source))
    indexed_rows = table.select("input", "variant").with_row_index("row")
    variant_rows = indexed_rows.drop_nulls("variant").unique("variant", keep="first").drop("input")
    links = links.join(variant_rows, on="variant").select(_line, "alt", "row")
    links = links.unique(["line", "alt"]).sort("line")
    unresolved_rows = indexed_rows.filter(pl.col("variant").is_null()).unique("input", keep="first")
    with open_text(LocalResource(source)) as text:
        if not is_vcf(text):
            raise InputError(f"{source} is not a VCF, so it cannot be written back as one.")
        header, blocks = vcf.split_header(text)
        first_block = next(blocks)
        stream.write(
            _format_header(
                header, first_block, {keys[n]: (n, table.schema[n]) for n in keys}
            ).encode()
        )
        for block in chain([first_block], blocks):
            lines = block.filter(vcf.is_record(_text), ~_text.str.contains(COLUMN_LINE))
            if lines.height:
                start, end = (links["line"].search_sorted(lines["line"][i] - i) for i in (0, -1))
                fields = _build_info_fields(lines, links[start:end], unresolved_rows, table, keys)
                stream.write(_format_records(lines, fields).str.join("\n").item().encode() + b"\n")


def _format_header(
    header: vcf.Header, first_block: pl.DataFrame, fields: dict[str, tuple[str, pl.DataType]]
) -> str:
    meta_lines = [line for line in header.lines if line.startswith("##") and "=" in line]
    version = next((line for line in meta_lines if line.startswith("##fileformat=")), "")
    lines = [version or "##fileformat=VCFv4.2"]
    lines += [
        line
        for line in meta_lines
        if line != version and not line.startswith(f"##INFO=<ID={PREFIX}")
    ]
    for key, (name, dtype) in fields.items():
        vcf_type = "Integer" if dtype.is_integer() else "Float" if dtype.is_float() else "String"
        description = _FIELD_DESCRIPTIONS.get(name, re.sub(r"\W", " ", name))
        lines.append(
            f'##INFO=<ID={key},Number=A,Type={vcf_type},Description="varweigh: {description}">'
        )
    column_count = (
        first_block.head(1)
        .select(vcf.normalize_separators(_text).str.count_matches("\t").max() + 1)
        .item()
        or 0
    )
    samples = header.samples or [f"SAMPLE{n}" for n in range(1, column_count - 8)]
    names = [name.upper() for name in vcf.FIXED_COLUMNS] + (["FORMAT", *samples] if samples else [])
    return "\n".join([*lines, "#" + "\t".join(names), ""])


def _build_info_fields(
    lines: pl.DataFrame,
    links: pl.DataFrame,
    unresolved_rows: pl.DataFrame,
    table: pl.DataFrame,
    keys: dict[str, str],
) -> pl.DataFrame:
    """Return `line added`, where `added` is the text to append to that record's INFO."""
    alleles = (
        vcf.split_alleles(vcf.parse_records(lines, last_column="alt"))
        .select(_line, "alt", input=format_input_label())
        .join(links.lazy(), on=["line", "alt"], how="left", maintain_order="left")
        .join(unresolved_rows.lazy(), on="input", how="left", maintain_order="left")
        .select(_line, pl.coalesce("row", "row_right"))
        .collect(engine="in-memory")
    )
    rows = table.select(pl.all().gather(alleles["row"]))
    values = alleles.select(_line).with_columns(
        _format_info_values(rows[n]).alias(k) for n, k in keys.items()
    )
    if values.height > lines.height:
        field_values = pl.exclude("line")
        joined_values = pl.when(field_values.is_not_null().any()).then(
            field_values.fill_null(".").str.join(",")
        )
        values = values.group_by("line").agg(joined_values)
    pairs = (pl.lit(f"{key}=") + pl.col(key) for key in keys.values())
    return values.select(_line, added=pl.concat_str(pairs, separator=";", ignore_nulls=True))


def _format_info_values(column: pl.Series) -> pl.Series:
    value = pl.first().cast(pl.String).replace("", None)
    return (
        column.to_frame()
        .select(vcf.escape_value(value) if column.dtype == pl.String else value)
        .to_series()
    )


def _format_records(lines: pl.DataFrame, fields: pl.DataFrame) -> pl.Series:
    cells = (
        vcf.normalize_separators(_text)
        .str.splitn("\t", 9)
        .struct.rename_fields([*vcf.FIXED_COLUMNS, "rest"])
    )
    existing_info = pl.col("info").str.replace_all(f"(?:^|;){PREFIX}[^;]*", "").str.strip_chars(";")
    info_parts = (cell.replace(["", "."], None) for cell in (existing_info, pl.col("added")))
    info = pl.concat_str(info_parts, separator=";", ignore_nulls=True)
    fixed = (
        cell.replace("", None).fill_null(".")
        for cell in (*map(pl.col, vcf.FIXED_COLUMNS[:7]), info)
    )
    return (
        lines.join(fields, on="line", how="left", maintain_order="left")
        .with_columns(cells)
        .unnest("text")
        .select(
            pl.concat_str(
                *fixed, pl.col("rest").replace("", None), separator="\t", ignore_nulls=True
            )
        )
        .to_series()
    )

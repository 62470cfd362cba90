"""Parser of the records of an input VCF, in this process or on the workers of a cluster."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from varweigh.errors import InputError, LimitError
from varweigh.formats.inputs.calls import extract_sample_fields, has_failed_filter, parse_calls
from varweigh.formats.inputs.notation import RSID
from varweigh.formats.inputs.row_validation import ReadOptions, alt, ref, validate_rows
from varweigh.formats.inputs.statistics import parse_statistics
from varweigh.io import vcf
from varweigh.io.stored_frame import StoredFrame
from varweigh.io.text import open_text
from varweigh.schema.flags import FLAGS_DTYPE, Flag, add_flags, encode_flag
from varweigh.schema.identifiers import normalize_contig_column
lazy from varweigh.io.bgzf_ranges import LineRange, split_into_ranges

_GWAS_FIELDS = {"ES": "beta", "SE": "se", "LP": "neg_log_p", "AF": "effect_frequency", "EZ": "z"}
COLUMN_LINE = r"(?i)^#?CHROM\s+POS\s+ID\s+REF\s+ALT\s+QUAL\s+FILTER\s+INFO(?:\s+FORMAT\b|\s*$)"
_text = pl.col("text")


@dataclass(frozen=True)
class RecordParser:
    study: int | None
    """The sample index of the statistics of a GWAS-VCF."""
    has_samples: bool
    has_hg19_chrm: bool
    sample_indexes: Mapping[str, int]
    """The samples whose calls are retained."""

    def parse_block(self, block: pl.DataFrame) -> list[pl.DataFrame]:
        """Return the validated rows of a `line text` block, and then each sample's calls."""
        block = block.filter(~_text.str.contains(COLUMN_LINE))
        records = vcf.parse_records(block, samples=self.has_samples, last_column="filter")
        rows = vcf.split_alleles(records.drop("chrom", "qual")).collect(engine="in-memory")
        rsid = pl.col("id").str.extract(rf"(?:^|[;,])({RSID})(?:$|[;,])").str.to_lowercase()
        rows = rows.with_columns(input=format_input_label(), kind=pl.lit("allele"), rsid=rsid)
        if rows["input"].has_nulls() or self.has_hg19_chrm:
            rows = _add_refusals(rows, block, self.has_hg19_chrm)
        if self.study is not None:
            rows = _add_statistics(rows, self.study)
        rows = _add_call_flags(rows, self.has_samples)
        calls = [parse_calls(rows, index) for index in self.sample_indexes.values()]
        return [validate_rows(rows), *calls]

    def parse_on_workers(
        self, path: Path, options: ReadOptions
    ) -> Iterator[list[pl.DataFrame]] | None:
        """Return `parse_block` of each range of the file, which the workers read themselves.

        None if the file is not BGZF, is small, or cannot be read there. Reading it in this process
        then gives the result or the error.
        """
        ranges = split_into_ranges(path) if options.map_tasks else []
        is_within_limit = sum(line_range.size for line_range in ranges) <= options.max_bytes
        if not (options.map_tasks and len(ranges) > 1 and is_within_limit):
            return None
        try:
            return _iter_numbered_blocks(options.map_tasks(self._parse_range, ranges))
        except InputError, LimitError:
            return None

    def _parse_range(self, line_range: LineRange) -> tuple[int, list[StoredFrame]]:
        """Return the line count of `line_range`, and the compressed frames of `parse_block`."""
        with open_text(io.BytesIO(line_range.read())) as text:
            lines = pl.concat(text)
        return lines.height, [StoredFrame(frame).compress() for frame in self.parse_block(lines)]


def _iter_numbered_blocks(
    results: list[tuple[int, list[StoredFrame]]],
) -> Iterator[list[pl.DataFrame]]:
    line_offset = 0
    for line_count, frames in results:
        rows, *calls = (frame.load() for frame in frames)
        yield [rows.with_columns(pl.col("line") + line_offset), *calls]
        line_offset += line_count


def format_input_label() -> pl.Expr:
    """Build `input` for rows of `vcf.split_alleles`, truncating REF to 200 bases."""
    truncated_ref = pl.when(ref.str.len_bytes() > 200).then(ref.str.head(200) + "…").otherwise(ref)
    return pl.concat_str(pl.col("contig").str.head(200), "pos", truncated_ref, alt, separator=":")


def _add_call_flags(rows: pl.DataFrame, has_samples: bool) -> pl.DataFrame:
    """Flag the rows that failed FILTER, and those whose ALT is in no sample's GT."""
    if "flags" not in rows.columns:
        rows = rows.with_columns(flags=pl.lit(None, FLAGS_DTYPE))
    has_failed = has_failed_filter(pl.col("filter"))
    rows = rows.with_columns(
        flags=add_flags(pl.when(has_failed).then(encode_flag(Flag.FAILED_FILTER)))
    )
    if not has_samples:
        return rows
    # GT is first in a valid record. The patterns are then constant, which is much faster.
    is_standard = rows["format"].unique().str.contains("^GT(?::|$)").fill_null(False).all()
    format_keys = pl.lit("GT") if is_standard else pl.col("format")

    def is_allele_absent(pattern: pl.Expr) -> pl.Expr:
        return ~vcf.has_genotype_allele(pattern, format_keys)

    flag = (
        pl.when(is_allele_absent(pl.lit("[0-9]+")))
        .then(encode_flag(Flag.NO_CALL))
        .when(is_allele_absent(pl.col("allele").cast(pl.String)))
        .then(encode_flag(Flag.NO_CARRIER))
    )
    ref_flag = pl.when(is_allele_absent(pl.lit("0"))).then(encode_flag(Flag.NO_REF_CARRIER))
    # Separate steps, because `add_flags` evaluates its argument twice.
    rows = rows.with_columns(alt_flag=flag, ref_flag=ref_flag)
    for name in ("alt_flag", "ref_flag"):
        rows = rows.with_columns(flags=add_flags(pl.col(name)))
    return rows


def _add_refusals(rows: pl.DataFrame, block: pl.DataFrame, has_hg19_chrm: bool) -> pl.DataFrame:
    return rows.join(block, on="line", maintain_order="left").with_columns(
        input=pl.coalesce("input", _text.str.extract(r"^\s*((?:\S+\s*){1,5})").str.strip_chars()),
        refusal=pl.when(ref.is_null())
        .then(pl.lit("it lacks some of the columns CHROM, POS, ID, REF and ALT"))
        .when((normalize_contig_column(pl.col("contig")) == "MT") & has_hg19_chrm)
        .then(pl.lit("it is on hg19's chrM, whose positions differ from the rCRS that is MT")),
    )


def _add_statistics(rows: pl.DataFrame, study: int) -> pl.DataFrame:
    fields = rows.select("allele", "alts").hstack(extract_sample_fields(rows, study, *_GWAS_FIELDS))
    cells = fields.select(
        **{role: vcf.select_allele_value(pl.col(key)) for key, role in _GWAS_FIELDS.items()}
    )
    statistics = parse_statistics(cells, {role: key for key, role in _GWAS_FIELDS.items()}, False)
    return rows.hstack(statistics).with_columns(
        effect_allele=alt,
        other_allele=ref,
        reason="remark",
    )

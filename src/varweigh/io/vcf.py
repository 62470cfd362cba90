"""Parser of VCF text: the header, records, per-ALT rows and INFO values."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import polars as pl

from varweigh.errors import LimitError
from varweigh.io.lines import LINE_SCHEMA, MAX_LINE_LENGTH, LineReader
from varweigh.io.resource import Resource
from varweigh.io.text import open_text
from varweigh.schema.identifiers import normalize_contig_column

FIXED_COLUMNS = ("chrom", "pos", "id", "ref", "alt", "qual", "filter", "info")
MAX_HEADER_LINES = 1_000_000
MAX_ALTS = 1000
TOO_MANY_ALLELES = "<TOO_MANY_ALLELES>"
"""The placeholder ALT of a record with more than `MAX_ALTS` alleles."""

# The Number of reserved INFO keys, for files that do not declare them.
_RESERVED = {"AC": "A", "AF": "A", "AD": "R", "ADF": "R", "ADR": "R"}
_ESCAPES = {f"%{ord(character):02X}": character for character in ":;=%,\r\n\t"}
_text = pl.col("text")


@dataclass(frozen=True)
class Header:
    lines: tuple[str, ...] = ()
    """The ## lines and the #CHROM line. A file may have none."""

    def get_values(self, key: str) -> list[str]:
        """Return the text after '##key=' of each matching line, ignoring the case of `key`."""
        prefix = f"##{key}=".lower()
        return [line[len(prefix) :] for line in self.lines if line[: len(prefix)].lower() == prefix]

    def get_declarations(self, key: str) -> dict[str, Mapping[str, str]]:
        """Return the structured lines of `key`, such as ##INFO=<ID=AF,Number=A,...>, by ID."""
        pair = re.compile(r'[<,]\s*(\w+)=(?:"((?:[^"\\]|\\.)*)"|([^,>]*))')
        entries = ({k: q or v for k, q, v in pair.findall(value)} for value in self.get_values(key))
        return {entry["ID"]: entry for entry in entries if "ID" in entry}

    @cached_property
    def info(self) -> dict[str, Mapping[str, str]]:
        """Each INFO key's Number, Type and Description."""
        return self.get_declarations("INFO")

    @cached_property
    def samples(self) -> tuple[str, ...]:
        line = next((line for line in self.lines if line[:6].upper() == "#CHROM"), "")
        return tuple((line.rstrip().split("\t") if "\t" in line else line.split())[9:])


def split_header(text: LineReader) -> tuple[Header, Iterator[pl.DataFrame]]:
    """Return the header of `text`, and its blocks of `line text` from the first record on."""
    lines: list[str] = []
    blocks, size = iter(text), 0
    for block in blocks:
        first_record_index = block.select(pl.arg_where(is_record(_text)).first()).item()
        header_lines = (
            block[:first_record_index].filter(_text.str.starts_with("#"))["text"].str.strip_chars()
        )
        size += int(header_lines.str.len_bytes().sum())
        if size > MAX_LINE_LENGTH or len(lines) + len(header_lines) > MAX_HEADER_LINES:
            raise LimitError(
                f"The header of {text.name} exceeds the limit of {MAX_HEADER_LINES:,} lines or "
                f"{MAX_LINE_LENGTH:,} bytes. Drop the lines that it does not need."
            )
        lines += header_lines.to_list()
        if first_record_index is not None:
            return Header(tuple(lines)), chain([block[first_record_index:]], blocks)
    return Header(tuple(lines)), iter([pl.DataFrame(schema=LINE_SCHEMA)])


def is_record(text: pl.Expr) -> pl.Expr:
    return text.str.contains(r"^\s*[^#\s`]")


def normalize_separators(text: pl.Expr) -> pl.Expr:
    """Replace runs of spaces with tabs in a record that has no tabs."""
    spaced = pl.when(~text.str.contains("\t", literal=True)).then(text)
    return pl.coalesce(spaced.str.strip_chars().str.replace_all(" +", "\t"), text)


def parse_records(
    lines: pl.DataFrame | Iterable[str], *, samples: bool = False, last_column: str = "info"
) -> pl.LazyFrame:
    """Parse `lines` into `line chrom pos id ref alt qual filter info`, up to `last_column`.

    `chrom` is normalized and `contig` is the original name. `pos` is 1-based, and null if it is not
    an integer. '.' is null in `id`, `qual`, `filter` and `info`. `samples=True` adds `format` and
    the tab-separated `samples`.
    """
    if not isinstance(lines, pl.DataFrame):
        lines = pl.DataFrame({"text": pl.Series(list(lines), dtype=pl.String)})
    if "line" not in lines.columns:
        lines = lines.with_row_index("line", 1).cast({"line": pl.Int64})
    names = (
        (*FIXED_COLUMNS, "format", "samples")
        if samples
        else FIXED_COLUMNS[: FIXED_COLUMNS.index(last_column) + 1]
    )
    has_spaces = lines["text"].str.contains(" ", literal=True).any()
    text = (normalize_separators(_text) if has_spaces else _text).str
    fields = text.splitn("\t", len(names)) if samples else text.split_exact("\t", len(names) - 1)
    optional = [name for name in names if name in ("id", "qual", "filter", "info")]
    return (
        lines.lazy()
        .filter(is_record(_text))
        .select("line", fields.struct.rename_fields(names))
        .unnest("text")
        .with_columns(pl.col(*FIXED_COLUMNS[:5]).str.strip_chars() if has_spaces else [])
        .with_columns(
            normalize_contig_column(pl.col("chrom")).alias("chrom"),
            pl.col("chrom").alias("contig"),
            pl.col("pos").cast(pl.Int64, strict=False),
            *(pl.when(pl.col(name) != ".").then(name).alias(name) for name in optional),
        )
    )


def split_alleles(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Return one row per ALT, with its 1-based index `allele`, as in GT, and the ALT count `alts`.

    `ref` and `alt` are converted to upper case, and are not trimmed.
    """
    alt = pl.col("alt")
    return (
        rows.with_columns(pl.col("ref").str.to_uppercase(), alt=split_alts(alt.str.to_uppercase()))
        .with_columns(alts=alt.list.len().cast(pl.Int64))
        .with_columns(allele=pl.int_ranges(1, pl.col("alts") + 1))
        .explode("alt", "allele")
    )


def split_alts(alt: pl.Expr) -> pl.Expr:
    commas = pl.when(alt.str.len_bytes() >= MAX_ALTS).then(alt).str.count_matches(",", literal=True)
    limited = pl.when(commas >= MAX_ALTS).then(pl.lit(TOO_MANY_ALLELES)).otherwise(alt)
    return limited.fill_null("").str.split(",")


def is_sequence(allele: pl.Expr) -> pl.Expr:
    """Test that `allele` consists of bases: false for *, ., symbolic alleles and breakends."""
    return allele.str.contains("^[ACGTN]+$")


def extract_info(key: str, header: Header | None = None, *, number: str | None = None) -> pl.Expr:
    """Extract the INFO value `key` as text from `split_alleles` rows; null if absent or '.'.

    If `number`, or else `header`, declares A or R, the result is the item for the row's allele,
    and null if the item count is wrong. Other values are not split.
    """
    # A substring search is several times faster than a regex with a capture group.
    info, prefix_size = pl.col("info"), len(key.encode()) + 1
    key_offset = (
        pl.when(info.str.starts_with(f"{key}="))
        .then(0)
        .otherwise(info.str.find(f";{key}=", literal=True) + 1)
    )
    tail = info.cast(pl.Binary).bin.slice(key_offset + prefix_size).cast(pl.String)
    raw_value = tail.str.split_exact(";", 0).struct[0]
    declared = header.info.get(key, {}).get("Number") if header else None
    number = number or (declared if declared in ("A", "R") else _RESERVED.get(key, declared))
    value = select_allele_value(raw_value, number) if number in ("A", "R") else raw_value
    return value.replace([".", ""], None).alias(key)


def select_allele_value(values: pl.Expr, number: str = "A") -> pl.Expr:
    """Select the row's allele from `values`, a list with one item per ALT (A) or per allele (R)."""
    items, ref_count = values.str.split(",").list, int(number == "R")
    item = items.get(pl.col("allele") - 1 + ref_count, null_on_oob=True)
    return pl.when(items.len() == pl.col("alts") + ref_count).then(item)


def has_genotype_allele(allele_pattern: pl.Expr, format_keys: pl.Expr) -> pl.Expr:
    """Test whether any sample's GT has an allele index that matches the regex `allele_pattern`.

    The result is null for a record with no GT. The samples are not split, so a cohort is cheap.
    """
    keys_before = format_keys.str.extract(r"^((?:[^:]*:)*?)GT(?::|$)")
    skipped_fields = keys_before.str.replace_all("[^:]*:", r"[^:\t]*:")
    pattern = pl.concat_str(
        pl.lit(r"(?:^|\t)"),
        skipped_fields,
        pl.lit("(?:[0-9.]*[/|])*"),
        allele_pattern,
        pl.lit(r"(?:[/|:\s]|$)"),
    )
    return pl.col("samples").str.contains(pattern)


def has_flag(key: str) -> pl.Expr:
    pattern = f"(?:^|;){pl.escape_regex(key)}(?:$|;|=1(?:$|;))"
    return pl.col("info").str.contains(pattern).fill_null(False).alias(key)


def unescape_value(value: pl.Expr) -> pl.Expr:
    """Decode VCF 4.3 percent-encoding. Split a list before decoding it."""
    return value.str.replace_many(_ESCAPES)


def escape_value(value: pl.Expr) -> pl.Expr:
    """Encode `value` as one INFO item. Spaces, which are invalid before VCF 4.3, become '_'."""
    codes = {character: code for code, character in _ESCAPES.items() if character != ":"}
    return value.str.replace_many(codes | {" ": "_"}).str.replace_all(r"\p{Cc}", "_")


def read_vcf(resource: Resource, *, samples: bool = False) -> tuple[Header, pl.DataFrame]:
    """Read a complete VCF or BCF file into its header and `split_alleles` rows."""
    with open_text(resource) as text:
        header, blocks = split_header(text)
        frames = (split_alleles(parse_records(block, samples=samples)) for block in blocks)
        return header, pl.concat(frame.collect(engine="in-memory") for frame in frames)

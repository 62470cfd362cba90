"""Parsers of headerless text: lists of variants, regions or genes, and BED."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from varweigh.errors import InputError
from varweigh.formats.inputs.notation import CHROM, MISTYPED_RSID, parse_notation
from varweigh.formats.inputs.row_validation import (
    ReadOptions,
    collect_batches,
    kind,
    pos,
    validate_rows,
)
from varweigh.io.delimited import get_first_rows, is_data
from varweigh.io.lines import LineReader
from varweigh.io.values import parse_integer
from varweigh.schema.inputs import ParsedInput

_text, _input, _line = pl.col("text"), pl.col("input"), pl.col("line")
_SEPARATOR = r'"?[ \t,;|]+"?'
_BED = (
    rf'^[ \t"]*(?<contig>[^ \t,;|"]+){_SEPARATOR}(?<pos>[0-9][0-9.e+]*){_SEPARATOR}'
    rf'(?<end>[0-9][0-9.e+]*)(?:{_SEPARATOR}|"?$)'
)
_BROWSER = r"^(?:track|browser)(?:\s|$)"


def read_list(text: LineReader, options: ReadOptions, header_line: int = 0) -> ParsedInput:
    has_notes = len(get_first_rows(text)) > 1
    batches = (
        validate_rows(parse_lines(lines, has_notes=has_notes))
        for block in text
        for lines in block.filter(is_data(_text), _line > header_line).iter_slices(100_000)
    )
    parsed = collect_batches(text.name, batches, options)
    rows = parsed.rows
    if rows.height and (rows["kind"] == "refused").all():
        raise InputError(
            f"{text.name} names no variant that can be read. Line {rows['line'][0]}: "
            f"{rows['reason'][0]}. If it is a table, name its columns: --column rsid=NAME, "
            "or chrom=, pos=, ref= and alt=. A column's number will do for its name."
        )
    return replace(
        parsed, understood=("Read as a list. Other cells on a variant's line are ignored.",)
    )


def parse_lines(lines: pl.DataFrame, *, has_notes: bool = False) -> pl.DataFrame:
    """Parse each row of `line text` as one entry or, failing that, cell by cell.

    With `has_notes`, a gene on the same line as a variant is an annotation, not an entry.
    """
    cleaned_text = _text.str.replace(r"\s#.*", "").str.replace_all(r"[\"'“”‘’\u200b\ufeff]", "")  # noqa: RUF001
    parsed_lines = parse_notation(
        lines.select(_line, input=cleaned_text.str.replace_all(r"^[\s,;|]+|[\s,;|]+$", ""))
    )
    unparsed_lines = parsed_lines.filter(kind.is_null(), _input.str.contains(r"[\s,;|]"))
    if unparsed_lines.is_empty():
        return parsed_lines
    leading_alleles = _parse_leading_alleles(unparsed_lines)
    cells = _parse_cells(
        unparsed_lines.join(leading_alleles, on="line", how="anti").select(_line, _input), has_notes
    )
    parsed_cells = pl.concat([leading_alleles, cells])
    remaining_lines = parsed_lines.join(parsed_cells, on="line", how="anti")
    return pl.concat([remaining_lines, parsed_cells]).sort("line", maintain_order=True)


def _parse_leading_alleles(lines: pl.DataFrame) -> pl.DataFrame:
    """Parse lines that start with separate chrom, pos, REF and ALT cells, followed by others."""
    separator, bases = r"[ \t,;]+", "(?:[ACGTN]+|-)"
    pattern = (
        rf"(?i)^({CHROM}[ \t,;:]+[0-9]+(?:{separator}[0-9]+)?"
        rf"{separator}{bases}[ \t,;/>]{bases}){separator}"
    )
    prefixes = lines.select(_line, input=_input.str.extract(pattern)).drop_nulls()
    return parse_notation(prefixes)


def _parse_cells(lines: pl.DataFrame, has_notes: bool) -> pl.DataFrame:
    """Parse lines that contain several entries, or one entry among notes.

    Any word could be a gene symbol, so genes are read only from lines that are lists.
    """
    ungrouped_text = _input.str.replace_all(
        r"([:-][0-9]{1,3}),([0-9]{3})(?:,([0-9]{3}))?\b", "$1$2$3"
    )
    cells = lines.select(
        _line,
        input=ungrouped_text.str.extract_all(r"[^\t,;|]+"),
        is_enumeration=_input.str.contains("[,;] "),
    ).explode("input")
    cells = parse_notation(cells.with_columns(_input.str.strip_chars()).filter(_input != ""))
    has_spaces = kind.is_null() & _input.str.contains(r"\s")
    words = cells.with_row_index("cell").filter(has_spaces)
    words = words.select("cell", _line, _input.str.extract_all(r"\S+"), "is_enumeration")
    words = words.explode("input")
    tokens = pl.concat([cells.with_row_index("cell").filter(~has_spaces), parse_notation(words)])
    is_variant = (kind != "gene").fill_null(False)
    is_symbol = (kind == "gene").fill_null(False) & _input.str.contains("^[^a-z]+(?:orf[0-9]+)?$")
    # In a list of variants, a malformed variant or a symbol is also an entry.
    is_entry = is_variant | _input.str.contains(rf"(?i)^(?:(?:rs|chr)[0-9]|{MISTYPED_RSID}$)")
    # A table's row has one variant and its notes; 'rs1, rs2, APP' enumerates entries.
    is_enumeration = pl.col("is_enumeration") & (is_entry.sum().over("line") > 1)
    may_be_list = is_enumeration | ~(is_variant.any().over("line") & has_notes)
    is_list = (is_entry | is_symbol).all().over("line") & may_be_list
    # One unrecognized item does not turn the rest of a list into notes. It gets its own reason.
    is_prose = ~pl.col("cell").is_unique() & ~(is_entry | is_symbol)
    is_statistic = _input.str.contains(r"^(?:[0-9]{1,3}|[-+]?[0-9]*[.eE][-+.eE0-9]+)$")
    is_item = may_be_list & ~is_prose & ~is_statistic
    has_entry = (is_entry | (is_symbol & pl.col("is_enumeration"))).any().over("line")
    is_item &= is_enumeration | (has_entry & (not has_notes))
    starts_with_gene = is_symbol.first().over("line") & ~is_variant.any().over("line")
    is_leading_gene = starts_with_gene & (pl.int_range(pl.len()).over("line") == 0)
    tokens = tokens.sort("cell", maintain_order=True)
    only_numbers = (~_input.str.contains("[A-Za-z]{2}")).slice(1).all().over("line")
    # Next to a variant, 1-2 is a note and 22:100 is that variant's position.
    is_annotation = (kind == "position").fill_null(False) & (
        is_variant & (kind != "position")
    ).any().over("line")
    is_retained = (
        is_list
        | is_item
        | (is_entry & ~is_annotation & is_variant.any().over("line"))
        | (is_leading_gene & only_numbers)
    )
    return tokens.filter(is_retained).drop("cell", "is_enumeration")


def is_bed(sample: pl.Series) -> bool:
    """Return whether most lines start with a chromosome and two numbers, without alleles."""
    sample = sample.filter(~sample.str.contains(_BROWSER))
    alleles = r"(?i)^\S+\s+\d+\s+\d+\s+(?:[ACGTN]+|-)[\s/](?:[ACGTN]+|-)(?:[\s/]|$)"
    spaced = sample.str.replace_all('[,;|"]+', " ").str.strip_chars()
    is_interval = spaced.str.contains(rf"(?i)^{CHROM}\s+\d+\s+\d+(?:\s|$)") & ~spaced.str.contains(
        alleles
    )
    has_digit_groups = sample.str.contains(r"^\S+[ \t]\d{1,3},\d{3}")
    return 2 * (is_interval & ~has_digit_groups).sum() > len(sample)


def read_bed(text: LineReader, options: ReadOptions) -> ParsedInput:
    """Read 0-based, half-open BED intervals as 1-based, closed regions."""
    parsed = collect_batches(text.name, _iter_intervals(text), options)
    return replace(parsed, understood=("Read as BED: regions that start at 0, ends left out.",))


def _iter_intervals(text: LineReader) -> Iterator[pl.DataFrame]:
    for block in text:
        lines = block.filter(is_data(_text), ~_text.str.contains(_BROWSER))
        rows = lines.with_columns(cells=_text.str.extract_groups(_BED)).unnest("cells")
        start, end = parse_integer(pos), parse_integer(pl.col("end"))
        yield validate_rows(
            rows.select(
                _line,
                "contig",
                input=pl.coalesce(pl.concat_str("contig", "pos", "end", separator=" "), _text),
                kind=pl.lit("region"),
                pos=start + 1,
                end=end,
                refusal=pl.when(start.is_null() | end.is_null())
                .then(pl.lit("a BED line starts with a chromosome and two whole numbers"))
                .when(start == end)
                .then(pl.lit("it holds no base: in BED, the end itself is left out")),
            )
        )

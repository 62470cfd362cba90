"""Column-wise parsing of variant, region and gene notations."""

import re
from collections.abc import Callable, Iterator

import polars as pl

from varweigh.errors import InputError
from varweigh.formats.inputs.row_validation import alt, end, format_reason, pos, ref
from varweigh.io.values import MISSING
from varweigh.io.vcf import split_alts
from varweigh.schema.identifiers import RSID_PATTERN, normalize_contig_name, reverse_complement

RSID = f"(?i){RSID_PATTERN}"
MISTYPED_RSID = r"(?:(?-i:[a-z]?[rs]|r[a-z]|[a-z]rs|rs[a-z])|rs[-_:.#])[0-9]{4,}"
CHROM = (
    r"(?:(?:chr)?(?:0?[1-9]|1[0-9]|2[0-6]|X|Y|XY|MT?|PAR[12])|NC_[0-9]{6}(?:\.[0-9]+)?"
    r"|(?:GL|KI|KN|KQ|KV|KZ|JH|ML|NT_|NW_)[0-9]{6,}\.[0-9]+|chr[0-9A-Z]+_[0-9A-Z_]+?)"
)
_CONTIG = f"(?<contig>{CHROM})"
_NUMBER = r"[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+"
_SEPARATOR = r"[-:_,;|/ \t]+"
_POSITION = f"{_CONTIG}{_SEPARATOR}(?<pos>{_NUMBER})"
_REGION_BOUNDS = rf"[: ] ?(?<pos>{_NUMBER}) ?(?:[-–—_:]|\.\.) ?(?<end>{_NUMBER})"
_BASES = "[ACGTN]"
_ALT = r"(?:[ACGTN]+|[*.]|<[^>]*>)"
_CHANGE = rf"(?<ref>{_BASES}+)(?:[ \t]*(?:-?>|→)[ \t]*|{_SEPARATOR})(?<alt>{_ALT}(?:[,/]{_ALT})*)"
_GENOMIC = rf"(?:{_CONTIG}(?:\([^)]*\))?: ?[gm]|m)\.(?<pos>[0-9]+)(?:_(?<end>[0-9]+))?"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_BUILDS = {"b35": "NCBI35", "b36": "NCBI36", "b37": "GRCh37", "b38": "GRCh38"}
_AMINO_ACID = "(?:[A-Z]|[A-Z][a-z]{2})"

_input = pl.col("input")
Fields = dict[str, pl.Expr | str]


def _build_hgvs_edit_fields() -> Fields:
    """Build the fields of genomic HGVS del, dup, ins and delins."""
    last_position, operation = pl.coalesce(end, pos), pl.col("verb").str.to_lowercase()
    is_insertion, bases = operation == "ins", pl.col("bases").str.to_uppercase().replace("", None)
    inserted_bases = pl.when(is_insertion).then(bases).otherwise(alt)
    return {
        "kind": "edit",
        "pos": pl.when(is_insertion).then(last_position).otherwise(pos),
        "end": pl.when(is_insertion).then(pos).otherwise(last_position),
        "ref": pl.when(is_insertion).then(pl.lit("")).otherwise(bases),
        "alt": pl.when(operation == "dup")
        .then(pl.lit("="))
        .otherwise(inserted_bases.fill_null("")),
        "refusal": pl.when(is_insertion & ((last_position != pos + 1) | bases.is_null()))
        .then(pl.lit("an insertion names two adjacent positions, then bases: g.100_101insA"))
        .when(~is_insertion & (bases.str.len_bytes() != last_position - pos + 1))
        .then(pl.lit("the bases that it names do not fill the span that it names"))
        .when((operation != "del") & alt.is_not_null())
        .then(pl.lit("only a deletion can be followed by 'ins'")),
    }


def _build_spdi_fields() -> Fields:
    """Build the fields of SPDI, which is 0-based and may give the deletion as a length."""
    length = pl.coalesce(pl.col("length").cast(pl.Int64, strict=False), ref.str.len_bytes())
    is_allele = (ref.fill_null("") != "") & (alt != "")
    return {
        "kind": pl.when(is_allele).then(pl.lit("allele")).otherwise(pl.lit("edit")),
        "pos": pos + 1,
        "end": pl.when(~is_allele).then(pos + length),
        "refusal": pl.when(length.is_null() | ((length == 0) & (alt == ""))).then(
            pl.lit("it describes no change that a chromosome can have")
        ),
    }


def build_span_fields() -> Fields:
    """Build the fields of VEP, ANNOVAR and MAF alleles: 1-based bounds, and '-' for no bases.

    VEP writes an insertion with end < start; the other formats insert after the start.
    """
    is_insertion, is_deletion = ref == "-", alt == "-"
    start = pl.when(is_insertion & (end >= pos)).then(pos + 1).otherwise(pos)
    ref_bases, alt_bases = (allele.replace("-", "") for allele in (ref, alt))
    is_edit = (is_insertion ^ is_deletion) & (ref_bases + alt_bases).str.contains("^[ACGTN]+$")
    return {
        "kind": pl.when(is_edit).then(pl.lit("edit")).otherwise(pl.lit("allele")),
        "pos": start,
        "end": pl.when(is_edit).then(start + ref_bases.str.len_bytes() - 1),
        "ref": pl.when(is_edit).then(ref_bases).otherwise(ref),
        "alt": pl.when(is_edit).then(alt_bases).otherwise(alt),
        "refusal": pl.when(is_insertion & end.is_null()).then(
            pl.lit("an insertion written with '-' could lie on either side of its position")
        ),
    }


def _make_refusal(reason: str) -> Callable[[], Fields]:
    return lambda: {"refusal": reason}


# Patterns are tried in order, case-insensitively. Named groups become columns.
_FORMS: dict[str, Callable[[], Fields]] = {
    # rs874100, with optional alleles
    "(?-i)RS1": lambda: {"kind": "gene", "name": _input},  # retinoschisin; dbSNP has no rs1
    rf"rs ?0*(?<rsid>[0-9]+)(?:{_SEPARATOR}(?:(?<ref>{_BASES}+) ?> ?)?"
    rf"(?<alt>{_BASES}+)|-\?)?": lambda: {"kind": "rsid"},
    rf"rs(?<rsid>[0-9]+){_SEPARATOR}(?:[0-9]+{_SEPARATOR})?"
    rf"(?<a>{_BASES}+){_SEPARATOR}(?<b>{_BASES}+)": lambda: {
        "kind": "rsid",
        "other_allele": pl.col("a").str.to_uppercase(),
        "effect_allele": pl.col("b").str.to_uppercase(),
    },
    # SPDI
    rf"(?<contig>NC_[0-9]{{6}}\.[0-9]+):(?<pos>[0-9]+):(?:(?<length>[0-9]+)|(?<ref>{_BASES}*))"
    rf":(?<alt>{_BASES}*)": _build_spdi_fields,
    # 22:100:A:G, with the extra fields of VCF, GTEx and EPACTS
    rf"{_POSITION}(?:{_SEPARATOR}(?:\.|rs(?<rsid>[0-9]+))[ \t,;]+|{_SEPARATOR})?{_CHANGE}"
    r"(?:_(?<build>b3[5-8])|[_ \t,;]+rs(?<named>[0-9]+)|_[0-9XY]+:[0-9]+\S*)?": lambda: {
        "kind": "allele",
        "rsid": pl.coalesce("rsid", "rs" + pl.col("named")),
        "assembly": pl.col("build").str.to_lowercase().replace(_BUILDS),
    },
    # 22 100 100 A/G +, the input format of VEP and ANNOVAR; then 22:100:A:-
    rf"{_POSITION}[-: \t,;]+(?<end>[0-9]+)[: \t,;]+(?<ref>{_BASES}+|-)[/: \t,;]"
    rf"(?<alt>(?:{_BASES}+|-)(?:/(?:{_BASES}+|-))*)"
    r"(?:[ \t]+(?<strand>[-+]1?|1)(?:\s.*)?)?": build_span_fields,
    rf"{_POSITION}[:_ \t]+(?<ref>{_BASES}+|-)[:_/> \t]"
    rf"(?<alt>{_BASES}+|-)(?<end>)": build_span_fields,
    _POSITION: lambda: {"kind": "position"},
    _CONTIG + _REGION_BOUNDS: lambda: {"kind": "region"},
    # HGVS: genomic, then on a transcript or protein, then BRAF V600E
    rf"{_GENOMIC}(?<ref>{_BASES}+) ?> ?(?<alt>{_BASES}+)": lambda: {
        "kind": "allele",
        "contig": pl.col("contig").fill_null("MT"),
        "end": pl.lit(None, pl.Int64),
    },
    rf"{_GENOMIC}(?<verb>del|dup|ins)(?<bases>{_BASES}*)(?:ins(?<alt>{_BASES}+))?": lambda: (
        _build_hgvs_edit_fields() | {"contig": pl.col("contig").fill_null("MT")}
    ),
    rf"(?:{CHROM}: ?[gm]|m)\..+": _make_refusal(
        "of genomic HGVS, only substitutions, del, dup, ins and delins with exact ends are read"
    ),
    r"(?<on>[A-Z][-0-9A-Z_.]*(?:\([-0-9A-Z_.]+\))?)(?:: ?| )(?<level>[cgnpr])\.(?<change>[!-~]+)"
    r"(?: \(?p\.\S+)?": lambda: {
        "kind": "hgvs",
        "name": pl.format("{}:{}.{}", "on", pl.col("level").str.to_lowercase(), "change"),
    },
    rf"(?-i)(?<on>[A-Z][-0-9A-Z]+)[: ]"
    rf"(?<change>{_AMINO_ACID}[0-9]{{2,}}(?:{_AMINO_ACID}|\*))": lambda: {
        "kind": "hgvs",
        "name": pl.format("{}:p.{}", "on", "change"),
    },
    # Invalid inputs that would otherwise parse as a gene, or get a less specific reason
    r"[cgnpr]\..+": _make_refusal("HGVS needs its transcript or gene, as in NM_000484.4:c.2149G>A"),
    rf"[0-9]{{1,2}}-{_MONTH}(?:-[0-9]+)?|{_MONTH}-[0-9]{{2}}|[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}.*": (
        _make_refusal("it is a date: a spreadsheet may have made it from a gene such as SEPT2")
    ),
    r"rs[0-9][^\s,;|]*|rs": _make_refusal("an rsID is 'rs' and digits, with nothing after them"),
    MISTYPED_RSID: _make_refusal("it looks like a mistyped rsID, which is 'rs' and digits"),
    r"chr(?:[0-9]+|[XYM]|MT)|[XY]|MT": _make_refusal(
        "it is a whole chromosome: give a position or a region, such as 22:20770000-20800000"
    ),
    r"chr[0-9][^\s,;|]*": _make_refusal(
        "it starts as a position does, but is not like chr22:20779822:G:C"
    ),
    r"(?<name>[A-Z][-0-9A-Z_@]{1,30}(?:\.[0-9]+)?)": lambda: {"kind": "gene"},
}
_UNRECOGNIZED_REASON = "'{}' is not an rsID, chrom:pos:ref:alt, HGVS, SPDI, a region or a gene"

NOTATION_SCHEMA = pl.Schema(
    dict.fromkeys(("kind", "contig", "ref", "alt", "rsid", "name", "assembly"), pl.String)
    | dict.fromkeys(("effect_allele", "other_allele", "refusal"), pl.String)
    | {"pos": pl.Int64, "end": pl.Int64}
)


def parse_notation(texts: pl.DataFrame) -> pl.DataFrame:
    """Parse the `input` column of `texts`, and append the columns of `NOTATION_SCHEMA`.

    Row order is preserved, with one row per ALT. Unparsed rows have a `refusal` and no `kind`.
    """
    matches = [
        pl.DataFrame(schema={"#row": pl.UInt32, **NOTATION_SCHEMA}),
        *_match_forms(texts["input"]),
    ]
    parsed_rows = pl.concat(matches, how="diagonal").sort("#row", maintain_order=True)
    return texts[parsed_rows["#row"]].hstack(parsed_rows.drop("#row"))


def parse_region(text: str) -> tuple[str, int, int]:
    """Parse `chrom:start-end` into a normalized contig name and 1-based, closed bounds.

    Any contig name is accepted. Raise `InputError` unless `start` is less than `end`.
    """
    row = pl.DataFrame({"input": [re.sub(r"[\s,]", "", text)]}).with_row_index("#row")
    fields = _extract_fields(row, rf"^(?<contig>[\w.]+){_REGION_BOUNDS}$", {})
    contig, start, stop = fields.select("contig", "pos", "end").row(0)
    if start is None or not start < stop < 10**10:
        raise InputError(f"'{text}' is not a region. Write one as 22:20770000-20800000.")
    return normalize_contig_name(contig), start, stop


def _match_forms(texts: pl.Series) -> Iterator[pl.DataFrame]:
    unmatched = texts.fill_null("").to_frame().with_row_index("#row")
    is_missing = _input.is_in(MISSING)
    refusal = format_reason("'{}' marks a missing value, and names no variant", _input)
    yield unmatched.filter(is_missing).select("#row", refusal=refusal)
    unmatched = unmatched.filter(~is_missing)
    for form, build_fields in _FORMS.items():
        if unmatched.is_empty():
            return
        pattern = f"(?i)^(?:{form})$"
        is_match = unmatched["input"].str.contains(pattern)
        if is_match.any():
            yield _extract_fields(unmatched.filter(is_match), pattern, build_fields())
            unmatched = unmatched.filter(~is_match)
    yield unmatched.select("#row", refusal=format_reason(_UNRECOGNIZED_REASON, _input))


def _extract_fields(rows: pl.DataFrame, pattern: str, fields: Fields) -> pl.DataFrame:
    if "(?<" in pattern:
        rows = rows.with_columns(groups=_input.str.extract_groups(pattern)).unnest("groups")
    conversions = {
        "pos": pos.str.replace_all(",", "", literal=True).cast(pl.Int64, strict=False),
        # An end that overflows Int64 is clipped, because null would mean that it is absent.
        "end": end.replace("", None)
        .str.replace_all(",", "", literal=True)
        .cast(pl.Float64)
        .clip(0, 1e15)
        .cast(pl.Int64),
        "ref": ref.str.to_uppercase(),
        "alt": alt.str.to_uppercase(),
        "rsid": "rs" + pl.col("rsid"),
    }
    rows = rows.with_columns(**{name: value for name, value in conversions.items() if name in rows})
    if "alt" in rows and rows["alt"].str.contains("[,/]").any():
        rows = rows.with_columns(alt=split_alts(alt.str.replace_all("/", ","))).explode("alt")
    if "strand" in rows:
        is_reverse = pl.col("strand").str.starts_with("-")
        rows = rows.with_columns(
            pl.when(is_reverse).then(reverse_complement(allele)).otherwise(allele)
            for allele in (ref, alt)
        )
    rows = rows.with_columns(**to_expressions(fields))
    return rows.select("#row", *(name for name in NOTATION_SCHEMA if name in rows))


def to_expressions(fields: Fields) -> dict[str, pl.Expr]:
    return {name: pl.lit(v) if isinstance(v, str) else v for name, v in fields.items()}

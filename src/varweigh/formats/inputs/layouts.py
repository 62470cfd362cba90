"""Recognition of the input layouts that hold no individual's calls. Any other is `OTHER`."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from varweigh.formats.inputs.notation import RSID
from varweigh.io.delimited import DelimitedFile, is_data, normalize_column_name
from varweigh.schema.inputs import InputLayout

_IDENTIFIER_ROLES = {"rsid", "id", "chrom", "pos", "end", "ref", "alt", "gene"}
_GENOTYPE_CALL = r"(?i)(?:^|[\s,;\"'=])(?:[0-9.][/|][0-9.]|(?:het|hom|hemi)(?:e?r?o?zygo\w+)?)"
_GENOTYPE_CALL += r"(?:$|[\s,;:\"'_])"
_BASE_PAIR = r"^(?:[ACGT]+[/|][ACGT]+|[ACGT]{2})$"
_ALLELE_CELLS = r"(?:^|[\s,;])(?:[ACGT]+|-)[\s,;/|>]+(?:[ACGT]+|-)(?:$|[\s,;])"
_INDIVIDUAL_COLUMN = re.compile(
    r"\b(?:sample(?! ?size)(?:id|name)?|genotypes?|gt|gq|dp|ad|vaf|zyg\w*|ind|iid|fid|individual"
    r"|patient\w*|subject\w*|participant\w*|proband|mother|father|tumou?r|barcode|depth|reads\d?)\b"
)
_FINE_MAPPING_COLUMN = re.compile(r".*pip|cs|cs(?:id|index|name)|cred.*|log10bf|snpprob")
_REGION_COLUMN = re.compile(
    r"name|label|description|score|strand|locus|region|length|width|itemrgb|(?:thick|block)\w+"
)
# Normalized names of the columns that association software writes beside a p-value.
_STUDY_COLUMN = re.compile(
    r"n|n(?:eff|miss|total|cases?|controls?|samples?|studies)|obsct|samplesize|weight|direction"
    r"|.*(?:maf|mac|freq|frq|chisq)|af|f[au]|[tz]?stat|df|info|r2|rsq|[lu]95|cm|errcode"
    r"|allele[012ab]|(?:nearest)?genes?|locus|region|trait|phenotype|study|rsids?|snp|id"
)


def classify_table(table: DelimitedFile, roles: Mapping[str, str]) -> InputLayout:
    """Return the layout of `table`, given the column name of each role in `roles`."""
    other_columns = [name for name in table.columns if name and name not in roles.values()]
    if any(_is_individual_column(table, name) for name in other_columns):
        return InputLayout.OTHER
    if _has_statistics(table, roles, list(map(normalize_column_name, other_columns))):
        return InputLayout.STATISTICS
    if "end" in roles and not {"ref", "alt", "effect_allele"} & roles.keys():
        return InputLayout.REGIONS if _has_only_regions(table, other_columns) else InputLayout.OTHER
    # Beside a position, an ID column may name the person and not the variant.
    ids = _get_cells(table, roles["id"]) if {"id", "pos"} <= roles.keys() else pl.Series([""])
    is_bare = (
        not other_columns
        and roles.keys() <= _IDENTIFIER_ROLES
        and ids.str.contains(rf"^(?:\.?|NA|{RSID}|.*\d[-:_].*)$").all()
        and all(len(row) <= len(table.columns) for row in table.sample)
    )
    return InputLayout.IDENTIFIERS if is_bare else InputLayout.OTHER


def _has_only_regions(table: DelimitedFile, other_columns: Sequence[str]) -> bool:
    """Return whether `table` has only BED's columns. Calls also have a start and an end."""
    lines = pl.Series(["\t".join(row) for row in table.sample], dtype=pl.String)
    names = map(normalize_column_name, other_columns)
    return all(map(_REGION_COLUMN.fullmatch, names)) and not lines.str.contains(_ALLELE_CELLS).any()


def _get_cells(table: DelimitedFile, column: str) -> pl.Series:
    index = table.columns.index(column)
    return pl.Series([row[index] for row in table.sample if index < len(row)], dtype=pl.String)


def _is_individual_column(table: DelimitedFile, column: str) -> bool:
    """Return whether the name or the cells of `column` describe a person or a genotype call."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", column).lower()
    cells = _get_cells(table, column)
    has_base_pairs = "allele" not in words and cells.str.contains(_BASE_PAIR).sum() * 2 > len(cells)
    return bool(
        _INDIVIDUAL_COLUMN.search(words)
        or has_base_pairs
        or cells.str.contains(_GENOTYPE_CALL).any()
    )


def _has_statistics(
    table: DelimitedFile, roles: Mapping[str, str], other_names: Sequence[str]
) -> bool:
    """Return whether `table` is association or fine-mapping output.

    Variant callers also write p-values and posteriors, so without an effect size or a
    fine-mapping column, every other column must be one that association software writes.
    """
    has_test = bool({"p", "neg_log_p", "z", "posterior"} & roles.keys())
    if {"beta", "odds_ratio"} & roles.keys():
        return has_test or "se" in roles
    names = map(normalize_column_name, table.columns)
    return has_test and (
        "se" in roles
        or any(map(_FINE_MAPPING_COLUMN.fullmatch, names))
        or all(map(_STUDY_COLUMN.fullmatch, other_names))
    )


def classify_arguments(arguments: pl.Series) -> InputLayout:
    """Return the layout of `arguments`, which a program may have filled with a file's lines."""
    has_calls = arguments.str.contains(_GENOTYPE_CALL).any()
    return InputLayout.OTHER if has_calls else InputLayout.IDENTIFIERS


def classify_bed(lines: pl.DataFrame) -> InputLayout:
    """Return the layout of the BED `lines`. A VCF converted to BED retains alleles or calls."""
    text = lines.filter(is_data(pl.col("text")))["text"]
    has_calls = (text.str.contains(_GENOTYPE_CALL) | text.str.contains(_ALLELE_CELLS)).any()
    return InputLayout.OTHER if has_calls else InputLayout.REGIONS


def classify_list(lines: pl.DataFrame, rows: pl.DataFrame) -> InputLayout:
    """Return `IDENTIFIERS` if the `rows` parsed from `lines` account for all of their text."""
    kind, entry, text = pl.col("kind"), pl.col("input"), pl.col("text")
    is_identifier = (kind != "refused") | entry.str.contains(r"(?i)^(?:rs?|chr)\d")
    entries = (
        rows.filter(pl.col("line") <= (lines["line"].max() or 0), is_identifier)
        .group_by("line")
        .agg(
            length=_count_alphanumerics(entry.unique()).sum(),
            has_repeats=entry.is_duplicated().any(),
            is_mixed=(kind == "gene").any() & (kind != "gene").any(),
        )
    )
    uncommented = text.str.replace(r"\s#.*", "")
    has_other_cells = pl.any_horizontal(
        (_count_alphanumerics(uncommented) > pl.col("length")) & ~pl.col("has_repeats"),
        uncommented.str.contains(_GENOTYPE_CALL),
        uncommented.str.contains(rf"{RSID}[\s,;]+[ACGT][/|]?[ACGT]\s*$"),
        # On every line of several, a word beside a variant is a column: a sample or a gene.
        pl.col("is_mixed").all() & (pl.len() > 1),
    )
    is_bare = not entries.join(lines, on="line").select(has_other_cells.any()).item()
    return InputLayout.IDENTIFIERS if is_bare else InputLayout.OTHER


def _count_alphanumerics(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(r"[^\p{L}\p{N}]+", "").str.len_chars()

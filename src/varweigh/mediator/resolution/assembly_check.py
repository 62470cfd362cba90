"""Detection of inputs on the wrong assembly, per file because a row can match by chance."""

from collections.abc import Sequence

import polars as pl

from varweigh.genomics.normalization import MAX_REPEAT_LENGTH
from varweigh.mediator.resolution.names import REGION_KEY, Resolver
from varweigh.mediator.resolution.rows import (
    FILE_SAMPLE_SIZE,
    IS_PALINDROME,
    KIND,
    MIN_CONVENTION_ROWS,
    SERVICE_SAMPLE_SIZE,
    append_note,
    reject_rows,
    sample_rows,
    split_rows,
)
from varweigh.schema.entities import Assembly
from varweigh.schema.frames import InputKind
from varweigh.schema.identifiers import get_other_assembly, parse_allele_id
from varweigh.schema.inputs import ParsedInput

# On the wrong assembly three REF bases in four disagree; on the right one almost none do.
_WARNING_MISMATCH_FRACTION, _REJECTION_MISMATCH_FRACTION = 0.25, 0.4
# In a smaller input, or with a larger fraction verified, novel alleles explain the remainder.
_MIN_UNVERIFIED_ROWS, _MIN_VERIFIED_FRACTION = 20, 0.1
_MATCHES_ASSEMBLY = pl.col("matches_assembly")
_KINDS_WITH_COORDINATES = (InputKind.ALLELE, InputKind.PAIR, InputKind.POSITION, InputKind.REGION)


def is_at_row_position(allele: pl.Expr) -> pl.Expr:
    """Return whether `allele` is at the row's `chrom pos`, allowing for an indel's left shift."""
    chrom, pos, ref, alt = parse_allele_id(allele)
    tolerance = (ref.str.len_bytes() + alt.str.len_bytes() > 2) * MAX_REPEAT_LENGTH
    return (chrom == pl.col("chrom")) & ((pos - pl.col("pos")).abs() <= tolerance)


def reject_rsid_mismatches(rows: pl.DataFrame, allele: pl.Expr, resolver: Resolver) -> pl.DataFrame:
    """Reject `rows`, whose rsID belongs to `allele` at a different position."""
    location = parse_allele_id(allele)[:2]
    reason = pl.format(f"on {resolver.assembly}, {{}} is at {{}}:{{}}", "rsid", *location)
    return reject_rows(rows, reason).with_columns(matches_assembly=False)


async def check_rsid_positions(rows: pl.DataFrame, resolver: Resolver) -> pl.DataFrame:
    """Compare rsID positions for a sample of each file whose REF bases are inconclusive."""
    if rows["rsid"].null_count() == rows.height:
        return rows
    files = _find_unverified_files(rows)
    if files.is_empty():
        return rows
    steps, sample_size = resolver.get_local_steps("rsid"), FILE_SAMPLE_SIZE
    if not steps:
        # Query a service only for a file in which no row could be checked otherwise.
        steps, sample_size = resolver.get_steps("rsid"), SERVICE_SAMPLE_SIZE
        files = files.filter(checked_count=0)
    positioned = rows.filter(KIND.is_in((InputKind.ALLELE, InputKind.PAIR))).drop_nulls("rsid")
    sample = sample_rows(
        positioned.join(files, on="input_index", how="semi", maintain_order="left"), sample_size
    )
    if not steps or sample.is_empty():
        return rows
    # Positions are indexed and rsIDs are not, so skip a file whose alleles are mostly known.
    fork = resolver.fork()
    nearby = await fork.fetch(
        "region", sample.with_columns(key=REGION_KEY), resolver.get_local_steps("region")
    )
    is_known = pl.col("variant").is_in(nearby.get_matches()["id"].implode())
    unknown = sample.filter(~is_known, is_known.mean().over("input_index") <= 0.5)
    rsid_store = await fork.fetch("rsid", unknown.with_columns(key="rsid"), steps)
    sites = unknown.join(rsid_store.get_matches(), left_on="rsid", right_on="key")
    rsid_positions = sites.group_by("row").agg(
        pl.min("id"), is_at_position=is_at_row_position(pl.col("id")).any()
    )
    marked = rows.join(rsid_positions, on="row", how="left", maintain_order="left")
    mismatches, other_rows = split_rows(marked, ~pl.col("is_at_position"))
    other_rows = other_rows.with_columns(
        matches_assembly=pl.coalesce("is_at_position", _MATCHES_ASSEMBLY)
    )
    return pl.concat(
        [other_rows, reject_rsid_mismatches(mismatches, pl.col("id"), resolver)]
    ).select(rows.columns)


def _find_unverified_files(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `input_index checked_count` for the files with few checked rows or many mismatches."""
    # On a million rows this takes far less time and memory than a group-by.
    counts = (
        rows[["matches_assembly"]]
        .filter(rows["input_index"] == index)
        .select(
            input_index=pl.lit(index, pl.Int32),
            checked_count=_MATCHES_ASSEMBLY.count(),
            mismatch_fraction=1 - _MATCHES_ASSEMBLY.mean(),
        )
        for index in rows["input_index"].unique()
    )
    return pl.concat(counts).filter(
        (pl.col("checked_count") < MIN_CONVENTION_ROWS)
        | (pl.col("mismatch_fraction") >= _WARNING_MISMATCH_FRACTION)
    )


def check_file_assemblies(
    rows: pl.DataFrame, parsed_inputs: Sequence[ParsedInput], assembly: Assembly
) -> tuple[pl.DataFrame, list[str], bool]:
    """Annotate or reject the rows of each file that does not match `assembly`.

    Return the rows, the warnings, and whether any file was rejected entirely.
    """
    warnings, is_any_wrong = [], False
    if not rows.select((~_MATCHES_ASSEMBLY).any()).item():
        return rows, [], False
    for index, checked_count, mismatch_count, is_wrong in _find_mismatched_files(rows).iter_rows():
        summary = f"{mismatch_count:,} of {checked_count:,} positions checked do not fit {assembly}"
        warnings.append(_format_assembly_warning(parsed_inputs[index], summary, assembly))
        is_affected = (pl.col("input_index") == index) & KIND.is_in(_KINDS_WITH_COORDINATES)
        note = pl.when(is_affected).then(pl.lit(f"the input may be on another assembly: {summary}"))
        rows = reject_rows(rows, note) if is_wrong else append_note(rows, note)
        is_any_wrong |= is_wrong
    return rows, warnings, is_any_wrong


def check_unverified_files(
    rows: pl.DataFrame, parsed_inputs: Sequence[ParsedInput], resolver: Resolver
) -> tuple[pl.DataFrame, list[str]]:
    """Annotate the rows of each file whose assembly is neither declared nor verified."""
    if resolver.genome:
        return rows, []
    is_positioned = KIND.is_in((InputKind.ALLELE, InputKind.PAIR))
    counts = (
        rows.lazy()
        .filter(is_positioned)
        .group_by("input_index")
        .agg(row_count=pl.len(), verified_count=_MATCHES_ASSEMBLY.sum())
        .filter(
            pl.col("row_count") >= _MIN_UNVERIFIED_ROWS,
            pl.col("verified_count") < MIN_CONVENTION_ROWS,
            pl.col("verified_count") < _MIN_VERIFIED_FRACTION * pl.col("row_count"),
        )
    )
    assembly, warnings = resolver.assembly, []
    note = pl.lit(f"REF was not checked against {assembly}")
    for index, row_count, verified_count in counts.sort("input_index").collect().iter_rows():
        if parsed_inputs[index].assembly:
            continue
        summary = (
            f"REF could not be checked against {assembly} without `genome`, and only "
            f"{verified_count:,} of {row_count:,} alleles were found at a known variant's position"
        )
        warnings.append(_format_assembly_warning(parsed_inputs[index], summary, assembly))
        is_unchecked = (pl.col("input_index") == index) & _MATCHES_ASSEMBLY.is_null()
        rows = append_note(rows, pl.when(is_positioned, is_unchecked).then(note))
    return rows, warnings


def _find_mismatched_files(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `input_index checked_count mismatch_count is_wrong` for each suspect file.

    A mismatch that was not rejected matches the reverse strand, which is common on old arrays.
    Palindromic pairs distinguish that from a wrong assembly, where half of them match no strand.
    """
    tested = rows.drop_nulls("matches_assembly").unique("row", keep="first")
    counts = tested.group_by("input_index").agg(
        checked_count=pl.len(),
        mismatch_count=(~_MATCHES_ASSEMBLY).sum(),
        rejected_count=(~_MATCHES_ASSEMBLY & (KIND == InputKind.REFUSED)).sum(),
        palindrome_count=IS_PALINDROME.sum(),
    )
    checked_count, mismatch_count, rejected_count, palindrome_count = map(
        pl.col, counts.columns[1:]
    )
    is_strand_mismatch = (palindrome_count >= MIN_CONVENTION_ROWS) & (
        10 * rejected_count <= palindrome_count
    )
    is_wrong = (
        (mismatch_count >= MIN_CONVENTION_ROWS)
        & (rejected_count >= 3)
        & (mismatch_count / checked_count >= _REJECTION_MISMATCH_FRACTION)
    )
    mismatched = counts.filter(
        checked_count > 1,
        mismatch_count / checked_count >= _WARNING_MISMATCH_FRACTION,
        ~is_strand_mismatch,
    )
    return mismatched.select("input_index", checked_count, mismatch_count, is_wrong=is_wrong).sort(
        "input_index"
    )


def _format_assembly_warning(parsed_input: ParsedInput, summary: str, assembly: Assembly) -> str:
    other_assembly, rows = get_other_assembly(assembly), parsed_input.rows
    name = "the arguments" if rows["file"].has_nulls() else parsed_input.name
    warning = f"In {name}, {summary}."
    if not parsed_input.assembly:
        warning += f" If they are on {other_assembly}, say --assembly {other_assembly}."
    if rows.select("rsid", "pos").drop_nulls().height and not parsed_input.is_vcf:
        warning += " On any assembly, NCBI36 too, `--column pos=` reads a table by its rsIDs."
    return warning

"""Selection of the alleles that a row specifies, among all those at its rsID or position."""

import polars as pl

from varweigh.mediator.resolution.rows import append_note, reject_rows, split_rows
from varweigh.schema.frames import RowStatus
from varweigh.schema.identifiers import parse_allele_id, reverse_complement

_EFFECT, _OTHER = pl.col("effect_allele"), pl.col("other_allele")
_REF, _ALT = pl.col("ref"), pl.col("alt")
_LENGTH_CHANGE = _ALT.str.len_bytes().cast(pl.Int64) - _REF.str.len_bytes()


def filter_matching_alleles(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the best matches of each input row, or reject it. `rows` has one row per `variant`."""
    specifies_allele = (_EFFECT.is_not_null() | _ALT.is_not_null()) & pl.col(
        "variant"
    ).is_not_null()
    candidates, other_rows = split_rows(rows, specifies_allele)
    if candidates.is_empty():
        return rows
    candidates = candidates.with_columns(input_allele=pl.coalesce(_EFFECT, _ALT))
    candidates = _add_match_rank(candidates.with_columns(parse_allele_id(pl.col("variant"))[2:]))
    matches, mismatches = split_rows(
        candidates, pl.col("match_rank") == pl.col("match_rank").min().over("row")
    )
    match_count = pl.len().over("row")
    matches = append_note(
        matches, pl.when(match_count > 1).then(pl.format("one of {} alleles that fit", match_count))
    )
    mismatches = mismatches.join(matches, on="row", how="anti", maintain_order="left")
    known_alleles = pl.format("{}>{}", _REF, _ALT).str.join(", ").over("row")
    input_alleles = pl.concat_str("input_allele", _OTHER, separator="/", ignore_nulls=True)
    reason = pl.format("the alleles known there are {}, not {}", known_alleles, input_alleles)
    mismatches = reject_rows(mismatches, reason, RowStatus.NOT_FOUND).unique(
        "row", maintain_order=True
    )
    return pl.concat([other_rows, matches.select(rows.columns), mismatches.select(rows.columns)])


def _add_match_rank(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `sign`, `reverse` and `match_rank`: 0 for a literal match, up to 2, or null for none."""
    complements = reverse_complement(_EFFECT), reverse_complement(_OTHER)
    rows = rows.with_columns(
        literal_sign=_match_literal(pl.col("input_allele"), _OTHER),
        indel_sign=_match_indel(_EFFECT, _OTHER),
        reverse_sign=pl.when(pl.col("forward"))
        .then(None)
        .when(_LENGTH_CHANGE == 0)
        .then(_match_literal(*complements))
        .otherwise(_match_indel(*complements)),
    )
    literal_sign, indel_sign, reverse_sign = (
        pl.col("literal_sign"),
        pl.col("indel_sign"),
        pl.col("reverse_sign"),
    )
    # A bare allele, as in 'rs63750264-T', is not an effect allele. Prefer to match it to ALT.
    is_bare = _EFFECT.is_null()
    match_rank = (
        pl.when(literal_sign.is_not_null())
        .then((is_bare & (literal_sign < 0)).cast(pl.Int32))
        .when(indel_sign.is_not_null())
        .then(1)
        .when(reverse_sign.is_not_null())
        .then(2)
    )
    sign = pl.when(~is_bare).then(pl.coalesce(literal_sign, indel_sign, reverse_sign))
    return rows.with_columns(match_rank=match_rank, sign=sign, reverse=match_rank.eq_missing(2))


def _match_literal(effect: pl.Expr, other: pl.Expr) -> pl.Expr:
    """Return +1 if (`effect`, `other`) is (ALT, REF), -1 if it is (REF, ALT), else null."""
    is_alt = (effect == _ALT) & (other.is_null() | (other == _REF))
    is_ref = (effect == _REF) & (other.is_null() | (other == _ALT))
    return pl.when(is_alt).then(1).when(is_ref).then(-1).cast(pl.Int8)


def _match_indel(effect: pl.Expr, other: pl.Expr) -> pl.Expr:
    """Return the sign of `_match_literal` for any representation of an indel, I/D included."""
    input_change, allele_change = (
        encode_base_count_change(other, effect),
        encode_base_count_change(_REF, _ALT),
    )
    code_sign = effect.replace_strict({"I": 1, "D": -1}, default=None) * _LENGTH_CHANGE.sign()
    sequence_sign = (
        pl.when(input_change == allele_change).then(1).when(input_change == -allele_change).then(-1)
    )
    return pl.when(_LENGTH_CHANGE != 0).then(pl.coalesce(code_sign, sequence_sign)).cast(pl.Int8)


def encode_base_count_change(before: pl.Expr, after: pl.Expr) -> pl.Expr:
    """Pack the change in each base's count into an integer. An indel's representations share it."""

    def count_base(bases: pl.Expr, base: str) -> pl.Expr:
        return bases.str.count_matches(base, literal=True).cast(pl.Int64)

    changes = (count_base(after, base) - count_base(before, base) for base in "ACGT")
    return pl.sum_horizontal(
        (change * 2 ** (15 * index) for index, change in enumerate(changes)), ignore_nulls=False
    )

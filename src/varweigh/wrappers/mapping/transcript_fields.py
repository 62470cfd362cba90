"""Mapping of the transcript-level fields of VEP, LOFTEE and SnpEff to `Consequence` fields."""

from collections.abc import Callable

import polars as pl

from varweigh.genomics.consequences.truncation import TRUNCATION_PATTERN, compute_fraction_lost
from varweigh.io import vcf

FieldGetter = Callable[[str], pl.Expr]
"""Returns the column of a VEP field name, or a null string if the file lacks the field."""

_NUMBER_PATTERN = r"^(\d+(?:-\d+)?(?:/\d+)?)$"
_MANE_FIELDS = ("MANE_SELECT", "MANE_PLUS_CLINICAL", "MANE")


def map_transcript_fields(
    get_field: FieldGetter, *, has_canonical_flags: bool
) -> dict[str, pl.Expr]:
    """Return `Consequence` fields for annotation entries that have `key gene transcript`.

    `has_canonical_flags` states that the file flags the canonical transcript of every gene.
    """
    # SnpEff's EFF field has one cell for both descriptions: p.Gly12Asp/c.35G>A.
    description = vcf.unescape_value(pl.coalesce(get_field("HGVSc"), get_field("HGVSp")))
    hgvs_c = description.str.extract(r"(?:^|[:/])([cn]\.[^/]+)")
    fields = {
        "hgvs_c": hgvs_c,
        "loftee": get_field("LoF").str.to_uppercase().str.extract("^(HC|LC|OS)$"),
        "loftee_filter": get_field("LoF_filter").str.replace_all("&", ","),
        **_map_numbers(get_field),
        **_map_transcript_status(get_field, has_canonical_flags=has_canonical_flags),
        **_map_truncation(get_field),
    }
    is_on_transcript = _is_on_transcript(get_field)
    return {name: pl.when(is_on_transcript).then(value) for name, value in fields.items()}


def _is_on_transcript(get_field: FieldGetter) -> pl.Expr:
    """VEP's `--fields` can omit the feature's id and type, which leaves the term to decide."""
    has_no_feature = get_field("Feature").is_null() & get_field("Feature_type").is_null()
    is_genic = ~get_field("Consequence").str.contains("(?i)intergenic|regulatory|TF_?B")
    return pl.col("transcript").is_not_null() | (has_no_feature & is_genic).fill_null(False)


def _map_numbers(get_field: FieldGetter) -> dict[str, pl.Expr]:
    """SnpEff has no INTRON field: its one rank is the intron's if the allele is intronic."""
    exon, intron = (get_field(name).str.extract(_NUMBER_PATTERN) for name in ("EXON", "INTRON"))
    terms = get_field("Consequence")
    is_intron_rank = (
        intron.is_null()
        & terms.str.contains("(?i)intron|splice_(site_)?(donor|acceptor)")
        & ~terms.str.contains("(?i)frame|stop|start|coding_seq|utr|exon|missense|synonymous")
    )
    return {
        "exon": pl.when(~is_intron_rank).then(exon),
        "intron": pl.when(is_intron_rank).then(exon).otherwise(intron),
    }


def _map_transcript_status(
    get_field: FieldGetter, *, has_canonical_flags: bool
) -> dict[str, pl.Expr]:
    # The reference to a column is required: polars cannot evaluate a literal over a window.
    is_on_transcript = _is_on_transcript(get_field)
    is_mane = pl.coalesce(map(get_field, _MANE_FIELDS)).is_not_null() & is_on_transcript
    is_canonical = get_field("CANONICAL").eq_missing("YES") & is_on_transcript
    is_major = is_mane | is_canonical
    # A declared field may be empty throughout the file, so an empty cell alone proves nothing.
    has_major = (
        is_major.any().over("key", "gene") | is_canonical.any().over("key") | has_canonical_flags
    )
    return {
        "mane": pl.when(is_mane.any().over("key", "gene")).then(is_mane),
        "minor_transcript": pl.when(has_major).then(~is_major),
    }


def _map_truncation(get_field: FieldGetter) -> dict[str, pl.Expr]:
    loftee_info = get_field("LoF_info")
    exon, exon_count = _parse_position(get_field("EXON"))
    junction_rule = loftee_info.str.extract("50_BP_RULE:(PASS|FAIL)")
    escapes = pl.any_horizontal(
        exon == exon_count,
        junction_rule == "FAIL",
        get_field("LoF_filter").str.contains("END_TRUNC"),
        get_field("NMD").str.contains("NMD_escaping_variant"),
    )
    # In the penultimate exon, the exon number does not give the distance to the junction.
    triggers_decay = (junction_rule == "PASS") | (exon < exon_count - 1)
    percentile = loftee_info.str.extract(r"PERCENTILE:([\d.eE-]+)").cast(pl.Float64, strict=False)
    cds_position, cds_length = _parse_position(get_field("CDS_position"))
    fraction_lost = pl.coalesce(
        compute_fraction_lost(*_parse_position(get_field("Protein_position"))),
        compute_fraction_lost((cds_position + 2) // 3, cds_length // 3 - 1),
        (1 - percentile).clip(0, 1).round(4),
    )
    is_truncation = get_field("Consequence").str.contains(TRUNCATION_PATTERN)
    return {
        "escapes_nmd": pl.when(is_truncation).then(
            pl.when(escapes).then(True).when(triggers_decay).then(False)
        ),
        "protein_fraction_lost": pl.when(is_truncation).then(fraction_lost),
    }


def _parse_position(text: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """Return the first position and the total of 12/300 or 12-13/300."""
    return (
        text.str.extract(r"^(\d+)").cast(pl.Int64, strict=False),
        text.str.extract(r"/(\d+)$").cast(pl.Int64, strict=False),
    )

"""Match table rows to request keys: by allele, rsID, position, interval or gene."""

import polars as pl

from varweigh.genomics.intervals import find_overlap_pairs, find_position_pairs
from varweigh.genomics.normalization import IS_SEQUENCE, normalize_alleles
from varweigh.io.fasta import Genome
from varweigh.schema.entities import GENE_ACCESSIONS
from varweigh.schema.identifiers import reverse_complement

_REF, _ALT, _POS = pl.col("ref"), pl.col("alt"), pl.col("pos")
_EFFECT, _OTHER = pl.col("effect_allele"), pl.col("other_allele")
_NULL_STRING = pl.lit(None, pl.String)


def normalize_rows(
    rows: pl.DataFrame, genome: Genome | None, zero_based: bool = False
) -> pl.DataFrame:
    """Add `start end` (1-based, closed) and normalized `ref alt` columns.

    A row with an effect allele is expanded to each possible REF/ALT assignment, with `flip` true
    where the effect allele is REF. `genome_ref` is non-null where REF differs from `genome`.
    `zero_based` means that the input's `start` is 0-based, as in BED.
    """
    if "effect_allele" in rows.columns:
        rows = _expand_orientations(rows)
    if "pos" not in rows.columns:
        return rows.with_columns(pl.col("start") + 1) if zero_based else rows
    if "ref" in rows.columns:
        if rows["alt"].str.contains(",", literal=True).any():
            rows = rows.with_columns(_ALT.str.split(",")).explode("alt", keep_nulls=True)
        rows = normalize_alleles(rows, genome)
    return rows.with_columns(start=_POS, end=_POS)


def _expand_orientations(rows: pl.DataFrame) -> pl.DataFrame:
    if "ref" in rows.columns:
        is_consistent = _EFFECT.is_null() | (_EFFECT == _REF) | (_EFFECT == _ALT)
        return rows.filter(is_consistent).with_columns(flip=_EFFECT == _REF)
    if "other_allele" not in rows.columns:
        rows = rows.with_columns(other_allele=_NULL_STRING)
    # A/G may be T/C on the reverse strand. Palindromic A/T and C/G are used as written.
    is_snv = (_EFFECT + _OTHER).str.contains("^[ACGT]{2}$")
    reverse_strand = rows.filter(is_snv, reverse_complement(_EFFECT) != _OTHER).with_columns(
        effect_allele=reverse_complement(_EFFECT), other_allele=reverse_complement(_OTHER)
    )
    rows = pl.concat([rows, reverse_strand])
    as_alt = rows.with_columns(ref=_OTHER, alt=_EFFECT, flip=False)
    as_ref = rows.drop_nulls("effect_allele").with_columns(ref=_EFFECT, alt=_OTHER, flip=True)
    return pl.concat([as_alt, as_ref])


def filter_valid_alleles(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the rows of `normalize_rows` that are sequence alleles consistent with the genome."""
    return rows.filter(IS_SEQUENCE, _REF != _ALT, _POS > 0, pl.col("genome_ref").is_null())


def match_by_site(keys: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Join `rows` to the alleles in `keys` by position, or by rsID if `rows` has no `pos`.

    Rows for a different allele are dropped. Adds `key` and `match`; `match` is null for a row that
    matches only with REF and ALT swapped.
    """
    site_match = "position" if "pos" in rows.columns else "rsid"
    pairs = _pair_sites(keys, rows)
    is_compatible = pl.lit(True)
    for name in {"ref", "alt"} & set(rows.columns):
        is_compatible &= (pl.col(name) == pl.col(f"key_{name}")).fill_null(True)
    is_swapped = pl.lit(False)
    if "ref" in rows.columns and "flip" not in rows.columns:
        # SNVs only: swapping REF and ALT turns a deletion into an insertion, a different allele.
        is_snv = _REF.str.len_bytes() + _ALT.str.len_bytes() == 2
        is_swapped = is_snv & (pl.col("key_alt") == _REF) & (pl.col("key_ref") == _ALT)
    has_alt = _ALT.is_not_null() if "alt" in rows.columns else False
    match = (
        pl.when(is_compatible, has_alt)
        .then(pl.lit("allele"))
        .when(is_compatible)
        .then(pl.lit(site_match))
    )
    pairs = pairs.filter(is_compatible | is_swapped)
    return rows[pairs["index"]].hstack(pairs.with_columns(match=match)["key", "match"])


def _pair_sites(keys: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `index`, `ref` and `alt` of each row, with each key at its site."""
    alleles = rows.with_row_index().select(pl.col("^(index|ref|alt)$"))
    key_alleles = keys.select("key", key_ref="ref", key_alt="alt")
    if "pos" in rows.columns:
        indexes, key_indexes = find_position_pairs(rows, keys)
        return alleles.rechunk()[indexes].hstack(key_alleles[key_indexes])
    return alleles.with_columns(rows["rsid"]).join(
        key_alleles.with_columns(keys["rsid"]), on="rsid", maintain_order="left_right"
    )


def get_changed_spans(keys: pl.DataFrame) -> pl.DataFrame:
    """Return `key chrom start end` (1-based, closed) of each allele, without its anchor base.

    An insertion has `end = start - 1`.
    """
    has_anchor = _REF.str.head(1) == _ALT.str.head(1)
    return keys.select("key", "chrom", start=_POS + has_anchor, end=_POS + _REF.str.len_bytes() - 1)


def match_by_interval(keys: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Join each allele to the intervals that contain a changed base or span its insertion point."""
    spans = get_changed_spans(keys)
    search_spans = spans.with_columns(start=pl.min_horizontal("start", "end"))
    pairs = find_overlap_pairs(search_spans, rows).sort("left", "right")
    spans, rows = spans[pairs["left"]], rows[pairs["right"]]
    rows = rows.with_columns(spans["key"], match=pl.lit("interval"))
    return rows.filter(rows["end"] >= spans["start"])


def match_by_gene(keys: pl.DataFrame, records: pl.DataFrame, *fields: str) -> pl.DataFrame:
    """Join `keys` to the records with a key's symbol or accession in `fields`, ignoring case."""
    id_columns = [name for name in ("key", *GENE_ACCESSIONS) if name in keys]
    key_names = pl.concat(keys.select("key", gene_name=_to_uppercase(name)) for name in id_columns)
    if "symbols" in keys:
        symbols = keys.select("key", "symbols").explode("symbols")
        key_names = pl.concat(
            [key_names, symbols.select("key", gene_name=_to_uppercase("symbols"))]
        )
    present_fields = (field for field in fields if field in records.columns)
    indexed_records = records.with_row_index()
    record_names = pl.concat(
        indexed_records.select("index", gene_name=_to_uppercase(field)) for field in present_fields
    )
    pairs = (
        record_names.join(key_names, on="gene_name")
        .select("index", "key")
        .unique()
        .sort("index", "key")
    )
    return records[pairs["index"]].with_columns(pairs["key"])


def _to_uppercase(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).str.to_uppercase()

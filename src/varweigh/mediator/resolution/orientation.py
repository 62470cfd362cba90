"""Assignment of REF and ALT to an effect allele and another allele, on either strand."""

import polars as pl

from varweigh.genomics.normalization import IS_SEQUENCE, normalize_alleles
from varweigh.io.fasta import Genome
from varweigh.mediator.resolution.allele_filter import filter_matching_alleles
from varweigh.mediator.resolution.assembly_check import is_at_row_position, reject_rsid_mismatches
from varweigh.mediator.resolution.names import REGION_KEY, Resolver
from varweigh.mediator.resolution.rows import (
    IS_SNV,
    KIND,
    MAX_OUTLIER_FRACTION,
    MIN_CONVENTION_ROWS,
    append_note,
    reject_rows,
    split_rows,
)
from varweigh.mediator.retrieval.planner import PlanStep
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.frames import InputKind
from varweigh.schema.identifiers import (
    format_allele_id,
    parse_allele_id,
    reverse_complement,
)
from varweigh.schema.provenance import KeyKind

_EFFECT, _OTHER = pl.col("effect_allele"), pl.col("other_allele")
_REF, _ALT = pl.col("ref"), pl.col("alt")
_RSID, _SIGN, _REVERSE = pl.col("rsid"), pl.col("sign"), pl.col("reverse")


async def orient_pairs(rows: pl.DataFrame, resolver: Resolver) -> pl.DataFrame:
    """Resolve `pair` rows against the genome, and the ambiguous ones against known variants."""
    orientations = _enumerate_orientations(rows, resolver.genome)
    unambiguous = orientations.filter("matches_genome", ~_REVERSE).filter(pl.len().over("row") == 1)
    resolved = _apply_orientations(rows, unambiguous.with_columns(matches_assembly=True))
    if (ambiguous := _exclude_rows(rows, resolved)).is_empty():
        return resolved
    orientations = orientations.join(ambiguous, on="row", how="semi", maintain_order="left")
    store = await _fetch_known_variants(ambiguous, orientations, resolver)
    selected = _apply_orientations(ambiguous, _select_best_orientations(orientations, store))
    is_ruled_out = (~pl.col("matches_genome")).fill_null(False).all().over("row")
    mismatches = ambiguous.join(
        orientations.filter(is_ruled_out), on="row", how="semi", maintain_order="left"
    )
    strands = pl.when("forward").then(pl.lit("")).otherwise(pl.lit(", on either strand"))
    reason = pl.format(f"neither allele is what {resolver.assembly} has there{{}}", strands)
    frames = [
        _break_ties_by_column_order(pl.concat([resolved, selected])),
        reject_rows(mismatches, reason).with_columns(matches_assembly=False),
        *_resolve_by_site(
            _exclude_rows(_exclude_rows(ambiguous, selected), mismatches), store, resolver
        ),
    ]
    return pl.concat(frame.select(rows.columns) for frame in frames)


def _exclude_rows(rows: pl.DataFrame, excluded: pl.DataFrame) -> pl.DataFrame:
    return rows.join(excluded, on="row", how="anti", maintain_order="left")


def _enumerate_orientations(rows: pl.DataFrame, genome: Genome | None) -> pl.DataFrame:
    """Return every allele that a pair could be, and whether its REF `matches_genome`."""
    key_columns = ("row", "chrom", "pos", "rsid", "forward")
    forward = pl.concat(
        rows.select(*key_columns, ref=ref, alt=alt, sign=pl.lit(sign, pl.Int8), reverse=False)
        for ref, alt, sign in [(_OTHER, _EFFECT, 1), (_EFFECT, _OTHER, -1)]
    ).filter(IS_SEQUENCE, _REF != _ALT)
    is_snv = _REF.str.len_bytes() + _ALT.str.len_bytes() == 2
    can_complement = is_snv & ~pl.col("forward") & (reverse_complement(_REF) != _ALT)
    reverse = forward.filter(can_complement).with_columns(
        reverse_complement(_REF), reverse_complement(_ALT), reverse=True
    )
    orientations = pl.concat([forward, reverse])
    bases = genome.fetch_reference_bases(orientations) if genome else pl.lit(None, pl.String)
    orientations = normalize_alleles(
        orientations.with_columns(matches_genome=bases == _REF), genome
    )
    return orientations.select(
        "row", "rsid", "sign", "reverse", "matches_genome", variant=format_allele_id()
    )


def _apply_orientations(rows: pl.DataFrame, orientations: pl.DataFrame) -> pl.DataFrame:
    resolved_columns = ["variant", "sign", "reverse", "matches_assembly"]
    orientations = orientations.select("row", *resolved_columns)
    oriented = rows.drop(resolved_columns).join(orientations, on="row", maintain_order="left_right")
    return oriented.select(rows.columns)


async def _fetch_known_variants(
    rows: pl.DataFrame, orientations: pl.DataFrame, resolver: Resolver
) -> RecordStore:
    """Look up `rows` in order of cost: files by position, rsIDs, then services by position."""
    service_steps = [step for step in resolver.get_steps("region") if step.source.has_request_cost]
    strategies: list[tuple[KeyKind, pl.Expr, list[PlanStep]]] = [
        ("region", REGION_KEY, resolver.get_local_steps("region")),
        ("rsid", _RSID, resolver.get_steps("rsid")),
        ("region", pl.when(_RSID.is_null()).then(REGION_KEY), service_steps),
    ]
    store = RecordStore()
    for kind, key, steps in strategies:
        store.add(await resolver.fetch(kind, rows.with_columns(key=key).drop_nulls("key"), steps))
        rows = _exclude_rows(rows, orientations.filter(_is_known(store)))
    return store


def _is_known(store: RecordStore) -> pl.Expr:
    return pl.col("variant").is_in(store.get_matches()["id"].implode())


def _select_best_orientations(orientations: pl.DataFrame, store: RecordStore) -> pl.DataFrame:
    """Keep each row's best orientations. Prefer forward, then known, then a matching rsID."""
    is_known = _is_known(store)
    variants = store.select_fields("Variant", id=pl.String, rsid=pl.String)
    id_rsid_pairs = variants.select(pl.format("{} {}", "id", "rsid")).to_series().implode()
    matches_rsid = pl.format("{} {}", "variant", "rsid").is_in(id_rsid_pairs).fill_null(False)
    viable = orientations.filter(pl.coalesce("matches_genome", is_known))
    viable = viable.with_columns(penalty=4 * _REVERSE + 2 * ~is_known + ~matches_rsid)
    best = viable.filter(pl.col("penalty") == pl.col("penalty").min().over("row"))
    # Any base matches one strand, so a novel reverse-strand SNV does not confirm the assembly.
    return best.with_columns(matches_assembly=is_known | ~_REVERSE)


def _break_ties_by_column_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Decide if a pair such as C/CT is an insertion or a deletion, from the file's REF column."""
    tied, untied = split_rows(rows, pl.col("row").is_duplicated())
    if tied.is_empty():
        return rows
    mean_sign = _SIGN.mean()
    is_consistent = (pl.len() >= MIN_CONVENTION_ROWS) & (
        mean_sign.abs() >= 1 - 2 * MAX_OUTLIER_FRACTION
    )
    orders = (
        untied.filter(IS_SNV)
        .group_by("input_index")
        .agg(conventional_sign=pl.when(is_consistent).then(mean_sign))
    )
    tied = tied.join(orders, on="input_index", how="left", maintain_order="left")
    tied = tied.filter((_SIGN * pl.col("conventional_sign") > 0).fill_null(True))
    note = (
        pl.when(pl.col("conventional_sign").is_null())
        .then(pl.lit("one of 2 alleles that fit: the input does not say which allele is REF"))
        .otherwise(pl.lit("REF inferred from the file's usual order of alleles"))
    )
    return pl.concat([untied, append_note(tied, note).drop("conventional_sign")])


def _resolve_by_site(
    rows: pl.DataFrame, store: RecordStore, resolver: Resolver
) -> list[pl.DataFrame]:
    """Match pairs that define no allele, such as a lone effect allele, to those at their site."""
    matches = store.get_matches().rename({"id": "variant"})

    def join_matches(key: pl.Expr, rows: pl.DataFrame) -> pl.DataFrame:
        keyed = rows.drop("variant").with_columns(key=key)
        return keyed.join(matches, on="key", maintain_order="left_right")

    rsid_matches, distant_matches = split_rows(
        join_matches(_RSID, rows), is_at_row_position(pl.col("variant"))
    )
    rsid_mismatches = _exclude_rows(distant_matches, rsid_matches).unique(
        "row", maintain_order=True
    )
    remaining = _exclude_rows(_exclude_rows(rows, rsid_matches), rsid_mismatches)
    # Some files give an indel the position after its anchor base.
    shift = pl.col("pos") - parse_allele_id(pl.col("variant"))[1]
    is_at_position = (shift == 0) | ((shift == 1) & ~IS_SNV & _OTHER.is_not_null())
    position_matches = join_matches(REGION_KEY, remaining).filter(is_at_position)
    by_rsid = filter_matching_alleles(rsid_matches).with_columns(matches_assembly=True)
    matches_assembly = pl.when(_EFFECT.ne_missing(_OTHER)).then(KIND != InputKind.REFUSED)
    by_position = filter_matching_alleles(position_matches).with_columns(
        matches_assembly=matches_assembly
    )
    was_queried = _RSID.is_in(store.get_lookups()["key"].implode())
    unresolved = _exclude_rows(remaining, position_matches).with_columns(
        key=pl.when(was_queried).then(_RSID).otherwise(REGION_KEY)
    )
    unresolved_reason = (
        pl.when(_OTHER.is_null())
        .then(pl.lit("it names one allele, and no known variant supplies the other"))
        .otherwise(pl.lit("neither a genome nor a known variant tells which allele is REF"))
    )
    return [
        by_rsid,
        by_position,
        reject_rsid_mismatches(rsid_mismatches, pl.col("variant"), resolver),
        resolver.apply_lookup_outcomes(
            unresolved, store, pl.col("row").is_not_null(), unresolved_reason
        ),
    ]

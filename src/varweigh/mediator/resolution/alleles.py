"""Resolution of rows that state REF and ALT: REF validation and normalization."""

import polars as pl

from varweigh.genomics.normalization import convert_edits_to_alleles, normalize_alleles
from varweigh.io.fasta import Genome
from varweigh.mediator.resolution.allele_filter import encode_base_count_change
from varweigh.mediator.resolution.assembly_check import is_at_row_position
from varweigh.mediator.resolution.names import REGION_KEY, Resolver
from varweigh.mediator.resolution.rows import (
    KIND,
    MAX_OUTLIER_FRACTION,
    REF_ALT_SWAP_NOTE,
    SERVICE_SAMPLE_SIZE,
    append_note,
    reject_rows,
    sample_rows,
    split_rows,
)
from varweigh.schema.flags import Flag, add_flags, encode_flag, format_call_filter
from varweigh.schema.frames import InputKind
from varweigh.schema.identifiers import (
    format_allele_id,
    get_other_assembly,
    parse_allele_id,
)
lazy from varweigh.mediator.resolution.orientation import orient_pairs

_REF, _ALT, _BASES = pl.col("ref"), pl.col("alt"), pl.col("bases")


def convert_edits(rows: pl.DataFrame, genome: Genome | None) -> pl.DataFrame:
    """Convert genomic HGVS and SPDI rows to alleles, or to `hgvs` rows if REF is unavailable."""
    edits, other_rows = split_rows(rows, KIND == InputKind.EDIT)
    if edits.is_empty():
        return rows
    has_ref, is_hgvs = _REF.is_not_null(), pl.col("input").str.contains(r":[gm]\.")
    edits = convert_edits_to_alleles(edits, genome).with_columns(
        kind=pl.when(has_ref).then(pl.lit(InputKind.ALLELE)).otherwise(pl.lit(InputKind.HGVS)),
        name="input",
    )
    reason = pl.lit("its bases have to be read from a genome: set `genome` in the configuration")
    return pl.concat([other_rows, reject_rows(edits, pl.when(~has_ref, ~is_hgvs).then(reason))])


async def resolve_alleles(rows: pl.DataFrame, resolver: Resolver) -> pl.DataFrame:
    """Validate REF against the assembly, and set `variant` to the normalized allele id.

    A stated REF is on the forward strand by definition, so a mismatch is rejected, never flipped.
    """
    if genome := resolver.genome:
        rows = rows.with_columns(bases=genome.fetch_reference_bases(rows))
    else:
        rows = await _add_sampled_bases(rows, resolver)
    effect = pl.col("effect_allele")
    sign = pl.when(effect == _ALT).then(1).when(effect == _REF).then(-1).cast(pl.Int8)
    provisional, rows = _split_provisional_refs(
        rows.with_columns(sign=sign, matches_assembly=_BASES == _REF), genome
    )
    pairs = provisional.with_columns(kind=pl.lit(InputKind.PAIR), forward=True).drop("bases")
    oriented = [await orient_pairs(pairs, resolver)] if pairs.height else []
    invalid, valid = split_rows(rows, (_REF == _ALT) | ~pl.col("matches_assembly"))
    indels, snvs = split_rows(valid, _REF.str.len_bytes() + _ALT.str.len_bytes() > 2)
    frames = [
        snvs.with_columns(variant=format_allele_id()),
        reject_rows(invalid, _format_mismatch_reason(resolver)),
    ]
    if indels.height:
        frames.append(await _normalize_indels(indels, resolver))
    return pl.concat([pl.concat(frames).drop("bases"), *oriented])


def _format_mismatch_reason(resolver: Resolver) -> pl.Expr:
    hint = pl.when(_BASES == _ALT).then(pl.lit(", which is its ALT")).otherwise(pl.lit(""))
    truncated = (bases.str.replace(r"^(.{30}).+", "${1}…") for bases in (_REF, _BASES))
    mismatch = pl.format(
        f"REF is {{}}, but {resolver.assembly} has {{}} there{{}}", *truncated, hint
    )
    return pl.when(_REF == _ALT).then(pl.lit("REF and ALT are the same")).otherwise(mismatch)


def _split_provisional_refs(
    rows: pl.DataFrame, genome: Genome | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows whose REF may not be the reference allele, and the other rows.

    Association software often labels the major allele REF without reading a genome. In such a file
    the matching rows are unreliable too, because an indel can match in either orientation.
    """
    if rows["other_allele"].null_count() == rows.height:
        return rows.clear(), rows
    is_swapped = ~pl.col("matches_assembly") & _BASES.str.starts_with(_ALT)
    is_convention = is_swapped.mean().over("input_index") > (MAX_OUTLIER_FRACTION if genome else 0)
    return split_rows(rows, pl.col("other_allele").is_not_null() & (is_swapped | is_convention))


async def _normalize_indels(rows: pl.DataFrame, resolver: Resolver) -> pl.DataFrame:
    """Normalize multi-base alleles. Without a genome, look up the left-aligned form by rsID."""
    rows = (
        normalize_alleles(rows, resolver.genome)
        .drop("genome_ref")
        .with_columns(variant=format_allele_id())
    )
    unaligned, aligned = split_rows(
        rows, (_REF.str.tail(1) == _ALT.str.tail(1)) & (pl.col("pos") > 1)
    )
    if unaligned.is_empty():
        return rows
    with_rsid = unaligned.drop_nulls("rsid").with_columns(key="rsid")
    matches = with_rsid.join(
        (await resolver.fork().fetch("rsid", with_rsid)).get_matches(), on="key"
    )
    is_same_edit = encode_base_count_change(
        *parse_allele_id(pl.col("id"))[2:]
    ) == encode_base_count_change(_REF, _ALT)
    matches = matches.filter(is_at_row_position(pl.col("id")), is_same_edit).filter(
        pl.col("row").is_unique()
    )
    unaligned = unaligned.join(
        matches.select("row", "id"), on="row", how="left", maintain_order="left"
    )
    note = pl.lit("not left-aligned: with no genome for it, some evidence may be missed")
    unaligned = append_note(unaligned, pl.when(pl.col("id").is_null()).then(note))
    unaligned = unaligned.with_columns(variant=pl.coalesce("id", "variant")).drop("id")
    return pl.concat([aligned, unaligned])


async def _add_sampled_bases(rows: pl.DataFrame, resolver: Resolver) -> pl.DataFrame:
    """Add reference `bases`, without a genome, to enough rows to detect a wrong assembly."""
    end = pl.col("pos") + _REF.str.len_bytes() - 1
    # An allele that is about to be filtered is sent to no source.
    spans = rows.filter(format_call_filter(with_value=False).is_null())
    spans = spans.select("row", "input_index", "chrom", "pos", "assembly", end=end)
    # Without a genome, liftover cannot detect that REF and ALT are swapped between assemblies.
    is_lifted = pl.col("assembly") == get_other_assembly(resolver.assembly)
    reference = await _fetch_source_bases(sample_rows(spans, SERVICE_SAMPLE_SIZE), resolver)
    if reference is None:
        sample = pl.concat([sample_rows(spans), spans.filter(is_lifted)])
        reference = await _infer_bases_from_sites(
            sample.unique("row", maintain_order=True), resolver
        )
    bases = pl.col("row").replace_strict(reference["row"], reference["bases"], default=None)
    rows = rows.with_columns(bases=bases.cast(pl.String))
    swapped, other_rows = split_rows(rows, is_lifted & (_BASES == _ALT))
    flags = add_flags(encode_flag(Flag.REF_ALT_SWAPPED))
    swapped = swapped.with_columns(ref=_ALT, alt=_REF, flags=flags)
    swapped = append_note(swapped, pl.lit(REF_ALT_SWAP_NOTE))
    return pl.concat([other_rows, swapped])


async def _fetch_source_bases(sample: pl.DataFrame, resolver: Resolver) -> pl.DataFrame | None:
    """Return `row bases` from the first source that serves reference sequence, or None."""
    spans = sample.select("chrom", start="pos", end="end")
    for _, source in sorted(resolver.executor.source_set.sources.items()):
        if resolver.executor.consent_policy.allows(source):
            sequences = await source.fetch_reference_bases(spans, resolver.assembly)
            if sequences and any(sequences):
                reference = sample.select("row", bases=pl.Series(sequences).str.to_uppercase())
                return reference.filter(_BASES.str.contains("^[^N]+$"))
    return None


async def _infer_bases_from_sites(sample: pl.DataFrame, resolver: Resolver) -> pl.DataFrame:
    """Add `bases` to single-base rows, from the REF of known variants at the same position."""
    sample = sample.filter(pl.col("end") == pl.col("pos")).with_columns(key=REGION_KEY)
    store = await resolver.fork().fetch("region", sample, resolver.get_local_steps("region"))
    sites = store.select_fields("Variant", chrom=pl.String, pos=pl.Int64, ref=pl.String)
    sites = sites.select("chrom", "pos", bases=_REF.str.head(1)).unique()
    return sample.join(sites.unique(["chrom", "pos"], keep="none"), on=["chrom", "pos"])

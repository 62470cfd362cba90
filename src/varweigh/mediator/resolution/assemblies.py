"""Conversion of input rows to the run's assembly: by liftover, by rsID, or else rejection."""

from collections.abc import Sequence

import polars as pl

from varweigh.errors import InputError
from varweigh.genomics.assembly import get_contig_lengths
from varweigh.io.fasta import Genome
from varweigh.mediator.configuration.source_set import SourceSet
from varweigh.mediator.resolution.rows import (
    KIND,
    REF_ALT_SWAP_NOTE,
    append_note,
    reject_rows,
    split_rows,
)
from varweigh.mediator.retrieval.input_origins import InputOrigins, add_origin_columns
from varweigh.schema.entities import Assembly
from varweigh.schema.flags import Flag, add_flags, encode_flag
from varweigh.schema.frames import InputKind
from varweigh.schema.identifiers import get_other_assembly, reverse_complement
from varweigh.schema.inputs import ParsedInput
lazy from varweigh.genomics.liftover import ROUND_TRIP_FAILURE, Liftover

_HAS_COORDINATES = KIND.is_in(
    (InputKind.ALLELE, InputKind.PAIR, InputKind.POSITION, InputKind.EDIT, InputKind.REGION)
)
_EFFECT, _OTHER = pl.col("effect_allele"), pl.col("other_allele")
_REF, _ALT = pl.col("ref"), pl.col("alt")


def get_declared_assembly(
    parsed_inputs: Sequence[ParsedInput], option_assembly: Assembly | None
) -> Assembly | None:
    """Return `option_assembly`, or else the one assembly that the inputs declare, or None."""
    for parsed_input in parsed_inputs:
        if option_assembly and parsed_input.assembly not in (None, option_assembly):
            raise InputError(
                f"{parsed_input.name} declares assembly {parsed_input.assembly}, but --assembly "
                f"is {option_assembly}. Omit the option, or correct the file."
            )
    declared = {parsed_input.assembly for parsed_input in parsed_inputs}
    declared |= {
        assembly
        for parsed_input in parsed_inputs
        for assembly in parsed_input.rows["assembly"].unique()
    }
    assemblies = [assembly for assembly in declared if assembly]
    return option_assembly or (assemblies[0] if len(assemblies) == 1 else None)


def convert_to_run_assembly(
    rows: pl.DataFrame, source_set: SourceSet, origins: InputOrigins
) -> pl.DataFrame:
    """Convert the rows that are on the other assembly, and reject positions out of bounds."""
    assembly = source_set.assembly
    is_foreign = (pl.col("assembly") == get_other_assembly(assembly)) & (pl.col("chrom") != "MT")
    foreign, native = split_rows(rows, is_foreign & _HAS_COORDINATES)
    native = _reject_out_of_bounds(native, assembly)
    if foreign.is_empty():
        return native
    converted = (
        _lift_rows(foreign, source_set, origins)
        if assembly in source_set.chains
        else _convert_to_rsid_rows(foreign, assembly)
    )
    return pl.concat([native, converted])


def _reject_out_of_bounds(rows: pl.DataFrame, assembly: Assembly) -> pl.DataFrame:
    lengths = get_contig_lengths(assembly)
    max_positions = rows.group_by("chrom").agg(pl.max("pos")).drop_nulls()
    if all(pos <= lengths.get(chrom, pos) for chrom, pos in max_positions.rows()):
        return rows
    length = pl.col("chrom").replace_strict(lengths, default=None, return_dtype=pl.Int64)
    out_of_bounds, in_bounds = split_rows(rows, _HAS_COORDINATES & (pl.col("pos") > length))
    reason = pl.format(f"chromosome {{}} of {assembly} ends at {{}}", "chrom", length)
    matches_assembly = pl.when(pl.col("chrom") != "MT").then(False)
    return pl.concat(
        [
            in_bounds,
            reject_rows(out_of_bounds, reason).with_columns(matches_assembly=matches_assembly),
        ]
    )


def _convert_to_rsid_rows(rows: pl.DataFrame, assembly: Assembly) -> pl.DataFrame:
    """Replace coordinates by the row's rsID, and reject the rows that have none."""
    input_assembly = get_other_assembly(assembly)
    with_rsid, without_rsid = split_rows(
        rows, pl.col("rsid").is_not_null() & (KIND != InputKind.REGION)
    )
    with_rsid = append_note(
        with_rsid, pl.lit(f"only its rsID is used, as its position is on {input_assembly}")
    )
    # Between assemblies, REF and ALT can be swapped and a region can be inverted.
    with_rsid = with_rsid.with_columns(
        kind=pl.lit(InputKind.RSID),
        effect_allele=pl.coalesce(_EFFECT, _ALT),
        other_allele=pl.when(_EFFECT == _REF).then(_ALT).otherwise(pl.coalesce(_OTHER, _REF)),
        alt=pl.lit(None, pl.String),
        forward=False,
    )
    reason = (
        f"it is on {input_assembly} and the sources are on {assembly}: "
        f"add a to_{assembly} chain to [liftover]"
    )
    return pl.concat([with_rsid, reject_rows(without_rsid, pl.lit(reason))])


def _lift_rows(rows: pl.DataFrame, source_set: SourceSet, origins: InputOrigins) -> pl.DataFrame:
    chain, failure = source_set.chains[source_set.assembly], pl.col("failure")
    alleles, spans = split_rows(add_origin_columns(rows), KIND == InputKind.ALLELE)
    frames = [_lift_alleles(alleles, chain, source_set.genome), _lift_spans(spans, chain)]
    lifted = pl.concat(frame.select(*alleles.columns, "flipped", failure) for frame in frames)
    origins.add(lifted.filter(failure.is_null()))
    lifted = append_note(
        lifted, pl.when(failure.is_null()).then(pl.format("lifted from {}", "assembly"))
    )
    if inverse := source_set.chains.get(get_other_assembly(source_set.assembly)):
        spans = lifted.select(chrom="origin_chrom", start="origin_pos", end="origin_pos")
        is_one_way = pl.lit(chain.lift_regions(spans, inverse)["failure"]).is_not_null()
        note = pl.lit(f"{ROUND_TRIP_FAILURE}, so the sequence may be duplicated")
        lifted = append_note(lifted, pl.when(failure.is_null(), is_one_way).then(note))
    reason = pl.format(f"not lifted to {source_set.assembly}: {{}}", failure)
    return reject_rows(lifted, reason).select(rows.columns)


def _lift_alleles(rows: pl.DataFrame, chain: Liftover, genome: Genome | None) -> pl.DataFrame:
    """Lift allele rows. Both alleles can change, so the effect allele is tracked by its role."""
    was_alt = pl.when(_EFFECT == _ALT).then(True).when(_EFFECT == _REF).then(False)
    lifted = chain.lift_alleles(rows.with_columns(was_alt=was_alt), genome)
    is_alt = pl.col("was_alt") != pl.col("swapped")
    lifted = lifted.with_columns(
        effect_allele=pl.when(is_alt).then(_ALT).when(~is_alt).then(_REF),
        other_allele=pl.when(is_alt).then(_REF).when(~is_alt).then(_ALT),
        flags=add_flags(pl.when("swapped").then(encode_flag(Flag.REF_ALT_SWAPPED))),
    )
    return append_note(lifted, pl.when("swapped").then(pl.lit(REF_ALT_SWAP_NOTE)))


def _lift_spans(rows: pl.DataFrame, chain: Liftover) -> pl.DataFrame:
    lifted = chain.lift_regions(
        rows.select("chrom", start="pos", end=pl.max_horizontal("pos", "end"))
    )
    flipped, start = pl.lit(lifted["flipped"]), pl.lit(lifted["start"])
    # On the opposite strand, a multi-base edit starts at its other end.
    is_long = (KIND == InputKind.EDIT) | (
        pl.concat_str(_EFFECT, _OTHER.fill_null("N")).str.len_bytes() > 2
    )
    return rows.with_columns(
        lifted["chrom"],
        lifted["flipped"],
        *(
            pl.when(flipped).then(reverse_complement(allele)).otherwise(allele)
            for allele in (_EFFECT, _OTHER)
        ),
        pos=start,
        end=pl.when(KIND == InputKind.REGION)
        .then(lifted["end"])
        .otherwise(pl.col("end") - pl.col("pos") + start),
        failure=pl.when(flipped, is_long)
        .then(pl.lit("it changes strand"))
        .otherwise(lifted["failure"]),
    )

"""Construction of a `Family` from the inputs, and flagging of the alleles no patient carries."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from varweigh.genomics.inheritance import Person
from varweigh.io.frame_batches import align_chunks, gather_rows, iter_slices
from varweigh.mediator.study.family.calls import HAS_ALT, HAS_MISSING, HAS_REF, Family
from varweigh.schema.calls import (
    BALANCE_DECIMALS,
    build_missing_calls,
    concat_calls,
    decode_calls,
    encode_calls,
)
from varweigh.schema.entities import Assembly
from varweigh.schema.flags import Flag, add_flags, encode_flag, has_flag
from varweigh.schema.inputs import ParsedInput
lazy from varweigh.mediator.study.family.checks import (
    check_allele_depths,
    check_sexes,
    iter_parentage_warnings,
)


@dataclass(frozen=True, eq=False, repr=False)
class InputCalls:
    """The calls of `people` in the concatenated rows of all inputs."""

    people: Sequence[Person]
    inputs: pl.Series
    """The `input` of each row. The calls of a row apply to every row with the same `input`."""
    calls: Mapping[str, pl.DataFrame]
    """By sample, in the order of the files, an `encode_calls` frame with a call for each row."""


def collect_calls(people: Sequence[Person], parsed_inputs: Sequence[ParsedInput]) -> InputCalls:
    samples = dict.fromkeys(sample for parsed in parsed_inputs for sample in parsed.calls)
    calls = {
        sample: concat_calls(
            parsed.calls[sample]
            if sample in parsed.calls
            else build_missing_calls(parsed.rows.height)
            for parsed in parsed_inputs
        )
        for sample in samples
        if any(person.sample == sample for person in people)
    }
    return InputCalls(people, pl.concat(parsed.rows["input"] for parsed in parsed_inputs), calls)


def flag_non_carriers(rows: pl.DataFrame, input_calls: InputCalls) -> pl.DataFrame:
    """Flag the input `rows` whose ALT no affected person is called with.

    An allele is retained if an affected person's call is missing and a relative carries it.
    """
    if not input_calls.calls:
        return rows
    affected = [person.sample for person in input_calls.people if person.affected]
    duplicates = _select_duplicates(rows["input"])

    def has_call(condition: pl.Expr, samples: Iterable[str]) -> pl.Series:
        """Return whether a call of one of `samples` satisfies `condition`, for each row."""
        mask = pl.repeat(False, rows.height, eager=True)
        for sample in input_calls.calls.keys() & samples:
            calls = input_calls.calls[sample]["call"]
            mask |= calls.is_in(
                calls.unique().to_frame().filter(condition)["call"].implode()
            ).fill_null(False)
        is_any = pl.lit(mask.gather(duplicates["index"])).alias("mask")
        merged = duplicates.with_columns(is_any).select(pl.col("mask").any().over("input"))
        return mask.scatter(duplicates["index"], merged["mask"])

    is_called = has_call(pl.col("call").is_not_null(), input_calls.calls)
    conditions = {Flag.NO_AFFECTED_CARRIER: HAS_ALT, Flag.NO_AFFECTED_REF_CARRIER: HAS_REF}
    flags = rows[["flags"]]
    for flag, has_allele in conditions.items():
        is_carried = has_call(has_allele | HAS_MISSING, affected)
        is_carried &= has_call(has_allele, input_calls.calls)
        is_flagged = pl.lit(is_called & ~is_carried)
        flags = flags.select(add_flags(pl.when(is_flagged).then(encode_flag(flag))))
    return align_chunks(rows.with_columns(flags.rechunk()))


def _select_duplicates(values: pl.Series) -> pl.DataFrame:
    """Return the duplicated `values` and their `index`. A hash collision adds a false positive."""
    hashes = values.hash()
    ordered = np.sort(hashes.to_numpy())
    indexes = hashes.is_in(pl.Series(ordered[1:][ordered[1:] == ordered[:-1]]).implode()).arg_true()
    return gather_rows(values.to_frame(), indexes).with_columns(index=indexes)


def load_family(
    input_calls: InputCalls, entries: pl.DataFrame, assembly: Assembly
) -> tuple[Family | None, list[str]]:
    """Return the family's calls for the alleles of `entries`, and the pedigree's warnings."""
    if not input_calls.calls or (links := _link_entries(input_calls, entries)).is_empty():
        return None, []
    calls = {
        sample: concat_calls(
            _orient_calls(gather_rows(frame, batch["row"]), batch["is_swapped"])
            for batch in iter_slices(links)
        )
        for sample, frame in input_calls.calls.items()
    }
    variants, calls = _select_distinct_calls(links["variant"], calls)
    people, missing_calls = input_calls.people, build_missing_calls(len(variants))
    person_calls = [calls.get(person.sample, missing_calls) for person in people]
    family = Family.from_variants(people, variants, person_calls, assembly)
    family, depth_warnings = check_allele_depths(family)
    family, sex_warnings = check_sexes(family)
    return family, [*depth_warnings, *sex_warnings, *iter_parentage_warnings(family)]


def _link_entries(input_calls: InputCalls, entries: pl.DataFrame) -> pl.DataFrame:
    """Return `row variant is_swapped` for each input row that has a call and an allele."""
    alleles = entries.select("input", "variant", is_swapped=has_flag(Flag.REF_ALT_SWAPPED))
    is_called = pl.any_horizontal(
        frame["call"].is_not_null() for frame in input_calls.calls.values()
    )
    rows = input_calls.inputs.to_frame().with_columns(is_called=is_called).with_row_index("row")
    if rows["input"].equals(alleles["input"]):  # Each row has one entry.
        links = rows.hstack(alleles.drop("input"))
    else:
        links = rows.join(alleles.unique(maintain_order=True), "input", maintain_order="left_right")
    is_linked = pl.col("is_called") & pl.col("variant").is_not_null()
    return links.drop("input").filter(is_linked)


def _select_distinct_calls(
    variants: pl.Series, calls: dict[str, pl.DataFrame]
) -> tuple[pl.Series, dict[str, pl.DataFrame]]:
    """Of a sample's several records of one allele, select the one that calls it."""
    if (duplicates := _select_duplicates(variants)).is_empty():
        return variants, calls
    selections = [
        duplicates.with_columns(frame["call"].gather(duplicates["index"]))
        .sort(~HAS_ALT, HAS_MISSING, nulls_last=True, maintain_order=True)
        .unique("variant", keep="first")
        .sort("variant")["index"]
        for frame in calls.values()
    ]
    # An allele takes the position of the first sample's record.
    indexes = pl.int_range(len(variants), dtype=pl.UInt32, eager=True)
    is_retained = ~indexes.is_in(duplicates["index"].implode()) | indexes.is_in(
        selections[0].implode()
    )
    return variants.filter(is_retained), {
        sample: frame[indexes.clone().scatter(selections[0], selection).filter(is_retained)]
        for (sample, frame), selection in zip(calls.items(), selections, strict=True)
    }


def _orient_calls(calls: pl.DataFrame, is_swapped: pl.Series) -> pl.DataFrame:
    """Express the calls whose REF and ALT the liftover swapped in terms of the new ALT."""
    if not is_swapped.any():
        return calls
    codes = pl.col("call").str.replace_many({"0": "1", "1": "0"}).str.split("/")
    swapped_values = {
        "call": codes.list.eval(pl.element().sort()).list.join("/"),
        "allele_balance": (1 - pl.col("allele_balance")).round(BALANCE_DECIMALS),
        "haplotype": 1 - pl.col("haplotype"),
    }
    oriented = decode_calls(calls).with_columns(
        pl.when(is_swapped).then(value).otherwise(name).alias(name)
        for name, value in swapped_values.items()
    )
    return encode_calls(oriented)

"""Comparison of the pedigree's sexes and parents with the genotypes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from varweigh.genomics.inheritance import AUTOSOME, MT, X
from varweigh.mediator.study.family.calls import Family
from varweigh.schema.calls import decode_calls

# Heuristics, set between calling errors and the rates expected of a wrong sex or parent.
_MIN_X_CALLS, _MAX_MALE_HETEROZYGOSITY, _MIN_FEMALE_HETEROZYGOSITY = 20, 0.2, 0.4
_MIN_SITES, _MAX_PARENT_ERROR_RATE, _MAX_TRIO_ERROR_RATE, _MAX_CONCORDANCE = 100, 0.02, 0.05, 0.95
# Calling errors give a few percent of calls that their own reads rule out.
_MAX_CONTRADICTED_FRACTION, _MIN_CONTRADICTED_CALLS = 0.15, 4


def check_allele_depths(family: Family) -> tuple[Family, list[str]]:
    """Discard the allele balances, with a warning, if AD cannot be the basis of the GT values."""
    balance, call = pl.col("allele_balance"), pl.col("call")
    is_contradicted = (
        pl.when(call == "0/0")
        .then(balance >= 0.4)
        .when(call == "1/1")
        .then(balance <= 0.6)
        .when(call == "0/1")
        .then((balance == 0) | (balance >= 0.95))
    )
    contradictions = pl.concat(
        decode_calls(calls).select(is_contradicted).to_series()
        for batch in family.iter_batches(pl.col("region") != MT)
        for calls in batch.calls
    )
    count = contradictions.sum()
    fraction = count / max(contradictions.count(), 1)
    if count < _MIN_CONTRADICTED_CALLS or fraction <= _MAX_CONTRADICTED_FRACTION:
        return family, []
    warning = (
        f"AD contradicts GT in {fraction:.0%} of the calls, as in an edited or wrongly split VCF, "
        "so allele balance is not used."
    )
    calls = [frame.with_columns(allele_balance=pl.lit(None, pl.Float32)) for frame in family.calls]
    return replace(family, calls=calls), [warning]


def check_sexes(family: Family) -> tuple[Family, list[str]]:
    """Infer each unknown sex from X heterozygosity, and warn of each that it contradicts."""
    x_calls = pl.concat(
        genotypes.filter("reliable", ~pl.col("zygosity").is_in(("reference", "unknown"))).select(
            "sample", "zygosity"
        )
        for batch in family.iter_batches(pl.col("region") == X)
        for genotypes in batch.person_genotypes
    )
    counts = x_calls.group_by("sample").agg((pl.col("zygosity") == "heterozygous").mean(), pl.len())
    rates = {sample: rate for sample, rate, count in counts.rows() if count >= _MIN_X_CALLS}
    sexes = {sample: sex for sample, rate in rates.items() if (sex := _infer_sex(rate))}
    warnings = [
        f"{person.sample} is recorded as {person.sex}, but appears {sexes[person.sample]}: "
        f"{rates[person.sample]:.0%} of their X variants are heterozygous. Check for a sample swap."
        for person in family.people
        if person.sex and sexes.get(person.sample, person.sex) != person.sex
    ]
    people = [replace(p, sex=p.sex or sexes.get(p.sample)) for p in family.people]
    return replace(family, people=people), warnings


def _infer_sex(heterozygosity: float) -> Literal["male", "female"] | None:
    if heterozygosity <= _MAX_MALE_HETEROZYGOSITY:
        return "male"
    return "female" if heterozygosity >= _MIN_FEMALE_HETEROZYGOSITY else None


def iter_parentage_warnings(family: Family) -> Iterator[str]:
    """Yield a warning for each parent or pair of parents that the autosomal calls contradict."""
    indexes = {person.sample: index for index, person in enumerate(family.people)}
    if not any(indexes.keys() & {person.father, person.mother} for person in family.people):
        return
    matrices = (batch.matrix for batch in family.iter_batches(pl.col("region") == AUTOSOME))
    copies = np.concatenate(
        [np.where(calls.min_copies == calls.max_copies, calls.min_copies, -1) for calls in matrices]
    )
    is_known = copies >= 0
    for child, person in enumerate(family.people):
        parents = [indexes[name] for name in (person.father, person.mother) if name in indexes]
        # Sites at which all are REF say nothing, and a cohort VCF has many.
        columns = [child, *parents]
        sites = copies[is_known[:, columns].all(axis=1)][:, columns]
        sites = sites[sites.any(axis=1)]
        if not parents or len(sites) < _MIN_SITES:
            continue
        problems = []
        for column, parent in enumerate(parents, start=1):
            differences, name = (
                np.abs(sites[:, 0] - sites[:, column]),
                family.people[parent].sample,
            )
            if (rate := (differences == 2).mean()) > _MAX_PARENT_ERROR_RATE:
                problems.append(f"they share no allele with {name} at {rate:.1%}")
            elif (rate := (differences == 0).mean()) > _MAX_CONCORDANCE:
                problems.append(f"they have the same call as {name} at {rate:.1%}")
        if len(parents) == 2 and not problems:
            least, most = (sites[:, 1:] == 2).sum(axis=1), (sites[:, 1:] > 0).sum(axis=1)
            rate = ((sites[:, 0] < least) | (sites[:, 0] > most)).mean()
            if rate > _MAX_TRIO_ERROR_RATE:
                problems.append(f"there are Mendelian errors at {rate:.1%}")
        if problems:
            yield (
                f"The genotypes contradict the parents of {person.sample}: "
                f"{' and '.join(problems)} of {len(sites):,} sites. "
                "Check the PED file, and for a sample swap."
            )

"""The frequency model: the estimates that the table, `--where` and the rules all read.

Both estimates use only an allele's own `Frequency` records, and prefer them in the same order.
"""

import re
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from varweigh.schema.encoding import EncodedText, TextEncoder, encode_text
from varweigh.schema.indexes import (
    Array,
    build_indexes,
    compress_codes,
    find_group_maxima,
    find_group_ties,
    invert_indexes,
)

EXCLUDED_POPULATIONS = ("AMI", "ASJ", "FIN", "MID", "OTH", "REMAINING")
"""Founder and unassigned groups, which gnomAD's group maximum also omits."""

_Z_95 = 1.6449
"""The one-sided 95% quantile of the normal distribution."""
_MIN_ALLELE_NUMBER = 2_000
"""ClinGen's minimum sample for the stand-alone benign criterion (Ghosh et al. 2018)."""
_MIN_FALLBACK_COUNT = 5
"""With fewer ALT copies, a sample below `_MIN_ALLELE_NUMBER` is uninformative."""
_MIN_RELIABLE_COUNT = 20
"""With this many ALT copies, the relative error is small in a sample of any size."""

# Approximate allele numbers, for records without counts: (study pattern, all samples, one
# continental population). The first match applies. The values are of the order of the study's
# smaller releases and populations, since an underestimate only widens the confidence interval.
_NOMINAL_ALLELE_NUMBERS = (
    ("gnomad.*genomes", 30_000, 5_000),
    ("gnomad", 250_000, 16_000),
    ("exac", 120_000, 8_000),
    ("topmed", 125_000, 5_000),
    ("^(go)?esp$", 13_000, 4_000),
    ("maximum of studies", 5_000, 5_000),
    ("^1000 ?g", 5_000, 1_000),
    # dbSNP lists these small panels without counts, often as 0.5 for one heterozygote.
    ("^(sgdp_prj|siberian|genome_dk|qatari|prjeb)", 1, 1),
)


_IS_POOLED = pl.col("population").str.to_uppercase().eq_missing("ALL")


class _Tier(IntEnum):
    """The precedence of a record. A higher tier overrides a lower one."""

    UNINFORMATIVE = 0
    ABSENT = 1
    FAILED_FILTER = 2
    SMALL_SAMPLE = 3
    RELIABLE = 4


class _Samples(NamedTuple):
    """The properties of `Frequency` records that the model reads, as parallel arrays."""

    allele: Array
    """A small integer for each `variant`."""
    frequency: Array
    size: Array
    """The reported, implied or nominal allele number; NaN if it is unknown."""
    tier: Array
    is_pooled: Array
    studies: EncodedText
    populations: EncodedText


def estimate_allele_number(records: pl.DataFrame) -> pl.Series:
    """Return the reported, implied or nominal allele number of each record; null if unknown."""
    studies, populations = encode_text(records["study"]), encode_text(records["population"])
    return _estimate_sizes(records, studies, populations.evaluate(_IS_POOLED))


def apply_frequency_model(records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `records` with `max_frequency` on at most one of each allele, and their summary.

    A passing `filter` is cleared. The summary has one row for each allele:
    `variant frequency frequency_filter max_frequency max_frequency_population`.
    """
    if records["filter"].count():
        text = pl.col("filter").cast(pl.String)
        has_passed = text.str.to_uppercase().is_in(["PASS", ".", ""])
        records = records.with_columns(filter=pl.when(~has_passed).then(text))
    samples = _describe_samples(records)
    maximum_rows, bounds = _select_maxima(records, samples)
    indexes = build_indexes(invert_indexes(maximum_rows, records.height))
    records = records.with_columns(max_frequency=pl.Series(bounds).gather(indexes))

    overall_rows = _select_overall(records, samples)
    rows_by_allele = np.full(samples.allele.max(initial=0) + 1, -1)
    rows_by_allele[samples.allele[maximum_rows]] = maximum_rows
    overall = records.select("variant", "frequency", frequency_filter="filter")[overall_rows]
    maxima = records.select("max_frequency", max_frequency_population="population")
    maxima = maxima[build_indexes(rows_by_allele[samples.allele[overall_rows]])]
    return records, overall.hstack(maxima)


def _select_maxima(records: pl.DataFrame, samples: _Samples) -> tuple[Array, Array]:
    """Return the row that gives each allele's `max_frequency`, and that value."""
    rows = _find_maximum_candidates(samples)
    rows = rows[find_group_ties(samples.allele.take(rows), samples.tier.take(rows))]
    frequencies = samples.frequency.take(rows)
    bounds = _compute_lower_bounds(frequencies, samples.size.take(rows))
    selected = find_group_maxima(
        samples.allele.take(rows),
        *(np.fmin(bounds, np.inf), np.fmin(frequencies, np.inf)),
        *(records[name].to_numpy().take(rows) for name in ("belief", "join")),
        *(_rank_text(text, rows) for text in (samples.populations, samples.studies)),
    )
    return rows[selected], bounds[selected]


def _select_overall(records: pl.DataFrame, samples: _Samples) -> Array:
    """Return the row that gives each allele's `frequency`."""
    is_present = (samples.tier > _Tier.ABSENT).astype(np.int8)
    precedences = (2 * is_present + samples.is_pooled) * len(_Tier) + samples.tier
    rows = find_group_ties(samples.allele, precedences)
    selected = find_group_maxima(
        samples.allele.take(rows),
        np.nan_to_num(samples.size.take(rows), nan=_MIN_ALLELE_NUMBER),
        np.fmin(samples.frequency.take(rows), np.inf),
        _rank_text(encode_text(records["filter"]), rows),
    )
    return np.take(rows, selected)


def _rank_text(text: EncodedText, rows: Array) -> Array:
    """Return integers in the order of `text` at `rows`, in which null sorts first."""
    return np.roll(np.arange(text.values.len()), -1).take(text.codes.take(rows))


def _find_maximum_candidates(samples: _Samples) -> Array:
    """Return the indexes of the records that may give their allele's maximum frequency."""
    is_excluded = pl.col("population").str.to_uppercase().is_in(EXCLUDED_POPULATIONS)
    is_informative = samples.tier > _Tier.UNINFORMATIVE
    is_included = samples.populations.evaluate(~is_excluded.fill_null(False))
    is_continental = ~samples.is_pooled & is_included & is_informative
    groups = samples.studies.codes * (samples.allele.max(initial=0) + 1) + samples.allele
    max_tiers = np.zeros(groups.max(initial=0) + 1, samples.tier.dtype)
    np.maximum.at(max_tiers, groups, samples.tier * is_continental)
    max_frequencies = np.full(max_tiers.size, -1.0)
    by_population = np.flatnonzero(~samples.is_pooled)
    np.maximum.at(max_frequencies, groups[by_population], samples.frequency[by_population])
    # A pooled frequency includes the founder groups. It applies only if its study reports no
    # continental population of the same tier, or if the reported populations cannot explain it.
    pooled = np.flatnonzero(samples.is_pooled & is_informative)
    max_tier, max_frequency = max_tiers[groups[pooled]], max_frequencies[groups[pooled]]
    is_unexplained = (max_frequency >= 0) & (max_frequency < samples.frequency[pooled])
    is_candidate = is_continental
    is_candidate[pooled] = (max_tier < samples.tier[pooled]) | is_unexplained
    return np.flatnonzero(is_candidate)


def _describe_samples(records: pl.DataFrame) -> _Samples:
    studies, populations = encode_text(records["study"]), encode_text(records["population"])
    is_pooled, frequencies = populations.evaluate(_IS_POOLED), records["frequency"].to_numpy()
    sizes = _estimate_sizes(records, studies, is_pooled).to_numpy()
    alleles = compress_codes(TextEncoder(records["variant"]).encode(records["variant"]))
    tiers = _assign_tiers(records, (frequencies * sizes).round(), sizes < _MIN_ALLELE_NUMBER)
    return _Samples(alleles, frequencies, sizes, tiers, is_pooled, studies, populations)


def _estimate_sizes(records: pl.DataFrame, studies: EncodedText, is_pooled: Array) -> pl.Series:
    numbers = _get_nominal_numbers(studies.values).take(2 * studies.codes + ~is_pooled)
    nominal = pl.lit(pl.Series(numbers, nan_to_null=True))
    one_copy = pl.when(pl.col("frequency") > 0).then(1 / pl.col("frequency"))
    size = pl.coalesce(
        "allele_number",
        pl.when(pl.col("allele_count") > 0).then(pl.col("allele_count") * one_copy),
        pl.when(nominal.is_not_null()).then(pl.max_horizontal(nominal, one_copy)),
    )
    return records.select(sample_size=size.cast(pl.Float64)).to_series()


def _get_nominal_numbers(studies: pl.Series) -> Array:
    """Return for each study its allele numbers, of all samples and of one population, or NaN."""
    numbers = np.full((studies.len(), 2), np.nan)
    for index, study in enumerate(studies.fill_null("").str.to_lowercase()):
        matches = (
            values for pattern, *values in _NOMINAL_ALLELE_NUMBERS if re.search(pattern, study)
        )
        numbers[index] = next(matches, np.nan)
    return numbers


def _assign_tiers(records: pl.DataFrame, counts: Array, is_small: Array) -> Array:
    """Return each record's `_Tier`. Of the conditions below, the last that holds applies."""
    tiers = np.full(records.height, _Tier.RELIABLE, np.int8)
    for tier, applies in (
        (_Tier.SMALL_SAMPLE, is_small & (counts < _MIN_RELIABLE_COUNT)),
        (_Tier.FAILED_FILTER, records["filter"].is_not_null().to_numpy()),
        (_Tier.UNINFORMATIVE, is_small & (counts < _MIN_FALLBACK_COUNT)),
        (_Tier.ABSENT, records["absent"].fill_null(False).to_numpy()),
    ):
        tiers[np.flatnonzero(applies)] = tier
    return tiers


def _compute_lower_bounds(frequencies: Array, sizes: Array) -> Array:
    """Return the one-sided 95% Poisson limits, by Byar's approximation.

    A frequency from a sample of unknown size has no interval, and is returned unchanged.
    """
    frequency, count = pl.col("frequency"), pl.col("count")
    factor = (1 - 1 / (9 * count) - _Z_95 / (3 * count.sqrt())).clip(0) ** 3
    bound = pl.when(count > 0).then((frequency * factor).round_sig_figs(4)).otherwise(frequency)
    samples = pl.DataFrame(
        {"frequency": frequencies, "count": frequencies * sizes}, nan_to_null=True
    )
    return samples.select(bound).to_series().to_numpy()

"""Allele counts and linkage disequilibrium from bit-packed genotypes.

A site is a row of 64-bit words with two adjacent bits per sample, one for each haplotype.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]
RowIndices = NDArray[np.intp]
Floats = NDArray[np.float64]

FIRST_HAPLOTYPE_MASK = np.uint64(0x5555_5555_5555_5555)
"""The first bit of each sample."""
ONE = np.uint64(1)
_TOLERANCE = 1e-9


def pack_bits(flags: NDArray[np.bool_]) -> Bits:
    """Pack `flags`, one per haplotype along the last axis, into 64-bit words."""
    return as_words(np.packbits(flags, axis=-1, bitorder="little"))


def as_words(octets: NDArray[np.uint8]) -> Bits:
    *rows, width = octets.shape
    padded = np.zeros((*rows, -(-width // 8) * 8), np.uint8)
    padded[..., :width] = octets
    return padded.view("<u8")


def count_bits(bits: Bits) -> Floats:
    # A product with ones sums short rows several times faster than sum() does.
    ones = np.ones(bits.shape[-1], np.float32)
    return np.asarray(np.bitwise_count(bits).astype(np.float32) @ ones, np.float64)


class LinkedPairs(NamedTuple):
    """Pairs in LD. `lead` is an index into the queried leads, and `proxy` a row index."""

    lead: RowIndices
    proxy: RowIndices
    r: Floats
    d_prime: Floats


@dataclass(frozen=True)
class Calls:
    """Bit-packed genotypes, with one row per site."""

    alt: Bits
    """The haplotype carries ALT."""
    called: Bits
    """The haplotype is called. A haploid sample has one such bit."""
    unphased: Bits
    """Set on a sample's first bit if it is heterozygous with unknown phase."""

    def __getitem__(self, rows: RowIndices | NDArray[np.bool_]) -> Calls:
        return Calls(self.alt[rows], self.called[rows], self.unphased[rows])

    def select_samples(self, samples: Bits) -> Calls:
        words = np.flatnonzero(samples)
        planes = (self.alt, self.called, self.unphased)
        return Calls(*(plane.take(words, axis=1) & samples[words] for plane in planes))

    def to_dosages(self) -> Floats:
        """Return sites by samples: the ALT count, doubled for a haploid call. NaN if uncalled.

        Samples with no call at any site are omitted.
        """
        alt, called = (
            np.unpackbits(np.ascontiguousarray(plane).view(np.uint8), axis=1, bitorder="little")
            for plane in (self.alt, self.called)
        )
        alt, called = alt[:, ::2] + alt[:, 1::2], called[:, ::2] + called[:, 1::2]
        samples = called.any(axis=0)
        return np.asarray(2.0 * alt[:, samples] / np.where(called, called, np.nan)[:, samples])

    @cached_property
    def alt_counts(self) -> Floats:
        return count_bits(self.alt)

    @cached_property
    def called_counts(self) -> Floats:
        return count_bits(self.called)

    @cached_property
    def _is_complete(self) -> bool:
        return bool((self.called == self.called[:1]).all())

    @cached_property
    def _has_unphased(self) -> bool:
        return bool(self.unphased.any())

    @cached_property
    def _minor_log_odds(self) -> Floats:
        """The log odds of the minor allele."""
        return -np.abs(np.log(self.alt_counts / (self.called_counts - self.alt_counts)))

    def find_linked_pairs(
        self, leads: RowIndices, first: RowIndices, last: RowIndices, min_r2: float
    ) -> LinkedPairs:
        """Return each lead's pairs with r2 >= `min_r2` among the rows in its `[first, last)`.

        Every site must be polymorphic. Unknown phase is estimated by maximum likelihood.
        """
        tables = [
            self._count_haplotypes(*window, min_r2)
            for window in zip(leads, first, last, strict=True)
        ]
        proxies = np.concatenate([np.empty(0, np.intp), *(rows for rows, _ in tables)])
        lead = np.repeat(np.arange(len(leads)), [len(rows) for rows, _ in tables])
        n, a, b, alt_alt, ambiguous = np.concatenate(
            [np.empty((5, 0)), *(t for _, t in tables)], axis=1
        )
        a, b, alt_alt, ambiguous = a / n, b / n, alt_alt / n, ambiguous / n
        if len(unphased_rows := np.flatnonzero(ambiguous)):
            alt_alt[unphased_rows] += _estimate_cis_frequency(
                a[unphased_rows], b[unphased_rows], alt_alt[unphased_rows], ambiguous[unphased_rows]
            )
        d = alt_alt - a * b
        r = np.clip(d / np.sqrt(a * (1 - a) * b * (1 - b)), -1, 1)
        d_max = np.where(
            d > 0, np.minimum(a * (1 - b), (1 - a) * b), np.minimum(a * b, (1 - a) * (1 - b))
        )
        keep = (r * r >= min_r2 - _TOLERANCE) & (proxies != leads[lead])
        return LinkedPairs(
            lead[keep], proxies[keep], r[keep], np.minimum(np.abs(d) / d_max, 1)[keep]
        )

    def _count_haplotypes(
        self, lead: int, first: int, last: int, min_r2: float
    ) -> tuple[RowIndices, Floats]:
        """Return the rows that may reach `min_r2` with `lead`, and five counts for each.

        They are the called haplotypes, those with ALT at the lead, at the row and at both, and the
        unphased double heterozygotes.
        """
        if self._is_complete:
            # r2 cannot exceed the ratio of the two minor alleles' odds.
            max_log_odds_difference = _TOLERANCE - np.log(max(min_r2, 1e-300))
            rows = first + np.flatnonzero(
                np.abs(self._minor_log_odds[first:last] - self._minor_log_odds[lead])
                <= max_log_odds_difference
            )
        else:
            rows = np.arange(first, last)
        lead_alt, alt = self.alt[lead], self.alt.take(rows, axis=0)
        table = np.zeros((5, len(rows)))
        n, a, b, alt_alt, ambiguous = table
        if self._is_complete:
            n[:], a[:], b[:] = (
                self.called_counts[lead],
                self.alt_counts[lead],
                self.alt_counts[rows],
            )
        else:
            both_called = self.called[rows] & self.called[lead]
            n[:], a[:], b[:] = (
                count_bits(both_called),
                count_bits(both_called & lead_alt),
                count_bits(both_called & alt),
            )
        shared = alt & lead_alt
        if self._has_unphased:
            ambiguous_bits = self.unphased.take(rows, axis=0)
            if (lead_unphased := self.unphased[lead]).any():
                ambiguous_bits |= lead_unphased & self._heterozygous.take(rows, axis=0)
            ambiguous_bits &= self._heterozygous[lead]
            ambiguous[:] = count_bits(ambiguous_bits)
            shared &= ~(ambiguous_bits * np.uint64(3))
        alt_alt[:] = count_bits(shared)
        d, variance_product = alt_alt * n - a * b, a * (n - a) * b * (n - b)
        max_abs_d = np.maximum(np.abs(d), np.abs(d + ambiguous * n))
        keep = np.flatnonzero(
            (variance_product > 0) & (max_abs_d**2 >= (min_r2 - _TOLERANCE) * variance_product)
        )
        return rows[keep], table[:, keep]

    @cached_property
    def _heterozygous(self) -> Bits:
        return get_heterozygous_mask(self.alt, self.called)


def get_heterozygous_mask(alt: Bits, called: Bits) -> Bits:
    return (alt ^ (alt >> ONE)) & called & (called >> ONE) & FIRST_HAPLOTYPE_MASK


def _estimate_cis_frequency(a: Floats, b: Floats, both: Floats, ambiguous: Floats) -> Floats:
    """Estimate the ALT-ALT haplotype frequency that unphased double heterozygotes add to `both`.

    The likelihood is stationary at the roots of a cubic (Hill 1974), so no iteration is needed.
    """
    neither = 1 - a - b + both
    only_a, only_b = a - both, b - both
    # x (only_a - x)(only_b - x) = (ambiguous - x)(both + x)(neither + x),
    # rearranged as x^3 + k2 x^2 + k1 x + k0 = 0.
    k2 = (both + neither - only_a - only_b - ambiguous) / 2
    k1 = (only_a * only_b + both * neither - ambiguous * (both + neither)) / 2
    k0 = -ambiguous * both * neither / 2
    p, q = k1 / 3 - k2**2 / 9, k2 * k1 / 6 - k2**3 / 27 - k0 / 2
    discriminant = q * q + p * p * p
    root = np.sqrt(np.abs(discriminant))
    single = np.cbrt(q + root) + np.cbrt(q - root)
    # Of three real roots, the middle one is a minimum.
    angle, radius = np.arctan2(root, q) / 3, 2 * np.sqrt(np.abs(p))
    outer = radius * np.cos([angle, angle + 2 * np.pi / 3])
    x = np.clip(np.where(discriminant > 0, single, outer) - k2 / 3, 0, ambiguous)

    def log(frequency: Floats) -> Floats:
        return np.log(np.maximum(frequency, 1e-300))

    likelihood = (
        both * log(both + x)
        + neither * log(neither + x)
        + (only_a - ambiguous) * log(only_a - x)
        + (only_b - ambiguous) * log(only_b - x)
        + ambiguous * log((both + x) * (neither + x) + (only_a - x) * (only_b - x))
    )
    return np.asarray(np.where(likelihood[0] >= likelihood[1], x[0], x[1]))

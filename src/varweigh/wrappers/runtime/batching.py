"""Grouping of keys into request batches."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Crowd:
    """The limits of a larger batch, for alleles close enough to be queried as one region."""

    keys: int
    bases: int
    """The maximum distance between the first and the last allele."""


def split_chunks[T](items: list[T], size: int) -> list[list[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def split_batches(rows: Rows, size: int, crowd: Crowd | None) -> list[Rows]:
    """Split `rows` into batches of `size`, or larger ones within the limits of `crowd`."""
    if crowd is None:
        return split_chunks(rows, size)
    rows, batches, start = sorted(rows, key=_get_position), [], 0
    while start < len(rows):
        chrom, pos = _get_position(rows[start])
        stop = min(start + crowd.keys, len(rows))
        region_stop = bisect_right(rows, (chrom, pos + crowd.bases), start, stop, key=_get_position)
        batches.append(rows[start : max(region_stop, start + size)])
        start += len(batches[-1])
    return batches


def _get_position(allele: dict[str, Any]) -> tuple[str, int]:
    return allele["chrom"], allele["pos"]

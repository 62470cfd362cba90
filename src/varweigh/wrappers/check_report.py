"""The result of reading a file source in full for `varweigh sources check`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class FileReport:
    row_count: int
    record_counts: dict[str, int]
    """Number of records by entity name."""
    duplicate_count: int = 0
    """Number of records that duplicate an earlier record."""
    ref_mismatch_count: int | None = None
    """Number of rows whose REF differs from the genome; None without a genome or alleles."""
    notes: tuple[str, ...] = ()
    """Messages for the user, such as the first REF mismatch."""
    sample_keys: tuple[str, ...] = ()
    """A sample of the file's keys, formatted as inputs to `rank`."""
    is_complete: bool = True
    """False if the file was only opened, so that it has no counts."""


def merge_file_reports(reports: Sequence[FileReport]) -> FileReport:
    record_counts: Counter[str] = Counter()
    for report in reports:
        record_counts.update(report.record_counts)
    mismatch_counts = [r.ref_mismatch_count for r in reports if r.ref_mismatch_count is not None]
    return FileReport(
        sum(report.row_count for report in reports),
        dict(record_counts),
        sum(report.duplicate_count for report in reports),
        sum(mismatch_counts) if mismatch_counts else None,
        tuple(dict.fromkeys(note for report in reports for note in report.notes)),
        reports[0].sample_keys,
        all(report.is_complete for report in reports),
    )


@runtime_checkable
class CheckableSource(Protocol):
    def check(self) -> FileReport:
        """Read the entire file (blocking). Raises at the first value that cannot be parsed."""
        ...

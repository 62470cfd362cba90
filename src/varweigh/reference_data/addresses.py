"""A reachability test of the catalogue's addresses."""

from collections.abc import Iterator

from varweigh.errors import SourceError
from varweigh.network.download import Downloader
from varweigh.reference_data.catalogue import Dataset, apply_mirror, list_request_urls

_PROBE_CHROMOSOME = "22"


def check_addresses(
    dataset: Dataset, downloader: Downloader, mirror: str | None
) -> tuple[list[str], list[str]]:
    """Request one byte from each address of `dataset`, and return the notes and the errors.

    A failure is an error if the file has no usable address: only its first, if it is remote.
    """
    notes: list[str] = []
    errors: list[str] = []
    for file in dataset.files:
        failures = [
            list(_iter_failures([apply_mirror(url, mirror) for url in urls], downloader))
            for urls in list_request_urls(file, [_PROBE_CHROMOSOME])
        ]
        is_unusable = bool(failures[0]) if file.remote else all(failures)
        for url, messages in zip(file.urls, failures, strict=True):
            lines = errors if is_unusable and messages else notes
            lines += messages or [f"reached {apply_mirror(url, mirror)}"]
    return notes, errors


def _iter_failures(urls: list[str], downloader: Downloader) -> Iterator[str]:
    for url in urls:
        try:
            downloader.fetch_validator(url)
        except SourceError as error:
            yield f"{url}: {error}"

"""Installation and update of data sets. A failure leaves the installed version intact."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from varweigh.errors import ConfigError, InputError, OutputError, SourceError
from varweigh.network.download import Downloader
from varweigh.reference_data import conversion
from varweigh.reference_data.catalogue import DataFile, Dataset, apply_mirror
from varweigh.reference_data.presets import build_preset_settings
from varweigh.reference_data.store import DataStore, InstalledFile, Manifest

_WORK_SPACE_FACTOR = 3
"""The assumed peak size of a rewritten file with its spill files, relative to its download."""


@dataclass(frozen=True)
class Installer:
    """Installs into `store`, whose lock the caller holds."""

    store: DataStore
    downloader: Downloader
    report_status: Callable[[str], None]
    report_progress: Callable[[str, int, int | None], None]
    """Takes a file name, and its received and total bytes."""

    def find_manifest(self, name: str) -> Manifest | None:
        """Return the manifest of `name`, or None if it is absent or damaged."""
        with suppress(ConfigError):
            return self.store.read_manifest(name)
        return None

    def check_free_space(self, datasets: Mapping[str, Dataset]) -> None:
        """Raise `OutputError` unless the known sizes of `datasets` fit, with room to convert."""
        download_bytes = work_bytes = 0
        for name, dataset in datasets.items():
            partial_paths = self.store.get_download_directory(name).glob("*")
            download_bytes -= sum(path.stat().st_size for path in partial_paths)
            for file in dataset.select_files(self.store.assembly):
                size = 0 if file.remote else file.size or 0
                steps = dataset.convert.get(file.setting)
                download_bytes += size
                if steps and steps.format in conversion.OUTPUT_NAMES:
                    work_bytes = max(work_bytes, size * _WORK_SPACE_FACTOR)
        required_bytes = download_bytes + work_bytes
        if required_bytes > (free_bytes := shutil.disk_usage(self.store.root).free):
            raise OutputError(
                f"The installation needs about {required_bytes / 1e6:,.0f} MB, and "
                f"{self.store.root} has {free_bytes / 1e6:,.0f} MB free. Pass --directory to use "
                "another disk, or install fewer data sets."
            )

    def is_outdated(self, dataset: Dataset, manifest: Manifest, mirror: str | None) -> bool:
        """Return whether the catalogue entry, the mirror or an unpinned file may have changed."""
        if (manifest.catalogue_digest, manifest.mirror) != (dataset.compute_digest(), mirror):
            return True
        for file in dataset.select_files(self.store.assembly):
            installed = manifest.files[file.setting]
            if not (file.remote or file.sha256 or file.md5) and not self._is_unchanged(installed):
                return True
        return False

    def _is_unchanged(self, file: InstalledFile) -> bool:
        with suppress(SourceError):  # the download tries the other addresses, and reports errors
            return (
                bool(file.validator) and self.downloader.fetch_validator(file.url) == file.validator
            )
        return False

    def install(self, name: str, dataset: Dataset, mirror: str | None) -> Manifest:
        files, previous = dataset.select_files(self.store.assembly), self.find_manifest(name)
        download_directory = self.store.get_download_directory(name)
        retained_names = (download_directory.name, previous.version if previous else "")
        self.store.delete_directories(name, keep=retained_names)
        directory = self.store.get_dataset_directory(name) / secrets.token_hex(6)
        try:
            download_directory.mkdir(parents=True, exist_ok=True)
            directory.mkdir()
            installed_files = {
                file.setting: self._fetch_file(file, download_directory, mirror) for file in files
            }
            settings = build_preset_settings(dataset, files)
            if "release" not in settings and not files[0].remote:
                settings["release"] = _detect_release(dataset, download_directory / files[0].name)
            for file in files:
                if not file.remote:
                    output = self._convert(dataset, file, download_directory / file.name, directory)
                    installed_files[file.setting].path = f"{directory.name}/{output.name}"
            _flush_files(directory)
        except BaseException as error:
            shutil.rmtree(directory, ignore_errors=True)
            if isinstance(error, OSError):
                raise OutputError(
                    f"Cannot write to {directory.parent}: {error.strerror or error}."
                ) from error
            raise
        manifest = Manifest(
            role=dataset.role,
            source=settings,
            replaces=dataset.replaces,
            files=installed_files,
            version=directory.name,
            catalogue_digest=dataset.compute_digest(),
            mirror=mirror,
        )
        self.store.commit(name, manifest)
        return manifest

    def _fetch_file(self, file: DataFile, directory: Path, mirror: str | None) -> InstalledFile:
        urls = [apply_mirror(url, mirror) for url in file.urls]
        if file.remote:
            return InstalledFile(url=urls[0])
        path, errors = directory / file.name, []
        for url in urls:
            try:
                validator = self.downloader.download(
                    url, path, partial(self.report_progress, file.name)
                )
                return InstalledFile(url=url, sha256=_verify_file(file, path), validator=validator)
            except SourceError as error:
                errors.append(f"{url}: {error}")
        raise SourceError("\n  ".join([f"Cannot download {file.name}.", *errors]))

    def _convert(self, dataset: Dataset, file: DataFile, path: Path, directory: Path) -> Path:
        steps = dataset.convert.get(file.setting)
        output = directory / (conversion.get_output_name(path, steps) if steps else path.name)
        if not steps or steps.format not in conversion.OUTPUT_NAMES:
            _link_file(path, output)
        if steps:
            self.report_status(f"Indexing {path.name}")
            try:
                conversion.convert_file(path, steps, self.store.assembly, output)
            except SourceError, InputError:
                path.unlink()  # otherwise the next run would resume the same invalid file
                raise
        return output


def _link_file(path: Path, output: Path) -> None:
    try:
        output.hardlink_to(path)
    except OSError:  # some network file systems have no hard links
        shutil.copyfile(path, output)


def _flush_files(directory: Path) -> None:
    for path in directory.iterdir():
        with path.open("rb") as stream:
            os.fsync(stream.fileno())


def _verify_file(file: DataFile, path: Path) -> str:
    """Return the SHA-256 of `path`. Delete it and raise `SourceError` if it is not `file`."""
    try:
        digests = {"sha256": _compute_digest(path, "sha256")}
        digests |= {"md5": _compute_digest(path, "md5")} if file.md5 else {}
        for algorithm, actual in digests.items():
            if (expected := getattr(file, algorithm)) and actual != expected:
                raise SourceError(f"its {algorithm} checksum is {actual}, expected {expected}")
        if re.match(r"\s*(<!doctype|<html|<\?xml|\Z)", conversion.read_head(path), re.IGNORECASE):
            raise SourceError("the response is empty or a web page, not the data file")
    except SourceError:
        path.unlink()
        raise
    return digests["sha256"]


def _compute_digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(
            stream, lambda: hashlib.new(algorithm, usedforsecurity=False)
        ).hexdigest()


def _detect_release(dataset: Dataset, path: Path) -> str:
    pattern = dataset.release_pattern
    if pattern and (match := re.search(pattern, conversion.read_head(path))):
        return match[1].strip()
    return f"downloaded {datetime.now(UTC).date()}"

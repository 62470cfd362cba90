"""The catalogue of data sets: the packaged file, extended by the user's."""

import hashlib
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from varweigh.errors import ConfigError, format_suggestion
from varweigh.schema.entities import Assembly
from varweigh.schema.validation import StrictModel, validate_settings

CATALOGUE_NAME = "catalogue.toml"
PACKAGED_CATALOGUE = Path(__file__).with_name(CATALOGUE_NAME)
CHROM_PLACEHOLDER = "{chrom}"

Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$")]
Url = Annotated[str, Field(pattern=r"^https?://[^/@\s]+/\S+$")]
Role = Literal["source", "genome", "to_GRCh37", "to_GRCh38"]


class Conversion(StrictModel):
    """The steps from a published file to one that a source reads by region."""

    format: Literal["2bit", "gtf", "vcf", "bgzf-table", "table"]
    """`vcf` and `bgzf-table` are sorted BGZF files that only lack an index."""
    members: str | None = None
    """A glob for the names of the files to read in a zip or tar archive."""
    query: str = "SELECT * FROM rows"
    """For `table`: SQL on each batch of `rows`. Every column is text, unless it is Parquet."""
    assembly_pattern: str | None = None
    """A regular expression whose group 1 names the assembly in the start of a user's file."""


class DataFile(StrictModel):
    urls: tuple[Url, ...] = Field(min_length=1)
    """Alternative addresses of the same content, in order of preference."""
    setting: Name = "path"
    """The source setting that receives the file."""
    assembly: Assembly | None = None
    """None if the file serves both assemblies."""
    release: str | None = None
    remote: bool = False
    """Whether the file is queried by byte range instead of downloaded."""
    size: int | None = Field(None, gt=0)
    """In bytes. It may be approximate, so it is not used for verification."""
    sha256: str | None = Field(None, pattern="^[0-9a-f]{64}$")
    md5: str | None = Field(None, pattern="^[0-9a-f]{32}$")

    @property
    def name(self) -> str:
        """The last segment of the first URL, as a safe file name."""
        segment = urlsplit(self.urls[0]).path.rpartition("/")[2]
        return re.sub(r"[^\w.-]", "_", segment).lstrip(".") or self.setting


class Dataset(StrictModel):
    title: str
    licence: str
    commercial: bool = True
    role: Role = "source"
    source: dict[str, Any] = Field(default_factory=dict)
    """The preset: the settings of `[sources.NAME]`, except for its files."""
    files: tuple[DataFile, ...] = ()
    convert: dict[str, Conversion] = Field(default_factory=dict)
    """The conversion of each setting's file."""
    release_pattern: str | None = None
    """A regular expression whose group 1 is the release, in the start of the first file."""
    liftable: bool = True
    """Whether files of the other assembly may serve a run through liftover."""
    replaces: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For each default service, the entities that it is no longer queried for once installed."""

    @model_validator(mode="after")
    def _require_source_kind(self) -> Self:
        if self.role == "source" and "kind" not in self.source:
            raise ValueError('source.kind is required, as in source = { kind = "table" }')
        return self

    def select_files(self, assembly: Assembly) -> tuple[DataFile, ...]:
        """Return the files for `assembly`, or else those that liftover can reach."""
        files = tuple(file for file in self.files if file.assembly in (None, assembly))
        return files or (self.files if self.liftable else ())

    def compute_digest(self) -> str:
        """Return a hash that changes with any field of this entry."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()


class Catalogue(StrictModel):
    bundles: dict[Name, tuple[str, ...]] = Field(default_factory=dict)
    datasets: dict[Name, Dataset] = Field(default_factory=dict)

    def expand_names(self, names: Iterable[str]) -> list[str]:
        """Return the distinct data set names that `names`, which may include bundles, stand for."""
        return list(dict.fromkeys(self._iter_dataset_names(names, frozenset())))

    def find_shared_names(
        self, names: Collection[str], installed_names: Collection[str], assembly: Assembly
    ) -> set[str]:
        """Return the members of the bundles in `names` that another installed bundle also has.

        A bundle that contains all of `names` is not another one: removing base affects exome.
        """
        selected, shared_names = set(self.expand_names(names)), set()
        for bundle in self.bundles:
            members = set(self.expand_names([bundle]))
            others = {n for n in members - selected if self.datasets[n].select_files(assembly)}
            if others and others <= set(installed_names) and not selected <= members:
                shared_names |= members & selected
        return shared_names - set(names)

    def _iter_dataset_names(self, names: Iterable[str], parents: frozenset[str]) -> Iterator[str]:
        for name in map(str.lower, names):
            if name in self.datasets:
                yield name
            elif name not in self.bundles:
                hint = format_suggestion(name, [*self.bundles, *self.datasets])
                raise ConfigError(f"There is no data set or bundle '{name}'. {hint}")
            elif name not in parents:
                yield from self._iter_dataset_names(self.bundles[name], parents | {name})


def load_catalogue(data_directory: Path) -> Catalogue:
    """Load the packaged catalogue. Entries of the one in `data_directory` add to or replace its."""
    catalogue = _read_catalogue(PACKAGED_CATALOGUE)
    if not (user_path := data_directory / CATALOGUE_NAME).is_file():
        return catalogue
    additions = _read_catalogue(user_path)
    return Catalogue(
        bundles=catalogue.bundles | additions.bundles,
        datasets=catalogue.datasets | additions.datasets,
    )


def _read_catalogue(path: Path) -> Catalogue:
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ConfigError(f"{path} is not valid UTF-8 TOML: {error}.") from error
    return validate_settings(Catalogue, data, f"In {path},")


def apply_mirror(url: str, mirror: str | None) -> str:
    """Return MIRROR/HOST/PATH for `url`, which is the layout of `wget --force-directories`."""
    return f"{mirror.rstrip('/')}/{url.partition('://')[2]}" if mirror else url


def list_request_urls(file: DataFile, chromosomes: Iterable[str]) -> list[list[str]]:
    """For each address of `file`, list the URLs that are read, including a remote file's index."""
    has_index = file.remote and file.name.endswith((".gz", ".bgz"))
    suffixes, chromosomes = ("", ".tbi") if has_index else ("",), list(chromosomes)
    return [
        [
            url.replace(CHROM_PLACEHOLDER, chrom) + suffix
            for chrom in (chromosomes if CHROM_PLACEHOLDER in url else [""])
            for suffix in suffixes
        ]
        for url in file.urls
    ]

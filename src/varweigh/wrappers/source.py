"""The interface that built-in and plug-in sources implement."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import polars as pl
from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, ValidationInfo

from varweigh.io.http_resource import HttpResource
from varweigh.io.resource import LocalResource, Resource
from varweigh.network.secrets import validate_url
from varweigh.schema.entities import Assembly
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.identifiers import CHROMOSOMES
from varweigh.schema.projection import ConsequenceProjection
from varweigh.schema.provenance import About, KeyKind, Outcome
from varweigh.schema.validation import StrictModel

if TYPE_CHECKING:
    from varweigh.io.fasta import Genome


CHROM_PLACEHOLDER = "{chrom}"


def list_chromosome_paths(template: str, chrom: str) -> list[str]:
    """Return the candidate paths of the file of `chrom`. Only a chromosome can have a file."""
    names = ["M", "MT"] if chrom == "MT" else [chrom] if chrom in CHROMOSOMES else []
    return [template.replace(CHROM_PLACEHOLDER, name) for name in names]


def _get_absolute_path(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), path.expanduser()).absolute()


def _resolve_source_path(value: object, info: ValidationInfo) -> Path | HttpResource:
    if isinstance(value, str) and "://" in value:
        return HttpResource(validate_url(value))
    if not isinstance(value, str | Path):
        raise ValueError("give a file path or a URL")
    if CHROM_PLACEHOLDER not in str(value):
        return _resolve_file_path(Path(value), info)
    template = _get_absolute_path(Path(value), info)
    paths = (path for chrom in CHROMOSOMES for path in list_chromosome_paths(str(template), chrom))
    if not any(Path(path).is_file() for path in paths):
        raise ValueError(f"no file matches {template}, where {{chrom}} is 1 to 22, X, Y, M or MT")
    return template


def _resolve_file_path(path: Path, info: ValidationInfo) -> Path:
    absolute_path = _get_absolute_path(path, info)
    if not absolute_path.is_file():
        raise ValueError(f"file {absolute_path} does not exist")
    return absolute_path


FilePath = Annotated[Path, AfterValidator(_resolve_file_path)]
"""The path of an existing file, resolved against the configuration's directory."""
SourcePath = Annotated[
    Path | HttpResource, PlainValidator(_resolve_source_path), PlainSerializer(str)
]
"""A `FilePath` or a URL. Either may contain `{chrom}`."""
Probability = Annotated[float, Field(ge=0, le=1)]


class Settings(StrictModel):
    """The `[sources.NAME]` keys common to all sources. Each kind adds fields in a subclass."""

    belief: Probability | dict[str, Probability] | None = None
    """The source probability Ps, for all records or by entity name."""
    join_belief: Probability = 1.0
    """The join probability Qs."""
    assembly: Assembly | None = None
    """The assembly of the source's data, if it differs from the query assembly."""
    release: str | None = None
    licence: str | None = None
    commercial: bool | None = None
    copied_from: str | None = None
    """The upstream database of the source's records, such as 'clinvar'."""
    skip: tuple[str, ...] = ()
    """Entities that justify no request to a service or a remote file."""


class LimitSettings(Settings):
    """Overrides of a host's request limits."""

    rate: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Requests per second."""
    connections: int | None = Field(None, ge=1, le=64)
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Seconds for one request."""
    retries: int | None = Field(None, ge=0, le=10)
    backoff: float | None = Field(None, ge=0, le=60)
    """Seconds before the first retry."""

    @property
    def limit_overrides(self) -> dict[str, Any]:
        names = LimitSettings.model_fields.keys() - Settings.model_fields.keys()
        return self.model_dump(include=names, exclude_none=True)


class RangeCost(NamedTuple):
    """The typical cost of one key in a remote file, for estimates."""

    request_count: float
    byte_count: int
    note: str | None = None


class PathSettings(LimitSettings):
    """The settings of a source that reads one file. It is never given a path with `{chrom}`."""

    path: SourcePath
    range_cost: ClassVar[RangeCost] = RangeCost(3, 50_000)

    @property
    def resource(self) -> Resource:
        return LocalResource(self.path) if isinstance(self.path, Path) else self.path


@dataclass(frozen=True)
class Environment:
    """State shared by all sources of a mediator."""

    assembly: Assembly = "GRCh38"
    catalogue: EntityRegistry = field(default_factory=EntityRegistry)
    genome: "Genome | None" = None  # noqa: UP037
    """The reference sequence of `assembly`."""
    lifts_to_grch38: bool = False
    """Whether a chain file lets a GRCh38-only offer serve a GRCh37 query."""
    offline: bool = False
    refresh: bool = False
    commercial: bool = False
    """Whether to exclude data whose licence forbids commercial use."""
    cache: Path | None = None
    """The cache directory; None selects the user's default."""
    cache_hours: float = 24.0


@dataclass(frozen=True)
class Request:
    """Distinct keys to look up. The columns of `keys`, besides `key`, depend on `Offer.takes`:

    allele  chrom pos ref alt rsid; `key` is the allele ID and `pos` is 1-based
    rsid    none
    hgvs    none
    region  chrom start end, 1-based and closed
    gene    ensembl_id entrez_id uniprot_id, nullable; `key` is a symbol or an accession.
            A source without request cost may also get `symbols`, a list of the gene's symbols
    """

    keys: pl.DataFrame
    assembly: Assembly
    """The assembly of the keys and of the reply; always one of `Offer.assemblies`."""
    entities: frozenset[str]
    """The requested entity names. Other entities in the reply are dropped."""
    population: str = "EUR"
    min_r2: float = 0.8
    records: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Records of the entities in `Offer.needs`, by entity name."""
    report_progress: Callable[[int], None] = lambda key_count: None
    """Callback that takes the number of keys completed since the last call."""
    report_remaining_time: Callable[[float], None] = lambda seconds: None
    """Callback that takes the estimated seconds for the remaining keys. Call before slow work."""
    projection: ConsequenceProjection | None = None
    """If set, the source may omit the `Consequence` records that it does not require."""
    sites: pl.DataFrame | None = None
    """If set, `chrom pos` of every key and every required LD proxy. Others may be omitted."""


@dataclass(frozen=True)
class Remark:
    """The explicit outcome of one key, for cases that its records do not determine."""

    key: str
    outcome: Outcome
    reason: str | None = None
    stale: bool = False


@dataclass(frozen=True)
class Reply:
    """Records by entity name, as frames or lists of dicts. Unknown fields are omitted.

    Each record has the request's `key`. An observation requires `variant` only if the key is not
    an allele; for an rsID key it may have `alt` instead, or neither if it applies to the site.
    A `Variant` requires `chrom pos ref alt`, with the VCF anchor base for an indel. A `Linkage`
    has the proxy's allele ID in `proxy`, optionally with a `Variant` record for the proxy's rsID
    (with `ref_unknown` if REF and ALT may be swapped). Genes are identified by symbol or
    accession; a `Gene` record links the two.

    A key without a remark is `answered` if it has records, and `nothing_there` otherwise.
    """

    records: Mapping[str, pl.DataFrame | Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    remarks: pl.DataFrame | Sequence[Remark] = ()
    """A frame has the columns `key outcome`, and optionally `reason` and `stale`."""


@dataclass(frozen=True)
class Offer:
    """A capability of a source: a lookup from keys of kind `takes` to the entities in `gives`.

    An offer that returns `Variant` for an rsID, HGVS name or region resolves alleles. One that
    returns `Gene` for a gene resolves symbols and coordinates. Both may also return observations.
    """

    name: str
    takes: KeyKind
    gives: tuple[str, ...]
    ask: Callable[[Request], Reply] | Callable[[Request], Awaitable[Reply]]
    """The query function. A blocking one runs in a thread. An exception fails all its keys."""
    assemblies: tuple[Assembly, ...] = ("GRCh37", "GRCh38")
    needs: tuple[str, ...] = ()
    """Entities to fetch first and pass in `Request.records`."""
    fallback_for: str | None = None
    """A source name. If that source is enabled, this offer receives only its failed keys."""
    estimate_cost: Callable[[int], tuple[int, float]] | None = None
    """Maps a key count to the request count and the seconds that the rate limits imply."""
    is_prefetch: bool = False
    """Whether the offer prefetches by rsID while other offers resolve those rsIDs.

    Each `Variant` that it returns marks an allele whose observations are complete, so the source
    is not queried for it again. It adds no allele to the query, and its failures are ignored.
    """
    is_nomenclature: bool = False
    """Whether the offer runs first, to add accessions to the gene keys of the other offers."""
    list_keys: Callable[[], Sequence[str]] | None = None
    """Returns every gene that the source has records of, to report those that match no gene."""
    estimate_bytes: Callable[[int], int] | None = None
    """Maps a key count to the bytes read from a remote file, which its offers share."""
    cost_note: str | None = None
    """The assumption behind the estimates, for `varweigh plan`."""
    takes_encoded_keys: bool = False
    """Whether `key` may be a `Categorical` in a request for alleles, which is faster to match.

    The text of its records then stays encoded too: see `schema.text_columns`.
    """


class Source[SettingsT: Settings]:
    """A web service or a file. The constructor must be cheap and must not use the network."""

    settings_model: ClassVar[type[Settings]] = Settings
    reads_vcf: ClassVar[bool] = False
    """Whether its file is a VCF, which is read by whole index windows unless `normalized`."""
    discloses_keys: bool = False
    """Whether a query sends its keys off this machine, which needs consent for private inputs."""
    has_request_cost: bool = False
    """Whether requests are slow or rate-limited, so that the planner sends only those required."""

    def __init__(self, name: str, settings: SettingsT, environment: Environment) -> None:
        self.name = name
        self.settings = settings
        self.environment = environment

    def with_environment(self, environment: Environment) -> Self:
        """Return a new source with the same settings."""
        return type(self)(self.name, self.settings, environment)

    def offers(self) -> Sequence[Offer]:
        raise NotImplementedError

    def about(self) -> About:
        """Return the source's metadata. Called after queries, which may reveal the release."""
        return About(title=self.name)

    def get_address(self) -> str:
        """Return the source's URL or file path, with secrets removed."""
        return ""

    async def fetch_reference_bases(
        self, spans: pl.DataFrame, assembly: Assembly
    ) -> list[str | None] | None:
        """Return the reference bases of each span (`chrom start end`, 1-based and closed).

        Used to detect a wrong REF or assembly when there is no local genome. Returns None if the
        source has no sequence. An item is None if its lookup failed, which makes no result partial.
        """
        return None

    async def close(self) -> None:
        """Release connections. The source may be queried again, on another event loop."""

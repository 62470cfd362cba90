"""A file source whose `path` is a URL, contains `{chrom}`, or both.

It delegates each query to one source of the configured kind for each file, opened on first use.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, cast

import polars as pl

from varweigh.errors import InputError, SourceError
from varweigh.io.http_resource import MAX_STREAM_BYTES, HttpResource, HttpSession, NotCachedError
from varweigh.schema.identifiers import CHROMOSOMES
from varweigh.schema.provenance import About, Outcome
from varweigh.schema.text_columns import decode_text
from varweigh.wrappers.source import (
    CHROM_PLACEHOLDER,
    Environment,
    Offer,
    PathSettings,
    RangeCost,
    Reply,
    Request,
    Source,
    list_chromosome_paths,
)
lazy from varweigh.network.file_version import FileChangedError, FileMissingError
lazy from varweigh.network.hosts import get_host_limits
lazy from varweigh.wrappers.check_report import CheckableSource, FileReport, merge_file_reports

_REQUESTS_PER_FILE, _BYTES_PER_FILE = 4, 300_000
"""The typical cost of validating a file, and reading its index and header."""
_WINDOW_COST = RangeCost(
    1, 5_000_000, "reads whole 16 kb windows without normalized = true; bytes are as for gnomAD"
)
_CONCURRENT_FILES = 4
_REMARK_SCHEMA = pl.Schema(dict.fromkeys(("key", "outcome", "reason"), pl.String))


def create_file_source(
    source_class: type[Source[Any]], name: str, settings: PathSettings, environment: Environment
) -> Source[Any]:
    """Create a `source_class` for one local file, and otherwise a `FileSet` of them."""
    if not (settings.resource.is_remote or CHROM_PLACEHOLDER in settings.resource.location):
        return source_class(name, settings, environment)
    set_class = GenotypeFileSet if hasattr(source_class, "fetch_dosages") else FileSet
    return set_class(name, settings, environment, source_class)


class FileSet(Source[PathSettings]):
    def __init__(
        self,
        name: str,
        settings: PathSettings,
        environment: Environment,
        member_class: type[Source[Any]],
    ) -> None:
        super().__init__(name, settings, environment)
        self._member_class = member_class
        reads_windows = member_class.reads_vcf and not getattr(settings, "normalized", False)
        self._range_cost = _WINDOW_COST if reads_windows else settings.range_cost
        self._location = settings.resource.location
        self._is_split = CHROM_PLACEHOLDER in self._location
        self.is_remote = self.discloses_keys = self.has_request_cost = settings.resource.is_remote
        self._locks: dict[str, threading.RLock] = {}
        self._members: dict[str, Source[Any]] = {}
        self._sessions: list[HttpSession] = []
        # A URL has no session here, so this source describes the file from its settings alone.
        self._prototype = (
            self._create_member(settings.path)
            if self.is_remote
            else next(self._iter_existing_members())
        )
        self._release: str | None = None

    def with_environment(self, environment: Environment) -> Self:
        return type(self)(self.name, self.settings, environment, self._member_class)

    def offers(self) -> Sequence[Offer]:
        return self._offers

    def about(self) -> About:
        about = self._prototype.about()
        title = about.title.replace(self._prototype.settings.path.name, self.settings.path.name)
        return about.model_copy(update={"title": title, "release": self._release or about.release})

    def get_address(self) -> str:
        return str(self.settings.path)

    def check(self) -> FileReport:
        """Read each local file in full. Of a remote file, read only the index and the header."""
        reports = []
        for member in self._iter_existing_members():
            if not self.is_remote and isinstance(member, CheckableSource):
                reports.append(member.check())
            else:
                member.offers()
                note = f"opened {member.get_address()}: {member.settings.resource.size:,} bytes"
                reports.append(FileReport(0, {}, notes=(note,), is_complete=False))
        return merge_file_reports(reports)

    async def close(self) -> None:
        """Release the remote files, so that the next query checks their versions again."""
        if self.is_remote:
            sessions, self._sessions, self._members = self._sessions, [], {}
            for session in sessions:
                session.close()

    @cached_property
    def _offers(self) -> list[Offer]:
        offers = []
        for index, offer in enumerate(self._prototype.offers()):
            list_keys = offer.list_keys and partial(self._list_keys, index)
            offer = replace(offer, ask=partial(self._query, offer), list_keys=list_keys)
            if self.is_remote:
                offer = replace(offer, list_keys=None, estimate_cost=self._estimate_cost)
                offer = replace(offer, estimate_bytes=self._estimate_bytes)
                offer = replace(offer, cost_note=self._range_cost.note)
            offers.append(offer)
        return offers

    def _list_keys(self, offer_index: int) -> list[str]:
        functions = (m.offers()[offer_index].list_keys for m in self._iter_existing_members())
        return sorted({key for list_keys in functions if list_keys for key in list_keys()})

    def _count_files(self, key_count: int) -> int:
        return min(key_count, len(CHROMOSOMES) if self._is_split else 1)

    def _estimate_cost(self, key_count: int) -> tuple[int, float]:
        request_count = round(key_count * self._range_cost.request_count)
        request_count += _REQUESTS_PER_FILE * self._count_files(key_count)
        limits = replace(get_host_limits(self._location), **self.settings.limit_overrides)
        return request_count, limits.estimate_seconds(request_count)

    def _estimate_bytes(self, key_count: int) -> int:
        file_bytes = _BYTES_PER_FILE * self._count_files(key_count)
        return key_count * self._range_cost.byte_count + file_bytes

    def _query(self, offer: Offer, request: Request) -> Reply:
        if self.is_remote:
            request.report_remaining_time(self._estimate_cost(request.keys.height)[1])
        if self._is_split and offer.takes in ("allele", "region"):
            groups = request.keys.partition_by("chrom")

            def query_group(keys: pl.DataFrame) -> Reply:
                return self._query_file(keys["chrom"][0], offer, replace(request, keys=keys))

            with ThreadPoolExecutor(_CONCURRENT_FILES if self.is_remote else 1) as pool:
                return _concat_replies(list(pool.map(query_group, groups)))
        if not self._is_split:
            return self._query_file("", offer, request)
        if self.is_remote:
            return _mark_keys(request, "not_covered", "remote files are searched by position only")
        members = self._iter_existing_members()
        return _merge_replies([_query_member(member, offer, request) for member in members])

    def _query_file(self, chrom: str, offer: Offer, request: Request) -> Reply:
        try:
            return self._call_member(chrom, lambda member: _query_member(member, offer, request))
        except NotCachedError as error:
            return _mark_keys(request, "not_asked", str(error))
        except (SourceError, InputError) as error:
            if self._is_split and isinstance(error, FileMissingError):
                return _mark_keys(request, "not_covered", f"no file for contig {chrom}: {error}")
            if isinstance(error, InputError) and not self.is_remote:
                raise
            return _mark_keys(request, "failed", str(error))

    def _call_member[T](self, chrom: str, function: Callable[[Any], T]) -> T:
        """Call `function` on the source of `chrom`, and once more if its file changes meanwhile."""
        # Offers take turns, so that they find each other's bytes in the cache.
        with self._get_lock(chrom):
            try:
                result = function(member := self._get_member(chrom))
            except FileChangedError:
                self._members.pop(chrom, None)
                result = function(member := self._get_member(chrom))
            self._release = member.about().release or self._release
            return result

    def _get_lock(self, chrom: str) -> threading.RLock:
        return self._locks.setdefault(chrom, threading.RLock())

    def _get_member(self, chrom: str) -> Source[Any]:
        with self._get_lock(chrom):
            member = self._members.get(chrom) or self._create_member(self._find_file(chrom))
            self._members[chrom] = member
            return member

    def _find_file(self, chrom: str) -> Path | HttpResource:
        locations = list_chromosome_paths(self._location, chrom) if chrom else [self._location]
        if not self.is_remote:
            if path := next((path for path in map(Path, locations) if path.is_file()), None):
                return path
            raise FileMissingError(f"{self.settings.path.name} matches none")
        if not locations:
            raise FileMissingError("it is not a chromosome")
        environment = self.environment
        session = HttpSession(environment.cache, environment.offline, self.settings.limit_overrides)
        self._sessions.append(session)
        *others, last = map(session.open_resource, locations)
        resource = next((other for other in others if other.exists()), last)
        _ = resource.size  # raises FileMissingError
        return resource

    def _create_member(self, path: Path | HttpResource) -> Source[Any]:
        settings = self.settings.model_copy(update={"path": path})
        return self._member_class(self.name, settings, self.environment)

    def _iter_existing_members(self) -> Iterator[Source[Any]]:
        errors = []
        for chrom in (chroms := CHROMOSOMES if self._is_split else ("",)):
            try:
                yield self._get_member(chrom)
            except FileMissingError as error:
                errors.append(error)
        if len(errors) == len(chroms):
            raise errors[0]


class GenotypeFileSet(FileSet):
    def fetch_dosages(self, keys: pl.DataFrame, population: str) -> Any:
        chrom = keys["chrom"][0] if self._is_split else ""
        return self._call_member(chrom, lambda member: member.fetch_dosages(keys, population))


def _query_member(member: Source[Any], declared_offer: Offer, request: Request) -> Reply:
    resource = member.settings.resource
    offer = next((offer for offer in member.offers() if offer.name == declared_offer.name), None)
    if offer is None:
        reason = f"{resource.name} gives no {', '.join(declared_offer.gives)} for these keys"
        return _mark_keys(request, "not_covered", reason)
    if request.assembly not in offer.assemblies:
        (assembly,) = offer.assemblies
        raise SourceError(
            f'{resource} is on {assembly}. Set assembly = "{assembly}" on the source.'
        )
    if offer.takes == "rsid" and resource.is_remote and resource.size > MAX_STREAM_BYTES // 4:
        return _mark_keys(request, "not_covered", "a large remote file is not searched by rsID")
    return cast(Reply, offer.ask(request))


def _mark_keys(request: Request, outcome: Outcome, reason: str) -> Reply:
    keys = request.keys.select("key")
    return Reply({}, keys.with_columns(outcome=pl.lit(outcome), reason=pl.lit(reason)))


def _concat_replies(replies: Sequence[Reply]) -> Reply:
    # Each file encodes text with its own categories, which cannot be concatenated.
    entities = dict.fromkeys(entity for reply in replies for entity in reply.records)
    records = {
        entity: pl.concat(
            [decode_text(pl.DataFrame(r.records[entity])) for r in replies if entity in r.records],
            how="diagonal_relaxed",
        )
        for entity in entities
    }
    remarks: Iterable[pl.DataFrame] = (
        reply.remarks
        if isinstance(reply.remarks, pl.DataFrame)
        else pl.DataFrame([asdict(remark) for remark in reply.remarks], _REMARK_SCHEMA)
        for reply in replies
    )
    return Reply(records, pl.concat(remarks, how="diagonal_relaxed"))


def _merge_replies(replies: Sequence[Reply]) -> Reply:
    """Combine the replies of several files to the same keys. A record overrides a miss."""
    reply = _concat_replies(replies)
    frames = [frame for frame in map(pl.DataFrame, reply.records.values()) if "key" in frame]
    answered_keys = pl.concat([pl.Series(dtype=pl.String), *(frame["key"] for frame in frames)])
    is_answered = pl.col("key").is_in(answered_keys.implode())
    remarks = pl.DataFrame(reply.remarks).filter(is_answered == (pl.col("outcome") == "answered"))
    return replace(reply, remarks=remarks.unique("key", keep="first", maintain_order=True))

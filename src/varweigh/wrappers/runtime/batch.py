"""The interface passed to a fetch function: keys, HTTP methods and result collection."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import quote

from varweigh.errors import SourceError
from varweigh.network.errors import Rejected
from varweigh.network.limits import Host
from varweigh.network.response import BodyFormat, HttpResponse
from varweigh.schema.provenance import Outcome
from varweigh.wrappers.source import Request

if TYPE_CHECKING:
    from varweigh.network.endpoint import Endpoint

MAX_PAGES = 200

Params = Mapping[str, Any]
EndpointFactory = Callable[[Host | None], "Endpoint"]


@dataclass
class KeyResult:
    """A service's records and outcome for one key. The cache stores these field names."""

    records: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    outcome: Outcome | None = None
    reason: str | None = None
    release: str | None = None
    retrieved: str | None = None


class FetchFunction(Protocol):
    async def __call__(self, batch: Batch, /) -> None: ...


class Batch:
    """The keys of one request. Results are stored by key, so response order is irrelevant."""

    def __init__(
        self, get_endpoint: EndpointFactory, request: Request, rows: list[dict[str, Any]]
    ) -> None:
        self.rows = rows
        """One dict for each key, with the columns of `Request.keys`."""
        self.keys: list[str] = [row["key"] for row in rows]
        self.assembly = request.assembly
        self.entities = request.entities
        self.population = request.population
        self.min_r2 = request.min_r2
        self.records = request.records
        self.release: str | None = None
        """Set this if the response contains the data release."""
        self.results = {key: KeyResult() for key in self.keys}
        self.is_optional = False
        """If set, requests get a short timeout, no retries and no circuit breaker."""
        self._get_endpoint = get_endpoint

    @property
    def key(self) -> str:
        """The key of a single-key batch."""
        (key,) = self.keys
        return key

    def add(self, entity: str, key: str, /, **fields: Any) -> None:
        """Add an `entity` record for `key`. None fields and unrequested keys are ignored."""
        if result := self.results.get(key):
            result.records[entity].append(
                {name: value for name, value in fields.items() if value is not None}
            )

    def remark(self, key: str, outcome: Outcome, reason: str | None = None) -> None:
        """Set the `outcome` of `key`, with an optional `reason`."""
        if result := self.results.get(key):
            result.outcome, result.reason = outcome, reason

    def seen(self, key: str) -> None:
        """Mark `key` as present in the response, so that having no records is conclusive."""
        if (result := self.results.get(key)) and result.outcome is None:
            result.outcome = "nothing_there"

    async def get(self, path: str = "", *parts: object, **options: Any) -> HttpResponse:
        return await self.send("GET", path, *parts, **options)

    async def post(self, path: str = "", *parts: object, **options: Any) -> HttpResponse:
        return await self.send("POST", path, *parts, **options)

    async def send(
        self,
        method: str,
        path: str,
        *parts: object,
        format: BodyFormat = "json",
        accept: Collection[int] = (),
        params: Params | None = None,
        headers: Mapping[str, str] | None = None,
        host: Host | None = None,
        **body: Any,
    ) -> HttpResponse:
        """Send one request, with rate limiting and retries.

        Each `{}` in `path` is replaced by one of `parts`, percent-encoded. `body` is httpx's
        `json`, `data` or `content`. A status other than 200 or those in `accept` is a failure.
        `host` overrides the source's base URL and limits.
        """
        if parts:
            path = path.format(*map(quote_path_segment, parts))
        endpoint = self._get_endpoint(host)
        request = endpoint.build_request(method, path, format, params or {}, headers or {}, body)
        return await endpoint.send(request, format, accept, len(self.keys), self.is_optional)

    async def pages(
        self,
        path: str,
        *parts: object,
        following: Callable[[HttpResponse, int], Params | None],
        method: str = "GET",
        params: Params | None = None,
        **options: Any,
    ) -> AsyncIterator[HttpResponse]:
        """Yield each page of a paginated response. Raise `SourceError` beyond `MAX_PAGES`.

        `following(response, page_count)` returns the query parameters of the next page, or None
        after the last.
        """
        page_params: Params | None = {}
        for page_count in range(1, MAX_PAGES + 1):
            query = {**(params or {}), **(page_params or {})}
            response = await self.send(method, path, *parts, params=query, **options)
            yield response
            if (page_params := following(response, page_count)) is None:
                return
        raise SourceError(f"has more than {MAX_PAGES} pages for one request")


def quote_path_segment(value: object) -> str:
    """Percent-encode `value` as one path segment. Reject empty and dot segments."""
    if not str(value).strip("."):
        raise Rejected(f"cannot take '{value}' as a URL path segment")
    return quote(str(value), safe=":")

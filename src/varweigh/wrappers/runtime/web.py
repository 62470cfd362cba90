"""The base class of web service sources."""

import asyncio
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from varweigh.network import secrets
from varweigh.network.errors import Busy, Down, Rejected
from varweigh.network.limits import MAX_CONNECTIONS, Host, Limits
from varweigh.network.response import HttpResponse
from varweigh.network.secrets import redact_url
from varweigh.schema.entities import Assembly
from varweigh.schema.provenance import About, KeyKind
from varweigh.wrappers.runtime.batch import Batch, FetchFunction
from varweigh.wrappers.runtime.batch_executor import BatchExecutor, BatchSpec
from varweigh.wrappers.runtime.batching import Crowd, split_batches
from varweigh.wrappers.runtime.cache import ResultCache
from varweigh.wrappers.runtime.cache_fields import get_cache_key_fields
from varweigh.wrappers.source import (
    Environment,
    LimitSettings,
    Offer,
    Reply,
    Request,
    Settings,
    Source,
)

if TYPE_CHECKING:
    from varweigh.network.endpoint import Endpoint

__all__ = [
    "Batch",
    "Busy",
    "Crowd",
    "Down",
    "Host",
    "HttpResponse",
    "Limits",
    "Rejected",
    "Url",
    "WebSettings",
    "WebSource",
    "redact_url",
]

RequestOption = Literal["population", "min_r2", "entities"]


Url = Annotated[str, AfterValidator(secrets.validate_url)]


class WebSettings(LimitSettings):
    """The `[sources.NAME]` settings of any web source. Unset limits default to the service's."""

    url: Url | None = None
    batch: int | None = Field(None, ge=1)
    """The maximum number of keys in one request."""
    connections: int | None = Field(None, ge=1, le=MAX_CONNECTIONS)


class WebSource[SettingsT: WebSettings](Source[SettingsT]):
    """A subclass sets `url`, `limits` and `description`, and builds its offers with `offer`."""

    settings_model: ClassVar[type[Settings]] = WebSettings
    discloses_keys = True
    has_request_cost = True

    url: str | Mapping[Assembly, str] = ""
    """The default base URL, or one per assembly. `settings.url` overrides it."""
    limits: Limits = Limits()
    description: About | None = None
    revision: ClassVar[int] = 1
    """Increment when the parsing changes, to invalidate records cached by the old code."""

    secret = staticmethod(secrets.read_secret)

    def __init__(self, name: str, settings: SettingsT, environment: Environment) -> None:
        super().__init__(name, settings, environment)
        self._cache = ResultCache(environment.cache, environment.cache_hours)
        self._endpoints: dict[Host, Endpoint] = {}
        self._releases: dict[tuple[Assembly, object], asyncio.Future[str | None]] = {}
        self._release: str | None = None

    def headers(self) -> Mapping[str, str]:
        """Return the headers to send with every request."""
        return {}

    def params(self) -> Mapping[str, str]:
        """Return the query parameters to add to every request."""
        return {}

    def inspect(self, page: HttpResponse) -> None:
        """Check each response first. Raise `Busy`, `Rejected` or `Down` for an error in it."""

    async def find_release(self, batch: Batch) -> str | None:
        """Fetch the data release. Called once, concurrently with the first batch; may fail."""
        return None

    def offer(
        self,
        name: str,
        takes: KeyKind,
        gives: Sequence[str],
        fetch: FetchFunction,
        *,
        batch: int = 1,
        crowd: Crowd | None = None,
        lists_misses: bool | None = None,
        varies: Sequence[RequestOption] = (),
        requests: float = 1,
        host: Host | None = None,
        **details: Any,
    ) -> Offer:
        """Build an offer that calls `fetch` with up to `batch` keys at a time.

        crowd         Limits of a larger batch of neighbouring alleles.
        lists_misses  Whether a response lists every key. If so, a key with no record or remark is
                      retried and then fails. Defaults to true if `batch` > 1.
        varies        The request attributes that `fetch` reads, which join the cache namespace.
        requests      The typical number of HTTP requests per batch, for estimates.
        host          The base URL and limits of this offer, if they differ from the source's.
        details       Further fields of `Offer`, such as `assemblies` and `needs`.
        """
        batch_size = min(batch, self.settings.batch or batch)
        if crowd and self.settings.batch:
            crowd = replace(crowd, keys=min(crowd.keys, self.settings.batch))
        split = partial(split_batches, size=batch_size, crowd=crowd)
        limits = self._apply_limit_settings(host.limits if host else self.limits)
        expects_every_key = batch > 1 if lists_misses is None else lists_misses

        async def fetch_reply(request: Request) -> Reply:
            base_url = host.url if host else self.get_base_url(request.assembly)
            namespace = self._compute_cache_namespace(base_url, name, gives, request, varies)
            get_endpoint = partial(self._get_endpoint, host or Host(base_url, self.limits))
            get_release = self._get_release_future
            spec = BatchSpec(
                fetch,
                split,
                estimate_seconds,
                expects_every_key,
                namespace,
                redact_url(base_url),
                get_endpoint,
                get_release,
            )
            executor = BatchExecutor(spec, request, self.environment, self._cache)
            reply = await executor.run()
            self._release = executor.release or self._release
            return reply

        def estimate_seconds(batch_count: int) -> float:
            return limits.estimate_seconds(math.ceil(batch_count * requests))

        def estimate(key_count: int) -> tuple[int, float]:
            batch_count = math.ceil(key_count / batch_size)
            return math.ceil(batch_count * requests), estimate_seconds(batch_count)

        return Offer(name, takes, tuple(gives), fetch_reply, estimate_cost=estimate, **details)

    def about(self) -> About:
        about = self.description or About(title=self.name)
        return about.model_copy(update={"release": self._release or about.release})

    def get_address(self) -> str:
        return redact_url(self.get_base_url(self.settings.assembly or self.environment.assembly))

    async def close(self) -> None:
        """Reset the circuit breakers and releases. Connections close after each request."""
        self._endpoints, self._releases = {}, {}

    def get_base_url(self, assembly: Assembly) -> str:
        default_url = self.url if isinstance(self.url, str) else self.url.get(assembly, "")
        return self.settings.url or default_url

    def _apply_limit_settings(self, limits: Limits) -> Limits:
        overrides = self.settings.limit_overrides
        if "timeout" in overrides:
            overrides["timeout_per_key"] = 0.0
        overrides.setdefault("connections", min(limits.connections, MAX_CONNECTIONS))
        return replace(limits, **overrides)

    def _get_endpoint(self, default_host: Host, override_host: Host | None) -> Endpoint:
        from varweigh.network.endpoint import Endpoint  # a cached run needs no httpx

        host = override_host or default_host
        if host not in self._endpoints:
            limits, extras = (
                self._apply_limit_settings(host.limits),
                (self.headers(), self.params()),
            )
            endpoint = Endpoint(host.url, redact_url(host.url), limits, self.inspect, *extras)
            self._endpoints[host] = endpoint
        return self._endpoints[host]

    def _compute_cache_namespace(
        self,
        base_url: str,
        offer: str,
        gives: Sequence[str],
        request: Request,
        varies: Sequence[str],
    ) -> str:
        """Hash everything but the key that a result depends on.

        Any change to the hashed value invalidates existing caches, which offline runs require.
        """
        source_settings = self.settings.model_dump(
            mode="json", exclude=set(WebSettings.model_fields)
        )
        code_identity = [type(self).__module__, type(self).__qualname__, self.revision, offer]
        entity_fields = {
            name: get_cache_key_fields(name, self.environment.catalogue[name]) for name in gives
        }
        options = {name: getattr(request, name) for name in varies}
        components = [
            code_identity,
            entity_fields,
            base_url,
            source_settings,
            options,
            request.assembly,
            self.environment.commercial,
        ]
        text = json.dumps(components, sort_keys=True, default=sorted)
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    def _get_release_future(self, batch: Batch) -> asyncio.Future[str | None]:
        release_key = batch.assembly, asyncio.get_running_loop()
        if release_key not in self._releases:
            self._releases[release_key] = asyncio.ensure_future(self._try_find_release(batch))
        return self._releases[release_key]

    async def _try_find_release(self, batch: Batch) -> str | None:
        batch.is_optional = True
        with suppress(Exception):
            return self.settings.release or await self.find_release(batch)
        return None

"""Open and query a single source, without a mediator."""

import asyncio
import atexit
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from varweigh.schema.entities import Assembly
from varweigh.wrappers.source import Environment, Request, Source
from varweigh.wrappers.validation import ValidatedReply, build_key_frame, query_and_validate

_CACHE_ROOT = tempfile.TemporaryDirectory(prefix="varweigh-test-")
atexit.register(_CACHE_ROOT.cleanup)


def open_source[SourceT: Source[Any]](
    source_class: type[SourceT], environment: Environment | None = None, /, **settings: Any
) -> SourceT:
    """Create a source from `settings`. The default `environment` has an empty temporary cache."""
    environment = environment or Environment(cache=Path(tempfile.mkdtemp(dir=_CACHE_ROOT.name)))
    return source_class(
        source_class.__name__.lower(),
        source_class.settings_model.model_validate(settings),
        environment,
    )


def ask(
    source: Source[Any],
    offer: str,
    keys: Iterable[str | Mapping[str, Any]],
    *,
    assembly: Assembly | None = None,
    entities: Iterable[str] | None = None,
    **options: Any,
) -> ValidatedReply:
    """Query the offer named `offer`. Raises AssertionError if the reply violates the contract.

    Each key is a string, such as '22:20779822:G:C' or '22:100-200', or a dict with `key` and
    optional columns. `options` are further fields of `Request`.
    """
    (selected_offer,) = [candidate for candidate in source.offers() if candidate.name == offer]
    default_assembly = source.environment.assembly
    assembly = assembly or (
        default_assembly
        if default_assembly in selected_offer.assemblies
        else selected_offer.assemblies[0]
    )
    requested_entities = frozenset(entities or selected_offer.gives)
    request = Request(
        build_key_frame(selected_offer.takes, keys), assembly, requested_entities, **options
    )

    async def query_and_close() -> ValidatedReply:
        try:
            return await query_and_validate(source, selected_offer, request)
        finally:
            await source.close()

    reply = asyncio.run(query_and_close())
    if reply.violations:
        raise AssertionError(
            "\n".join([f"{source.name} violates the source contract:", *reply.violations])
        )
    return reply

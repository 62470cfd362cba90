"""The BioThings API, which MyVariant.info and MyGene.info share."""

from collections import defaultdict
from collections.abc import Iterable

from varweigh.network.response import find_error_message
from varweigh.wrappers.runtime.web import Batch, Limits
from varweigh.wrappers.services.common import Row, require_list

LIMITS = Limits(rate=1, connections=4, timeout_per_key=0.06, latency=3)
"""Neither service documents a rate limit. The official client waits 1 s between batches."""
BATCH_SIZE = 1000


def format_fields(fields: Iterable[str]) -> str:
    """Join `fields`. The service also splits at '+', as in 'gerp++', except inside quotes."""
    return ",".join(f'"{field}"' if "+" in field else field for field in fields)


async def fetch_documents(
    batch: Batch, path: str, form: dict[str, str], fields: Iterable[str], **params: str
) -> dict[str, list[Row]]:
    """POST `form` and return the documents by query: [] for a miss, no entry for an omitted one."""
    page = await batch.post(path, params=params, data=form | {"fields": format_fields(fields)})
    documents: dict[str, list[Row]] = defaultdict(list)
    for element in require_list(page):
        if element.get("notfound"):
            documents.setdefault(element["query"], [])
        elif not find_error_message(element):
            documents[element["query"]].append(element)
    return dict(documents)


async def fetch_build(batch: Batch, **params: str) -> str:
    page = await batch.get("/metadata", params=params)
    return f"build {page.data['build_version']}"

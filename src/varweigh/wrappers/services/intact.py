"""IntAct, through PSICQUIC: curated molecular interactions, one record for each publication."""

import asyncio
from collections.abc import Sequence

import polars as pl

from varweigh.errors import SourceError
from varweigh.io.mitab import parse_interactions
from varweigh.schema.identifiers import UNIPROT_PATTERN
from varweigh.schema.provenance import About
from varweigh.wrappers.runtime.web import Batch, HttpResponse, Limits, WebSettings, WebSource
from varweigh.wrappers.services.common import Row, restrict_keys
from varweigh.wrappers.source import Offer

_PAGE_SIZE = 500
_ACCESSION = pl.coalesce("uniprot_id", "key")


class IntAct(WebSource[WebSettings]):
    url = "https://www.ebi.ac.uk/Tools/webservices/psicquic/intact/webservices/current/search"
    limits = Limits(rate=3, timeout=60, latency=1.5)
    description = About(
        title="IntAct",
        licence="CC BY 4.0",
        citation="del Toro et al. 2022, Nucleic Acids Research 50:D648",
        homepage="https://www.ebi.ac.uk/intact",
        upstream="intact",
        imports=("mint", "innatedb"),
    )

    def offers(self) -> Sequence[Offer]:
        entities = ["Interaction", "Gene"]
        offer = self.offer("interactions", "gene", entities, _fetch_interactions, needs=("Gene",))
        has_accession = (
            _ACCESSION.str.contains(f"^(?:{UNIPROT_PATTERN})$"),
            "no source gave the gene a UniProt accession",
        )
        return [restrict_keys(offer, has_accession)]


def _split_lines(page: HttpResponse) -> list[str]:
    return [line for line in page.data.split("\n") if line.strip()]


def _get_next_page_params(page: HttpResponse, page_count: int) -> Row | None:
    return (
        {"firstResult": page_count * _PAGE_SIZE} if len(_split_lines(page)) == _PAGE_SIZE else None
    )


async def _fetch_interactions(batch: Batch) -> None:
    accession = batch.rows[0].get("uniprot_id") or batch.key
    # Only tab27 has an experiment's host organism and negative flag.
    query = {"format": "tab27", "firstResult": 0, "maxResults": _PAGE_SIZE}
    lines, total = [], 0
    async for page in batch.pages(
        "/query/id:{}", accession, params=query, following=_get_next_page_params, format="text"
    ):
        lines += _split_lines(page)
        total = int(page.headers.get("x-psicquic-count", 0))
    # Truncated text still parses, so only the line and column counts reveal it.
    if len(lines) < total or len({line.count("\t") for line in lines}) > 1:
        raise SourceError("returned truncated MITAB")
    keys = pl.DataFrame({"key": [batch.key], "uniprot_id": [accession]})
    frames = await asyncio.to_thread(parse_interactions, "\n".join(lines), keys, name="its reply")
    for entity, frame in frames.items():
        for record in frame.drop("key").iter_rows(named=True):
            batch.add(entity, batch.key, **record)

"""Searching and reading NCBI's databases through the E-utilities."""

from typing import Any

from varweigh.errors import SourceError
from varweigh.wrappers.mapping.json_paths import get_first_value
from varweigh.wrappers.runtime.web import Batch, Busy, HttpResponse, Rejected
from varweigh.wrappers.services.common import Row

BATCH_SIZE = 200
_SEARCH_PAGE_SIZE = 5000
_MAX_HITS = 50_000


def inspect(page: HttpResponse) -> None:
    """Raise for a backend failure, which the service reports with HTTP 200."""
    if page.status != 200 or page.format == "text":
        return
    if page.format == "xml":
        message = page.data.findtext("{*}ERROR")
    else:
        paths = ("error", "esearchresult.ERROR", "esummaryresult")
        message = next(filter(None, (get_first_value(page.data, path) for path in paths)), None)
    if message:
        error_class = Rejected if "Invalid uid" in str(message) else Busy
        raise error_class(f"reported: {' '.join(str(message).split()):.160}")


async def search_ids(batch: Batch, db: str, term: str) -> list[str]:
    ids: list[str] = []
    while True:
        form = {"db": db, "term": term, "retstart": len(ids), "retmax": _SEARCH_PAGE_SIZE}
        page = await batch.post("/esearch.fcgi", data=form | {"retmode": "json"})
        result = page.data["esearchresult"]
        # An unknown field is searched as free text, without an error.
        if "[All Fields]" in result.get("querytranslation", ""):
            raise SourceError(f"does not recognize a search field of its {db} database")
        if (count := int(result["count"])) > _MAX_HITS:
            raise SourceError(f"has {count:,} records for one search; the limit is {_MAX_HITS:,}")
        ids += result["idlist"]
        if len(ids) >= count:
            return ids
        if not result["idlist"]:
            raise SourceError(f"listed {len(ids):,} of the {count:,} records that it counted")


async def fetch_summaries(batch: Batch, db: str, ids: list[str]) -> dict[str, Row]:
    """Return the summaries by id. That of an id which `db` lacks has an `error` field."""
    summaries: dict[str, Row] = {}
    for start in range(0, len(ids), BATCH_SIZE):
        form = {"db": db, "id": ",".join(ids[start : start + BATCH_SIZE]), "retmode": "json"}
        result = (await batch.post("/esummary.fcgi", data=form)).data["result"]
        summaries |= {uid: result[uid] for uid in result["uids"]}
    return summaries


async def search_summaries(batch: Batch, db: str, term: str) -> list[Row]:
    """Return the summary of every record in `db` that matches `term`."""
    ids = await search_ids(batch, db, term)
    summaries = await fetch_summaries(batch, db, ids)
    if missing := [uid for uid in ids if "error" in summaries.get(uid, ["error"])]:
        raise SourceError(f"listed {db} record {missing[0]} but returned no summary of it")
    return [summaries[uid] for uid in ids]


async def fetch_xml_summaries(batch: Batch, db: str, ids: list[str]) -> dict[str, Row]:
    """Return the same as `fetch_summaries`, using efetch's XML."""
    form = {"db": db, "id": ",".join(ids), "retmode": "xml"}
    page = await batch.post("/efetch.fcgi", data=form, format="xml")
    return {
        element.get("uid"): _parse_xml_fields(element)
        for element in page.data.iter("{*}DocumentSummary")
    }


def _parse_xml_fields(element: Any) -> Row:
    """Convert `element` to the JSON shape: lowercase names, and a list for nested elements."""
    return {
        child.tag.rpartition("}")[2].lower(): list(map(_parse_xml_fields, child))
        or child.text
        or ""
        for child in element
    }


async def fetch_bases(batch: Batch, accession: str, start: int, end: int) -> str:
    """Return the bases of a RefSeq sequence from `start` to `end`, 1-based and closed."""
    query = {"db": "nuccore", "id": accession, "seq_start": start, "seq_stop": end}
    page = await batch.get("/efetch.fcgi", params=query | {"rettype": "fasta"}, format="text")
    title, *lines = page.data.strip().splitlines()
    sequence = "".join(lines).upper()
    if not title.startswith(f">{accession}") or len(sequence) != end - start + 1:
        raise SourceError(f"did not return the bases at {accession}:{start}-{end}")
    return sequence

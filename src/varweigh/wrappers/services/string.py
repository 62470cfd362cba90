"""STRING: functional links between proteins, without the evidence that it imports."""

import math
from collections.abc import Sequence

from pydantic import Field

from varweigh.schema.provenance import About
from varweigh.wrappers.runtime.web import Batch, Limits, Rejected, WebSettings
from varweigh.wrappers.services.common import (
    JsonService,
    Row,
    get_ensembl_id,
    group_rows,
    require_list,
)
from varweigh.wrappers.source import Offer

# Experiments (escore) and databases (dscore) are copies of IntAct, Reactome and others, and an
# edge does not list its source records, so copies are indistinguishable from new evidence.
_ORIGINAL_CHANNELS = ("nscore", "fscore", "pscore", "ascore", "tscore")
_PRIOR = 0.041


class StringSettings(WebSettings):
    min_score: float = Field(0.7, ge=0.15, le=1)
    """The minimum score without the imported channels. STRING defines 0.7 as high confidence."""


class String(JsonService[StringSettings]):
    settings_model = StringSettings
    url = "https://string-db.org/api/json"
    limits = Limits(rate=1, connections=1, timeout=60, latency=1)
    description = About(
        title="STRING",
        licence="CC BY 4.0",
        citation="Szklarczyk et al. 2023, Nucleic Acids Research 51:D638",
        homepage="https://string-db.org",
        upstream="string",
    )

    def offers(self) -> Sequence[Offer]:
        offer = self.offer(
            "partners",
            "gene",
            ["Interaction", "Gene"],
            self._fetch_partners,
            batch=50,
            lists_misses=False,
            requests=2,
            needs=("Gene",),
        )
        return [offer]

    async def find_release(self, batch: Batch) -> str:
        return str((await batch.get("/version")).data[0]["string_version"])

    async def _fetch_partners(self, batch: Batch) -> None:
        proteins = await _resolve_proteins(batch)
        ids = sorted({protein["stringId"] for protein in proteins.values()})
        # Dropping channels only lowers a score, so the service's own filter loses nothing.
        filters = {"required_score": round(self.settings.min_score * 1000), "limit": 20_000}
        edges = (
            await _post_identifiers(batch, "/interaction_partners", ids, **filters) if ids else []
        )
        by_protein = {rows[0]["stringId_A"]: rows for rows in group_rows(edges, "stringId_A")}
        for row in batch.rows:
            if not (protein := proteins.get(key := row["key"])):
                batch.remark(key, "not_covered", "it has no protein for this gene")
                continue
            for edge in by_protein.get(protein["stringId"], ()):
                if (score := combine_channels(edge, _ORIGINAL_CHANNELS)) >= self.settings.min_score:
                    link = {"gene": key, "partner": edge["preferredName_B"], "kind": "functional"}
                    batch.add("Interaction", key, **link, score=score, confidence=score)
            if key in (row.get("uniprot_id"), get_ensembl_id(row)):
                names = {"uniprot_id": row.get("uniprot_id"), "ensembl_id": get_ensembl_id(row)}
                batch.add("Gene", key, id=protein["preferredName"], **names)


def combine_channels(edge: Row, channels: Sequence[str]) -> float:
    """Return STRING's combined score: the prior is removed per channel and added back once."""
    complements = (1 - max(0, (edge[channel] - _PRIOR) / (1 - _PRIOR)) for channel in channels)
    return float(round(1 - (1 - _PRIOR) * math.prod(complements), 3))


async def _post_identifiers(
    batch: Batch, path: str, identifiers: list[str], **form: object
) -> list[Row]:
    base_form = {
        "identifiers": "\r".join(identifiers),
        "species": 9606,
        "caller_identity": "varweigh",
    }
    page = await batch.post(path, data=base_form | form, accept=[404])
    if page.status == 200:
        return require_list(page)
    if b"ErrorMessage" not in page.body:
        raise page.to_error()
    if path == "/get_string_ids":
        return []
    raise Rejected("does not recognize a protein id that it returned")


async def _resolve_proteins(batch: Batch) -> dict[str, Row]:
    """Return STRING's protein for each key. Its matching is fuzzy, so symbols must be equal."""
    accessions = {row["key"]: row.get("uniprot_id") or get_ensembl_id(row) for row in batch.rows}
    names = {key: accession or " ".join(key.split()) for key, accession in accessions.items()}
    identifiers = sorted(set(names.values()))
    proteins = await _post_identifiers(batch, "/get_string_ids", identifiers, limit=1, echo_query=1)
    by_name = {protein["queryItem"]: protein for protein in proteins}
    return {
        key: protein
        for key, name in names.items()
        if (protein := by_name.get(name))
        and (accessions[key] or protein["preferredName"].upper() == name.upper())
    }

"""MyGene.info: gene identifiers and locations."""

from collections.abc import Sequence

import polars as pl

from varweigh.schema.identifiers import CHROMOSOMES
from varweigh.schema.provenance import About
from varweigh.wrappers.mapping.json_paths import get_first_value, get_values
from varweigh.wrappers.runtime.web import Batch, WebSettings
from varweigh.wrappers.services import biothings
from varweigh.wrappers.services.common import (
    JsonService,
    Row,
    get_ensembl_id,
    restrict_keys,
)
from varweigh.wrappers.source import Offer

_NAME_FIELDS = ("symbol", "ensembl.gene", "entrezgene", "uniprot.Swiss-Prot")
_LOCATION_FIELDS = {"GRCh38": "genomic_pos", "GRCh37": "genomic_pos_hg19"}
_FIELDS = (*_NAME_FIELDS, *_LOCATION_FIELDS.values(), "alias", "name", "type_of_gene")


class MyGene(JsonService[WebSettings]):
    url = "https://mygene.info/v3"
    limits = biothings.LIMITS
    description = About(
        title="MyGene.info",
        licence="that of NCBI Gene, Ensembl and UniProt, from which these fields come",
        citation="Xin et al. 2016, Genome Biology 17:91",
        homepage="https://mygene.info",
        imports=("ncbi", "ensembl", "uniprot"),
    )

    def offers(self) -> Sequence[Offer]:
        genes = self.offer("genes", "gene", ["Gene"], _fetch_genes, batch=biothings.BATCH_SIZE)
        # The service splits its list of queries at commas and spaces.
        return [
            restrict_keys(
                genes, (pl.col("key").str.contains(r"^[\w.@/-]+$"), "no gene has this name")
            )
        ]

    async def find_release(self, batch: Batch) -> str:
        return await biothings.fetch_build(batch)


async def _fetch_exact_matches(
    batch: Batch, names: set[str], scopes: Sequence[str]
) -> dict[str, list[Row]]:
    """Return the hits for each of `names`, without the service's fuzzy matches."""
    form = {"q": ",".join(sorted(names)), "scopes": ",".join(scopes), "species": "human"}
    hits_by_name = await biothings.fetch_documents(batch, "/query", form, _FIELDS)
    return {
        name: [hit for hit in hits if name.upper() in _get_uppercase_names(hit, scopes)]
        for name, hits in hits_by_name.items()
    }


def _get_uppercase_names(hit: Row, scopes: Sequence[str]) -> set[str]:
    names = [hit["_id"], *(name for scope in scopes for name in get_values(hit, scope))]
    return {str(name).upper() for name in names}


async def _fetch_genes(batch: Batch) -> None:
    names = {row["key"]: get_ensembl_id(row) or row["key"] for row in batch.rows}
    hits_by_name = await _fetch_exact_matches(batch, set(names.values()), _NAME_FIELDS)
    unmatched_keys = {key for key, name in names.items() if hits_by_name.get(name) == []}
    # Retry by symbol or alias, since GRCh38 may have retired a GRCh37 accession.
    alias_hits = (
        await _fetch_exact_matches(batch, unmatched_keys, ["symbol", "alias"])
        if unmatched_keys
        else {}
    )
    for key, name in names.items():
        hits = alias_hits.get(key) if key in unmatched_keys else hits_by_name.get(name)
        if hits is None:
            continue
        batch.seen(key)
        # A gene may also have a second document, made from Ensembl alone.
        hits = [hit for hit in hits if "entrezgene" in hit] or hits
        hits = [hit for hit in hits if hit.get("symbol", "").upper() == key.upper()] or hits
        symbols = sorted({str(hit.get("symbol", hit["_id"])) for hit in hits})
        if len(symbols) > 1:
            batch.remark(key, "not_covered", f"it may mean {' or '.join(symbols)}")
        elif hits:
            batch.add(
                "Gene", key, id=symbols[0], **_parse_gene(hits[0], _LOCATION_FIELDS[batch.assembly])
            )


def _get_primary_location(hit: Row, field: str) -> Row:
    """Return the location on a chromosome. Those on alternate contigs come in arbitrary order."""
    return next(
        (location for location in get_values(hit, field) if location.get("chr") in CHROMOSOMES), {}
    )


def _parse_gene(hit: Row, field: str) -> Row:
    location, accessions = _get_primary_location(hit, field), get_values(hit, "ensembl.gene")
    unique_accession = accessions[0] if len(accessions) == 1 else None
    return {
        "ensembl_id": _get_primary_location(hit, "genomic_pos").get(
            "ensemblgene", unique_accession
        ),
        "entrez_id": str(hit.get("entrezgene", "")) or None,
        "uniprot_id": get_first_value(hit, "uniprot.Swiss-Prot"),
        "name": hit.get("name"),
        "biotype": hit.get("type_of_gene", "").replace("-", "_") or None,
        "chrom": location.get("chr"),
        **{name: location.get(name) for name in ("start", "end", "strand")},
    }

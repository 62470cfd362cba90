"""NCBI Gene: gene lookup by symbol or Entrez id."""

from varweigh.schema.identifiers import ACCESSIONS
from varweigh.wrappers.runtime.web import Batch
from varweigh.wrappers.services.common import Row
from varweigh.wrappers.services.ncbi import eutils

BATCH_SIZE = 100


async def fetch_genes(batch: Batch) -> None:
    terms = (f"{key}[uid]" if key.isdigit() else f'"{key}"[Preferred Symbol]' for key in batch.keys)
    term = f"({' OR '.join(terms)}) AND human[ORGN] AND alive[prop]"
    keys = {key.upper(): key for key in batch.keys}
    for gene in await eutils.search_summaries(batch, "gene", term):
        names = {"id": gene["name"], "entrez_id": str(gene["uid"]), "name": gene["description"]}
        for key in filter(None, (keys.get(gene["name"].upper()), keys.get(str(gene["uid"])))):
            batch.add("Gene", key, **names, **_parse_location(gene, batch))


def _parse_location(gene: Row, batch: Batch) -> Row:
    """Return the 1-based location of `gene`, which NCBI gives 0-based and from the 5' end.

    GRCh37 locations occur only in the annotation history.
    """
    chromosomes = {accession: chrom for chrom, accession in ACCESSIONS[batch.assembly].items()}
    for location in (*gene["genomicinfo"], *gene.get("locationhist", ())):
        if chrom := chromosomes.get(location["chraccver"]):
            ends = int(location["chrstart"]) + 1, int(location["chrstop"]) + 1
            strand = 1 if ends[0] <= ends[1] else -1
            return {"chrom": chrom, "start": min(ends), "end": max(ends), "strand": strand}
    return {}

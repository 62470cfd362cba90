"""Linkage disequilibrium in 1000 Genomes, converted from Ensembl's site pairs to allele pairs."""

from collections.abc import Mapping
from typing import Any

from varweigh.errors import SourceError
from varweigh.wrappers.runtime.batching import split_chunks
from varweigh.wrappers.runtime.web import Batch, Host
from varweigh.wrappers.services.common import Row, require_list
from varweigh.wrappers.services.ensembl.alleles import (
    Edit,
    ReferenceCache,
    parse_edits,
    require_assembly,
)
from varweigh.wrappers.services.ensembl.vep import BACKEND_ERROR, BATCH_SIZE, NO_ANCHOR

_PANEL = "1000GENOMES:phase_3:"


class LinkageClient:
    """Fetches proxies on one assembly. Variants in LD share proxies, so their alleles are kept."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._reference = ReferenceCache()
        self._panel_alleles: dict[str, Edit | None] = {}

    async def fetch_proxies(self, batch: Batch) -> None:
        (row,) = batch.rows
        key, rsid = row["key"], row.get("rsid")
        if not rsid:
            batch.remark(key, "not_covered", "LD is looked up by rsID, and it has none")
            return
        if not (pairs := await self._fetch_pairs(batch, rsid)):
            return
        edits = await self._fetch_panel_alleles(batch, [rsid, *pairs])
        lead_edit = Edit(row["chrom"], row["pos"], row["ref"], row["alt"]).trim()
        if rsid not in edits or not lead_edit.is_equivalent(edits[rsid]):
            batch.remark(key, "not_covered", f"it is not the allele of {rsid} in 1000 Genomes")
            return
        proxy_edits = {name: edits[name] for name in pairs if name in edits}
        alleles = await self._reference.normalize_edits(batch, proxy_edits.values())
        if unresolved_count := len(pairs) - len(proxy_edits):
            batch.remark(key, "answered", f"{unresolved_count} proxies have no clear allele")
        panel = {
            "population": _get_population(batch),
            "panel": "1000 Genomes",
            "upstream": "1000genomes",
        }
        for name, edit in proxy_edits.items():
            if allele := alleles.get(edit):
                batch.add("Variant", key, **allele.fields, rsid=name if name[:2] == "rs" else None)
                measures = {measure: float(pairs[name][measure]) for measure in ("r2", "d_prime")}
                batch.add("Linkage", key, proxy=allele.id, **measures, **panel)
            else:
                batch.remark(key, "failed", NO_ANCHOR)

    async def _fetch_pairs(self, batch: Batch, rsid: str) -> dict[str, Row]:
        """Return the LD record of each proxy of `rsid`, by the proxy's name."""
        page = await batch.get(
            "/ld/human/{}/{}",
            rsid,
            _PANEL + _get_population(batch),
            params={"r2": batch.min_r2},
            accept=(400,),
            host=self._host,
        )
        if page.status == 400:
            if rsid not in (error := str(page.data["error"])) or BACKEND_ERROR.search(error):
                raise SourceError(f"answered {page.format_excerpt()}")
            batch.remark(batch.key, "not_covered", error[:200])
            return {}
        return {
            pair["variation1"] if pair["variation2"] == rsid else pair["variation2"]: pair
            for pair in require_list(page)
            if float(pair["r2"]) >= batch.min_r2
        }

    async def _fetch_panel_alleles(self, batch: Batch, rsids: list[str]) -> dict[str, Edit]:
        """Return the panel's allele for each of `rsids`, of which the first is the lead."""
        new_rsids = [rsid for rsid in rsids if rsid not in self._panel_alleles]
        for new_chunk in split_chunks(new_rsids, BATCH_SIZE - 1):
            # The lead is a known variant, so a valid response is never empty.
            chunk = list(dict.fromkeys([rsids[0], *new_chunk]))
            page = await batch.post(
                "/variation/human", json={"ids": chunk}, params={"pops": 1}, host=self._host
            )
            # The service reports an internal failure as an empty object.
            if not page.data:
                raise SourceError("returned no record for any variant that it listed as a proxy")
            edits: dict[str, Edit | None] = dict.fromkeys(chunk)
            for current_rsid, record in page.data.items():
                if edit := _select_panel_allele(record, batch):
                    edits |= dict.fromkeys((current_rsid, *record.get("synonyms", ())), edit)
            self._panel_alleles |= edits
        return {rsid: edit for rsid in rsids if (edit := self._panel_alleles[rsid])}


def _get_population(batch: Batch) -> str:
    return batch.population.upper().removeprefix(_PANEL.upper())


def _select_panel_allele(record: Mapping[str, Any], batch: Batch) -> Edit | None:
    """Return the site's ALT allele with the highest frequency in the panel."""
    edits: dict[str, Edit] = {}
    for mapping in record["mappings"]:
        require_assembly(mapping["assembly_name"], batch)
        edits = edits or parse_edits(mapping)
    if len(edits) == 1:
        return next(iter(edits.values()))
    frequencies = [
        (float(row["frequency"]), row["allele"])
        for row in record.get("populations", ())
        if row["population"] == f"{_PANEL}ALL" and row["allele"] in edits
    ]
    return edits[max(frequencies)[1]] if frequencies else None

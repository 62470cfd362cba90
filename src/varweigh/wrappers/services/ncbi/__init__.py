"""NCBI: dbSNP, ClinVar and Gene."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import polars as pl

from varweigh.errors import SourceError
from varweigh.schema.provenance import About
from varweigh.wrappers.runtime.web import (
    Batch,
    Host,
    HttpResponse,
    Limits,
    Url,
    WebSettings,
    WebSource,
)
from varweigh.wrappers.services.common import HAS_RSID, ON_CHROMOSOME, Row, restrict_keys
from varweigh.wrappers.services.ncbi import clinvar, dbsnp, eutils, gene
from varweigh.wrappers.source import Environment, Offer

_VARIATION_SERVICES = "https://api.ncbi.nlm.nih.gov/variation/v0"
_VARIATION_LIMITS = Limits(rate=1, connections=1, retries=1)
_MAX_EXPLAINED_RSIDS = 10
"""Missing rsIDs per batch to look up in Variation Services, which takes seconds for each."""


class NcbiSettings(WebSettings):
    format: Literal["json", "xml"] = "json"
    """The format of dbSNP summaries: JSON from esummary, or XML from efetch."""
    variation_url: Url | None = None
    """The URL of Variation Services. Defaults to `url`, if that is set."""


class Ncbi(WebSource[NcbiSettings]):
    settings_model = NcbiSettings
    url = "https://eutils.ncbi.nlm.nih.gov/entrez/eutils"
    limits = Limits(rate=3, connections=3, timeout=60, latency=1)
    revision = 2
    description = About(
        title="NCBI dbSNP, ClinVar and Gene",
        licence="US government work, free to reuse",
        citation="Sherry et al. 2001, Nucleic Acids Research 29:308; Landrum et al. 2018, 46:D1062",
        homepage="https://www.ncbi.nlm.nih.gov",
        imports=("gnomad", "1000genomes"),
    )

    def __init__(self, name: str, settings: NcbiSettings, environment: Environment) -> None:
        super().__init__(name, settings, environment)
        credentials = {"api_key": self.secret("NCBI_API_KEY"), "email": self.secret("NCBI_EMAIL")}
        self._params = {"tool": "varweigh"} | {
            parameter: value for parameter, value in credentials.items() if value
        }
        if credentials["api_key"]:
            self.limits = replace(self.limits, rate=10)

    def params(self) -> Mapping[str, str]:
        return self._params

    def inspect(self, page: HttpResponse) -> None:
        eutils.inspect(page)

    def offers(self) -> Sequence[Offer]:
        rsids = self.offer(
            "rsids", "rsid", ["Variant"], self._resolve_rsids, batch=eutils.BATCH_SIZE
        )
        frequencies = self.offer(
            "frequencies",
            "allele",
            ["Frequency"],
            partial(dbsnp.fetch_frequencies, xml=self.settings.format == "xml"),
            batch=eutils.BATCH_SIZE,
            needs=("Variant",),
        )
        make_search_offer = partial(self.offer, lists_misses=False, requests=2)
        batch_options: Row = {"batch": clinvar.BATCH_SIZE, "crowd": clinvar.REGION_BATCH_LIMIT}
        assertions = make_search_offer(
            "clinvar", "allele", ["ClinicalAssertion"], clinvar.fetch_assertions, **batch_options
        )
        genes = make_search_offer(
            "genes",
            "gene",
            ["Gene"],
            gene.fetch_genes,
            batch=gene.BATCH_SIZE,
            fallback_for="mygene",
        )
        key = pl.col("key")
        is_symbol_or_entrez_id = key.str.contains(r"^[\w.@-]+$") & ~key.str.contains(r"^ENSG\d")
        return [
            restrict_keys(rsids, (key.str.contains(r"^rs\d{1,12}$"), "it is not an rsID")),
            restrict_keys(frequencies, HAS_RSID),
            restrict_keys(assertions, ON_CHROMOSOME),
            restrict_keys(genes, (is_symbol_or_entrez_id, "it is asked by symbol or Entrez id")),
        ]

    async def _resolve_rsids(self, batch: Batch) -> None:
        genome = self.environment.genome if batch.assembly == self.environment.assembly else None
        missing = await dbsnp.resolve_rsids(batch, self.settings.format == "xml", genome)
        url = self.settings.variation_url or self.settings.url or _VARIATION_SERVICES
        # This only adds detail, so a failure leaves the first outcome unchanged.
        with suppress(SourceError):
            for key in missing[:_MAX_EXPLAINED_RSIDS]:
                await dbsnp.explain_missing_rsid(batch, key, Host(url, _VARIATION_LIMITS))

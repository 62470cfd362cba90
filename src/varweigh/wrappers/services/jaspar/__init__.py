"""JASPAR: binding motifs that an allele creates or disrupts, scored locally."""

import asyncio
from collections.abc import Sequence

import polars as pl
from pydantic import Field

from varweigh.errors import ConfigError, SourceError
from varweigh.genomics import motifs
from varweigh.genomics.motifs import FLANK
from varweigh.genomics.normalization import trim_alleles
from varweigh.io.fasta import Genome
from varweigh.schema.provenance import About
from varweigh.wrappers.runtime.web import Batch, WebSettings, WebSource
from varweigh.wrappers.services import ucsc
from varweigh.wrappers.services.common import ON_CHROMOSOME, restrict_keys
from varweigh.wrappers.services.jaspar import matrices
from varweigh.wrappers.source import Environment, Offer, Reply, Request

_MAX_ALLELE_LENGTH = 50
_POS, _REF = pl.col("pos"), pl.col("ref")
_START, _END = _POS - FLANK, _POS + _REF.str.len_bytes() - 1 + FLANK


class JasparSettings(WebSettings):
    threshold: float = Field(0.85, ge=0.7, le=1)
    """The minimum scaled score of a binding site."""
    p_value: float = Field(1e-4, gt=0, le=1)
    """The maximum fraction of random windows that score as high. Short matrices match often."""
    min_change: float = Field(0.1, ge=0.01, le=1)


class Jaspar(WebSource[JasparSettings]):
    """Without a local genome, each allele's flanking sequence comes from UCSC, at `url`."""

    settings_model = JasparSettings
    url = ucsc.URL
    limits = ucsc.LIMITS
    description = About(
        title="JASPAR CORE, vertebrates",
        release=matrices.RELEASE,
        licence="CC BY 4.0",
        citation="Rauluseviciute et al. 2024, Nucleic Acids Research 52:D174",
        homepage="https://jaspar.elixir.no",
        upstream="jaspar",
    )

    def __init__(self, name: str, settings: JasparSettings, environment: Environment) -> None:
        super().__init__(name, settings, environment)
        is_same_assembly = settings.assembly in (None, environment.assembly)
        self._genome = environment.genome if is_same_assembly else None
        self.discloses_keys = self.has_request_cost = self._genome is None

    def offers(self) -> Sequence[Offer]:
        if genome := self._genome:
            entities = ("MotifChange",)
            return [
                Offer(
                    "motifs",
                    "allele",
                    entities,
                    lambda request: self._score_with_genome(genome, request),
                )
            ]
        offer = self.offer(
            "motifs",
            "allele",
            ["MotifChange"],
            self._score_with_ucsc,
            batch=ucsc.BATCH_SIZE,
            lists_misses=False,
            requests=ucsc.BATCH_SIZE,
        )
        return [restrict_keys(offer, ON_CHROMOSOME)]

    def get_address(self) -> str:
        return super().get_address() if self.discloses_keys else ""

    def _score_with_genome(self, genome: Genome, request: Request) -> Reply:
        alleles = trim_alleles(request.keys, min_length=0)
        spans = alleles.select("chrom", start=_START, end=_END)
        records, remarks = self._score_alleles(
            alleles.with_columns(sequence=genome.fetch_sequences(spans))
        )
        return Reply({"MotifChange": records}, remarks)

    async def _score_with_ucsc(self, batch: Batch) -> None:
        try:
            await asyncio.to_thread(matrices.load_core_vertebrates)
        except ConfigError as error:
            raise SourceError(f"was not queried. {error}") from None
        frames = []
        for rows, region in ucsc.iter_windows(batch, FLANK):
            page = await batch.get("/getData/sequence", params=region, accept=[400])
            if page.status == 400 and b"past end" not in page.body:
                raise page.to_error()
            dna = page.data["dna"].upper() if page.status == 200 else None
            if dna is not None and len(dna) != region["end"] - region["start"]:
                raise SourceError(f"returned a sequence of the wrong length ({len(dna):,} bases)")
            offset = _START - 1 - region["start"]
            sequence = pl.lit(dna, pl.String).str.slice(offset, _END - _START + 1)
            alleles = trim_alleles(
                pl.DataFrame(rows).select("key", "pos", "ref", "alt"), min_length=0
            )
            frames.append(alleles.with_columns(sequence=pl.when(offset >= 0).then(sequence)))
        if frames:
            records, remarks = await asyncio.to_thread(self._score_alleles, pl.concat(frames))
            for record in records.iter_rows(named=True):
                batch.add("MotifChange", record.pop("key"), **record)
            for key, outcome, reason in remarks.iter_rows():
                batch.remark(key, outcome, reason)

    def _score_alleles(self, alleles: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return records and remarks for trimmed `alleles`, whose `sequence` has the flanks."""
        sequence, allele_length = (
            pl.col("sequence"),
            pl.max_horizontal(pl.col("ref", "alt").str.len_bytes()),
        )
        alleles = alleles.with_columns(
            left=sequence.str.head(FLANK),
            right=sequence.str.tail(FLANK),
            reason=pl.when(allele_length > _MAX_ALLELE_LENGTH)
            .then(pl.lit(f"alleles of over {_MAX_ALLELE_LENGTH} bases are not scored"))
            .when(sequence.is_null())
            .then(pl.lit("the sequence around it is not known"))
            .when(sequence.str.slice(FLANK, _REF.str.len_bytes()) != _REF)
            .then(pl.lit("REF is not what the genome has")),
        )
        scorable = alleles.filter(pl.col("reason").is_null())
        settings = self.settings
        records = motifs.score_motif_changes(
            scorable,
            matrices.load_core_vertebrates(),
            settings.threshold,
            settings.p_value,
            settings.min_change,
        )
        excluded = alleles.drop_nulls("reason")
        return records, excluded.select("key", outcome=pl.lit("not_covered"), reason="reason")

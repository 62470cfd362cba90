"""The UCSC Genome Browser: conservation, candidate regulatory elements and MANE transcripts."""

from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial
from typing import Any

from varweigh.errors import SourceError
from varweigh.genomics.normalization import trim_allele
from varweigh.schema.provenance import About
from varweigh.wrappers.mapping.json_paths import get_values
from varweigh.wrappers.runtime.batch import FetchFunction
from varweigh.wrappers.runtime.web import Batch, Limits, WebSettings
from varweigh.wrappers.services.common import (
    ON_CHROMOSOME,
    JsonService,
    Row,
    restrict_keys,
    to_ucsc_contig,
)
from varweigh.wrappers.source import Offer

URL = "https://api.genome.ucsc.edu"
LIMITS = Limits(rate=1, connections=1)
BATCH_SIZE = 50
"""A request takes one region. Keys are batched so that nearby alleles share a request."""

_GENOMES = {"GRCh37": "hg19", "GRCh38": "hg38"}
_WINDOW_SIZE = 2000
_GENE_FLANK = 5000
_CONSERVATION = {
    "GRCh38": {"phylop": "phyloP100way", "phastcons": "phastCons100way"},
    "GRCh37": {"phylop": "phyloP100wayAll", "phastcons": "phastCons100way"},
}
_ELEMENTS = {
    "Promoter": "promoter",
    "Proximal enhancer": "enhancer",
    "Distal enhancer": "enhancer",
    "CA-CTCF": "ctcf_site",
    "CA-TF": "tf_binding_site",
    "TF": "tf_binding_site",
}


class Ucsc(JsonService[WebSettings]):
    url = URL
    limits = LIMITS
    description = About(
        title="UCSC Genome Browser",
        licence="these tracks are free for any use",
        citation="Perez et al. 2025, Nucleic Acids Research 53:D1243",
        homepage="https://genome.ucsc.edu",
        imports=("encode", "mane"),
    )

    def offers(self) -> Sequence[Offer]:
        def make_offer(
            name: str, entities: list[str], fetch: FetchFunction, track_count: int, **options: Any
        ) -> Offer:
            make_batch_offer = partial(
                self.offer, batch=BATCH_SIZE, lists_misses=False, requests=BATCH_SIZE * track_count
            )
            return restrict_keys(
                make_batch_offer(name, "allele", entities, fetch, **options), ON_CHROMOSOME
            )

        grch38 = ("GRCh38",)
        transcripts = ["Consequence", "Transcript", "Gene"]
        return [
            make_offer("conservation", ["Prediction"], _fetch_conservation, 2),
            make_offer(
                "ccres", ["RegulatoryFeature"], _fetch_regulatory_elements, 1, assemblies=grch38
            ),
            make_offer(
                "mane",
                transcripts,
                _fetch_mane_transcripts,
                1,
                assemblies=grch38,
                fallback_for="ensembl",
            ),
        ]


def _get_changed_span(allele: Row) -> range:
    """Return the 0-based positions that `allele` changes; for an insertion, its neighbours."""
    pos, ref, _ = trim_allele(allele["pos"], allele["ref"], allele["alt"])
    return range(pos - 1, pos - 1 + len(ref)) if ref else range(max(pos - 2, 0), pos)


def iter_windows(batch: Batch, margin: int) -> Iterator[tuple[list[Row], Row]]:
    """Yield groups of nearby alleles, each with request parameters for its region plus `margin`."""
    groups: list[list[Row]] = []
    for row in sorted(batch.rows, key=lambda row: (row["chrom"], row["pos"])):
        first_row = groups[-1][0] if groups else None
        if row["chrom"] == "MT" and batch.assembly == "GRCh37":
            batch.remark(row["key"], "not_covered", "hg19's chrM is another sequence than MT")
        elif (
            first_row
            and first_row["chrom"] == row["chrom"]
            and row["pos"] - first_row["pos"] < _WINDOW_SIZE
        ):
            groups[-1].append(row)
        else:
            groups.append([row])
    for group in groups:
        start = max(0, min(_get_changed_span(row).start for row in group) - margin)
        end = max(_get_changed_span(row).stop for row in group) + margin
        region = {"chrom": to_ucsc_contig(group[0]["chrom"]), "start": start, "end": end}
        yield group, {"genome": _GENOMES[batch.assembly], **region}


async def _fetch_track(
    batch: Batch, name: str, margin: int = 0
) -> AsyncIterator[tuple[Row, list[Row]]]:
    """Yield each allele with the rows of track `name` that lie within `margin` bases of it."""
    for alleles, region in iter_windows(batch, margin):
        page = await batch.get("/getData/track", params=region | {"track": name}, accept=[206])
        if page.status == 206:
            raise SourceError(f"returned a truncated track {name}")
        rows = page.data[name]
        # A bigWig track's rows come under their chromosome's name.
        rows = get_values(rows, region["chrom"]) if isinstance(rows, dict) else rows
        bounds = [
            (row.get("chromStart", row.get("start")), row.get("chromEnd", row.get("end")), row)
            for row in rows
        ]
        for allele in alleles:
            low, high = (
                _get_changed_span(allele).start - margin,
                _get_changed_span(allele).stop + margin,
            )
            yield allele, [row for start, end, row in bounds if start < high and end > low]


async def _fetch_conservation(batch: Batch) -> None:
    aligned = set()
    for method, name in _CONSERVATION[batch.assembly].items():
        async for allele, rows in _fetch_track(batch, name):
            if rows:
                aligned.add(allele["key"])
                score = round(float(max(row["value"] for row in rows)), 3)
                fields = {"method": method, "score": score, "match": "position", "release": name}
                batch.add("Prediction", allele["key"], **fields)
    for key in batch.keys:
        if key not in aligned and not batch.results[key].outcome:
            batch.remark(key, "not_covered", "no other genome aligns here")


async def _fetch_regulatory_elements(batch: Batch) -> None:
    batch.release = "ENCODE4"
    async for allele, rows in _fetch_track(batch, "cCREregistry"):
        for row in rows:
            kind = _ELEMENTS.get(row["cCRE_class"], "open_chromatin")
            element = {"kind": kind, "feature": row["name"], "match": "interval"}
            provenance = {"upstream": "encode", "accession": row["name"], "species": "human"}
            batch.add("RegulatoryFeature", allele["key"], **element, **provenance)


async def _fetch_mane_transcripts(batch: Batch) -> None:
    async for allele, rows in _fetch_track(batch, "mane", _GENE_FLANK):
        key = allele["key"]
        for row in rows:
            gene, transcript, biotype = row["geneName2"], row["name"], row["geneType"]
            is_select = row["maneStat"] == "MANE Select"
            batch.add("Gene", key, id=gene, ensembl_id=row["geneName"])
            mane = row["ncbiId"] if is_select else None
            batch.add("Transcript", key, id=transcript, gene=gene, biotype=biotype, mane=mane)
            names = {"gene": gene, "transcript": transcript, "biotype": biotype}
            fields = {"canonical": is_select, "match": "position", "upstream": "mane"}
            bases = _get_changed_span(allele)
            for term in sorted({_classify_position(row, base) for base in bases}):
                batch.add("Consequence", key, term=term, **names, **fields)
        if not rows:
            batch.remark(key, "not_covered", "no MANE transcript is near, but others may be")


def _classify_position(transcript: Row, position: int) -> str:
    """Return the consequence term of a 0-based `position`. The track has no sequence for codons."""
    start, is_forward = transcript["chromStart"], transcript["strand"] == "+"
    if not start <= position < transcript["chromEnd"]:
        return (
            "upstream_gene_variant"
            if (position < start) == is_forward
            else "downstream_gene_variant"
        )
    offsets, sizes = (transcript[n].strip(",").split(",") for n in ("chromStarts", "blockSizes"))
    exons = [
        (start + int(offset), start + int(offset) + int(n))
        for offset, n in zip(offsets, sizes, strict=True)
    ]
    if not any(low <= position < high for low, high in exons):
        after_exon = any(0 <= position - high < 2 for _, high in exons)
        if after_exon or any(0 < low - position <= 2 for low, _ in exons):
            return "splice_donor_variant" if after_exon == is_forward else "splice_acceptor_variant"
        return "intron_variant"
    coding = range(transcript["thickStart"], transcript["thickEnd"])
    if not coding:
        return "non_coding_transcript_exon_variant"
    if position in coding:
        return "coding_sequence_variant"
    return (
        "5_prime_UTR_variant" if (position < coding.start) == is_forward else "3_prime_UTR_variant"
    )

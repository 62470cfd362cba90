"""Gene, transcript and exon tables, built from the feature rows of a gene annotation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from varweigh.genomics.intervals import get_contig_offsets
from varweigh.schema.identifiers import CHROMOSOMES, strip_ensembl_version
from varweigh.schema.indexes import Array

_KIND = pl.col("kind")
_IS_CDS = _KIND == "cds"
CONTIG_STRAND = ("chrom", "strand")
_TRANSCRIPT_KEY = ("parent", *CONTIG_STRAND)
MISSING_CODON_BASES = (3 - pl.col("phase")) % 3
"""The number of bases that the first codon of a transcript lacks, if its 5' end is incomplete."""


@dataclass(frozen=True)
class TranscriptModels:
    """Positions are 1-based and closed; `strand` is 1 or -1."""

    genes: pl.DataFrame
    """The fields of `Gene`, and `link`, the key that joins a gene to its transcripts."""
    transcripts: pl.DataFrame
    """Indexed by `tx`: transcript gene biotype canonical mane chrom strand start end phase
    start_unknown end_unknown minor_transcript is_mane, and cds_start and cds_end, which include
    the stop codon. On the mRNA: length exon_count, and the 0-based offsets cds_first, cds_last and
    last_junction (the first base of the last exon)."""
    exons: pl.DataFrame
    """`tx start end`, sorted by transcript and position. `index` and `before` count the
    transcript's exons and exonic bases to the left."""

    @classmethod
    def concat(cls, parts: Sequence[TranscriptModels]) -> TranscriptModels:
        """Combine the models of different contigs, renumbering `tx`."""
        transcripts, exons, count = [], [], 0
        for part in parts:
            transcripts.append(part.transcripts.with_columns(part.transcripts["tx"] + count))
            exons.append(part.exons.with_columns(part.exons["tx"] + count))
            count += part.transcripts.height
        genes = [part.genes for part in parts]
        return cls(*(pl.concat(frames, rechunk=True) for frames in (genes, transcripts, exons)))

    def select_contig(self, chrom: str) -> TranscriptModels:
        """Return the models on `chrom`, with `tx` numbered from 0."""
        tx = pl.col("tx") - pl.col("tx").first()
        transcripts = self.transcripts.filter(chrom=chrom)
        exons = self.exons.filter(pl.col("tx").is_in(transcripts["tx"].implode()))
        return TranscriptModels(
            self.genes.filter(chrom=chrom), transcripts.with_columns(tx), exons.with_columns(tx)
        )

    def find_exons(self, transcripts: Array, positions: Array) -> Array:
        """Return the index of each transcript's first exon that ends at or after a position."""
        keys = pl.Series(transcripts << 32 | positions)
        return self._exon_keys.search_sorted(keys, "left").to_numpy().astype(np.int64)

    @cached_property
    def transcript_bounds(self) -> list[Array]:
        """The starts and the ends of the transcripts, on the axis of `contigs`."""
        offsets = self._contig_offsets
        return [bound.to_numpy() + offsets for bound in self.transcripts["start", "end"]]

    @cached_property
    def exon_bounds(self) -> list[Array]:
        """The starts and the ends of the exons, on the axis of `contigs`."""
        offsets = self._contig_offsets.repeat(self.transcripts["exon_count"].to_numpy())
        return [bound.to_numpy() + offsets for bound in self.exons["start", "end"]]

    @cached_property
    def _contig_offsets(self) -> Array:
        return get_contig_offsets(self.transcripts["chrom"], self.contigs)

    @cached_property
    def contigs(self) -> pl.Series:
        return self.transcripts["chrom"].rle().struct.field("value").unique()

    @cached_property
    def _exon_keys(self) -> pl.Series:
        return self.exons["tx"].cast(pl.Int64) * 2**32 + self.exons["end"]


def aggregate_genes(rows: pl.DataFrame) -> pl.DataFrame:
    """Aggregate feature `rows` into one row per gene, with the `link` key of its transcripts."""
    is_gene, accession = _KIND == "gene", strip_ensembl_version(pl.col("gene_accession"))
    attributes = pl.col("gene_accession", "symbol", "gene_biotype", "name", "entrez_id")
    return (
        rows.lazy()
        .filter(_KIND.is_in(["gene", "transcript"]))
        .sort(~is_gene, maintain_order=True)
        .group_by(*CONTIG_STRAND, link=pl.coalesce("parent", "feature_id"), maintain_order=True)
        .agg(pl.min("start"), pl.max("end"), attributes.first(ignore_nulls=True))
        .select(
            *("link", *CONTIG_STRAND, "start", "end", "name", "entrez_id"),
            id=pl.coalesce("symbol", accession, "link"),
            ensembl_id=pl.when(accession.str.starts_with("ENSG")).then(accession),
            biotype="gene_biotype",
        )
        .collect(engine="in-memory")
    )


def build_transcript_models(rows: pl.DataFrame) -> TranscriptModels:
    """Build the models from feature `rows`, as `io.gtf.parse_features` returns them."""
    segments = (
        rows.lazy()
        .filter(_KIND.is_in(["exon", "cds"]))
        .select(*_TRANSCRIPT_KEY, _KIND, "start", "end", "phase")
    )
    genes = aggregate_genes(rows)
    transcripts = _build_transcripts(_aggregate_segments(segments), _select_parents(rows), genes)
    exons = _build_exons(segments, transcripts)
    transcripts = transcripts.hstack(_measure_mrnas(transcripts, exons))
    transcripts = transcripts.drop(
        "parent", "has_exons", "accession", "gene_biotype", "mane_plus_clinical", "ccds"
    )
    return TranscriptModels(genes, transcripts.rechunk(), exons.rechunk())


def _aggregate_segments(segments: pl.LazyFrame) -> pl.LazyFrame:
    strand = pl.col("strand")
    return segments.group_by(_TRANSCRIPT_KEY).agg(
        pl.min("start"),
        pl.max("end"),
        cds_start=pl.col("start").filter(_IS_CDS).min(),
        cds_end=pl.col("end").filter(_IS_CDS).max(),
        phase=pl.col("phase").sort_by(pl.col("start") * strand).drop_nulls().first().fill_null(0),
        has_exons=(~_IS_CDS).any(),
    )


def _select_parents(rows: pl.DataFrame) -> pl.LazyFrame:
    # In RefSeq, the parent of some coding sequences is a gene, not a transcript.
    return (
        rows.lazy()
        .filter(_KIND.is_in(["gene", "transcript"]))
        .sort(_KIND == "gene", "is_inferred", maintain_order=True)
        .unique(["feature_id", *CONTIG_STRAND], keep="first")
        .select(
            *(*CONTIG_STRAND, "accession", "biotype", "canonical", "mane", "start_unknown"),
            *("end_unknown", "mane_plus_clinical", "ccds"),
            link="parent",
            parent="feature_id",
        )
    )


def _build_transcripts(
    spans: pl.LazyFrame, parents: pl.LazyFrame, genes: pl.DataFrame
) -> pl.DataFrame:
    gene_ids = genes.lazy().select("link", *CONTIG_STRAND, gene="id", gene_biotype="biotype")
    coding, canonical = pl.col("cds_start").is_not_null(), pl.col("canonical")
    accession = pl.coalesce("accession", "parent")
    is_mane = pl.col("mane") | pl.col("mane_plus_clinical")
    return (
        spans.join(parents, on=_TRANSCRIPT_KEY, how="left")
        .join(gene_ids, on=["link", *CONTIG_STRAND], how="left")
        .sort("chrom", "start", "parent")
        .with_row_index("tx")
        .with_columns(
            pl.col("start_unknown", "end_unknown").fill_null(False),
            minor_transcript=_is_minor_transcript(),
            is_mane=pl.when(is_mane.any().over("link")).then(is_mane),
            transcript=strip_ensembl_version(accession),
            biotype=pl.coalesce(
                pl.col("biotype").replace("mRNA", "protein_coding"),
                pl.when(coding).then(pl.lit("protein_coding")),
                pl.when(pl.col("gene_biotype") != "protein_coding").then("gene_biotype"),
            ),
            canonical=pl.when(canonical.any().over("link")).then(canonical),
            mane=pl.when(pl.col("mane"), accession.str.starts_with("N")).then(accession),
        )
        .collect(engine="in-memory")
    )


def _build_exons(segments: pl.LazyFrame, transcripts: pl.DataFrame) -> pl.DataFrame:
    exons = (
        segments.join(
            transcripts.lazy().select(*_TRANSCRIPT_KEY, "tx", "has_exons"), on=_TRANSCRIPT_KEY
        )
        .filter(pl.col("has_exons") != _IS_CDS)
        .select("tx", "start", "end")
        .sort("tx", "start", "end")
    )
    # Adjacent or overlapping segments form one exon: a CDS and its stop codon, or a duplicate.
    starts_exon = (pl.col("tx") != pl.col("tx").shift()) | (
        pl.col("start") > pl.col("end").shift() + 1
    )
    merged_exons = exons.group_by(
        run=starts_exon.fill_null(False).cum_sum(), maintain_order=True
    ).agg(pl.first("tx", "start"), pl.max("end"))
    size = pl.col("end") - pl.col("start") + 1
    return (
        merged_exons.drop("run")
        .with_columns(index=pl.int_range(pl.len()), before=size.cum_sum() - size)
        .with_columns(pl.col("index", "before") - pl.col("index", "before").first().over("tx"))
        .collect(engine="in-memory")
    )


def _is_minor_transcript() -> pl.Expr:
    """Return whether the gene has a better supported transcript; null if no tag indicates it.

    MANE and canonical tags rank first. Older files lack them, so CCDS membership ranks next,
    and then a complete coding sequence.
    """
    support = (
        pl.when(pl.col("canonical") | pl.col("mane_plus_clinical"))
        .then(3)
        .when("ccds")
        .then(2)
        .when(pl.col("cds_start").is_not_null(), ~pl.col("start_unknown"), ~pl.col("end_unknown"))
        .then(1)
        .otherwise(0)
    )
    best_support = support.max().over("link", "chrom")
    is_minor = support < best_support
    return pl.when(pl.col("link").is_not_null(), is_minor | (best_support > 1)).then(is_minor)


def _measure_mrnas(transcripts: pl.DataFrame, exons: pl.DataFrame) -> pl.DataFrame:
    """Return `length exon_count cds_first cds_last last_junction` for each transcript."""
    start, is_forward = pl.col("start"), pl.col("strand") > 0
    size = pl.col("end") - start + 1
    length, left, right = map(pl.col, ("length", "left", "right"))
    return (
        exons.hstack(transcripts.select("strand", "cds_start", "cds_end")[exons["tx"]])
        .with_columns(
            size=size,
            left=(pl.col("cds_start") - start).clip(0, size),
            right=(pl.col("cds_end") - start + 1).clip(0, size),
        )
        .group_by("tx", maintain_order=True)
        .agg(
            pl.first("strand", "cds_start"),
            pl.sum("left", "right"),
            length=pl.sum("size"),
            exon_count=pl.len().cast(pl.Int64),
            left_size=pl.first("size"),
            right_size=pl.last("size"),
        )
        .with_columns(pl.when(pl.col("cds_start").is_not_null()).then(pl.col("left", "right")))
        .select(
            *("length", "exon_count"),
            cds_first=pl.when(is_forward).then(left).otherwise(length - right),
            cds_last=pl.when(is_forward).then(right).otherwise(length - left) - 1,
            last_junction=length - pl.when(is_forward).then("right_size").otherwise("left_size"),
        )
    )


def drop_scaffold_duplicates(genes: pl.DataFrame) -> pl.DataFrame:
    """Drop the copies on patches and scaffolds of genes that are also on a chromosome."""
    is_on_chromosome = pl.col("chrom").is_in(CHROMOSOMES)
    return genes.filter(is_on_chromosome | ~is_on_chromosome.any().over("id"))

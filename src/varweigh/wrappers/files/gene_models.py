"""The `gene-models` source: genes, transcripts and consequences from a GTF or GFF3 file."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from varweigh.genomics.consequences.predictor import predict_consequences
from varweigh.genomics.consequences.transcripts import (
    TranscriptModels,
    drop_scaffold_duplicates,
)
from varweigh.genomics.consequences.zones import FLANK
from varweigh.genomics.intervals import join_region_keys
from varweigh.genomics.normalization import MAX_REPEAT_LENGTH
from varweigh.io.tabix import IndexedFile
from varweigh.schema.identifiers import strip_ensembl_version
from varweigh.schema.indexes import Array, find_distinct_codes
from varweigh.schema.provenance import About
from varweigh.schema.text_columns import create_categorical_dtype
from varweigh.wrappers.files.base import (
    FileSource,
    FileSourceSettings,
    exclude_keys,
    get_allele_spans,
)
from varweigh.wrappers.files.gene_model_loader import GeneModelLoader
from varweigh.wrappers.source import Offer, Reply, Request

_COVERAGE_MARGIN = 100_000
"""Bases covered beyond a contig's outermost genes. Past that, the file may be a regional slice."""
_MAX_NEAREST_GENE_DISTANCE = 500_000
_NEAREST_GENE_SCHEMA = pl.Schema({"gene": pl.String, "distance": pl.Int64})


class GeneModelSource(FileSource[FileSourceSettings]):
    @cached_property
    def file(self) -> IndexedFile:
        return self._loader.file

    @cached_property
    def _loader(self) -> GeneModelLoader:
        return GeneModelLoader(self.settings.resource, self.environment.cache)

    def offers(self) -> Sequence[Offer]:
        entities, assemblies = ("Consequence", "Gene", "Transcript"), (self.assembly,)
        return [
            Offer(
                "consequences",
                "allele",
                entities,
                self._query_consequences,
                assemblies,
                takes_encoded_keys=True,
            ),
            Offer("gene", "gene", ("Gene",), self._query_gene_names, assemblies),
            Offer("genes", "region", ("Gene",), self._query_regions, assemblies),
        ]

    def about(self) -> About:
        release = (
            self.search_header(r"##description:.*\b(version \d+\w*(?: \(Ensembl \d+\))?)")
            or self.search_header(r"#!annotation-source (.+)")
            or self.search_header(r"#!genebuild-last-updated (.+)")
        )
        return About(title=f"Gene models in {self.settings.path.name}", release=release)

    def parse_lines(self, lines: pl.Series) -> pl.DataFrame:
        return self._loader.parse_lines(lines)

    def _query_consequences(self, request: Request) -> Reply:
        keys, spans = request.keys, get_allele_spans(request.keys)
        models = self._loader.load_models(spans, FLANK + MAX_REPEAT_LENGTH + 1)
        effects = predict_consequences(keys, models, self.genome, request.projection)
        genic_count = effects["tx"].count()
        rows, transcript_indexes = find_distinct_codes(effects["tx"][:genic_count].to_numpy())
        matches = effects["tx", "row"][rows].with_columns(key=keys["key"][effects["row"][rows]])
        records = _build_transcripts_and_genes(models, matches)

        unmatched = spans[effects["row"][genic_count:]]
        remarks = self.file.find_uncovered_keys(unmatched, _COVERAGE_MARGIN)
        nearest = _NEAREST_GENE_SCHEMA.to_frame().clear(unmatched.height)
        if unmatched.height > remarks.height:
            nearby_models = self._loader.load_models(
                exclude_keys(unmatched, remarks), _MAX_NEAREST_GENE_DISTANCE
            )
            nearest, genes = _find_nearest_genes(unmatched, nearby_models)
            records["Gene"] = pl.concat([records["Gene"], genes])
        records["Gene"] = records["Gene"].unique(
            ["id", "chrom", "start"], keep="first", maintain_order=True
        )
        transcripts = models.transcripts[matches["tx"]]
        consequences = _build_consequences(effects, keys, transcripts, transcript_indexes, nearest)
        if remarks.height:
            consequences = exclude_keys(consequences, remarks)
        return Reply({"Consequence": consequences} | records, remarks)

    def _query_regions(self, request: Request) -> Reply:
        genes = self._loader.load_models(request.keys).genes
        matches = join_region_keys(genes, request.keys)
        remarks = self.file.find_uncovered_keys(
            exclude_keys(request.keys, matches), _COVERAGE_MARGIN
        )
        return Reply({"Gene": matches.drop("link")}, remarks)

    def fetch_exons(self, regions: pl.DataFrame) -> pl.DataFrame:
        """Return `gene chrom start end` for the main transcripts of the genes in `regions`."""
        models = self._loader.load_models(regions)
        transcripts = join_region_keys(models.transcripts, regions).unique("tx")
        is_minor = pl.col("minor_transcript").fill_null(False)
        transcripts = transcripts.filter(~is_minor | is_minor.all().over("gene"))
        exons = models.exons.join(transcripts.select("tx", "gene", "chrom"), on="tx")
        return exons.select("gene", "chrom", "start", "end").unique()

    def _query_gene_names(self, request: Request) -> Reply:
        # Genes cached by earlier region reads avoid a scan of the entire file.
        if self._loader.cached_genes is not None:
            genes = _match_gene_names(request.keys, self._loader.cached_genes)
            if exclude_keys(request.keys, genes).is_empty():
                return Reply({"Gene": genes})
        return Reply({"Gene": _match_gene_names(request.keys, self._loader.all_genes)})


def _build_transcripts_and_genes(
    models: TranscriptModels, matches: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    """Build `Transcript` and `Gene` records for `matches`: `key` and transcript index `tx`."""
    transcripts = models.transcripts[matches["tx"]].with_columns(matches["key"])
    links = transcripts.select("link", "chrom", "key").unique(["link", "chrom"], keep="first")
    genes = models.genes.join(links, on=["link", "chrom"])
    return {
        "Transcript": transcripts.select("key", "gene", "biotype", "mane", id="transcript"),
        "Gene": genes.sort("chrom", "start", "link", "strand").drop("link"),
    }


def _build_consequences(
    effects: pl.DataFrame,
    keys: pl.DataFrame,
    transcripts: pl.DataFrame,
    transcript_indexes: Array,
    nearest: pl.DataFrame,
) -> pl.DataFrame:
    """Replace `row tx` with their fields. `nearest` has those of the last, intergenic `effects`."""
    fields = transcripts.select(
        "gene", "transcript", "biotype", "canonical", "minor_transcript", mane="is_mane"
    )
    fields = pl.concat([fields, nearest.select("gene")], how="diagonal", rechunk=True).cast(
        {name: create_categorical_dtype() for name in ("gene", "transcript", "biotype")}
    )
    indexes = np.append(transcript_indexes, transcripts.height + np.arange(nearest.height))
    distances = pl.concat([effects["distance"][: transcript_indexes.size], nearest["distance"]])
    columns = [keys["key"].rechunk()[effects["row"]], distances.rechunk(), *fields[indexes]]
    return effects.drop("row", "tx", "distance").hstack(columns)


def _find_nearest_genes(
    spans: pl.DataFrame, models: TranscriptModels
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `gene distance` of each span's nearest protein-coding gene, and `Gene` records."""
    edges = (
        models.transcripts.filter(biotype="protein_coding")
        .select("tx", "chrom", "gene", edge=pl.concat_list("start", "end"))
        .explode("edge")
        .sort("edge", "gene")
    )
    nearest = (
        spans.with_row_index()
        .sort("start")
        .join_asof(
            edges,
            left_on="start",
            right_on="edge",
            by="chrom",
            strategy="nearest",
            tolerance=_MAX_NEAREST_GENE_DISTANCE,
            check_sortedness=False,
        )
    )
    distance = (pl.col("edge") - pl.col("start")).abs()
    matches = nearest.drop_nulls("tx").unique("tx", keep="first", maintain_order=True)
    nearest = nearest.sort("index").select("gene", distance=distance)
    return nearest, _build_transcripts_and_genes(models, matches)["Gene"]


def _match_gene_names(keys: pl.DataFrame, genes: pl.DataFrame) -> pl.DataFrame:
    """Join `keys` to `genes` by symbol or accession in `key`, or else by `ensembl_id`."""
    names = pl.concat_list(pl.col("id").str.to_uppercase(), "ensembl_id", "entrez_id")
    genes_by_name = (
        drop_scaffold_duplicates(genes).with_columns(alias=names).explode("alias").drop("link")
    )

    def join_on_name(gene_keys: pl.DataFrame, column: str) -> pl.DataFrame:
        alias = strip_ensembl_version(pl.col(column).cast(pl.String).str.to_uppercase())
        return gene_keys.select("key", alias=alias).join(
            genes_by_name, on="alias", maintain_order="left_right"
        )

    matches = join_on_name(keys, "key")
    if "ensembl_id" in keys.columns:
        matches = pl.concat([matches, join_on_name(exclude_keys(keys, matches), "ensembl_id")])
    return matches.drop("alias").unique(maintain_order=True)

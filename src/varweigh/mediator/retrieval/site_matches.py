"""Attribution of associations that identify a site, and not one of its ALT alleles."""

import polars as pl

from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.graph import Graph

STUDY_ENTITIES = ("Association", "Qtl")
_IS_SITE_MATCH = pl.col("match").is_in(("rsid", "position"))
# An allele is taken as untested only if it is rare and its site has a far more common ALT.
_MIN_COMMON_FREQUENCY, _MIN_FREQUENCY_RATIO = 0.01, 10


def list_site_matched_alleles(store: RecordStore) -> pl.Series:
    """Return the alleles that have an association matched only by rsID or position."""
    frames = (
        store.select_fields(entity, variant=pl.String, match=pl.String) for entity in STUDY_ENTITIES
    )
    return pl.concat(frames).filter(_IS_SITE_MATCH)["variant"].unique().sort()


def find_untested_alleles(alleles: pl.DataFrame, frequencies: pl.DataFrame) -> pl.Series:
    """Return the ids of the rare `alleles` (`id chrom pos`) whose site has a common ALT."""
    maxima = frequencies.group_by(id="variant").agg(pl.max("frequency"))
    frequency = pl.col("frequency").fill_null(0.0)
    site_frequency = frequency.max().over("chrom", "pos")
    return alleles.join(maxima, on="id", how="left").filter(
        frequency < _MIN_COMMON_FREQUENCY,
        site_frequency >= _MIN_COMMON_FREQUENCY,
        site_frequency >= _MIN_FREQUENCY_RATIO * frequency,
    )["id"]


def detach_site_matches(store: RecordStore, alleles: pl.Series) -> None:
    """Set `join` to 0, in place, in the site-level associations of `alleles`."""
    is_detached = _IS_SITE_MATCH & pl.col("variant").is_in(alleles.implode())
    for entity in store.records.keys() & STUDY_ENTITIES:
        store.records[entity] = [
            frame.with_columns(join=pl.when(is_detached).then(0.0).otherwise("join"))
            for frame in store.records[entity]
        ]


def build_site_match_caveats(graph: Graph, entities: frozenset[str]) -> list[pl.DataFrame]:
    """Return `variant partial caveat` frames for the alleles with site-level associations."""
    key_name = pl.col("match").replace("rsid", "rsID")
    consequence = (
        pl.when(pl.col("join") == 0)
        .then(pl.lit("and is attributed to the site's common ALT"))
        .otherwise(pl.lit("not by allele"))
    )
    caveat = pl.format("{} matches by {} only, {}", "source", key_name, consequence)
    return [
        graph[entity].filter(_IS_SITE_MATCH).select("variant", partial=False, caveat=caveat)
        for entity in entities.intersection(STUDY_ENTITIES)
    ]

"""The `hgnc` source: approved and previous gene symbols from HGNC's hgnc_complete_set."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from varweigh.io.delimited import read_columns
from varweigh.io.values import parse_integer
from varweigh.schema.entities import GENE_ACCESSIONS
from varweigh.schema.identifiers import strip_ensembl_version
from varweigh.schema.provenance import About
from varweigh.wrappers.source import Offer, PathSettings, Reply, Request, Source

_COLUMNS = {
    "hgnc_id": "hgnc_id",
    "id": "symbol",
    "name": "name",
    "previous_symbols": "prev_symbol",
    "ensembl_id": "ensembl_gene_id",
    "entrez_id": "entrez_id",
    "uniprot_id": "uniprot_ids",
}
_PREVIOUS_SYMBOL_CONFIDENCE = 0.5
"""Below 1, so that a gene's approved symbol takes precedence when its records merge."""


class HgncSource(Source[PathSettings]):
    settings_model = PathSettings

    def offers(self) -> Sequence[Offer]:
        return [Offer("symbols", "gene", ("Gene",), self._query_genes, is_nomenclature=True)]

    def about(self) -> About:
        return About(title="HGNC gene symbols", licence="CC0 1.0")

    def get_address(self) -> str:
        return str(self.settings.path)

    @cached_property
    def _genes(self) -> pl.DataFrame:
        genes = read_columns(self.settings.resource, _COLUMNS).drop_nulls("id")
        # Paralogues can encode one protein, whose accession then identifies neither gene.
        uniprot_id = pl.col("uniprot_id").str.extract(r"^\w+", 0)
        return genes.with_columns(
            pl.col("previous_symbols").str.extract_all(r"[^|,\s]+"),
            entrez_id=parse_integer(pl.col("entrez_id")).cast(pl.String),
            uniprot_id=pl.when(uniprot_id.is_unique()).then(uniprot_id),
        )

    @cached_property
    def _previous_symbols(self) -> pl.DataFrame:
        """`hgnc_id id` of each previous symbol that has named one gene only."""
        symbols = self._genes.select("hgnc_id", id="previous_symbols").explode("id")
        symbol = pl.col("id").str.to_uppercase()
        is_approved = symbol.is_in(self._genes["id"].str.to_uppercase().implode())
        return symbols.drop_nulls().filter(symbol.is_unique(), ~is_approved)

    @cached_property
    def _name_index(self) -> pl.DataFrame:
        """`hgnc_id lookup_name`, with one row for each upper-case symbol or accession."""
        fields = ("id", "hgnc_id", *GENE_ACCESSIONS)
        frames = [self._genes.select("hgnc_id", lookup_name=field) for field in fields]
        names = pl.concat([*frames, self._previous_symbols.rename({"id": "lookup_name"})])
        names = names.drop_nulls().with_columns(pl.col("lookup_name").str.to_uppercase())
        return names.unique("lookup_name", keep="first")

    def _query_genes(self, request: Request) -> Reply:
        # Accessions come first, because an old symbol may now be approved for another gene.
        names = pl.concat(
            request.keys.select(
                "key", lookup_name=strip_ensembl_version(pl.col(column).str.to_uppercase())
            )
            for column in ("ensembl_id", "entrez_id", "key")
        )
        genes = (
            names.join(self._name_index, on="lookup_name", maintain_order="left")
            .unique("key", keep="first", maintain_order=True)
            .join(self._genes.drop("previous_symbols"), on="hgnc_id", maintain_order="left")
            .drop("lookup_name")
        )
        previous = genes.drop("id", "key").join(
            self._previous_symbols, on="hgnc_id", maintain_order="left_right"
        )
        frames = [
            genes.with_columns(confidence=1.0),
            previous.with_columns(confidence=_PREVIOUS_SYMBOL_CONFIDENCE),
        ]
        return Reply({"Gene": pl.concat(frames, how="diagonal").drop("hgnc_id")})

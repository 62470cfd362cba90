"""Sources of gene-disease links: ClinGen's validity curations, GenCC and PanelApp."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from varweigh.io.delimited import read_columns
from varweigh.io.hpo import MODES_BY_TERM
from varweigh.io.panelapp import parse_panels
from varweigh.io.resource import Resource
from varweigh.io.text import open_text
from varweigh.schema.provenance import About
from varweigh.wrappers.source import Offer, PathSettings, Reply, Request, Source

_VALIDITIES = {
    **{name: name for name in ("definitive", "strong", "moderate", "limited", "disputed")},
    **dict.fromkeys(("refuted", "no known", "no reported"), "refuted"),
    "animal": "limited",
    "supportive": None,  # GenCC's term for a submitter that does not grade its links
}
_CLASSIFICATION_TERM = pl.col("classification").str.to_lowercase().str.extract(r"^((no )?\w+)")
_BOTH_MODES = ["autosomal_dominant", "autosomal_recessive"]
_CLINGEN_MODES = {
    "AD": ["autosomal_dominant"],
    "AR": ["autosomal_recessive"],
    "SD": _BOTH_MODES,
    "XL": ["x_linked"],
    "YL": ["y_linked"],
    "MT": ["mitochondrial"],
}
_GENCC_MODES = {term: [mode] for term, mode in MODES_BY_TERM.items()} | {"HP:0032113": _BOTH_MODES}
_PANELAPP_MODES = {
    "MONOALLELIC": ["autosomal_dominant"],
    "BIALLELIC": ["autosomal_recessive"],
    "BOTH": _BOTH_MODES,
    "X": ["x_linked"],
    "MITOCHONDRIAL": ["mitochondrial"],
}
# GenCC's mapping of PanelApp's red, amber and green.
_PANELAPP_VALIDITIES = {"1": "limited", "2": "moderate", "3": "strong", "4": "strong"}


def match_gene_links(links: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    """Add `key` to the `links` whose `symbol` or `entrez_id` identifies one of the gene `keys`."""
    names = [keys.select("key", symbol="key")]
    if "symbols" in keys.columns:
        names.append(keys.select("key", symbol="symbols").explode("symbol"))
    symbol = pl.col("symbol").str.to_uppercase()
    links = links.with_row_index().with_columns(symbol)
    matches = [links.join(pl.concat(names).with_columns(symbol), on="symbol")]
    if "entrez_id" in links.columns:
        matches.append(links.join(keys.select("key", "entrez_id"), on="entrez_id"))
    return pl.concat(matches).unique(["index", "key"]).sort("index", "key").drop("index")


def build_link_reply(links: pl.DataFrame, keys: pl.DataFrame) -> Reply:
    """Return the `GeneDisease` and `Disease` records of the gene `keys`."""
    links = match_gene_links(links, keys)
    diseases = links.select("name", id="disease").unique("id", keep="first", maintain_order=True)
    return Reply({"GeneDisease": links, "Disease": diseases})


class _GeneDiseaseSource(Source[PathSettings]):
    settings_model = PathSettings

    def offers(self) -> Sequence[Offer]:
        self.environment.catalogue.require_builtin("GeneDisease", f"The source '{self.name}'")
        return [Offer("diseases", "gene", ("GeneDisease", "Disease"), self._query_links)]

    def get_address(self) -> str:
        return str(self.settings.path)

    def read_links(self) -> pl.DataFrame:
        """Return `symbol disease name mode origins` and the columns of `_parse_validity`.

        `mode` is a list.
        """
        raise NotImplementedError

    @cached_property
    def _links(self) -> pl.DataFrame:
        return self.read_links().drop_nulls(["symbol", "disease"]).explode("mode")

    def _query_links(self, request: Request) -> Reply:
        """Fail the genes with an unknown classification, which could be one that refutes a link."""
        is_valid = pl.col("unknown_classification").is_null()
        reason = pl.format(
            "{} has the unknown classification '{}' for {}. Correct it, or update varweigh.",
            *(pl.lit(self.get_address()), "unknown_classification", "symbol"),
        )
        invalid_links = match_gene_links(self._links.filter(~is_valid), request.keys)
        remarks = invalid_links.unique("key", keep="first", maintain_order=True).select(
            "key", outcome=pl.lit("failed"), reason=reason
        )
        return replace(
            build_link_reply(self._links.filter(is_valid), request.keys), remarks=remarks
        )


def _read_normalized_columns(resource: Resource, columns: Mapping[str, str]) -> pl.DataFrame:
    """Read `columns`, with compatibility characters such as full-width letters replaced."""
    return read_columns(resource, columns).with_columns(pl.exclude("name").str.normalize("NFKC"))


def _parse_validity(term: pl.Expr, validities: Mapping[str, str | None]) -> list[pl.Expr]:
    """Return `validity`, and `unknown_classification` where `validities` lacks its `term`."""
    is_unknown = ~term.is_in(list(validities)).fill_null(False)
    return [
        term.replace_strict(dict(validities), default=None).alias("validity"),
        pl.when(is_unknown).then("classification").alias("unknown_classification"),
    ]


def _parse_modes(modes: dict[str, list[str]], pattern: str = "(.*)") -> pl.Expr:
    code = pl.col("mode").str.to_uppercase().str.extract(pattern)
    return code.replace_strict(modes, default=None, return_dtype=pl.List(pl.String))


class ClinGenValiditySource(_GeneDiseaseSource):
    """ClinGen's gene-disease validity summary (CSV)."""

    def about(self) -> About:
        return About(title="ClinGen gene-disease validity", licence="CC0 1.0", upstream="clingen")

    def read_links(self) -> pl.DataFrame:
        columns = {
            "symbol": "GENE SYMBOL",
            "disease": "DISEASE ID (MONDO)",
            "name": "DISEASE LABEL",
            "mode": "MOI",
            "classification": "CLASSIFICATION",
        }
        return _read_normalized_columns(self.settings.resource, columns).with_columns(
            *_parse_validity(_CLASSIFICATION_TERM, _VALIDITIES),
            _parse_modes(_CLINGEN_MODES),
            origins=pl.lit(["submitter:ClinGen"]),
        )


class GenccSource(_GeneDiseaseSource):
    """GenCC's export of submissions (TSV, CSV or a workbook)."""

    def about(self) -> About:
        return About(title="GenCC submissions", licence="CC0 1.0", imports=("clingen", "panelapp"))

    def read_links(self) -> pl.DataFrame:
        columns = {
            "symbol": "gene_symbol",
            "disease": "disease_original_curie",
            "name": "disease_title",
            "mode": "moi_curie",
            "classification": "classification_title",
            "submitter": "submitter_title",
        }
        submitter = pl.col("submitter")
        return _read_normalized_columns(self.settings.resource, columns).with_columns(
            *_parse_validity(_CLASSIFICATION_TERM, _VALIDITIES),
            _parse_modes(_GENCC_MODES),
            pl.col("disease").str.replace("^Orphanet:", "ORPHA:"),
            origins=pl.concat_list(
                "submitter:" + submitter.str.replace(".*PanelApp.*", "PanelApp")
            ),
            upstream=submitter.str.to_lowercase().str.extract("(clingen|panelapp)"),
        )


class PanelAppSource(_GeneDiseaseSource):
    """PanelApp's API records. A gene with no OMIM or MONDO disease is linked to its panel."""

    def about(self) -> About:
        return About(title="PanelApp panels", upstream="panelapp")

    def read_links(self) -> pl.DataFrame:
        with open_text(self.settings.resource) as text:
            genes = parse_panels(text).with_columns(classification=pl.format("{}", "confidence"))
        phenotype = pl.col("phenotypes")
        accession = phenotype.str.extract(r"((?:OMIM|MONDO):\d+)")
        label = phenotype.str.replace(r",?\s*(?:OMIM|MONDO):.*", "")
        genes = genes.filter(pl.col("confidence") > 0).with_row_index().explode("phenotypes")
        return genes.filter(
            accession.is_not_null() | (accession.count().over("index") == 0)
        ).select(
            "symbol",
            _parse_modes(_PANELAPP_MODES, "^([A-Z]+)"),
            *_parse_validity(pl.col("classification"), _PANELAPP_VALIDITIES),
            disease=pl.coalesce(accession, "panel"),
            name=pl.when(accession.is_null()).then("name").otherwise(label),
            origins=pl.lit(["submitter:PanelApp"]),
        )

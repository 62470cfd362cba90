"""The `hpo` source kind: diseases, their genes and their phenotypes, from one HPO release."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from varweigh.genomics.phenotypes import PhenotypeOntology
from varweigh.io.hpo import load_ontology, read_release
from varweigh.io.resource import LocalResource
from varweigh.schema.provenance import About
from varweigh.wrappers.files.gene_diseases import build_link_reply, match_gene_links
from varweigh.wrappers.source import FilePath, Offer, Reply, Request, Settings, Source


class HpoSettings(Settings):
    ontology: FilePath
    """hp.obo"""
    annotations: FilePath
    """phenotype.hpoa"""
    genes: FilePath
    """genes_to_phenotype.txt or genes_to_disease.txt"""

    @property
    def path(self) -> FilePath:
        """The file whose modification time dates the records."""
        return self.annotations


class HpoSource(Source[HpoSettings]):
    settings_model = HpoSettings

    def offers(self) -> Sequence[Offer]:
        self.environment.catalogue.require_builtin("GeneDisease", f"The source '{self.name}'")
        phenotype_entities = ("DiseasePhenotype", "Disease", "Phenotype")
        return [
            Offer("diseases", "gene", ("GeneDisease", "Disease"), self._query_diseases),
            Offer("phenotypes", "gene", phenotype_entities, self._query_phenotypes),
        ]

    def about(self) -> About:
        return About(
            title="Human Phenotype Ontology",
            release=self._release,
            licence="https://hpo.jax.org/app/license",
            homepage="https://hpo.jax.org",
            upstream="hpo",
        )

    def get_address(self) -> str:
        return str(self.settings.ontology)

    def get_ontology(self) -> PhenotypeOntology:
        return self._ontology

    @cached_property
    def _release(self) -> str | None:
        return read_release(LocalResource(self.settings.ontology))

    @cached_property
    def _ontology(self) -> PhenotypeOntology:
        return load_ontology(
            LocalResource(self.settings.ontology),
            LocalResource(self.settings.annotations),
            LocalResource(self.settings.genes),
            self.environment.cache,
        )

    def _query_diseases(self, request: Request) -> Reply:
        database = pl.col("disease").str.extract(r"^(\w+)").replace("ORPHA", "Orphanet")
        links = self._ontology.links.with_columns(origins=pl.concat_list("submitter:" + database))
        return build_link_reply(links, request.keys)

    def _query_phenotypes(self, request: Request) -> Reply:
        ontology = self._ontology
        links = match_gene_links(ontology.links, request.keys).select("key", id="disease").unique()
        rows = (
            ontology.diseases.with_row_index("disease")
            .join(links, on="id")
            .join(ontology.annotations, on="disease")
            .sort("key", "disease", "term")
        )
        terms = ontology.terms.select("id", "name")[rows["term"]]
        annotations = rows.select(
            "key",
            "frequency",
            disease="id",
            phenotype=terms["id"],
            origins=pl.col("origins").str.extract_all("[^;]+").list.unique(maintain_order=True),
        )
        return Reply(
            {
                "DiseasePhenotype": annotations,
                "Disease": rows.select("id", "name").unique(maintain_order=True),
                "Phenotype": terms.unique(maintain_order=True),
            }
        )

"""The entities that observations reference by `id`."""

from varweigh.schema.entities.base import (
    Assembly,
    IdentifiedEntity,
)


class Variant(IdentifiedEntity):
    """One normalised allele. `id` is chrom:pos:ref:alt, such as 22:20779822:G:C."""

    prior = 0.9
    assembly: Assembly
    chrom: str
    pos: int
    ref: str
    alt: str
    rsid: str | None = None
    ancestral: str | None = None


class Gene(IdentifiedEntity):
    """A gene. `id` is its symbol, or an Ensembl or UniProt accession if no symbol is available."""

    prior = 0.95
    ensembl_id: str | None = None
    entrez_id: str | None = None
    uniprot_id: str | None = None
    name: str | None = None
    biotype: str | None = None
    chrom: str | None = None
    start: int | None = None
    end: int | None = None
    strand: int | None = None


class Transcript(IdentifiedEntity):
    gene: str | None = None
    biotype: str | None = None
    mane: str | None = None
    """The RefSeq accession of a MANE Select transcript."""


class Trait(IdentifiedEntity):
    name: str | None = None


class Pathway(IdentifiedEntity):
    name: str | None = None


class Disease(IdentifiedEntity):
    """`id` is the source's accession, such as OMIM:101600 or MONDO:0007043."""

    name: str | None = None


class Phenotype(IdentifiedEntity):
    """A term of the Human Phenotype Ontology, such as HP:0001250."""

    name: str | None = None

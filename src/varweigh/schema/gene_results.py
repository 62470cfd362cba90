"""The row models of the gene table and of the locus summary."""

from varweigh.schema.validation import StrictModel


class GeneRow(StrictModel):
    """One row of the gene table."""

    rank: int
    """1-based. With signals, the rank within the locus."""
    gene: str
    score: float
    evidence: str | None = None
    """What contributes most to the score."""
    alleles: list[str] | None = None
    """The alleles that support the gene, best first."""
    locus: int | None = None
    probability: float | None = None
    """The probability that the locus's signal acts through this gene."""
    disease: str | None = None
    disease_id: str | None = None
    inheritance: str | None = None
    allele_points: float | None = None
    genotype_points: float | None = None
    phenotype_points: float | None = None


class LocusRow(StrictModel):
    """One row of the locus summary: a signal, with its best allele and its best gene."""

    locus: int
    lead: str | None = None
    lead_rsid: str | None = None
    neg_log_p: float | None = None
    """The maximum of the signal's alleles."""
    set_size: int | None = None
    """The number of alleles in the credible set."""
    variant: str | None = None
    """The allele with the highest `functional_posterior`."""
    rsid: str | None = None
    consequence: str | None = None
    posterior: float | None = None
    functional_posterior: float | None = None
    gene: str | None = None
    gene_probability: float | None = None
    gene_evidence: str | None = None

"""The sources' assertions about variants."""

from typing import Literal

from varweigh.schema.entities.base import (
    ExperimentalContext,
    Significance,
    VariantObservation,
)
from varweigh.schema.terms import Term


class Consequence(VariantObservation):
    """One Sequence Ontology term on one transcript."""

    identity = ("variant", "gene", "transcript", "term")
    statement = ("variant", "gene")
    term: Term
    gene: str | None = None
    transcript: str | None = None
    biotype: str | None = None
    canonical: bool | None = None
    protein_change: str | None = None
    """Three-letter HGVS: p.Pro611Ser."""
    distance: int | None = None
    """Bases to the transcript, for upstream, downstream and intergenic variants."""
    exon: str | None = None
    """The exon's number and the transcript's exon count: 3/14, or 3-4/14 for a range."""
    intron: str | None = None
    """The intron's number and the transcript's intron count: 3/13."""
    hgvs_c: str | None = None
    """HGVS on the transcript: c.172C>T, or n.88+1G>A if the transcript is non-coding."""
    mane: bool | None = None
    """Whether the transcript is MANE Select or MANE Plus Clinical."""
    minor_transcript: bool | None = None
    """Whether the gene has a MANE or canonical transcript, and this is another one."""
    escapes_nmd: bool | None = None
    """For a truncation: whether the new stop codon escapes nonsense-mediated decay."""
    protein_fraction_lost: float | None = None
    """For a truncation: the fraction of the protein from the first changed residue to the end."""
    loftee: str | None = None
    """LOFTEE's confidence in a loss of function: HC (high), LC (low) or OS (other splice)."""
    loftee_filter: str | None = None
    """The reasons for LOFTEE's low confidence: END_TRUNC."""
    alternative_term: Term | None = None
    """The most severe term of an equivalent placement of the indel, if it differs."""


class Prediction(VariantObservation):
    """A score on its method's scale. `varweigh.schema.terms.METHODS` lists built-in methods."""

    identity = ("variant", "method", "score")
    statement = ("variant", "method", "gene")
    prior = 0.85
    method: str
    score: float
    label: str | None = None
    gene: str | None = None


class Frequency(VariantObservation):
    """The frequency of the ALT allele, which is not necessarily the minor allele."""

    identity = ("variant", "study", "population", "frequency")
    prior = 0.9
    frequency: float
    population: str = "ALL"
    """Upper-case code: ALL, AFR, AMR, EAS, EUR, NFE, SAS."""
    study: str | None = None
    allele_count: int | None = None
    allele_number: int | None = None
    filter: str | None = None
    """The source's own FILTER value, such as AC0. None if the site passed."""
    absent: bool | None = None
    """True if a large study covers the site and does not list the allele. `frequency` is 0."""
    max_frequency: float | None = None
    """The lower 95% bound in the highest continental population. Set on that record only."""


class ClinicalAssertion(VariantObservation):
    identity = ("variant", "upstream", "significance", "date", "kind")
    significance: Significance
    """The germline class. It is `other` for a somatic `kind`, whose class is in `label`."""
    label: str | None = None
    """The significance in the source's original wording."""
    stars: int | None = None
    trait: str | None = None
    gene: str | None = None
    date: str | None = None
    """The date of the upstream release (ISO 8601)."""
    superseded: bool = False
    """Whether a later release of the same database has this allele. If so, rules ignore it."""
    kind: Literal["germline", "oncogenicity", "somatic_impact"] = "germline"


class Association(VariantObservation):
    identity = ("variant", "trait", "study", "gene", "neg_log_p", "posterior")
    trait: str | None = None
    study: str | None = None
    p_value: float | None = None
    """Underflows to 0 below 1e-308; `neg_log_p` preserves the value."""
    neg_log_p: float | None = None
    beta: float | None = None
    se: float | None = None
    posterior: float | None = None
    """The fine-mapped probability that this allele is the causal one."""
    gene: str | None = None
    gene_score: float | None = None
    """The source's locus-to-gene score."""


class Qtl(VariantObservation, ExperimentalContext):
    identity = ("variant", "gene", "tissue", "condition", "assay", "study", "neg_log_p")
    statement = ("variant", "gene", "study", "tissue")
    gene: str
    study: str | None = None
    p_value: float | None = None
    neg_log_p: float | None = None
    beta: float | None = None
    se: float | None = None
    posterior: float | None = None
    lead: bool | None = None
    """Whether this is the gene's most significant variant in the study and tissue."""


class RegulatoryFeature(VariantObservation, ExperimentalContext):
    """A regulatory element that overlaps the allele."""

    identity = ("variant", "kind", "feature", "tissue", "gene")
    statement = ("variant", "feature", "gene")
    kind: str
    """promoter, enhancer, open_chromatin, ctcf_site, tf_binding_site, conserved_element, ..."""
    feature: str | None = None
    gene: str | None = None
    """The gene that the source links it to."""
    score: float | None = None
    relative_score: float | None = None
    """`score` over that of the source's best link from the allele. Only gene rules see it."""


class MotifChange(VariantObservation):
    identity = ("variant", "factor", "matrix")
    prior = 0.7
    factor: str
    matrix: str | None = None
    ref_score: float | None = None
    alt_score: float | None = None
    change: float | None = None
    """`alt_score - ref_score`, with the matrix's scores scaled from 0 to 1."""
    informative: bool | None = None
    """Whether the allele is at a motif position with high information content."""


class Linkage(VariantObservation):
    """Linkage disequilibrium with another allele. Its join has Qr = r2."""

    identity = ("variant", "proxy", "population", "r2")
    statement = ("variant", "proxy")
    prior = 0.95
    proxy: str
    r2: float
    r: float | None = None
    """Signed, between the ALT alleles."""
    d_prime: float | None = None
    population: str | None = None
    panel: str | None = None


class Selection(VariantObservation):
    identity = ("variant", "statistic", "populations", "value")
    statistic: str
    """fst, pbs, ihs, ..."""
    value: float
    populations: str | None = None


class Citation(VariantObservation):
    identity = ("variant", "pmid")
    pmid: str
    title: str | None = None

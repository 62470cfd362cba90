"""The entity field names that enter the response cache's key.

They are fixed for the entities of format 1, so that a new optional field discards no cached
response. A source that starts to fill a new field raises its `revision`.
"""

from pydantic import BaseModel

_RECORD_FIELDS = (
    "node source reporters belief confidence upstream accession release retrieved licence "
    "commercial"
)
# "*" stands for `_RECORD_FIELDS`.
_FORMAT1_FIELDS = {
    "Variant": ("* id assembly chrom pos ref alt rsid ancestral"),
    "Gene": ("* id ensembl_id entrez_id uniprot_id name biotype chrom start end strand"),
    "Transcript": ("* id gene biotype mane"),
    "Trait": ("* id name"),
    "Pathway": ("* id name"),
    "Consequence": (
        "* join origins variant match term gene transcript biotype canonical protein_change "
        "distance"
    ),
    "Prediction": ("* join origins variant match method score label gene"),
    "Frequency": (
        "* join origins variant match frequency population study allele_count allele_number"
    ),
    "ClinicalAssertion": (
        "* join origins variant match significance label stars trait gene date superseded"
    ),
    "Association": (
        "* join origins variant match trait study p_value neg_log_p beta se posterior gene "
        "gene_score"
    ),
    "Qtl": (
        "tissue species condition assay * join origins variant match gene study p_value "
        "neg_log_p beta se posterior"
    ),
    "RegulatoryFeature": (
        "tissue species condition assay * join origins variant match kind feature gene score"
    ),
    "MotifChange": (
        "* join origins variant match factor matrix ref_score alt_score change informative"
    ),
    "Linkage": ("* join origins variant match proxy r2 r d_prime population panel"),
    "Selection": ("* join origins variant match statistic value populations"),
    "Citation": ("* join origins variant match pmid title"),
    "Expression": ("tissue species condition assay * join origins gene tpm"),
    "Constraint": ("* join origins gene metric value"),
    "Interaction": ("tissue species condition assay * join origins gene partner kind score"),
    "PathwayMembership": ("tissue species condition assay * join origins gene pathway"),
}


def get_cache_key_fields(entity: str, model: type[BaseModel]) -> list[str]:
    """Return the field names that identify the record layout of `entity` in a cache key."""
    if entity not in _FORMAT1_FIELDS:
        return list(model.model_fields)
    return _FORMAT1_FIELDS[entity].replace("*", _RECORD_FIELDS).split()

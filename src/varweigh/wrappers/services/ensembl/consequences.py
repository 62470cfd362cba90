"""Conversion of one allele's rows in a VEP response element to entity records."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from varweigh.schema.terms import REGULATORY_KINDS, TERMS
from varweigh.wrappers.services.transcript_annotations import ANNOTATION_FIELD

Row = Mapping[str, Any]
EntityRecords = Iterator[tuple[str, dict[str, Any]]]

CONSEQUENCE_FIELDS = (
    "transcript_consequences",
    "regulatory_feature_consequences",
    "motif_feature_consequences",
    "intergenic_consequences",
)

_TERMS = frozenset(TERMS)
_RESTRICTED = {"cadd": "CADD", "revel": "REVEL", "spliceai": "SpliceAI"}
_LICENCES: dict[str, dict[str, Any]] = {
    method: {"licence": f"{name}: non-commercial use only", "commercial": False}
    for method, name in _RESTRICTED.items()
} | {"alphamissense": {"licence": "AlphaMissense: CC BY 4.0"}}
_CSQ_FIELDS = (
    *("HGVSc", "EXON", "INTRON", "MANE_SELECT", "MANE_PLUS_CLINICAL"),
    *("LoF", "LoF_filter", "LoF_info"),
)
"""Fields that a JSON response has under the same name in lowercase."""
_SPLICE_DELTAS = ("DS_AG", "DS_AL", "DS_DG", "DS_DL")


def parse_effects(element: Row, label: str | None) -> EntityRecords:
    """Yield (entity, fields) from the rows whose `variant_allele` is `label`, or all if None."""
    transcripts, features, motifs, intergenic = (
        [row for row in element.get(name, ()) if label in (None, row["variant_allele"])]
        for name in CONSEQUENCE_FIELDS
    )
    non_transcript_rows = [*features, *motifs, *intergenic]
    for row in transcripts:
        yield from _parse_transcript(row)
    for term in dict.fromkeys(term for row in non_transcript_rows for term in _get_terms(row)):
        yield "Consequence", {"term": term}
    yield from _parse_genes(transcripts)
    yield from _parse_predictions([*transcripts, *non_transcript_rows])
    for row in features:
        kind = row.get("biotype", "regulatory_region").lower()
        feature = row["regulatory_feature_id"]
        yield "RegulatoryFeature", {"kind": REGULATORY_KINDS.get(kind, kind), "feature": feature}
    for row in motifs:
        yield from _parse_motif_changes(row)


def _get_terms(row: Row) -> list[str]:
    """Return the row's consequence terms, with `sequence_variant` for any that TERMS lacks."""
    return [term if term in _TERMS else "sequence_variant" for term in row["consequence_terms"]]


def _get_gene_name(row: Row) -> str | None:
    name = row.get("gene_symbol") or row.get("gene_id")
    return None if name is None else str(name)


def _parse_transcript(row: Row) -> EntityRecords:
    fields = {"gene": _get_gene_name(row), "biotype": row.get("biotype")}
    yield "Transcript", {"id": row["transcript_id"], "mane": row.get("mane_select"), **fields}
    fields |= {
        "transcript": row["transcript_id"],
        "canonical": "canonical" in row or "mane_select" in row,
        "protein_change": unquote(row["hgvsp"].partition(":")[2]) if "hgvsp" in row else None,
        "distance": row.get("distance"),
        ANNOTATION_FIELD: {
            **{name: row.get(name.lower()) for name in _CSQ_FIELDS},
            "Consequence": "&".join(row["consequence_terms"]),
            "CANONICAL": "YES" if "canonical" in row else None,
        },
    }
    for term in _get_terms(row):
        yield "Consequence", {"term": term, **fields}


def _parse_genes(transcripts: list[Row]) -> EntityRecords:
    for gene, accession in dict.fromkeys(
        (_get_gene_name(row), str(row.get("gene_id"))) for row in transcripts
    ):
        if accession.startswith("ENSG"):
            yield "Gene", {"id": gene, "ensembl_id": accession}
        elif accession.isdigit():  # a RefSeq transcript's gene
            yield "Gene", {"id": gene, "entrez_id": accession}


def _parse_predictions(rows: list[Row]) -> EntityRecords:
    """Yield each distinct score once, however many transcripts repeat it."""
    for method, score, label, gene in dict.fromkeys(
        prediction for row in rows for prediction in _extract_scores(row)
    ):
        fields = {"method": method, "score": float(score), "label": label, "gene": gene}
        yield "Prediction", fields | _LICENCES.get(method, {})


def _extract_scores(row: Row) -> list[tuple[str, Any, str | None, str | None]]:
    """Return (method, score, label, gene) for each score in `row`."""
    gene, missense, splice = (
        _get_gene_name(row),
        row.get("alphamissense", {}),
        row.get("spliceai", {}),
    )
    deltas = [float(splice[name]) for name in _SPLICE_DELTAS if name in splice]
    scores = (
        ("sift", row.get("sift_score"), row.get("sift_prediction"), gene),
        ("polyphen", row.get("polyphen_score"), row.get("polyphen_prediction"), gene),
        ("revel", row.get("revel"), None, gene),
        ("alphamissense", missense.get("am_pathogenicity"), missense.get("am_class"), gene),
        ("spliceai", max(deltas, default=None), None, gene),
        ("cadd", row.get("cadd_phred"), None, None),
    )
    # PolyPhen reports 0 with the label "unknown" if it has no prediction.
    return [score for score in scores if score[1] is not None and score[2] != "unknown"]


def _parse_motif_changes(row: Row) -> EntityRecords:
    factors = row.get("transcription_factors") or [row["motif_name"]]
    fields = {
        "matrix": row.get("motif_name"),
        "change": row.get("motif_score_change"),
        "informative": {"Y": True, "N": False}.get(row.get("high_inf_pos", "")),
    }
    for factor in factors.split(",") if isinstance(factors, str) else factors:
        yield "MotifChange", {"factor": factor, **fields}

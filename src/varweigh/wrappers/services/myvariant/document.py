"""Parsers of MyVariant.info documents, in which any field may be absent, one value or a list."""

from collections.abc import Callable, Iterator

from varweigh.schema.terms import TERMS
from varweigh.wrappers.mapping.clinvar_terms import parse_review_stars, parse_significance
from varweigh.wrappers.mapping.json_paths import get_first_value, get_values
from varweigh.wrappers.services.common import Row, parse_number
from varweigh.wrappers.services.transcript_annotations import ANNOTATION_FIELD

RSID_FIELDS = ("dbsnp.rsid", "clinvar.rsid")

# For each method, the first path that has a value. CADD's own block is on GRCh37 only, and its
# copies of the other methods are older than dbNSFP's.
_SCORES = {
    "sift": ("dbnsfp.sift.score", "cadd.sift.val"),
    "polyphen": ("dbnsfp.polyphen2.hvar.score", "cadd.polyphen.val"),
    "revel": ("dbnsfp.revel.score",),
    "alphamissense": ("dbnsfp.alphamissense.score",),
    "mpc": ("dbnsfp.mpc.score",),
    "primateai": ("dbnsfp.primateai.score",),
    "mcap": ("dbnsfp.m-cap.score",),
    "mutationassessor": ("dbnsfp.mutationassessor.score",),
    "cadd": ("dbnsfp.cadd.phred", "cadd.phred"),
    "cadd_raw": ("dbnsfp.cadd.raw_score", "cadd.rawscore"),
    "phylop": ("dbnsfp.phylop.100way_vertebrate.score", "cadd.phylop.vertebrate"),
    "phylop_mammal": ("cadd.phylop.mammalian",),
    "phylop_zoonomia": ("dbnsfp.phylop.470way_mammalian.score",),
    "phylop_primate": ("dbnsfp.phylop.17way_primate.score", "cadd.phylop.primate"),
    "phastcons": ("dbnsfp.phastcons.100way_vertebrate.score", "cadd.phast_cons.vertebrate"),
    "phastcons_mammal": ("dbnsfp.phastcons.470way_mammalian.score", "cadd.phast_cons.mammalian"),
    "phastcons_primate": ("dbnsfp.phastcons.17way_primate.score", "cadd.phast_cons.primate"),
    "gerp": ("dbnsfp.gerp++.rs", "cadd.gerp.s"),  # CADD's gerp.rs is the whole element's
    "gerp_neutral": ("dbnsfp.gerp++.nr", "cadd.gerp.n"),
    "grantham": ("cadd.grantham",),
}

_CALLSETS = {"gnomad_exome": "gnomAD exomes", "gnomad_genome": "gnomAD genomes"}
_POPULATIONS = {"ALL": ""} | {
    name.upper(): f"_{name}"
    for name in ("afr", "ami", "amr", "asj", "eas", "fin", "mid", "nfe", "sas")
}

# SnpEff's and CADD's terms, where Sequence Ontology's differ by more than '_variant'.
_TERMS = {
    "conservative_inframe_deletion": "inframe_deletion",
    "disruptive_inframe_deletion": "inframe_deletion",
    "conservative_inframe_insertion": "inframe_insertion",
    "disruptive_inframe_insertion": "inframe_insertion",
    "5_prime_UTR_premature_start_codon_gain_variant": "5_prime_UTR_variant",
    "5_prime_UTR_truncation": "5_prime_UTR_variant",
    "3_prime_UTR_truncation": "3_prime_UTR_variant",
    "exon_loss_variant": "feature_truncation",
    "initiator_codon_variant": "start_lost",
    "initiator_codon": "start_lost",
    "intergenic_region": "intergenic_variant",
    "non_coding_exon_variant": "non_coding_transcript_exon_variant",
    "non_coding_exon": "non_coding_transcript_exon_variant",
    "nc": "non_coding_transcript_variant",
    "splice": "splice_region_variant",
    "upstream": "upstream_gene_variant",
    "downstream": "downstream_gene_variant",
    "regulatory": "regulatory_region_variant",
}


def get_rsid(document: Row) -> str | None:
    return next((str(name) for path in RSID_FIELDS for name in get_values(document, path)), None)


def _get_provenance(document: Row, block: str) -> Row:
    return {
        "upstream": block.partition("_")[0],
        "licence": get_first_value(document, f"{block}._license"),
        "commercial": block not in ("dbnsfp", "cadd"),
    }


def _parse_variant(document: Row, allele: Row) -> Iterator[Row]:
    if rsid := get_rsid(document):
        coordinates = {name: allele[name] for name in ("chrom", "pos", "ref", "alt")}
        yield {**coordinates, "rsid": rsid, "upstream": "dbsnp"}


def _parse_predictions(document: Row, _: Row) -> Iterator[Row]:
    """Yield scores. dbNSFP's lists are not parallel, so `gene` is set only if there is one gene."""
    genes = set(get_values(document, "dbnsfp.genename"))
    gene = genes.pop() if len(genes) == 1 else None
    for method, paths in _SCORES.items():
        for path in paths:
            scores = {
                score
                for score in map(parse_number, get_values(document, path))
                if score is not None
            }
            provenance = _get_provenance(document, path.partition(".")[0])
            score_gene = (
                None if method.startswith(("cadd", "phylop", "phastcons", "gerp")) else gene
            )
            for score in sorted(scores):
                yield {"method": method, "score": score, "gene": score_gene, **provenance}
            if scores:
                break


def _parse_frequencies(document: Row, _: Row) -> Iterator[Row]:
    for block, study in _CALLSETS.items():
        if block not in document:
            continue
        failed_filters = ";".join(sorted(set(get_values(document, f"{block}.filter")) - {"PASS"}))
        fields = {"study": study, "filter": failed_filters or None} | _get_provenance(
            document, block
        )
        for population, suffix in _POPULATIONS.items():
            if (af := get_first_value(document, f"{block}.af.af{suffix}")) is None:
                continue
            ac, an = (get_first_value(document, f"{block}.{n}.{n}{suffix}") for n in ("ac", "an"))
            if an != 0:
                counts = {"frequency": float(af), "allele_count": ac, "allele_number": an}
                yield {"population": population, **counts, **fields}


def _parse_assertions(document: Row, _: Row) -> Iterator[Row]:
    """Yield one classification, aggregated from the per-condition records as ClinVar does.

    An expert panel overrides submitters, submitters with criteria override those without, and a
    disagreement within the top level is a conflict.
    """
    records = [
        record
        for record in get_values(document, "clinvar.rcv")
        if record.get("clinical_significance")
    ]
    germline = [record for record in records if get_values(record, "origin") != ["somatic"]]
    if not records:
        return
    ranks = [_rank_classification(record) for record in germline or records]
    top_records = [
        record
        for record, rank in zip(germline or records, ranks, strict=True)
        if rank == max(ranks)
    ]
    label = "; ".join(sorted({record["clinical_significance"] for record in top_records}))
    significance = parse_significance(label) if germline else "other"
    star_counts = [
        n
        for record in top_records
        if (n := parse_review_stars(record.get("review_status"))) is not None
    ]
    star_count = max(star_counts, default=None)
    traits = get_values(top_records, "conditions.name")
    variation_id = get_first_value(document, "clinvar.variant_id")
    yield {
        "significance": significance,
        "label": label if germline else f"{label} (somatic)",
        "stars": min(star_count, 1) if star_count and significance == "conflicting" else star_count,
        "trait": next(
            (trait for trait in traits if trait not in ("not provided", "not specified")), None
        ),
        "gene": get_first_value(document, "clinvar.gene.symbol"),
        "accession": variation_id and f"VCV{int(variation_id):09}",
        **_get_provenance(document, "clinvar"),
    }


def _rank_classification(record: Row) -> tuple[bool, int]:
    star_count = parse_review_stars(record.get("review_status")) or 0
    is_informative = parse_significance(record["clinical_significance"]) != "other"
    return is_informative, 1 if star_count == 2 else star_count


def _to_ontology_terms(source_terms: list[str]) -> list[str]:
    candidates = (
        (_TERMS.get(source_term), source_term, f"{source_term}_variant")
        for source_term in source_terms
    )
    return [
        next((term for term in options if term in TERMS), None) or "sequence_variant"
        for options in candidates
    ]


def _parse_consequences(document: Row, _: Row) -> Iterator[Row]:
    yield from list(_parse_snpeff(document)) or _parse_cadd(document)


def _parse_snpeff(document: Row) -> Iterator[Row]:
    for row in get_values(document, "snpeff.ann"):
        provenance = _get_provenance(document, "snpeff")
        if row.get("effect") == "intergenic_region":
            yield {"term": "intergenic_variant", **provenance}
        # Rows of other types, such as contacts within the protein, always report high impact.
        elif row.get("feature_type") == "transcript":
            for term in _to_ontology_terms(row["effect"].split("&")):
                distance = row.get("distance_to_feature") if "stream_gene" in term else None
                yield {
                    "term": term,
                    "gene": row.get("genename"),
                    "transcript": row.get("feature_id"),
                    "biotype": row.get("transcript_biotype"),
                    "protein_change": row.get("hgvs_p") or None,
                    "distance": int(distance) if distance else None,
                    ANNOTATION_FIELD: _to_csq_fields(row),
                    **provenance,
                }


def _to_csq_fields(row: Row) -> Row:
    protein = row.get("protein") or {}
    return {
        "Consequence": row["effect"],
        "HGVSc": row.get("hgvs_c"),
        "EXON": f"{row.get('rank', '')}/{row.get('total', '')}",
        "Protein_position": f"{protein.get('position', '')}/{protein.get('length', '')}",
    }


def _parse_cadd(document: Row) -> Iterator[Row]:
    details, genes = get_values(document, "cadd.consdetail"), get_values(document, "cadd.gene")
    # Lists of unequal length cannot be paired, and a consequence must not go to the wrong gene.
    paired: list[Row] = genes if len(genes) == len(details) else [{}] * len(details)
    for detail, gene in zip(details, paired, strict=True):
        names = {"gene": gene.get("genename"), "transcript": gene.get("feature_id")}
        for term in _to_ontology_terms(detail.split(",")):
            yield {
                "term": term,
                **(names if names["gene"] else {}),
                **_get_provenance(document, "cadd"),
            }


def _add_licence_paths(*paths: str) -> tuple[str, ...]:
    return (*paths, *sorted({f"{path.partition('.')[0]}._license" for path in paths}))


_COUNT_PATHS = [f"{n}.{n}{ending}" for n in ("af", "ac", "an") for ending in _POPULATIONS.values()]
_CLASSIFICATION_FIELDS = ("clinical_significance", "review_status", "origin", "conditions.name")

ENTITY_PARSERS: dict[str, tuple[tuple[str, ...], Callable[[Row, Row], Iterator[Row]]]] = {
    "Variant": ((), _parse_variant),
    "Consequence": (
        _add_licence_paths("snpeff.ann", "cadd.consdetail", "cadd.gene"),
        _parse_consequences,
    ),
    "Prediction": (
        _add_licence_paths(
            "dbnsfp.genename", *(path for paths in _SCORES.values() for path in paths)
        ),
        _parse_predictions,
    ),
    "Frequency": (
        _add_licence_paths(
            *(f"{block}.{path}" for block in _CALLSETS for path in (*_COUNT_PATHS, "filter"))
        ),
        _parse_frequencies,
    ),
    "ClinicalAssertion": (
        _add_licence_paths(
            "clinvar.variant_id",
            "clinvar.gene.symbol",
            *(f"clinvar.rcv.{f}" for f in _CLASSIFICATION_FIELDS),
        ),
        _parse_assertions,
    ),
}
"""For each entity: the fields to request, and a parser that takes a document and its allele."""

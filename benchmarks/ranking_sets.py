"""How each labelled set's columns become a table source.

Only consequences and scores that varweigh's own sources report are mapped. Frequencies, gene-level
columns, identifiers, review status, rank scores and scores trained for a set are never read.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

KEY = ("chrom", "pos", "ref", "alt")
_MISSING = ["", ".", "NA", "nan", "null"]


@dataclass(frozen=True)
class Layout:
    assembly: str
    term: pl.Expr
    """Sequence Ontology terms, joined by &."""
    scores: Mapping[str, str | pl.Expr]
    biotype: pl.Expr = field(default_factory=lambda: pl.lit(None, pl.String))
    placeholders: tuple[float, ...] = ()


def _translate_terms(words: pl.Expr, terms: Mapping[str, str]) -> pl.Expr:
    translated = pl.element().replace_strict(terms, default=None, return_dtype=pl.String)
    return words.list.eval(translated).list.drop_nulls().list.join("&")


def _extract_max_delta(column: str, pattern: str) -> pl.Expr:
    """The largest absolute delta in a cell that packs several, for several genes."""
    deltas = pl.col(column).str.extract_all(pattern)
    return deltas.list.eval(pl.element().str.strip_chars("|:").cast(pl.Float64).abs()).list.max()


_VARIANT_TERM_PREFIXES = (
    "missense intron synonymous 3_prime_UTR 5_prime_UTR intergenic stop_retained mature_miRNA"
)
_CADD_TERMS = {word: f"{word}_variant" for word in _VARIANT_TERM_PREFIXES.split()} | {
    "splice_donor": "splice_donor_variant",
    "splice_acceptor": "splice_acceptor_variant",
    "splice": "splice_region_variant",
    "stop_gained": "stop_gained",
    "stop_lost": "stop_lost",
    "initiator_codon": "start_lost",
    "non_coding_exon": "non_coding_transcript_exon_variant",
    "upstream": "upstream_gene_variant",
    "downstream": "downstream_gene_variant",
    "regulatory": "regulatory_region_variant",
}
_REGIONS = {
    "UTR5": "5_prime_UTR_variant",
    "UTR3": "3_prime_UTR_variant",
    "intronic": "intron_variant",
    "upstream": "upstream_gene_variant",
    "downstream": "downstream_gene_variant",
    "intergenic": "intergenic_variant",
}
_GROUPS = {
    "missense": "missense_variant",
    "synonymous": "synonymous_variant",
    "stop gain": "stop_gained",
    "stop loss": "stop_lost",
    "start loss": "start_lost",
    "splice": "splice_region_variant",  # the set does not tell canonical sites from the rest
    "5'UTR": "5_prime_UTR_variant",
    "3'UTR": "3_prime_UTR_variant",
    "intron (non-splice)": "intron_variant",
    "RNA gene": "non_coding_transcript_exon_variant",
}
_GROUPED = pl.concat_str(
    (pl.when(pl.col(f"group: {g}") == "1").then(pl.lit(term)) for g, term in _GROUPS.items()),
    separator="&",
    ignore_nulls=True,
)
_BEFORE, _AFTER = pl.col("ClinVarName_AAREF"), pl.col("ClinVarName_AAALT")
_IS_SUBSTITUTION = (_BEFORE + _AFTER).str.contains("^[A-WY]{2}$") & (_BEFORE != _AFTER)
_CONSERVATION = {
    "phylop": "verPhyloP",
    "phylop_mammal": "mamPhyloP",
    "phylop_primate": "priPhyloP",
    "phastcons": "verPhCons",
    "phastcons_mammal": "mamPhCons",
    "phastcons_primate": "priPhCons",
    "gerp": "GerpS",
    "gerp_neutral": "GerpN",
}
_MISSENSE = pl.lit("missense_variant")

LAYOUTS = {
    "clinvar_vs_common": Layout(
        "GRCh37",
        # CADD shows one transcript of each gene, so its NMD tag does not rule out a coding one.
        _translate_terms(pl.col("ConsDetail").str.split(","), _CADD_TERMS),
        {"cadd": "PHRED", "sift": "SIFTval", "polyphen": "PolyPhenVal", "grantham": "Grantham"}
        | _CONSERVATION,
    ),
    "clinical_all_types": Layout(
        "GRCh37",
        pl.col("Consequence"),
        {
            "sift": "SIFT",
            "polyphen": "PolyPhen",
            "grantham": "Grantham",
            "phylop": "phyloP",
            "spliceai": pl.max_horizontal(
                pl.col("^SpliceAI_pred_DS_..$").cast(pl.Float64, strict=False)
            ),
        },
        pl.col("BIOTYPE"),
    ),
    "clinvar_recent_sample": Layout(
        "GRCh38",
        # Some rows are in no group, yet name a change of amino acid.
        pl.when((_GROUPED == "") & _IS_SUBSTITUTION).then(_MISSENSE).otherwise(_GROUPED),
        {"phylop": "PhyloP", "alphamissense": "AlphaMissense"},
    ),
    "missense_clinvar": Layout(
        "GRCh37",
        _MISSENSE,
        {
            "revel": "REVEL_score",
            "cadd_raw": "CADD_RAW",
            "mpc": "MPC",
            "primateai": "PrimateAI_score",
            "mcap": "M.CAP_score",
        },
    ),
    "missense_rare": Layout(
        "GRCh37",
        _MISSENSE,
        {"revel": "REVEL", "cadd": "CADD_phred", "mpc": "MPC"},
        placeholders=(-1.0,),
    ),
    "missense_swissvar": Layout(
        "GRCh37",
        _MISSENSE,
        {
            "sift": "SIFT",
            "polyphen": "PolyPhen2",
            "cadd": "CADD",
            "mutationassessor": "MutationAssessor",
            "gerp": "GERP++",
            "phylop_mammal": "PhyloP",  # it tops out below 3, as the placental track does
        },
    ),
    "noncoding_mendelian": Layout(
        "GRCh38",
        pl.col("region").replace_strict(_REGIONS, default=None),
        {"cadd": "CADD_phred", "spliceai": "SpliceAI", "phylop_zoonomia": "ZooVerPhyloP"}
        | _CONSERVATION,
    ),
    "intronic_splicing": Layout(
        "GRCh37",
        pl.col("Consequence"),
        {
            "cadd": "CADDSplice_PHRED",
            "spliceai": _extract_max_delta("SpliceAI", r"\|\d\.\d+"),
            "pangolin": _extract_max_delta("Pangolin", r":-?\d\.\d+(e-\d+)?"),
            "gerp": "GERP",
            "phastcons": "phastCons",
            "phylop": "phyloP",
        },
    ),
}


def read_set(path: Path) -> pl.DataFrame:
    """Read a labelled set with every column as text."""
    return pl.read_csv(path, separator="\t", infer_schema=False, quote_char=None)


def build_evidence_table(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Return `chrom pos ref alt term biotype` and one column per method, without the label."""
    cells = pl.exclude(KEY)
    rows = rows.drop("label", strict=False).with_columns(cells.replace(_MISSING, None))
    placeholders = pl.Series(layout.placeholders, dtype=pl.Float64).implode()
    scores = {
        method: (pl.col(column) if isinstance(column, str) else column).cast(
            pl.Float64, strict=False
        )
        for method, column in layout.scores.items()
    }
    scores = {
        name: pl.when(score.is_finite() & ~score.is_in(placeholders)).then(score)
        for name, score in scores.items()
    }
    return rows.select(*KEY, term=layout.term, biotype=layout.biotype, **scores)

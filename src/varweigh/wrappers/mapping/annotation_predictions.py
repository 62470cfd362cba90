"""Build `Prediction` records from the score fields of an annotated VCF."""

import polars as pl

from varweigh.io import vcf_annotations
from varweigh.io.vcf_annotations import INFO_PREFIX
from varweigh.wrappers.mapping.annotation_fields import PROTEIN_SCORE_PATTERNS, AnnotationFields

# With `--sift p` or `--polyphen p`, VEP writes only the category. Low-confidence ones are ignored.
_CATEGORY_SCORES = {
    "sift": {"tolerated": "0", "deleterious": "1"},
    "polyphen": {"benign": "0", "possibly_damaging": "0.5", "probably_damaging": "1"},
}
_GENE, _SCORE, _NULL = pl.col("gene"), pl.col("score"), pl.lit(None, pl.String)


def build_predictions(rows: pl.DataFrame, fields: AnnotationFields) -> pl.DataFrame:
    """Build the records from `rows`, which have `key gene Consequence` and the score fields."""
    # Annotators may repeat a protein-level score for every gene near the allele.
    missense_gene = pl.when(pl.col("Consequence").str.contains("(?i)missense|non_?syn")).then(_GENE)
    frames = []
    for name, method in fields.score_methods.items():
        text, label = pl.col(name), pl.col(name).str.extract(r"^(\w+)\(")
        if method == "alphamissense" and "am_class" in fields.entry_fields:
            label = pl.col("am_class")
        gene = missense_gene if method in PROTEIN_SCORE_PATTERNS else _NULL
        values = rows.lazy().drop_nulls(name)
        frames.append(_parse_scores(values, method, text, gene, label))
        if category_scores := _CATEGORY_SCORES.get(method):
            score = text.replace_strict(category_scores, default=None)
            frames.append(_parse_scores(values, f"{method}_verdict", score, gene, text))
    if fields.spliceai_fields:
        frames.append(_parse_spliceai_scores(rows, fields.spliceai_fields))
    return (
        pl.concat(frames)
        .filter(_SCORE.is_finite())
        .sort(_GENE.is_null(), maintain_order=True)
        .unique(["key", "method", "score"], keep="first", maintain_order=True)
        .collect(engine="in-memory")
    )


def _parse_scores(
    rows: pl.LazyFrame, method: str, text: pl.Expr, gene: pl.Expr, label: pl.Expr
) -> pl.LazyFrame:
    """Parse `text`: a number, 'label(number)', or a list of these with one for each transcript."""
    numbers = text.str.replace_all(r"\\x3b|%3B|%2C", "&").str.extract_all(
        r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
    )
    return (
        rows.select("key", method=pl.lit(method), gene=gene, label=label, score=numbers)
        .explode("score")
        .with_columns(_SCORE.cast(pl.Float64, strict=False))
    )


def _parse_spliceai_scores(rows: pl.DataFrame, names: list[str]) -> pl.LazyFrame:
    """Take the largest delta for each gene, from numeric fields and from delimited entries."""
    largest_delta = pl.max_horizontal(pl.col(names).cast(pl.Float64, strict=False))
    # An INFO field is not specific to the gene of a CSQ entry.
    has_entry_field = not all(name.startswith(INFO_PREFIX) for name in names)
    frames = [
        rows.lazy().select("key", gene=_GENE if has_entry_field else _NULL, score=largest_delta)
    ]
    for name in names:
        entries = pl.col(name).str.replace_all("&", "|", literal=True).str.split(",")
        entry = vcf_annotations.parse_spliceai_entry(pl.col("entry"))
        frames.append(
            rows.lazy()
            .filter(pl.col(name).str.contains("[&|]"))
            .select("key", "vcf_alt", entry=entries)
            .explode("entry")
            .filter((entry.allele == pl.col("vcf_alt")).fill_null(True))
            .select("key", gene=entry.gene, score=entry.largest_delta)
        )
    return pl.concat(frames).select(
        "key", method=pl.lit("spliceai"), gene=_GENE, label=_NULL, score=_SCORE
    )

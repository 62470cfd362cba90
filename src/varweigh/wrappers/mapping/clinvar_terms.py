"""Parse ClinVar classifications and review statuses, as written by any source."""

import re
from functools import cache

import polars as pl

from varweigh.schema.entities import Significance

# In priority order: a combined label resolves to its weaker class, and a Mendelian classification
# takes precedence over a risk annotation.
_SIGNIFICANCE: dict[str, Significance] = {
    "likely pathogenic": "likely_pathogenic",
    "pathogenic": "pathogenic",
    "uncertain significance": "uncertain",
    "uncertain": "uncertain",
    "vus": "uncertain",
    "vus high": "uncertain",
    "vus mid": "uncertain",
    "vus low": "uncertain",
    "likely benign": "likely_benign",
    "benign": "benign",
    "risk factor": "risk_factor",
    "established risk allele": "risk_factor",
    "likely risk allele": "risk_factor",
    "drug response": "drug_response",
}
_SIGNIFICANCE_GROUPS = (
    {"pathogenic", "likely_pathogenic"},
    {"uncertain"},
    {"benign", "likely_benign"},
)

_STARS = {
    "practice guideline": 4,
    "reviewed by expert panel": 3,
    "criteria provided multiple submitters no conflicts": 2,
    "criteria provided multiple submitters": 2,
    "criteria provided conflicting": 1,
    "criteria provided single submitter": 1,
    "no assertion": 0,
    "no classification": 0,
    "no interpretation": 0,
}

# The codes of ClinVar's VCF before 2017, which dbSNP still uses.
_CODE_LABELS = {
    "0": "uncertain significance",
    "1": "not provided",
    "2": "benign",
    "3": "likely benign",
    "4": "likely pathogenic",
    "5": "pathogenic",
    "6": "drug response",
}
_PLACEHOLDER_TRAITS = ["not provided", "not specified", "see cases", ".", ""]


def format_label(text: pl.Expr) -> pl.Expr:
    """Convert an annotator's copy of a classification, or numeric codes, to words; null if none."""
    code_labels = pl.element().replace_strict(_CODE_LABELS, default="other")
    decoded = text.str.extract_all(r"\d+").list.eval(code_labels).list.unique(maintain_order=True)
    words = text.str.replace_all(r"(?:&|\\x2c|\\x3b)_?", ", ").str.replace_all("_", " ")
    label = pl.when(text.str.contains("[A-Za-z]")).then(words).otherwise(decoded.list.join(", "))
    return label.replace("", None)


def extract_trait(text: pl.Expr) -> pl.Expr:
    """Extract the first named condition from a list such as ClinVar's CLNDN."""
    names = text.str.replace_all(r"&_|\\x2c_", ", ").str.replace_all("&", "|")
    traits = names.str.replace_all("_", " ").str.split("|")
    is_named = ~pl.element().str.to_lowercase().is_in(_PLACEHOLDER_TRAITS)
    return traits.list.filter(is_named).list.first()


def _normalize_term(text: str) -> str:
    return " ".join(re.findall("[a-z]+", text.lower()))


@cache
def parse_significance(label: str) -> Significance:
    """Return the class of a label such as 'Pathogenic/Likely_pathogenic', or 'other' if unknown.

    A list of submitters' labels that disagree, such as 'benign&pathogenic', is 'conflicting'.
    """
    terms = {_normalize_term(term) for term in re.split("[/|,;&]", label)}
    classes = [significance for term, significance in _SIGNIFICANCE.items() if term in terms]
    is_conflicting = sum(not group.isdisjoint(classes) for group in _SIGNIFICANCE_GROUPS) > 1
    if is_conflicting or any(term.startswith("conflicting") for term in terms):
        return "conflicting"
    return classes[0] if classes else "other"


def parse_review_stars(review_status: str | None) -> int | None:
    """Return ClinVar's 0 to 4 stars for `review_status`, or None if it is unknown."""
    term = _normalize_term(review_status or "")
    return next((count for status, count in _STARS.items() if term.startswith(status)), None)


def add_classification(frame: pl.DataFrame) -> pl.DataFrame:
    """Add `significance` from the column `label`, and `stars` if there is a `review_status`."""
    labels = {label: parse_significance(label) for label in frame["label"].drop_nulls().unique()}
    new_columns = {"significance": pl.col("label").replace_strict(labels, return_dtype=pl.String)}
    if "kind" in frame.columns:
        # Somatic labels such as 'Benign' and 'Uncertain significance' are not germline classes.
        germline_class = pl.when(kind="germline").then(new_columns["significance"])
        new_columns["significance"] = germline_class.otherwise(pl.lit("other"))
    if "review_status" in frame.columns:
        stars_by_status = {
            status: parse_review_stars(status)
            for status in frame["review_status"].drop_nulls().unique()
        }
        new_columns["stars"] = pl.col("review_status").replace_strict(
            stars_by_status, default=None, return_dtype=pl.Int64
        )
    return frame.with_columns(**new_columns)

import polars as pl
import pytest

from varweigh.errors import LimitError, RuleError
from varweigh.rules.engine.conditions import parse_condition

FRAME = pl.DataFrame(
    {
        "gene": ["HLA-A", "AC007731.1", "or", None],
        "chrom": ["22", "X", "1", None],
        "term": ["5_prime_UTR_variant", "stop_gained", "intron_variant", None],
        "tissue": ["Liver", "Whole Blood", "Brain - Cortex", None],
        "p": [4e-9, 0.5, 0.0, None],
        "beta": [-0.5, 0.1, float("nan"), None],
        "n": [1, 2, 3, None],
        "canonical": [True, False, True, None],
        "origins": [["PMID:1", "study:x"], ["pmid:12"], [], None],
    }
)
T, F, U = True, False, None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gene = HLA-A", [T, F, F]),
        ("gene == ac007731.1", [F, T, F]),
        ("gene = OR", [F, F, T]),
        ("gene != hla-a", [F, T, T]),
        ("chrom = 22", [T, F, F]),
        ("chrom in (chrX, 1)", [F, T, T]),
        ("term in (5_prime_utr_variant, stop_gained)", [T, T, F]),
        ("term not in (stop_gained)", [T, F, T]),
        ('tissue = "whole blood"', [F, T, F]),
        ("tissue = 'Liver' OR tissue contains brain", [T, F, T]),
        ("tissue = \u201cwhole blood\u201d or n ≥ 3", [F, T, T]),
        ('tissue contains "."', [F, F, F]),
        ("origins contains pmid:1", [T, F, F]),
        ("p < 5e-8", [T, F, T]),
        ("p<=.5 and n<1e+1", [T, T, T]),
        ("-log10(p) > 7.3", [T, F, U]),
        ("abs(beta) > 0.2", [T, F, U]),
        ("not beta > 0", [T, F, U]),
        ("beta > -1", [T, T, U]),
        ("n / p > 1", [T, T, U]),
        ("1 + 2 * n - 1 = 4", [F, T, F]),
        ("min(beta, 1 - beta) < 0", [T, F, U]),
        ("max(p, beta) >= 0.5", [F, T, U]),
        ("n in (1, 3)", [T, F, T]),
        ("n in (p, 2)", [F, T, F]),
        ("canonical", [T, F, T]),
        ("canonical = False", [F, T, F]),
        ("n = 1 or n = 2 and not canonical", [T, T, F]),
        ("(n = 1 or n = 2) and not canonical", [F, T, F]),
    ],
)
def test_parse_condition_uses_three_valued_logic(text, expected):
    assert FRAME.select(parse_condition(text, FRAME.schema)).to_series().to_list() == [*expected, U]


def test_is_missing_matches_null_and_nan():
    assert FRAME.filter(parse_condition("beta is missing", FRAME.schema)).height == 2
    assert FRAME.filter(parse_condition("gene is not missing", FRAME.schema)).height == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tisue = liver", "Did you mean 'tissue'"),
        ("term = stop_gaind", "Did you mean 'stop_gained'"),
        ("tissue = whole blood", "spaces in quotes"),
        ("tissue liver", "operator"),
        ("p < small", "'p' is a number, but 'small' is not"),
        ("gene > 3", "cannot be compared with >"),
        ("n-1 > 0", "spaces around a minus"),
        ("(n > 1) in (true, false)", "must be a field"),
        ("p", "a condition is needed"),
        ("p = missing", "p is missing"),
        ("origins = pmid:1", "contains"),
        ("p < 1e999", "not a finite number"),
        ("(p < 1", "a '\\)' is missing"),
        ('gene = "A', "quote is not closed"),
        ("", "Unexpected end of input"),
        ("p < 1 && n > 1", "Unexpected '&'"),
        ("ab(p) > 1", "Did you mean 'abs'"),
        ("__import__('os')", "Unknown function"),
    ],
)
def test_parse_condition_rejects_invalid_text(text, message):
    with pytest.raises(RuleError, match=message):
        parse_condition(text, FRAME.schema, choices={"term": ["stop_gained", "intron_variant"]})


def test_parse_condition_exposes_column_references():
    text = "tissue contains beta and (p < 1 or min(n, 2) > 1) and origins contains chrom"
    column_names = parse_condition(text, FRAME.schema).meta.root_names()
    assert set(column_names) == {"tissue", "p", "n", "origins"}


@pytest.mark.parametrize("text", ["not " * 100 + "canonical", "n = 1 or " * 5000 + "n = 2"])
def test_parse_condition_enforces_size_limits(text):
    with pytest.raises(LimitError):
        parse_condition(text, FRAME.schema)

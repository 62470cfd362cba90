import pytest

from varweigh.wrappers.mapping.clinvar_terms import parse_review_stars, parse_significance


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("Pathogenic", "pathogenic"),
        ("Pathogenic/Likely_pathogenic", "likely_pathogenic"),
        ("Pathogenic,_low_penetrance", "pathogenic"),
        ("Likely pathogenic; risk factor", "likely_pathogenic"),
        ("Benign/Likely benign", "likely_benign"),
        ("Conflicting_interpretations_of_pathogenicity", "conflicting"),
        ("Conflicting classifications of pathogenicity|other", "conflicting"),
        ("benign&pathogenic", "conflicting"),
        ("uncertain_significance", "uncertain"),
        ("Uncertain risk allele", "other"),
        ("drug_response", "drug_response"),
        ("not pathogenic", "other"),
    ],
)
def test_parse_significance(label, expected):
    assert parse_significance(label) == expected


def test_parse_review_stars():
    statuses = {
        "practice_guideline": 4,
        "reviewed by expert panel": 3,
        "criteria_provided,_multiple_submitters,_no_conflicts": 2,
        "criteria provided, conflicting classifications": 1,
        "no_assertion_criteria_provided": 0,
        "something new": None,
    }
    assert {status: parse_review_stars(status) for status in statuses} == statuses

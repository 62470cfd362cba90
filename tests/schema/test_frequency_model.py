"""The frequency model, on synthetic records."""

import pytest
from scipy import stats

from varweigh.schema.graph import Graph


def make_record(count, number, population="ALL", study="large", **fields):
    counts = {"frequency": count / number, "allele_count": count, "allele_number": number}
    return {"population": population, "study": study, **counts, **fields}


def summarize_records(*records):
    graph = Graph.from_records({"Frequency": [{"variant": "1:1:A:G", **r} for r in records]})
    return graph.frequency_summary.row(0, named=True)


ABSENCE = {"frequency": 0.0, "population": "ALL", "study": "other", "absent": True}


@pytest.mark.parametrize("count", [2, 5, 100, 20_000])
def test_bound_approximates_the_exact_poisson_limit(count):
    expected = stats.gamma.ppf(0.05, count) / 100_000
    actual = summarize_records(make_record(count, 100_000))["max_frequency"]
    assert actual == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("records", "expected_population"),
    [
        ([make_record(30, 10_000, "AFR"), make_record(40, 60_000, "NFE")], "AFR"),
        ([make_record(3, 200, "EAS"), make_record(4, 60_000, "NFE")], "NFE"),
        ([make_record(90, 1_000, "EAS"), make_record(4, 60_000, "NFE")], "EAS"),
        (
            [
                make_record(301, 70_000),
                make_record(300, 9_000, "fin"),
                make_record(1, 9_000, "NFE"),
            ],
            "NFE",
        ),
        ([make_record(900, 70_000), make_record(1, 30_000, "NFE")], "ALL"),
        ([make_record(1, 60)], None),
        ([make_record(300, 9_000, "ASJ")], None),
    ],
)
def test_population_selection_is_independent_of_record_order(records, expected_population):
    summary = summarize_records(*records)
    assert summary["max_frequency_population"] == expected_population
    assert summary == summarize_records(*reversed(records))


def test_record_without_counts_uses_the_nominal_study_size():
    singleton = {"frequency": 0.0002, "population": "SAS", "study": "gnomAD genomes"}
    assert summarize_records(singleton)["max_frequency"] < 0.00002
    assert summarize_records(singleton | {"study": "unknown"})["max_frequency"] == 0.0002


def test_passing_record_overrides_failed_record():
    failed = make_record(9_000, 90_000, study="other", filter="RF")
    assert summarize_records(failed)["frequency_filter"] == "RF"
    summary = summarize_records(failed, make_record(3, 30_000, filter="PASS"))
    assert (summary["frequency"], summary["frequency_filter"]) == (0.0001, None)
    assert summary["max_frequency"] < 0.0001


def test_absence_overrides_only_an_uninformative_sample():
    rare, common = (summarize_records(ABSENCE, make_record(count, 60)) for count in (1, 60))
    assert (rare["frequency"], rare["max_frequency"]) == (0, 0)
    assert common["frequency"] == 1
    assert common["max_frequency"] > 0.7

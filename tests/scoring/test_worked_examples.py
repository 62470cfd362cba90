"""The standard worked examples on overlapping sources and context-weighted priors."""

import math

import pytest

from varweigh.errors import ConfigError, InputError
from varweigh.scoring.likelihoods import Joint
from varweigh.scoring.overlap import Report, combine
from varweigh.scoring.priors import Gaussian, inclusion_probability

RATES = ("both", "first", "second")


def make_joint_table(if_true=(0.60, 0.80, 0.75), if_false=(0.20, 0.40, 0.30), sources=("a", "b")):
    true, false = (dict(zip(RATES, rates, strict=True)) for rates in (if_true, if_false))
    return Joint(sources=sources, if_true=true, if_false=false)


def test_independent_reports_multiply():
    both = combine(0.10, [Report("pathways", 4), Report("interactions", 3)])
    assert (both.ratio, round(both.probability, 4)) == (pytest.approx(12), 0.5714)
    assert round(combine(0.25, [Report("a", 2), Report("b", 3)]).probability, 4) == 0.6667


@pytest.mark.parametrize(
    "provenance",
    [
        ({"publication": "pmid:1"}, {"publication": "pmid:1"}),
        ({"accession": "IM-1-1"}, {"accession": "IM-1-1"}),
        ({"accession": "IM-1-1", "publication": "pmid:1"}, {"accession": "IM-1-1"}),
        ({"publication": "pmid:1"}, {"upstream": "a"}),
        ({"upstream": "c"}, {"upstream": "c"}),
    ],
)
def test_two_entries_from_one_study_count_once(provenance):
    combined = combine(0.20, [Report("a", 5, **provenance[0]), Report("b", 5, **provenance[1])])
    assert round(combined.probability, 4) == 0.5556
    assert combined.units["sources"].to_list() == [["a", "b"]]


@pytest.mark.parametrize("field", ["publication", "accession"])
def test_distinct_studies_multiply(field):
    # Two databases that happen to use one accession have not copied each other.
    values = ("pmid:1", "pmid:2") if field == "publication" else ("7", "7")
    reports = [Report(name, 5, **{field: value}) for name, value in zip("ab", values, strict=True)]
    assert round(combine(0.20, reports).probability, 4) == 0.8621


def test_study_in_three_catalogues_counts_once():
    combined = combine(0.20, [Report(name, 5, publication="pmid:1") for name in "abc"])
    assert (combined.ratio, combined.units.height) == (pytest.approx(5), 1)


def test_dependent_reports_take_their_joint_ratio():
    table = make_joint_table()
    assert table.if_true.cells == pytest.approx((0.60, 0.20, 0.15, 0.05))
    assert table.if_false.cells == pytest.approx((0.20, 0.20, 0.10, 0.50))
    assert (table.if_true.is_independent, table.is_independent) == (True, False)
    assert (table.ratio, *table.marginals) == pytest.approx((3, 2, 2.5))
    assert combine(0.20, [Report("a"), Report("b")], [table]).probability == pytest.approx(3 / 7)
    shortcut = [Report("a", 2), Report("b", 2.5)]
    assert combine(0.20, shortcut).probability == pytest.approx(5 / 9)
    assert make_joint_table((0.5, 0.7, 0.6), (0.1, 0.2, 0.3)).ratio == pytest.approx(5)


@pytest.mark.parametrize(
    ("reports", "ratio"),
    [
        ([Report("b")], 2.5),
        ([Report("a", publication=f"pmid:{n}") for n in range(3)], 2),
        ([Report(name, publication="pmid:1") for name in "ab"], 2),
        ([Report("a"), Report("b"), Report("c", 4)], 12),
        ([Report("a"), Report("b", weight=0.5)], math.sqrt(3 * 2)),
    ],
)
def test_joint_table_applies_to_reporting_sources(reports, ratio):
    assert combine(0.5, reports, [make_joint_table()]).ratio == pytest.approx(ratio)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"if_true": (0.9, 0.8, 0.95)}, "if_true gives a probability of -0.1 that only the first"),
        ({"if_false": (0.1, 0.7, 0.6)}, "if_false gives a probability of -0.2 that none does"),
        ({"if_false": (0, 0.4, 0.3)}, "would give certainty"),
        ({"if_false": (math.nan, 0.4, 0.3)}, "not coherent"),
        ({"sources": ("a", "a")}, "two different sources"),
    ],
)
def test_incoherent_joint_table_is_rejected(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_joint_table(**settings)


def test_different_claims_are_not_combined():
    with pytest.raises(InputError, match="physical and shared_pathway are different claims"):
        combine(0.1, [Report("a", 4, claim="shared_pathway"), Report("b", 3)])


def test_empty_reports_return_prior_and_invalid_reports_raise():
    assert combine(0.3, []).probability == pytest.approx(0.3)
    for prior, report in [(1, Report("a", 2)), (0.1, Report("a")), (0.1, Report("a", -1))]:
        with pytest.raises(InputError):
            combine(prior, [report])
    with pytest.raises(InputError, match="weight"):
        combine(0.1, [Report("a", 2, weight=2)])


def test_inclusion_probability():
    assert round(inclusion_probability(0.2911, baseline=0.5, kappa=1), 4) == 0.5723
    assert inclusion_probability(math.log(2), 0.2, kappa=2) == pytest.approx(0.5)
    assert (inclusion_probability(-1e4), inclusion_probability(1e4)) == (0, 1)


def test_gaussian_tempering_and_update():
    record = Gaussian(2, 4)
    assert record.tempered(0.5) == (2, 8)
    assert record.tempered(0.25).variance == 4 * record.variance
    assert Gaussian(0, 1).updated(record.tempered(0.5)) == pytest.approx((0.2222, 0.8889), abs=5e-5)
    assert Gaussian(0, 1).updated(record, 0.5) == pytest.approx((2 / 9, 8 / 9))


def test_a_weight_of_zero_omits_the_contribution():
    assert Gaussian(2, 4).tempered(0) is None
    assert Gaussian(0, 1).updated(Gaussian(2, 4), 0) == (0, 1)
    with pytest.raises(InputError, match="variance above 0"):
        Gaussian(2, 0).tempered(1)

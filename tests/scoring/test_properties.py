"""Property tests of scoring on random records with the built-in rules."""

from itertools import combinations

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.scoring import A, B, build_graph, get_rule_set

from varweigh.errors import LimitError
from varweigh.rules import derive
from varweigh.schema.derivation import Derivation, EvidenceLine, Finding, RuleWeight, ScoringScheme
from varweigh.scoring import set_packing
from varweigh.scoring.context import Context
from varweigh.scoring.evidence import weigh

few_examples = settings(max_examples=15)
one_of = st.sampled_from
unit_interval = st.integers(0, 100).map(lambda n: n / 100)
origins = st.lists(one_of(["pmid:1", "pmid:2", "pmid:3", "cohort:x"]), max_size=2, unique=True)


def build_record_strategy(**fields):
    common = {"variant": one_of([A, A, B]), "belief": one_of([0.3, 0.8, 0.95])}
    return st.lists(st.fixed_dictionaries(common | fields), min_size=1, max_size=5)


records = st.fixed_dictionaries(
    {
        "Consequence": build_record_strategy(
            term=one_of(["missense_variant", "stop_gained", "intron_variant"]),
            gene=one_of(["G", "H"]),
        ),
        "Prediction": build_record_strategy(
            method=one_of(["sift", "revel", "cadd", "phylop"]), score=unit_interval
        ),
        "Association": build_record_strategy(neg_log_p=one_of([6.0, 9.0, 30.0]), origins=origins),
        "Qtl": build_record_strategy(
            gene=st.just("G"),
            neg_log_p=one_of([5.0, 20.0]),
            tissue=one_of(["liver", "lung", None]),
            origins=origins,
        ),
        "ClinicalAssertion": build_record_strategy(
            significance=one_of(["pathogenic", "benign"]), stars=st.integers(0, 2), origins=origins
        ),
    }
)


def weigh_in_liver(input_records):
    graph = build_graph(**input_records)
    return weigh(graph, derive(get_rule_set("functional"), graph), Context(tissue="liver"))


def compute_scores(input_records):
    return dict(weigh_in_liver(input_records).scores.iter_rows())


@few_examples
@given(records, one_of([1.0, 0.5]))
def test_score_is_invariant_to_duplicates_and_transcripts(input_records, belief_factor):
    copied = {
        entity: rows + [row | {"belief": row["belief"] * belief_factor} for row in rows]
        for entity, rows in input_records.items()
    }
    copied["Consequence"] += [
        input_records["Consequence"][0] | {"transcript": f"T{n}"} for n in range(20)
    ]
    assert compute_scores(copied) == compute_scores(input_records)


@few_examples
@given(records, st.randoms(use_true_random=False))
def test_score_is_invariant_to_order_and_other_alleles(input_records, random):
    shuffled = {entity: random.sample(rows, len(rows)) for entity, rows in input_records.items()}
    allele_records = {
        entity: [r for r in rows if r["variant"] == A] for entity, rows in shuffled.items()
    }
    graph = build_graph(**shuffled)
    derivation = derive(get_rule_set("functional"), graph)
    reversed_fields = {
        field: getattr(derivation.scheme, field)[::-1] for field in ("lines", "weighings")
    }
    reversed_derivation = Derivation(
        derivation.scheme.model_copy(update=reversed_fields),
        derivation.facts,
        derivation.findings.reverse(),
        derivation.undecided,
    )
    expected = compute_scores(input_records)
    assert (
        dict(weigh(graph, reversed_derivation, Context(tissue="liver")).scores.iter_rows())
        == expected
    )
    assert compute_scores(allele_records).get(A) == expected.get(A)


@few_examples
@given(records)
def test_ledger_sums_to_score_and_explains_exclusions(input_records):
    result = weigh_in_liver(input_records)
    totals = result.ledger.group_by("variant").agg(pl.sum("points"))
    assert dict(totals.iter_rows()) == pytest.approx(dict(result.scores.iter_rows()), abs=1e-9)
    assert result.ledger["counted"].equals(result.ledger["reason"].is_null())
    assert not result.ledger.filter(~pl.col("counted"), pl.col("points") != 0).height


LIMITS = {"one": 2, "other": 3}
reports = st.tuples(
    st.integers(-9, 9), st.sets(one_of("abcdef"), max_size=3), one_of(sorted(LIMITS))
)


@settings(max_examples=120)
@given(st.lists(reports, min_size=1, max_size=9))
def test_studies_lines_equal_brute_force(input_reports):
    def is_allowed(subset):
        cited = [origin for _, report_origins, _ in subset for origin in report_origins]
        lines = [line for *_, line in subset]
        return len(cited) == len(set(cited)) and all(lines.count(n) <= LIMITS[n] for n in LIMITS)

    choices = (subset for size in range(6) for subset in combinations(input_reports, size))
    max_weight, total = max(
        (sum(abs(points) for points, *_ in subset), sum(points for points, *_ in subset))
        for subset in filter(is_allowed, choices)
    )
    graph = build_graph(
        Selection=[{"origins": sorted(report_origins)} for _, report_origins, _ in input_reports]
    )
    findings = pl.DataFrame(
        Finding(
            variant=A,
            rule=line,
            line=line,
            strength=points,
            reliability=1,
            premises=[],
            records=[n],
        )
        for n, (points, _, line) in zip(graph["Selection"]["node"], input_reports, strict=True)
    )
    scheme = ScoringScheme(
        name="test",
        lines=[EvidenceLine(name=name, counts="studies", studies=n) for name, n in LIMITS.items()],
        weighings=[RuleWeight(rule=name, line=name) for name in LIMITS],
    )
    result = weigh(graph, Derivation(scheme, pl.DataFrame(), findings, pl.DataFrame()))
    assert (result.ledger["points"].abs().sum(), result.scores["score"].item()) == (
        max_weight,
        total,
    )


def test_set_packing_scales_to_large_cohort_and_enforces_step_limit(monkeypatch):
    cited = [{"cohort:ukb", f"pmid:{n // 3}"} if n < 2990 else {f"own:{n}"} for n in range(3000)]
    arguments = range(3000, 0, -1), cited, ["a", "b"] * 1500, {"a": 3, "b": 2}
    assert set_packing.solve_set_packing(*arguments) == [0, 2990, 2991, 2992, 2993]
    monkeypatch.setattr(set_packing, "MAX_STEPS", 10)
    with pytest.raises(LimitError, match="Lower N"):
        set_packing.solve_set_packing(*arguments)

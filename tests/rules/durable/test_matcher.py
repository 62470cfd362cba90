"""The two engines derive the same facts, proofs, findings and undecided firings."""

from contextlib import nullcontext
from importlib.util import find_spec

import pytest
from support.random_rules import (
    build_graph,
    canonicalize_derivation,
    generate_case,
    generate_failures,
)

from varweigh.errors import LimitError
from varweigh.rules import derive, list_builtin_rule_sets, load_rules, parse_rules
from varweigh.rules.durable import matcher
from varweigh.schema.graph import Graph

pytestmark = pytest.mark.skipif(not find_spec("durable_rules_engine"), reason="needs the extra")


@pytest.fixture(scope="module", autouse=True)
def shared_worker():
    """Reuse one worker process, because startup takes longer than a test case."""
    with matcher.start_worker() as pipes, pytest.MonkeyPatch.context() as patch:
        patch.setattr(matcher, "start_worker", lambda: nullcontext(pipes))
        yield


def assert_engines_agree(rule_set, graph):
    expected = derive(rule_set, graph)
    assert canonicalize_derivation(
        graph, derive(rule_set, graph, "durable")
    ) == canonicalize_derivation(graph, expected)
    return expected


@pytest.mark.parametrize("seed", range(4000, 4016))
def test_engines_agree_on_random_rule_sets(seed):
    rng, _, text, records = generate_case(seed)
    assert_engines_agree(
        parse_rules(text), build_graph(records, generate_failures(rng) if seed % 2 else ())
    )


def test_engines_agree_on_special_floats_and_strings():
    text = """line a best
    rule r
      when Qtl q with p_value < 5e-8 and tissue in ("a \\"b\\"", é) and origins contains PMID:1
      weigh a along -log10(q.p_value)  0: 0  10: 1"""
    rows = [
        {"variant": "1:1:A:C", "p_value": p, "tissue": tissue, "origins": ["pmid:1"]}
        for p in (5e-8, 4e-8, 0.0, None)
        for tissue in ('A "b"', "É", "$x", None)
    ]
    assert (
        assert_engines_agree(parse_rules(text), Graph.from_records({"Qtl": rows})).findings.height
        == 2
    )


def test_unbounded_recursion_raises_limit_error():
    rule_set = parse_rules("rule s\nwhen Qtl\nthen up(n = 0)\nrule r\nwhen up\nthen up(n = n + 1)")
    with pytest.raises(LimitError, match="has no fixpoint"):
        derive(rule_set, Graph.from_records({"Qtl": [{"variant": "1:1:A:C"}]}), "durable")


@pytest.fixture(params=["example", "exome", "clinvar"])
async def real_graph(request):
    from varweigh.mediator.core import Mediator

    if request.param == "example":
        mediator, inputs = Mediator(example=True), ["22:20770000-20800000"]
    else:
        reference = request.getfixturevalue("shared") / "data" / "reference"
        directory_name, kind, file_name, region = {
            "exome": ("grch37-chr22-20m", "sites", "known_variants.vcf.gz", "22:20100000-20110000"),
            "clinvar": ("grch37-chr1-1m", "clinvar", "clinvar.20230710.vcf.gz", "1:950000-980000"),
        }[request.param]
        sources = {
            "genes": {
                "kind": "gene-models",
                "path": reference / directory_name / "genes.ensembl75.gtf.gz",
            },
            "variants": {"kind": kind, "path": reference / directory_name / file_name},
        }
        genome = reference / directory_name / "genome.fa.gz"
        mediator = Mediator({"assembly": "GRCh37", "genome": genome, "sources": sources})
        inputs = [region]
    entities = frozenset().union(*(load_rules(name).entities for name in list_builtin_rule_sets()))
    return (await mediator.retrieve_graph(inputs, entities - {"Linkage"})).graph


def test_engines_agree_on_real_data_with_builtin_rules(real_graph):
    finding_counts = [
        assert_engines_agree(load_rules(name), real_graph).findings.height
        for name in list_builtin_rule_sets()
    ]
    assert max(finding_counts) > 100

"""Costly sources receive only the alleles that `where` leaves, and no surviving row changes."""

import pytest
from support.synthetic_genome import VARIANTS
from support.synthetic_source import make_synthetic_source

import varweigh

IDS = {
    name: f"1:{pos}:{ref}:{alt.split(',')[0]}"
    for name, (_, pos, _, ref, alt, _) in VARIANTS.items()
}
SCORES = [{"key": key, "method": "cadd", "score": 30.0} for key in IDS.values()]
RARE = {"missense", "stop_gained", "splice_donor"}


@pytest.fixture
def rank(tiny, tmp_path):
    """A function that ranks with a costly source, and returns the result and that source's keys."""

    def rank_and_list_keys(where, inputs=None, records=None, local=None, **options):
        log, results = tmp_path / "keys.log", []
        for remote in (False, True):
            log.write_text("")
            source = make_synthetic_source(
                remote=remote, log=log, **records or {"Prediction": SCORES}
            )
            sources = {
                "genes": {"kind": "gene-models", "path": tiny.genes},
                "known": local or {"kind": "sites", "path": tiny.sites},
                "costly": source,
            }
            config = {"assembly": "GRCh38", "genome": tiny.genome, "sources": sources}
            arguments = {"config": config, "where": where, "consent": True, **options}
            results.append(varweigh.rank(inputs or list(IDS.values()), **arguments))
        expected, actual = (result.rows.drop_nulls("rank") for result in results)
        assert actual.equals(expected)
        assert results[1].filter_counts == results[0].filter_counts
        assert results[1].warnings == results[0].warnings
        assert not results[1].is_partial
        return results[1], log.read_text().split()

    return rank_and_list_keys


@pytest.mark.parametrize(
    ("where", "expected_names"),
    [
        (["frequency < 0.05"], RARE),
        (["pos > 1020", "max_frequency < 0.05"], RARE - {"missense"}),
        (["consequence = stop_gained"], {"stop_gained"}),
        (["score > 5"], set(IDS)),
    ],
)
def test_costly_source_receives_each_remaining_allele_once(rank, where, expected_names):
    _, keys = rank(where)
    assert sorted(keys) == sorted(IDS[name] for name in expected_names)


def test_frequency_filter_waits_for_costly_frequencies(rank):
    record = {"frequency": 1e-4, "allele_number": 10**6, "study": "large", "population": "ALL"}
    records = {"Frequency": [{"key": IDS["synonymous"], **record}]}
    result, keys = rank(["frequency < 0.05"], records=records)
    assert sorted(keys) == sorted(IDS.values())
    assert IDS["synonymous"] in result.rows.drop_nulls("rank")["variant"]


def test_common_continental_frequency_settles_max_frequency(rank):
    record = {"allele_number": 10**5, "study": "large", "population": "NFE"}
    local = make_synthetic_source(
        Frequency=[
            {"key": IDS["intron"], "frequency": 0.3, **record},
            {"key": IDS["missense"], "frequency": 0.012, **record},
        ]
    )
    _, keys = rank(["max_frequency < 0.01"], records={"Frequency": []}, local=local)
    assert set(keys) == set(IDS.values()) - {IDS["intron"]}


def test_costly_gene_source_receives_only_genes_of_remaining_alleles(rank):
    records = {
        "Constraint": [{"key": "ALPHA", "gene": "ALPHA", "metric": "loeuf", "value": 0.1}],
        "takes": "gene",
    }
    inputs = [IDS["stop_gained"], "1:15239:C:T"]
    _, keys = rank(["pos < 2000"], inputs, records, rules="mendelian")
    assert keys == ["ALPHA"]


def test_inheritance_filter_retains_possible_partners(rank, tmp_path):
    calls = {"synonymous": "1/1 0/1 0/1", "missense": "0/1 0/1 0/0", "stop_gained": "0/1 0/0 0/0"}
    lines = ["##fileformat=VCFv4.2", "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT child dad mum"]
    lines += [
        "{} {} . {} {} . PASS . GT ".format(*IDS[name].split(":")) + genotypes
        for name, genotypes in calls.items()
    ]
    vcf, ped = tmp_path / "trio.vcf", tmp_path / "trio.ped"
    vcf.write_text("\n".join(lines).replace(" ", "\t") + "\n")
    ped.write_text("f child dad mum 1 2\nf dad 0 0 1 1\nf mum 0 0 2 1\n")
    _, keys = rank(["inheritance contains de_novo"], vcf, ped=ped, rules="functional")
    assert set(keys) == {IDS["missense"], IDS["stop_gained"]}


def test_skipped_allele_is_partial_under_weaker_filter(rank):
    result, _ = rank(["frequency < 0.05"])
    rescored = result.rescore(where=["frequency < 0.5"])
    assert rescored.rows.filter(variant=IDS["synonymous"])["status"].item() == "partial"
    assert rescored.is_partial

import pytest
from polars.testing import assert_frame_equal
from support.random_genes import write_random_genes

import varweigh
from varweigh.mediator.execution import partitions
from varweigh.mediator.ranking.ranker import Ranker

ALLELE_COUNT = 1500
INTRON = "Consequence c with term = intron_variant"
COUNT = "let n = count of Consequence"
BEST = "line a best\nrule r\n"
# Each rule set, and whether it allows any record to be omitted.
RULES = {
    "functional": ("extends functional", True),
    "mendelian": ("extends mendelian", True),
    "gwas": ("extends gwas", False),
    "transcript": (f'{BEST}when {INTRON} and transcript contains "7"\nweigh a +1', False),
    "distance": (f"{BEST}when Consequence c\nweigh a along c.distance 0: 0 5000: +5", False),
    "studies": (f"line a studies 3\nrule r\nwhen {INTRON}\nweigh a +1", True),
    "count": (f"{BEST}when Variant\n{COUNT}\nweigh a along n 0: 0 99: +9", False),
    "proof": (f"{BEST}when intronic\nweigh a +1\nrule f\nwhen {INTRON}\nthen intronic", True),
}


@pytest.fixture
def record_counts(monkeypatch):
    """The number of consequences in each graph that is scored."""
    counts, score = [], Ranker.score

    def count_records(ranker, graph):
        counts.append(graph["Consequence"].height)
        return score(ranker, graph)

    monkeypatch.setattr(Ranker, "score", count_records)
    return counts


@pytest.mark.parametrize(("seed", "name"), list(enumerate(RULES)))
def test_projection_changes_no_row(seed, name, tmp_path, monkeypatch, record_counts):
    text, omits_records = RULES[name]
    config, alleles = write_random_genes(tmp_path, seed, ALLELE_COUNT)
    (rules := tmp_path / "test.rules").write_text(text)
    expected = varweigh.rank(alleles, config=config, rules=rules).table
    assert expected["score"].n_unique() > 1
    complete_count = record_counts.pop()

    monkeypatch.setattr(partitions, "MAX_PARTITION_SIZE", ALLELE_COUNT - 300)
    assert_frame_equal(varweigh.rank(alleles, config=config, rules=rules).table, expected)
    assert len(record_counts) > 1
    assert (sum(record_counts) < complete_count) == omits_records


def test_fact_is_proved_by_the_preferred_transcript(tmp_path):
    config, alleles = write_random_genes(tmp_path, 0, 300)
    tables = []
    for text in (f"{BEST}when {INTRON}\nweigh a +1", RULES["proof"][0]):
        (rules := tmp_path / "test.rules").write_text(text)
        tables.append(varweigh.rank(alleles, config=config, rules=rules).table)
    assert tables[0]["consequence"][0] == "intron_variant"
    assert_frame_equal(*tables)

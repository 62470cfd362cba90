"""Matrices and responses are synthetic, except those from `load_response`."""

import math
import random
import sys

import pytest
from support.services import MockService

from varweigh.genomics import motifs
from varweigh.io.fasta import Genome
from varweigh.io.resource import LocalResource
from varweigh.testing import ask, open_source
from varweigh.wrappers.services.jaspar import Jaspar, matrices
from varweigh.wrappers.source import Environment

SITE = "GATTACAG"
SEQUENCE = "C" * 60 + SITE + "C" * 60 + "CTGTAATC" + "C" * 60
STRICT = motifs.Motif("M1.1", "ONE", [[20 * (b == base) for b in "ACGT"] for base in SITE], "Ones")


@pytest.fixture
def set_matrices(monkeypatch):
    return lambda *loaded: monkeypatch.setattr(matrices, "load_core_vertebrates", lambda: loaded)


@pytest.fixture
def score_locally(tmp_path):
    def score_keys(sequence, keys, **settings):
        (tmp_path / "genome.fa").write_text(f">1\n{sequence}\n")
        source = open_source(
            Jaspar, Environment(genome=Genome(LocalResource(tmp_path / "genome.fa"))), **settings
        )
        assert not source.discloses_keys
        return ask(source, "motifs", keys)

    return score_keys


def handle_sequence_call(call):
    return {"dna": SEQUENCE[int(call.params["start"]) : int(call.params["end"])].lower()}


def test_detects_disrupted_sites_on_both_strands(set_matrices, score_locally):
    set_matrices(STRICT)
    keys = ["1:62:A:C", "1:130:T:G", "1:100:C:A", "1:62:G:C", "1:3:C:A"]
    for result in (
        score_locally(SEQUENCE, keys),
        MockService(Jaspar, handle_sequence_call).query("motifs", *keys),
    ):
        assert result.values("MotifChange", "key", "ref_score", "change", "informative") == {
            (key, 1.0, -0.125, True) for key in keys[:2]
        }
        assert result["MotifChange"][0]["origins"] == ["motif:Ones"]
        assert [result.outcomes[key] for key in keys[2:]] == ["nothing_there", *["not_covered"] * 2]
        assert result.reasons["1:62:G:C"] == "REF is not what the genome has"


def compute_naive_score(counts, left, allele, right):
    """Return the best scaled log-odds of the windows that overlap `allele`, computed per base."""
    odds = [[math.log2((n + 0.2) / (sum(column) + 0.8) * 4) for n in column] for column in counts]
    low, high, width = sum(map(min, odds)), sum(map(max, odds)), len(counts)
    forward = left[-(width - 1) :] + allele + right[: width - 1]
    strands = forward, forward[::-1].translate(str.maketrans("ACGT", "TGCA"))
    windows = (s[i : i + width] for s in strands for i in range(len(s) - width + 1))
    best = max(sum(odds[i]["ACGT".index(base)] for i, base in enumerate(w)) for w in windows)
    return (best - low) / (high - low)


def test_scores_equal_naive_scan(set_matrices, score_locally):
    rng = random.Random(1)
    sequence = "".join(rng.choices("ACGT", k=400))
    counts = [[[rng.randrange(30) for _ in "ACGT"] for _ in range(w)] for w in (4, 6, 6, 11)]
    set_matrices(*(motifs.Motif(str(n), "F", matrix) for n, matrix in enumerate(counts)))
    keys, expected = [], {}
    for pos in range(50, 350, 10):
        anchor, after = sequence[pos - 1], sequence[pos:]
        other = "ACGT"["CGTA".index(anchor)]
        ref, alt = rng.choice(
            [(anchor, other), (anchor + after[:3], anchor), (anchor, anchor + "TG")]
        )
        if ref[-1] == alt[-1]:
            continue  # it is not left-aligned, as keys are
        keys.append(key := f"1:{pos}:{ref}:{alt}")
        shared = len(ref) != len(alt)
        left, right = sequence[: pos - 1 + shared], after[len(ref) - 1 :]
        for n, matrix in enumerate(counts):
            pair = [
                compute_naive_score(matrix, left, allele[shared:], right) for allele in (ref, alt)
            ]
            if max(pair) >= 0.7 and abs(pair[0] - pair[1]) >= 0.01:
                expected[key, str(n)] = pytest.approx(pair, abs=1e-3)
    result = score_locally(sequence, keys, threshold=0.7, p_value=1, min_change=0.01)["MotifChange"]
    assert len(expected) > 50
    assert {(r["key"], r["matrix"]): [r["ref_score"], r["alt_score"]] for r in result} == expected


@pytest.mark.parametrize(("p_value", "reported"), [(4**-6, True), (4**-6 / 2, False)])
def test_p_value_filters_perfect_match_of_short_matrix(
    set_matrices, score_locally, p_value, reported
):
    set_matrices(motifs.Motif("M3.1", "SHORT", STRICT.counts[:6]))
    assert bool(score_locally(SEQUENCE, ["1:62:A:C"], p_value=p_value)["MotifChange"]) == reported


def test_scores_recorded_ctcf_matrix(set_matrices, score_locally, load_response):
    matrix = load_response("jaspar/matrix_MA0139.1").body
    counts = list(zip(*(matrix["pfm"][base] for base in "ACGT"), strict=True))
    set_matrices(motifs.Motif(matrix["matrix_id"], matrix["name"], counts))
    consensus = "".join("ACGT"[column.index(max(column))] for column in counts)
    assert consensus == "TGGCCACCAGGGGGCGCTA"
    result = score_locally(
        "A" * 50 + consensus + "A" * 50, ["1:55:C:G", "1:51:T:C"], min_change=0.05
    )
    assert result.values("MotifChange", "key", "factor", "ref_score", "informative") == {
        ("1:55:C:G", "CTCF", 1.0, True)
    }


def test_handles_soft_masking_and_chromosome_end(set_matrices, load_response):
    set_matrices(
        motifs.Motif("M2.1", "TWO", [[9 * (b == base) for b in "ACGT"] for base in "CAGCATCA"])
    )
    repeat = load_response("ucsc/sequence_htt_softmasked").body["dna"][:3] * 24
    service = MockService(Jaspar, {"/": {"dna": repeat[:71]}})
    assert service.query("motifs", "4:3074912:G:T").outcomes == {"4:3074912:G:T": "answered"}
    service = MockService(Jaspar, load_response("ucsc/error_past_chromosome_end"))
    assert service.query("motifs", "1:248956421:A:T").outcomes == {"1:248956421:A:T": "not_covered"}


def test_loader_returns_latest_version_of_each_matrix():
    pytest.importorskip("pyjaspar")
    result = matrices.load_core_vertebrates()
    assert len({motif.matrix.partition(".")[0] for motif in result}) == len(result) > 900
    assert max(len(motif.counts) for motif in result) <= motifs.FLANK


def test_missing_extra_reason_has_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyjaspar", None)
    matrices.load_core_vertebrates.cache_clear()
    service = MockService(Jaspar, handle_sequence_call)
    assert 'pip install ".[jaspar]"' in service.query("motifs", "1:62:A:C").reasons["1:62:A:C"]
    assert not service.calls
